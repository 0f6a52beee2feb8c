"""The external sort and its rejection of timestamp outliers."""

import random

import numpy as np
import polars as pl
import pytest

from streamminer.core.events import EventBatch
from streamminer.sources.files import sorting
from tests.sources.formats.support import START, DecodeResult
from tests.streams import split_randomly

DAY = 86_400
TRAFFIC = list(range(START, START + 3600, 4))


def sort_events(rng, seconds):
    frame = pl.DataFrame({"time": np.array(seconds, np.int64) * 10**6}).select(
        "time",
        partition=pl.int_range(pl.len(), dtype=pl.Int32) // 300,
        offset=pl.int_range(pl.len()),
        items=pl.format("item {} of some length", pl.int_range(pl.len())),
    )
    return DecodeResult.from_batches(
        sorting.ExternalSorter().sort_batches(map(EventBatch, split_randomly(rng, frame)))
    )


@pytest.mark.parametrize("seed", range(24))
def test_events_are_sorted_by_time_then_input_order(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(sorting, "RUN_BYTES", rng.choice([1, 5_000, 5_000, 10**9]))
    monkeypatch.setattr(sorting, "PAGE_ROWS", rng.choice([3, 16, 1000]))
    monkeypatch.setattr(sorting, "BATCH_ROWS", rng.choice([5, 50]))
    max_delay, tie_divisor = rng.choice([0, 20, 10_000]), rng.choice([1, 10, 10**6])
    seconds = [START + (n + rng.randint(0, max_delay)) // tie_divisor for n in range(400)]
    result = sort_events(rng, seconds)
    assert result.offset == sorted(range(400), key=seconds.__getitem__)
    assert result.items == [f"item {n} of some length" for n in result.offset]


@pytest.mark.parametrize(
    ("inliers", "outliers"),
    [
        (TRAFFIC, [0]),
        (TRAFFIC, [START + 8 * DAY]),
        (TRAFFIC, [START - 30 * DAY, START + 400 * DAY, START + 400 * DAY + 5, 4 * 10**9]),
        (TRAFFIC, [0] * 2000 + [-3600] * 50),
        (TRAFFIC, list(range(100))),
        (TRAFFIC, [253_402_300_799] * 300 + [-62_135_596_800] * 300),
        (TRAFFIC, [4_070_908_800] * 30),
        (TRAFFIC[:3], [0] * 20),
        (TRAFFIC[:3], [4 * 10**9]),
        (TRAFFIC[:2], [0]),
        ([START] * 500, [START + 900 * DAY, START + 900 * DAY + 1]),
        (list(range(1000)), [START]),
        ([0] * 5, []),
        ([*TRAFFIC, START + 6 * DAY], []),
        (TRAFFIC + [time + 60 * DAY for time in TRAFFIC[:8]], []),
        (TRAFFIC + [time + 800 * DAY for time in TRAFFIC[:100]], []),
        (TRAFFIC[:3] + [time + 60 * DAY for time in TRAFFIC[:3]], []),
        (TRAFFIC[:5] + [time + 30 * DAY for time in TRAFFIC[:2]], []),
        ([START + 30 * DAY * month for month in range(12)], [0]),
        ([START, START + 90 * DAY], []),
    ],
    ids=lambda times: f"{len(times)}",
)
def test_timestamp_outliers_are_rejected_in_any_input_order(inliers, outliers):
    rng, seconds = random.Random(0), sorted(inliers + outliers)
    for _ in range(2):
        result = sort_events(rng, seconds)
        assert [time // 10**6 for time in result.time] == sorted(inliers)
        assert sorted(seconds[offset] for offset in result.rejected_offsets) == sorted(outliers)
        assert all(rejection.kind == "stray" for rejection in result.rejected)
        rng.shuffle(seconds)
