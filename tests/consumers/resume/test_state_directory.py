"""Replays with `--state-dir`, compared with one replay of the complete log."""

import gzip
import json
import random
import sqlite3
import subprocess
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from streamminer.sources.files import sorting, streams
from streamminer.transactions import event_history
from streamminer_consumers import driver
from streamminer_consumers.resume import prefixes, replay_state
from streamminer_consumers.resume.directory import StateDirectory
from tests.consumers.kafka.brokers import wait_until
from tests.consumers.kafka.stages import build_command
from tests.consumers.resume.support import (
    OPTIONS_BY_KIND,
    START_S,
    STATE,
    format_lines,
    generate_records,
    split_records,
    write_log,
)

for_each_kind = pytest.mark.parametrize("kind", OPTIONS_BY_KIND)
EVENT_OPTIONS = [*OPTIONS_BY_KIND["events"], *STATE]


@pytest.fixture
def _small_batches(monkeypatch):
    """Use small batches and digest intervals, and commit after every batch."""
    monkeypatch.setattr(sorting, "BATCH_ROWS", 701)
    monkeypatch.setattr(streams, "MAX_BLOCK_LINES", 301)
    monkeypatch.setattr(prefixes, "DIGEST_INTERVAL", 256)
    monkeypatch.setattr(replay_state, "COMMIT_INTERVAL_S", 0)
    monkeypatch.setattr(replay_state, "WORK_PER_COMMIT", 0)


def write_parts(kind, seed):
    overlap_s = 0 if kind == "baskets" else 40 * (kind == "events")
    parts = split_records(generate_records(kind), random.Random(seed), overlap_s)
    return [write_log(f"logs/{index}.jsonl", part) for index, part in enumerate(parts)]


def get_seen(snapshots):
    return json.loads(snapshots[-1])["seen"]


@for_each_kind
def test_three_runs_match_one_replay(kind, run_replay):
    paths, options = write_parts(kind, 1), OPTIONS_BY_KIND[kind]
    expected, _ = run_replay(*paths, *options, "--alerts", "expected")
    snapshots, previous_alerts = {}, ""
    for path in paths:
        lines, _ = run_replay(path, *options, *STATE, "--alerts", "alerts")
        snapshots |= {json.loads(line)["sequence"]: line for line in lines}
        assert Path("alerts").read_text().startswith(previous_alerts)
        previous_alerts = Path("alerts").read_text()
    assert list(snapshots.values()) == expected
    assert previous_alerts == Path("expected").read_text() != ""
    severities = {json.loads(line)["severity"] for line in previous_alerts.splitlines()}
    assert ("break" in severities) == (kind == "events")


class SimulatedKill(BaseException):
    """Ends a run without a commit."""


@pytest.mark.usefixtures("_small_batches")
@for_each_kind
def test_runs_that_fail_at_any_step_and_are_repeated_match_one_replay(
    kind, run_replay, monkeypatch
):
    paths, options = write_parts(kind, 2), OPTIONS_BY_KIND[kind]
    expected, _ = run_replay(*paths, *options, "--alerts", "expected")
    rng, remaining_steps = random.Random(0), 0

    def add_failures(function):
        def count_step():
            nonlocal remaining_steps
            if (remaining_steps := remaining_steps - 1) == 0:
                raise SimulatedKill

        def call_with_failures(*arguments):
            count_step()
            function(*arguments)
            count_step()

        return call_with_failures

    monkeypatch.setattr(StateDirectory, "commit_state", add_failures(StateDirectory.commit_state))
    monkeypatch.setattr(driver, "publish_output", add_failures(driver.publish_output))
    for attempt in count():
        remaining_steps = rng.randint(1, 12 + attempt)
        try:
            snapshots, _ = run_replay("logs", *options, *STATE, "--alerts", "alerts")
            break
        except SimulatedKill:
            Path(paths[0]).touch()
    assert attempt > 3
    assert snapshots[-1] == expected[-1]
    assert Path("alerts").read_text() == Path("expected").read_text() != ""


def test_alert_that_was_committed_but_not_written_is_recovered(run_replay, monkeypatch):
    paths = write_parts("events", 1)
    run_replay(*paths, *OPTIONS_BY_KIND["events"], "--alerts", "expected")
    publish_output = driver.publish_output

    def fail_at_second_alert(output, sinks):
        if hasattr(output, "kind") and Path("alerts").read_text():
            raise SimulatedKill
        publish_output(output, sinks)

    with monkeypatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(driver, "publish_output", fail_at_second_alert)
        run_replay(*paths, *EVENT_OPTIONS, "--alerts", "alerts")
    run_replay(*paths, *EVENT_OPTIONS, "--alerts", "alerts")
    assert Path("alerts").read_text() == Path("expected").read_text()


