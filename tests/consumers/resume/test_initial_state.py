"""A stage that starts from a replay's state, compared with one replay of the complete log."""

import json
import random
from pathlib import Path

import polars as pl
import pytest

from tests.consumers.kafka.conftest import broker, new_stage  # noqa: F401
from tests.consumers.resume.support import (
    OPTIONS_BY_KIND,
    STATE,
    generate_records,
    split_records,
    write_log,
)

INITIAL_STATE = ["--initial-state", "state"]


def produce_records(stage, records, partition_count=1):
    for partition in range(partition_count):
        values = [json.dumps(record).encode() for record in records[partition::partition_count]]
        stage.produce_values(values, partition)


@pytest.mark.parametrize(
    ("kind", "overlap_count", "partition_count"),
    [("events", 0, 1), ("events", 10**6, 3), ("timed baskets", 501, 1), ("baskets", 0, 1)],
)
def test_two_runs_and_a_stage_match_one_replay(
    kind,
    overlap_count,
    partition_count,
    run_replay,
    new_stage,  # noqa: F811
):
    options = [option for option in OPTIONS_BY_KIND[kind] if option != "--paths"]
    parts = split_records(generate_records(kind), random.Random(1), 40 * (kind == "events"))
    paths = [write_log(f"{index}.jsonl", part) for index, part in enumerate(parts)]
    expected, _ = run_replay(*paths, *options, "--alerts", "expected")
    pl.DataFrame(parts[1]).write_parquet("1.data")
    run_replay(paths[0], *options, *STATE, "--alerts", "alerts")
    run_replay("1.data", "--format", "parquet", *options, *STATE, "--alerts", "alerts")

    stage = new_stage(options, partition_count)
    archived = [*parts[0], *parts[1]]
    overlap = archived[-overlap_count:] if overlap_count else []
    alert_topic = f"{stage.topic}-alerts"
    arguments = [*INITIAL_STATE, "--alert-topic", alert_topic, "--start", "earliest"]
    if overlap:  # The stage restarts within the overlap, and no longer needs the directory.
        produce_records(stage, overlap[:-100], partition_count)
        assert stage.run_to_end(*INITIAL_STATE, "--alert-topic", f"{alert_topic}-1") == 0
        Path("state").rename("deleted")
    produce_records(stage, [*overlap[-100:], *parts[2]], partition_count)
    assert stage.run_to_end(*arguments) == 0

    final_snapshot, expected_snapshot = (
        json.loads(stage.read_snapshots()[-1]),
        json.loads(expected[-1]),
    )
    extra_sequence = final_snapshot["sequence"] - expected_snapshot["sequence"]
    assert bool(extra_sequence) == bool(overlap)  # The first `--until-end` used sequence numbers.
    assert final_snapshot == expected_snapshot | {"sequence": final_snapshot["sequence"]}
    alerts = [json.loads(line) for line in Path("alerts").read_text().splitlines()]
    alerts += [
        alert | {"sequence": alert["sequence"] - extra_sequence}
        for alert in stage.broker.read_json(alert_topic)
    ]
    expected_alerts = [json.loads(line) for line in Path("expected").read_text().splitlines()]
    if kind == "baskets":  # Only the stage has times, from the timestamps of the messages.
        for alert in [*alerts, *expected_alerts]:
            del alert["time"], alert["started_at"], alert["ended_at"]
    assert alerts == expected_alerts != []


def test_state_that_cannot_continue_exactly_is_refused(run_replay, new_stage, capfd):  # noqa: F811
    stage = new_stage(OPTIONS_BY_KIND["baskets"])
    assert stage.run_to_end(*INITIAL_STATE) == 2
    assert "create it with replay --state-dir" in capfd.readouterr().err
    run_replay(
        write_log("log.jsonl", [{"items": ["a"]}, 5]),
        *stage.options,
        *STATE,
        "--strict",
        exit_code=2,
    )
    assert stage.run_to_end(*INITIAL_STATE) == 2
    assert "did not finish" in capfd.readouterr().err
    run_replay("log.jsonl", *stage.options, *STATE)
    assert stage.run_to_end(*INITIAL_STATE) == 2
    assert "give --start" in capfd.readouterr().err
