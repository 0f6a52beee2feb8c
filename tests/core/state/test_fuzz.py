"""Seeded corruption of stored state: a restore is either refused or correct."""

import json
import os
import random
from datetime import timedelta
from functools import cache

import pytest

from streamminer import RuleMiner, Snapshot, StateError
from streamminer.core.state.changelog import StateChangelog
from streamminer.core.state.entries import pack_frame, unpack_frame
from tests import naive
from tests.pipeline import support
from tests.transactions.sessions import naive as naive_sessions

ROUNDS = int(os.environ.get("STREAMMINER_TEST_ROUNDS", 40))
SETUPS = [
    {"window": 40, "every": 10, "alerts": True, "watch": ["a -> b"]},
    {"window": "5m", "every": "1m", "paths": True},
    {"window": 30, "every": "2m", "taxonomy": {"a": "x", "b": "x"}},
]
MINING_OPTIONS = ("min_count", "max_length", "max_patterns", "paths", "taxonomy")
REFUSED_WINDOWS = {int: ("1m", "1h"), str: (5, 500, "all", "1h")}
"""By the type of the stored `window`: a change of type, and a longer duration."""
COMMIT_OFFSETS = (100, 200, 300)
UNCHECKED_NAMES = ("context", "published", "since")
"""An optional column and untyped arrays, whose corruption cannot be detected."""


class RecordedRun:
    """A live stream, its state after each of `COMMIT_OFFSETS`, and its output after the last."""

    def __init__(self, setup, seed):
        rng, self.options = random.Random(seed), SETUPS[setup] | {"session_gap": "5s"}
        events = support.generate_clicks(rng, 400, groups=["p", "q"] if setup == 2 else None)
        self.events = support.scatter_events(rng, events, 2, 0)
        pipeline, self.states, records = self.create_pipeline(), [], {}
        for start, stop in zip((0, *COMMIT_OFFSETS), COMMIT_OFFSETS, strict=False):
            list(pipeline.push_batch(support.make_event_batch(self.events[start:stop])))
            records = {k: v for k, v in (records | pipeline.collect_state_changes()).items() if v}
            self.states.append(records)
        self.stored_transaction_counts = {
            group: miner.position.seen for group, miner in pipeline.miners.items()
        }
        self.expected = self._run_remaining_events(pipeline)

    def create_pipeline(self, **changes):
        return support.create_pipeline(self.events, live=True, **self.options | changes)

    def resume_stream(self, records, **changes):
        """Return the output after restoring `records`, or None if they are refused."""
        pipeline = self.create_pipeline(**changes)
        try:
            pipeline.restore_state(records)
        except StateError:
            return None
        return self._run_remaining_events(pipeline)

    def _run_remaining_events(self, pipeline):
        snapshots = list(
            pipeline.push_batch(support.make_event_batch(self.events[COMMIT_OFFSETS[-1] :]))
        )
        pipeline.collect_state_changes()
        return [
            (snapshot.to_json(), snapshot.alerts) for snapshot in [*snapshots, *pipeline.finish()]
        ]


get_recorded_run = cache(RecordedRun)
for_each_setup = pytest.mark.parametrize("setup", range(len(SETUPS)))


@for_each_setup
def test_records_of_other_commits_and_runs_are_refused(setup):
    run, rng = get_recorded_run(setup, 0), random.Random(setup)
    latest_records, sources = (
        run.states[-1],
        [*run.states[:-1], *get_recorded_run(setup, 1).states, {}],
    )
    assert run.resume_stream(latest_records) == run.expected != []
    for _ in range(ROUNDS):
        other = rng.choice(sources)
        keys = rng.sample(sorted({*latest_records, *other}), rng.randint(1, 3))
        mixed = {
            k: v for k, v in (latest_records | {key: other.get(key) for key in keys}).items() if v
        }
        is_intact = (
            latest_records.items() <= mixed.items()
        )  # Records outside the manifest are ignored.
        assert run.resume_stream(mixed) == (run.expected if is_intact else None)


def rename_json_member(rng, value):
    """Rename one member of one object in the JSON `value`, if it has any."""
    if isinstance(value, dict) and value:
        name = rng.choice(list(value))
        value[f"{name}_"] = value.pop(name)
    elif isinstance(value, list) and value:
        rename_json_member(rng, rng.choice(value))
    return value