def test_process_killed_at_a_random_moment_and_repeated_matches_one_replay(run_replay):
    paths, rng = write_parts("events", 3), random.Random()
    expected, _ = run_replay(*paths, *OPTIONS_BY_KIND["events"], "--alerts", "expected")
    arguments = ["logs", *EVENT_OPTIONS, "--alerts", "alerts"]
    script = (
        "from streamminer_consumers.resume import replay_state as state;"
        "from streamminer_consumers.cli import main;"
        "state.COMMIT_INTERVAL_S = state.WORK_PER_COMMIT = 0; main()"
    )
    command = [build_command()[0], "-c", script, "replay", *arguments, "--speed", "5000x"]
    line_count, delay_s = rng.randint(1, 25), rng.random() / 20
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert all(process.stdout.readline() for _ in range(line_count))
        time.sleep(delay_s)
        process.kill()
    assert run_replay(*arguments)[0][-1] == expected[-1], (line_count, delay_s)
    assert Path("alerts").read_text() == Path("expected").read_text(), (line_count, delay_s)


@pytest.mark.usefixtures("_small_batches")
@for_each_kind
def test_repeated_grown_renamed_and_rotated_files_are_counted_once(kind, run_replay):
    records, options = generate_records(kind, 900), OPTIONS_BY_KIND[kind]
    expected, _ = run_replay(write_log("all.jsonl", records), *options)
    arguments, text = ["logs", *options, *STATE], format_lines(records[:701])
    write_log("logs/log", records[:401])
    first_snapshots, _ = run_replay(*arguments)
    snapshots, messages = run_replay(*arguments)
    assert snapshots[-1] == first_snapshots[-1]
    assert "401 records read: 0 used, 401 filtered (401 already consumed)" in messages
    Path("logs/log").write_text(text[: len(format_lines(records[:600])) + 9])  # A partial line.
    assert "199 used" in run_replay(*arguments)[1]
    Path("logs/log.1.gz").write_bytes(gzip.compress(text.encode()))
    write_log("logs/log", records[701:])
    assert run_replay("logs/log.1.gz", "logs/log", *arguments[1:])[0][-1] == expected[-1]
    write_log("logs/old-copy", records[:333])
    snapshots, messages = run_replay(*arguments)
    assert snapshots[-1] == expected[-1]
    assert "Skipped" in messages and " 0 used" in messages


