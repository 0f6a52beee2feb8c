"""The loop over events and buckets, which returns to Python only when there is work for it."""

import numpy as np

from streamminer.alerts.steps.kernels.baselines import learn_block, update_rates
from streamminer.alerts.steps.kernels.counting import count_events, expire_visitors
from streamminer.alerts.steps.kernels.gaps import mark_incomplete_cohorts
from streamminer.alerts.steps.kernels.layout import (
    BLOCK,
    DAY,
    HOUR,
    MAX_ROWS,
    RING_LENGTH,
    Events,
    State,
)
from streamminer.alerts.steps.kernels.linking import entry_point, subroutine
from streamminer.alerts.steps.kernels.selection import add_frequent_rows, classify_rows, evict_rows
from streamminer.alerts.steps.kernels.step_scores import score_steps
from streamminer.alerts.steps.kernels.traffic import score_silences

DONE, NEEDS_GROWTH, NEEDS_REVIEW = range(3)
_COUNTING, _LEARNING, _EXPANDING = range(3)
_SKETCH_HALF_LIFE = 3 * HOUR
_MAX_IDLE = 9 * DAY
"""After so long without an event, the history is empty and every incident has expired."""


@subroutine
def _close_bucket(state: State) -> bool:
    """Open the next bucket and run the tests. Return whether Python must review the results."""
    header = state.header[0]
    header["bucket"] += 1
    slot = header["bucket"] & (RING_LENGTH - 1)
    state.counts[slot].fill(0)
    for segment in range(len(state.segments)):
        entry = state.traffic[segment, slot]
        entry["clicks"] = entry["entries"] = entry["late_clicks"] = 0
        entry["lateness_sum"] = entry["is_excluded"] = 0
    header["has_candidate"] = False
    if header["bucket"] - header["last_event_bucket"] <= RING_LENGTH:
        mark_incomplete_cohorts(state)
        header["has_candidate"] = score_steps(state) | score_silences(state)
    return bool(header["has_candidate"] or header["bucket"] >= header["review_bucket"])


@subroutine
def _close_block(state: State) -> None:
    header = state.header[0]
    expire_visitors(state)
    learn_block(state)
    classify_rows(state)
    update_rates(state)
    if header["bucket"] % HOUR == 0 or header["row_count"] > 0.85 * MAX_ROWS:
        evict_rows(state)
    if header["bucket"] % _SKETCH_HALF_LIFE == 0:
        header["recent_clicks"] /= 2
        counters = state.sketches.reshape(-1)
        for index in range(len(counters)):
            counters[index] //= 2


@entry_point
def process_events(state: State, events: Events, position: int, end_bucket: int) -> tuple[int, int]:
    """Count the events from `position` on, and then close the buckets before `end_bucket`.

    Returns a status, and the position from which a call must continue unless it is `DONE`.
    """
    header, event_count = state.header[0], len(events.times_us)
    segments = np.empty(state.visitor_segments.shape[1], np.int64)
    while True:
        if header["phase"] == _LEARNING:
            _close_block(state)
            header["phase"] = _EXPANDING
        if header["phase"] == _EXPANDING:
            if not add_frequent_rows(state):
                return NEEDS_GROWTH, position
            header["phase"] = _COUNTING
        position = count_events(state, events, position, segments)
        next_bucket = events.arrival_buckets[position] if position < event_count else end_bucket
        if next_bucket <= header["bucket"]:
            return DONE if position == event_count else NEEDS_GROWTH, position
        if header["bucket"] - header["last_event_bucket"] >= _MAX_IDLE:
            header["bucket"] = header["first_bucket"] = next_bucket
            continue
        needs_review = _close_bucket(state)
        header["phase"] = _LEARNING if header["bucket"] % BLOCK == 0 else _COUNTING
        if needs_review:
            return NEEDS_REVIEW, position