def corrupt_entry(rng, key, entry):
    """Return `entry` as a faulty writer might store it; None omits the entry."""
    if (fault := rng.random()) < 0.3 or "/steps/" in key:  # Most of those are not JSON.
        return b"" if entry.isdigit() else entry[: rng.choice([0, len(entry) // 2])]
    if fault < 0.6 and ("/window/" in key or "/rows/" in key):
        return None
    if entry.startswith(b"\xff\xff\xff\xff"):
        frame = unpack_frame(entry)
        column = rng.choice([name for name in frame.columns if name not in UNCHECKED_NAMES])
        changed = frame.drop(column) if fault < 0.8 else frame.with_columns(**{column: 0.5})
        return pack_frame(changed)
    return json.dumps(rename_json_member(rng, json.loads(entry))).encode()


@for_each_setup
def test_invalid_entries_with_valid_checksums_are_refused_or_harmless(setup):
    run, rng = get_recorded_run(setup, 0), random.Random(setup)
    entries = StateChangelog().load_records(run.states[-1])
    keys = [key for key in sorted(entries) if not key.endswith(UNCHECKED_NAMES)]
    for key in rng.choices(keys, k=ROUNDS):
        faulty = entries | {key: corrupt_entry(rng, key, entries[key])}
        records = StateChangelog().compute_changes(
            {k: entry for k, entry in faulty.items() if entry is not None}
        )
        assert run.resume_stream(records) in (None, run.expected), key


@for_each_setup
def test_any_change_of_options_is_refused_or_works(setup):
    run, rng = get_recorded_run(setup, 0), random.Random(setup)
    choices = {
        "window": [5, 500, "all", "1m", "1h"],
        "every": [1, 7, "10s", "1h"],
        "grace": ["0s", "1h"],
        "alerts": [True, False],
        "watch": [[], ["b -> a"], ["a -> b", "z -> y"]],
        "max_groups": [1],
        "max_length": [2],
        "max_patterns": [20],
        "min_count": [3],
    }
    for name, values in choices.items():
        for value in values:
            other_name = rng.choice(sorted(choices))
            changes = {other_name: rng.choice(choices[other_name]), name: value}
            output = run.resume_stream(run.states[-1], **changes)
            refused_windows = REFUSED_WINDOWS[type(run.options["window"])]
            assert (output is None) == (changes.get("window") in refused_windows), changes
            if output is not None:
                assert_output_matches_recount(run, output, changes)


def assert_output_matches_recount(run, output, changes):
    """Check each snapshot's window under the changed options, and mine the first and last again."""
    options = {"min_count": 1} | run.options | changes
    window = options["window"]
    mining_options = {name: options[name] for name in MINING_OPTIONS if name in options}
    for group, stored_count in run.stored_transaction_counts.items():
        events = [event for event in support.sort_events(run.events) if event.get("group") == group]
        rows = [(event["time"], event["session"], event["items"]) for event in events]
        sessions = naive_sessions.build_sessions(rows, 5 * support.SECOND)
        snapshots = [Snapshot.from_json(line) for line, _ in output]
        snapshots = [snapshot for snapshot in snapshots if snapshot.group == group]
        assert snapshots[-1].seen == len(sessions), changes
        for snapshot in snapshots:
            if window in ("1m", "5m"):
                start_time = snapshot.end - timedelta(minutes=int(window[:-1]))
                start = sum(naive_sessions.as_datetime(time) < start_time for time, *_ in sessions)
            else:  # A count window that grows cannot recover what it has evicted.
                start = max(stored_count - run.options["window"], 0)
                start = start if window == "all" else max(start, snapshot.seen - window)
            baskets = [items for *_, items in sessions[start : snapshot.seen]]
            assert snapshot.transactions == len(baskets), changes
            if snapshot is snapshots[0] or snapshot is snapshots[-1]:
                miner = RuleMiner(window="all", **mining_options)
                miner.update(baskets)
                expected = miner.snapshot()
                assert naive.get_mined_fields(snapshot) == naive.get_mined_fields(expected), changes
                assert snapshot.paths == expected.paths, changes