def test_line_that_was_incomplete_but_valid_is_not_counted_again(run_replay):
    text = "".join(f"a item{number}\n" for number in range(100))
    Path("log.txt").write_text(text[: len(text) // 2 + 3])
    run_replay("log.txt", "--format", "baskets", *STATE)
    Path("log.txt").write_text(text)
    assert get_seen(run_replay("log.txt", "--format", "baskets", *STATE)[0]) == 100


def test_different_files_with_equal_first_records_are_both_counted(run_replay):
    for name in "ab":
        snapshots, _ = run_replay(write_log(f"{name}.jsonl", [["x"]] * 40 + [[name]] * 9), *STATE)
    assert get_seen(snapshots) == 98


def test_rejected_records_in_a_consumed_prefix_are_not_reported_again(run_replay):
    records = [["a"], 5, ["b"], ["c"], 6, ["d"]]
    run_replay(write_log("log.jsonl", records[:4]), *STATE)
    _, messages = run_replay(write_log("log.jsonl", records), *STATE)
    assert "line 5" in messages and "line 2" not in messages


def test_events_that_a_new_file_repeats_are_counted_once(run_replay):
    records = generate_records("events", 600)
    expected, _ = run_replay(write_log("all.jsonl", records), *OPTIONS_BY_KIND["events"])
    run_replay(write_log("first.jsonl", records[:700]), *EVENT_OPTIONS)
    snapshots, messages = run_replay(write_log("second.jsonl", records[300:]), *EVENT_OPTIONS)
    assert snapshots[-1] == expected[-1]
    assert "400 already consumed" in messages


@pytest.mark.parametrize("min_events", [50, 10_000], ids=["compacted history", "full history"])
@pytest.mark.parametrize("kind", ["events", "timed baskets"])
def test_restarted_standard_input_is_counted_once(kind, min_events, run_replay, monkeypatch):
    monkeypatch.setattr(event_history, "MIN_EVENTS", min_events)
    records, options = generate_records(kind), OPTIONS_BY_KIND[kind]
    expected, _ = run_replay(write_log("all.jsonl", records), *options, "--alerts", "expected")
    arguments, tenth = [*options, *STATE, "--alerts", "alerts"], len(records) // 10
    run_replay(write_log("archive.jsonl", records[: tenth + 1]), *arguments)
    # A restart from the first line, one after a rotation, and one without any overlap.
    for start, stop in [(0, 3), (0, 6), (0, 6), (5, 7), (7, 8)]:
        write_log("log", records[start * tenth : stop * tenth])
        run_replay("-", *arguments, stdin_path="log")
    snapshots, _ = run_replay(write_log("rotated.jsonl", records[5 * tenth :]), *arguments)
    assert snapshots[-1] == expected[-1]
    assert Path("alerts").read_text() == Path("expected").read_text() != ""


def test_restarted_standard_input_without_times_is_counted_once(run_replay):
    records, options = generate_records("baskets", 500), OPTIONS_BY_KIND["baskets"]
    for stop in (200, 200, 500):
        write_log("log", records[:stop])
        snapshots, _ = run_replay("-", *options, *STATE, stdin_path="log")
    assert snapshots[-1] == run_replay("log", *options)[0][-1]


def test_live_process_locks_the_directory_and_commits_periodically(run_replay):
    records = generate_records("events", 300)
    expected, _ = run_replay(write_log("all.jsonl", records), *OPTIONS_BY_KIND["events"])
    command = build_command("replay", "-", *EVENT_OPTIONS)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(format_lines(records[:500]).encode())
        process.stdin.flush()
        assert process.stdout.readline()
        _, messages = run_replay("all.jsonl", *EVENT_OPTIONS, exit_code=2)
        assert "state directory state: another process is using it" in messages
        wait_until(lambda: Path("state/state.sqlite3").stat().st_size > 16_384)  # A commit.
        time.sleep(1)
        process.kill()
    snapshots, messages = run_replay("-", *EVENT_OPTIONS, stdin_path="all.jsonl")
    assert snapshots[-1] == expected[-1]
    assert "500 already consumed" in messages


def test_interrupt_while_waiting_for_input_commits_the_state(run_replay, monkeypatch):
    write_log("log", generate_records("events", 50))
    iter_batches = replay_state.ResumedSource.__iter__

    def iter_then_interrupt(source):
        yield from iter_batches(source)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(replay_state, "COMMIT_INTERVAL_S", 3_600)
        patch.setattr(replay_state.ResumedSource, "__iter__", iter_then_interrupt)
        run_replay("-", *EVENT_OPTIONS, stdin_path="log", exit_code=130)
    assert " 0 used" in run_replay("-", *EVENT_OPTIONS, stdin_path="log")[1]


def test_events_behind_the_saved_clock_are_late_and_a_future_time_is_rejected(run_replay):
    def write_event(name, time_s):
        return write_log(name, [{"visitor": name, "page": "a", "time": time_s}])

    run_replay(write_event("first", START_S), *EVENT_OPTIONS)
    assert "1 stray" in run_replay(write_event("future", 3 * START_S), *EVENT_OPTIONS)[1]
    assert "1 late" in run_replay(write_event("old", START_S - 200_000), *EVENT_OPTIONS)[1]
    assert get_seen(run_replay(write_event("late", START_S - 3_600), *EVENT_OPTIONS)[0]) == 2


def test_incompatible_or_corrupt_state_is_refused(run_replay):
    path = write_log("log.jsonl", generate_records("events", 50))
    run_replay(path, *EVENT_OPTIONS)
    _, messages = run_replay(path, *EVENT_OPTIONS, "--session-gap", "2m", exit_code=2)
    assert "state directory state" in messages and "session_gap was '1m'" in messages
    with closing(sqlite3.connect("state/state.sqlite3")) as database, database:
        database.execute("DELETE FROM records WHERE key LIKE 'replay:inputs/%'")
    assert "is missing" in run_replay(path, *EVENT_OPTIONS, exit_code=2)[1]
    Path("state/state.sqlite3").write_text("not a database" * 100)
    assert "not a database" in run_replay(path, *EVENT_OPTIONS, exit_code=2)[1]
