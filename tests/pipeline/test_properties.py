"""The pipeline, compared with a naive sessioniser, schedule and miner."""

import random
from dataclasses import replace

import pytest

from streamminer.core.state import changelog, entries
from streamminer.options import PipelineOptions
from streamminer.transactions.sessions import journal, sessioniser
from tests import naive
from tests.pipeline import support
from tests.pipeline.support import SECOND, run_pipeline, to_json_lines
from tests.streams import split_randomly
from tests.transactions.sessions import naive as naive_sessions


@pytest.fixture(autouse=True)
def small_storage_limits(monkeypatch):
    monkeypatch.setattr(sessioniser, "COMPACTION_SLACK_ROWS", 3)
    monkeypatch.setattr(journal, "COMPACTION_SLACK_ROWS", 3)
    monkeypatch.setattr(changelog, "MAX_CHUNK_BYTES", 500)
    monkeypatch.setattr(entries, "_SEGMENT_SIZES", (16, 4))


def generate_options(rng):
    return {
        "window": rng.choice([5, 23, "20s", "47s"]),
        "every": rng.choice([3, 11, "10s", "30s"]),
        "session_gap": f"{rng.choice([1, 5, 20])}s",
        "max_session_duration": f"{rng.choice([3, 30, 9999])}s",
        "max_sessions": rng.choice([1, 3, 1000]),
    }


def parse_span(value):
    return ("time", int(value[:-1]) * SECOND) if isinstance(value, str) else value


@pytest.mark.parametrize("seed", range(60))
def test_sessions_and_windows_match_naive_implementation(seed):
    rng = random.Random(seed)
    events, options = support.generate_clicks(rng, rng.randint(1, 150)), generate_options(rng)
    gap_us, duration_us = (
        parse_span(options[name])[1] for name in ("session_gap", "max_session_duration")
    )
    if seed % 4:
        rows = [(event["time"], event["session"], event["items"]) for event in events]
        closed = naive_sessions.build_sessions(rows, gap_us, duration_us, options["max_sessions"])
        transactions = [(time, items) for time, _, items in closed]
    else:
        events = support.drop_columns(events, "session")
        transactions = [(event["time"], event["items"]) for event in events]

    snapshots = run_pipeline(events, list(split_randomly(rng, events)), **options)

    expected = naive_sessions.list_checkpoints(
        transactions, parse_span(options["window"]), parse_span(options["every"])
    )
    assert [
        (snapshot.seen, snapshot.start, snapshot.end, naive.get_mined_fields(snapshot))
        for snapshot in snapshots
    ] == [
        (
            seen,
            naive_sessions.as_datetime(start),
            naive_sessions.as_datetime(end),
            naive.mine_naively(baskets, min_count=1),
        )
        for seen, start, end, baskets in expected
    ]
    assert [snapshot.sequence for snapshot in snapshots] == list(range(1, len(snapshots) + 1))


@pytest.mark.parametrize("seed", range(10))
def test_without_times_a_key_is_one_transaction_at_its_last_row(seed):
    rng = random.Random(seed)
    events, by_key = support.drop_columns(support.generate_clicks(rng, 80), "time"), {}
    for event in events:
        by_key[event["session"]] = by_key.pop(event["session"], []) + event["items"]
    baskets = [{"partition": 0, "offset": 0, "items": items} for items in by_key.values()]
    options = {"window": 4, "every": 1, "max_sessions": 2}
    assert to_json_lines(
        run_pipeline(events, list(split_randomly(rng, events)), **options)
    ) == to_json_lines(run_pipeline(baskets, **options))


@pytest.mark.parametrize("seed", range(40))
def test_live_stream_with_disorder_within_grace_equals_replay(seed):
    rng = random.Random(seed)
    events = support.generate_clicks(rng, 150, groups=rng.choice([None, ["x", "", "y\0 7"]]))
    events = events if seed % 4 else support.drop_columns(events, "session")
    grace, options = rng.choice([0, 3, 30]), generate_options(rng)
    arrivals = support.scatter_events(rng, events, rng.choice([1, 4]), grace * SECOND)
    live = run_pipeline(
        arrivals, list(split_randomly(rng, arrivals)), live=True, grace=f"{grace}s", **options
    )
    assert to_json_lines(live) == to_json_lines(
        run_pipeline(support.sort_events(arrivals), **options)
    )


@pytest.mark.parametrize("seed", range(12))
def test_each_group_matches_a_separate_run(seed):
    rng = random.Random(seed)
    events = support.generate_clicks(rng, 150, groups=["x", "", "y\0 7"])
    options = generate_options(rng) | {"every": 4, "max_sessions": 1000}
    all_snapshots = run_pipeline(events, list(split_randomly(rng, events)), **options)
    for group in ("x", "", "y\0 7"):
        expected = run_pipeline([event for event in events if event["group"] == group], **options)
        assert to_json_lines(
            snapshot for snapshot in all_snapshots if snapshot.group == group
        ) == to_json_lines(expected)


@pytest.mark.parametrize("seed", range(30))
def test_restored_pipeline_produces_identical_snapshots(seed):
    rng = random.Random(seed)
    events = support.generate_clicks(rng, 150, groups=rng.choice([None, ["x", "y"]]))
    events = events if seed % 4 else support.drop_columns(events, "session")
    arrivals = support.scatter_events(rng, events, 3, 5 * SECOND)
    options = generate_options(rng) | {"live": True, "grace": "5s"}

    stored, snapshots, pipeline = {}, [], support.create_pipeline(arrivals, **options)
    for start in range(0, len(arrivals), 7):
        snapshots += pipeline.push_batch(support.make_event_batch(arrivals[start : start + 7]))
        if rng.random() < 0.7:
            stored = support.commit_state(stored, pipeline)
            if rng.random() < 0.4:
                pipeline = support.create_pipeline(arrivals, **options)
                pipeline.restore_state(stored)
    assert to_json_lines([*snapshots, *pipeline.finish()]) == to_json_lines(
        run_pipeline(arrivals, **options)
    )


def test_default_max_session_duration_follows_a_replaced_session_gap():
    options = replace(PipelineOptions(), session_gap="2h")
    assert options.effective_max_session_duration == "2d"
