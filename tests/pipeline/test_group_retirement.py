"""Idle groups are retired to admit new ones."""

import pytest

from streamminer.pipeline import groups
from tests.pipeline import support
from tests.pipeline.support import (
    SECOND,
    START,
    create_pipeline,
    make_event_batch,
    run_pipeline,
    to_json_lines,
)

HOUR_S = 3_600


def create_events(groups_and_seconds):
    return [
        {
            "partition": 0,
            "offset": offset,
            "items": [f"page{offset}"],
            "time": START + second * SECOND,
            "session": f"v{offset}",
            "group": group,
        }
        for offset, (group, second) in enumerate(groups_and_seconds)
    ]


@pytest.mark.parametrize("live", [False, True])
def test_new_groups_replace_idle_groups(live):
    unused_groups = [(f"junk{n}", n) for n in range(15)]
    events = create_events(unused_groups + [("ab"[n % 2], 3 * HOUR_S + n) for n in range(20)])
    pipeline = create_pipeline(events, live, max_groups=10)
    snapshots = [*pipeline.push_batch(make_event_batch(events)), *pipeline.finish()]
    assert [(snapshot.group, snapshot.seen) for snapshot in snapshots[:4]] == [
        ("junk0", 1),
        ("junk1", 1),
        ("a", 10),
        ("b", 10),
    ]
    assert str(pipeline.tally).endswith("(5 too many groups); 2 idle groups retired (max_groups)")
    assert (pipeline.get_status().groups, pipeline.get_status().transactions) == (10, 30)


@pytest.mark.parametrize("max_retired_sequences", [0, 10])
def test_returning_group_has_new_window_and_higher_sequence(max_retired_sequences, monkeypatch):
    monkeypatch.setattr(groups, "MAX_RETIRED_SEQUENCES", max_retired_sequences)
    events = create_events([(group, n * HOUR_S) for n, group in enumerate("aabaab")])
    snapshots = [
        snapshot
        for snapshot in run_pipeline(events, max_groups=1, every=1)
        if snapshot.group == "a"
    ]
    sequences = [snapshot.sequence for snapshot in snapshots]
    assert [snapshot.transactions for snapshot in snapshots] == [1, 2, 1, 2]
    assert sequences == ([1, 2, 3, 4] if max_retired_sequences else [1, 2, 4, 5])


def test_group_that_returns_between_commits_is_stored_again():
    events = create_events([(group, n * HOUR_S) for n, group in enumerate("aabaaa")])
    pipeline, stored, snapshots = create_pipeline(events, max_groups=1), {}, []
    for batch in (events[:2], events[2:5]):
        snapshots += pipeline.push_batch(make_event_batch(batch))
        stored = support.commit_state(stored, pipeline)
    restored = create_pipeline(events, max_groups=1)
    restored.restore_state(stored)
    snapshots += [*restored.push_batch(make_event_batch(events[5:])), *restored.finish()]
    assert to_json_lines(snapshots) == to_json_lines(run_pipeline(events, max_groups=1))
    assert restored.get_status().transactions == 6
