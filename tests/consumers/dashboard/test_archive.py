import gc
import random
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import pytest

from streamminer import RuleMiner
from streamminer_consumers.dashboard.archive import SnapshotArchive
from tests.consumers.dashboard.support import make_api, make_large_snapshot, make_shop_snapshots


def test_downsampled_history_spans_run_and_retains_latest_quarter():
    [snapshot], archive = make_shop_snapshots(9), SnapshotArchive(max_snapshots=100)
    for sequence in range(1, 3_001):
        archive.add_snapshot(replace(snapshot, sequence=sequence))
        sequences = [each.sequence for each in archive.get_snapshots(None)]
        assert min(sequence, 50) <= len(sequences) <= 100
        assert sequences[-25:] == list(range(1, sequence + 1))[-25:]
        assert max(b - a for a, b in pairwise([0, *sequences])) <= max(sequence / 20, 2)


def test_republished_snapshot_replaces_later_sequences():
    [snapshot], archive = make_shop_snapshots(9), SnapshotArchive(max_bytes=100_000)
    for sequence in [1, 2, 3, *[2, 3, 4, 4] * 50, 3]:
        archive.add_snapshot(replace(snapshot, sequence=sequence))
    assert [each.sequence for each in archive.get_snapshots(None)] == [1, 2, 3]


def test_latest_snapshot_is_retained_at_any_memory_limit():
    [snapshot], archive = make_shop_snapshots(9), SnapshotArchive(max_bytes=1)
    for sequence in range(1, 6):
        for group in "abc":
            archive.add_snapshot(replace(snapshot, sequence=sequence, group=group))
    assert [[each.sequence for each in archive.get_snapshots(group)] for group in "abc"] == [
        [5]
    ] * 3


@pytest.mark.parametrize("groups", [1, 20])
def test_memory_stays_within_the_bound_after_requests_too(groups):
    rng, max_bytes = random.Random(1), 2**20
    miner = RuleMiner(window=100, every=20, min_count=3, warmup=0)
    pages = [f"/a/page/with/a/long/name/{n}" for n in range(25)]
    api = make_api([])
    api.state.archive = archive = SnapshotArchive(max_bytes=max_bytes)
    tracemalloc.start()
    for number in range(120):
        [snapshot] = miner.update([rng.sample(pages, 7) for _ in range(20)])
        archive.add_snapshot(replace(snapshot, group=str(number % groups)))
        api.get_rules(str(number % groups))
    for group in archive.get_groups():
        api.get_history(pages[:1], pages[1:2], group)
    latest = [archive.get_latest(group) for group in archive.get_groups()]
    gc.collect()
    with_history = tracemalloc.get_traced_memory()[0]
    del api, archive
    gc.collect()
    retained_bytes = with_history - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(latest) == groups
    assert max_bytes / 8 < retained_bytes <= max_bytes


def test_large_snapshots_leave_a_shorter_history():
    archive = SnapshotArchive()
    for sequence in range(1, 101):
        archive.add_snapshot(replace(make_large_snapshot(), sequence=sequence))
    assert 5 <= len(archive.get_snapshots(None)) <= 12
