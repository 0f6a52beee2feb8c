"""Mining while reading gives the output, log messages and counts of sorting first."""

import json
import random

import pytest

from streamminer.options import PipelineOptions
from streamminer.pipeline import PipelineRunner
from streamminer.sources import FileSource
from streamminer.sources.files import sorting, streams
from streamminer_consumers import speculation

START_S = 1_750_000_000
OPTIONS = PipelineOptions(
    session="visitor",
    item="page",
    time="time",
    session_gap="1m",
    window=40,
    every=7,
    max_sessions=9,
)


def write_log(path, last_time_s):
    rng = random.Random(0)
    clicks = [
        {"visitor": rng.randrange(12), "page": rng.choice("abcd"), "time": START_S + 5 * (n // 2)}
        for n in range(600)
    ]
    lines = [*map(json.dumps, clicks), json.dumps(clicks[0] | {"time": last_time_s})]
    lines[100], lines[400], lines[500] = "{", "", "{"
    path.write_text("\n".join(lines) + "\n")


def replay_log(path, caplog, mine_source):
    caplog.clear()
    rejections = []
    with FileSource([str(path)], OPTIONS) as source:
        runner = PipelineRunner(OPTIONS, source.properties, source.names, rejections.append)
        first_pipeline = runner.pipeline
        snapshots = [each.to_json() for each in mine_source(source, runner) if each is not None]
    result = snapshots, rejections, runner.pipeline.tally, caplog.messages
    return result, runner.pipeline is not first_pipeline


@pytest.mark.parametrize("max_rows", [10**6, 1_500, 0])
@pytest.mark.parametrize(
    ("last_time_s", "is_ordered"),
    [(START_S + 2_000, True), (START_S + 10, False), (START_S + 10**9, False)],
    ids=["ordered", "last-click-is-early", "last-click-is-an-outlier"],
)
def test_result_equals_that_of_sorting_first(
    tmp_path, monkeypatch, caplog, max_rows, last_time_s, is_ordered
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 3_000)
    monkeypatch.setattr(sorting, "RUN_BYTES", 5_000)
    monkeypatch.setattr(sorting, "BATCH_ROWS", 70)
    monkeypatch.setattr(speculation, "MAX_WITHHELD_ROWS", max_rows)
    write_log(path := tmp_path / "clicks.jsonl", last_time_s)
    expected, _ = replay_log(path, caplog, lambda source, runner: runner.run_to_end(source))
    actual, is_committed = replay_log(
        path, caplog, lambda source, runner: speculation.mine_while_reading(source, OPTIONS, runner)
    )
    assert all(expected) and actual == expected
    assert is_committed == is_ordered
