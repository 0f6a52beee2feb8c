"""Finding gaps in a segment's traffic, which would look like broken steps."""

import math

import numpy as np

from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    HOUR,
    MAX_AGE,
    NONE,
    RING_LENGTH,
    Records,
    State,
)
from streamminer.alerts.steps.kernels.linking import subroutine
from streamminer.alerts.steps.kernels.seasons import compute_shortfall_score
from streamminer.alerts.steps.kernels.traffic import LEVEL_LENGTH, get_level

_EXCLUDED_COHORTS = 12
_MASK = RING_LENGTH - 1


@subroutine
def _has_gap(traffic: Records, now: int) -> bool:
    """Return whether new visits have just become fewer, or nearly all clicks are missing.

    A broken step causes neither. A stalled producer does, and also withholds the next clicks of
    the visitors who arrived just before.
    """
    length = 3 + LEVEL_LENGTH
    entries, clicks = np.zeros(length + 1), np.zeros(length + 1)
    for age in range(length):
        entry = traffic[(now - 1 - age) & _MASK]
        entries[age + 1] = entries[age] + entry["entries"]
        clicks[age + 1] = clicks[age] + entry["clicks"]
    for window in range(1, 4):
        expected_entries = 0.9 * window * get_level(entries, window)
        expected_clicks = 0.3 * window * get_level(clicks, window)
        if (
            compute_shortfall_score(entries[window], expected_entries, math.inf) > 5
            or compute_shortfall_score(clicks[window], expected_clicks, math.inf) > 5
        ):
            return True
    return False


@subroutine
def mark_incomplete_cohorts(state: State) -> None:
    """Update each segment's `lag`, and exclude the cohorts before a gap in its traffic."""
    segments, traffic, now = state.segments, state.traffic, state.header[0]["bucket"]
    has_gap = np.zeros(len(segments), np.bool_)
    for index, segment in enumerate(segments):
        if segment["is_used"] and segment["first"] == NONE:
            clicks = late_clicks = lateness = 0.0
            for bucket in range(now - 3, now):
                entry = traffic[index, bucket & _MASK]
                clicks += entry["clicks"]
                late_clicks += entry["late_clicks"]
                lateness += entry["lateness_sum"]
            segment["lag"] = math.ceil(lateness / late_clicks) if late_clicks > 0.1 * clicks else 0
            segment["lag"] = min(segment["lag"], MAX_AGE - HOUR)
            has_gap[index] = _has_gap(traffic[index], now - segment["lag"])
    for index, segment in enumerate(segments):
        if segment["is_used"] and segment["first"] != NONE:
            first, second = segment["first"], segment["second"]
            has_gap[index] = has_gap[first] or has_gap[second]
            segment["lag"] = max(segments[first]["lag"], segments[second]["lag"])
        if has_gap[index] or has_gap[ALL_VISITORS]:
            for bucket in range(now - segment["lag"] - _EXCLUDED_COHORTS, now):
                traffic[index, bucket & _MASK]["is_excluded"] = True
