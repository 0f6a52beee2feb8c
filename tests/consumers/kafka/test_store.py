"""Restoring from a truncated copy of the state topic."""

import random

import pytest

from streamminer import StateError
from streamminer_consumers.kafka.admin import TopicInfo
from streamminer_consumers.kafka.stage.store import CommittedOffsets, StateStore
from tests.pipeline import support

EVENTS = support.drop_columns(support.generate_clicks(random.Random(3), 200), "session", "time")


def restore_log(log):
    """Restore from `log`. Return the committed offset and the transaction count."""
    records = {key: record for key, record in dict(log).items() if record is not None}
    pipeline = support.create_pipeline(EVENTS)
    committed = StateStore("state").restore_state(records, pipeline, "input", TopicInfo(None, [0]))
    return committed.offsets[0], pipeline.get_status().transactions


def test_a_log_that_ends_within_a_commit_is_refused():
    pipeline, store, log, commit_offsets = (
        support.create_pipeline(EVENTS),
        StateStore("state"),
        [],
        {},
    )
    for offset in (50, 100, 150):
        list(pipeline.push_batch(support.make_event_batch(EVENTS[offset - 50 : offset])))
        log += store.compute_changes(
            pipeline.collect_state_changes(), CommittedOffsets("input", None, {0: offset})
        ).items()
        commit_offsets[len(log)] = offset
    for length in range(1, len(log) + 1):
        if length in commit_offsets:
            assert restore_log(log[:length]) == (commit_offsets[length], commit_offsets[length])
        else:
            with pytest.raises(StateError, match="--reset"):
                restore_log(log[:length])
