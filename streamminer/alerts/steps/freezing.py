"""Keeping incidents out of the baselines, and their cohorts out of later tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamminer.alerts.steps.counters import NEVER, Counters
from streamminer.alerts.steps.incident import Incident
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE,
    ANY_PAGE_ROW,
    HISTORY_HOURS,
    HOUR,
    MAIN_STEP_RATE,
    NONE,
    ONWARD,
    OUTFLOW,
    PAGE,
    STEP,
)
from streamminer.alerts.steps.kernels.seasons import MIN_HOUR_BLOCKS
from streamminer.core.arrays import BoolArray


def _share_cause(step: Any, rows: Any) -> Any:
    """Return which of `rows`, or whether one row, would be short if `step` were broken."""
    same_target = (rows["target_key"] == step["target_key"]) & (step["target_key"] != ANY_PAGE)
    same_source = (rows["source_key"] == step["source_key"]) & (step["source_key"] != ANY_PAGE)
    # Two main steps from one page fail independently, unless nobody continues from it.
    is_main = (rows["kind"] == STEP) & (rows["reference_rate"] >= MAIN_STEP_RATE)
    is_dependent = ~is_main | (step["kind"] == OUTFLOW)
    return (
        (rows["kind"] > PAGE)
        & (rows["kind"] != ONWARD)
        & (same_target | (same_source & is_dependent))
    )


def is_related_row(counters: Counters, incident: Incident, row: int) -> bool:
    """Return whether the broken step of `incident` lowers the rate of `row`."""
    rows = counters.state.rows
    return (
        incident.row != NONE
        and bool(_share_cause(rows[incident.row], rows[row]))
        and not counters.are_disjoint(incident.segment, rows[row]["segment"])
    )


def _find_affected_rows(counters: Counters, incident: Incident) -> BoolArray:
    rows, segments = counters.state.rows, counters.state.segments
    overlaps = np.zeros(len(segments), np.bool_)
    for segment in np.flatnonzero(segments["is_used"]).tolist():
        overlaps[segment] = not counters.are_disjoint(incident.segment, segment)
    if incident.row == NONE:
        is_affected = (rows["kind"] == PAGE) & (rows["subject"] == ANY_PAGE_ROW)
    else:
        is_affected = _share_cause(rows[incident.row], rows)
    return np.asarray(is_affected & overlaps[rows["segment"]])


def rewind_baselines(counters: Counters, incident: Incident) -> None:
    """Undo what the affected rows learned between the incident's start and its detection."""
    rows, history = counters.state.rows, counters.state.history
    affected = np.flatnonzero(_find_affected_rows(counters, incident))
    steps = affected[~rows["is_new"][affected] & (rows["reference_trials"][affected] > 0)]
    rows["rate"][steps] = rows["reference_rate"][steps]
    rows["baseline_trials"][steps] = rows["reference_trials"][steps]
    rows["baseline_successes"][steps] = (rows["reference_trials"][steps] + 1) * rows["rate"][steps]
    latest_hour = int(counters.header["history_hour"])
    for hour in range(max(incident.start // HOUR, latest_hour - 23), latest_hour + 1):
        yesterday = history["block_count"][(hour - 24) % HISTORY_HOURS, affected]
        history[hour % HISTORY_HOURS, affected[yesterday >= MIN_HOUR_BLOCKS]] = 0


def freeze_baselines(counters: Counters, incidents: Sequence[Incident]) -> None:
    """Freeze exactly the rows that `incidents` affect, and stop testing those that they contain."""
    rows, segments = counters.state.rows, counters.state.segments
    rows["is_frozen"] = False
    rows["muted_until"][rows["muted_until"] == NEVER] = segments["muted_until"] = 0
    for incident in incidents:
        is_affected = _find_affected_rows(counters, incident)
        rows["is_frozen"] |= is_affected
        if incident.row == NONE:
            segments["muted_until"][incident.segment] = NEVER
            continue
        values = counters.get_value_segments(incident.segment).items()
        for row in np.flatnonzero(rows["subject"] == rows[incident.row]["subject"]).tolist():
            if (
                is_affected[row]
                and values <= counters.get_value_segments(rows[row]["segment"]).items()
            ):
                rows["muted_until"][row] = NEVER


def reset_evidence(counters: Counters, incident: Incident, *, forget_baseline: bool) -> None:
    """Start the tests of the rows that `incident` affected anew, and optionally their baselines."""
    rows, segments = counters.state.rows, counters.state.segments
    is_affected = _find_affected_rows(counters, incident)
    rows["valid_from"][is_affected] = counters.now
    for name in ("score", "slow_score", "deficit"):
        rows[name][is_affected] = 0
    if incident.row == NONE:
        silent = slice(None) if incident.segment == ALL_VISITORS else incident.segment
        segments["valid_from"][silent], segments["score"][silent] = counters.now, 0
    elif forget_baseline:
        forget_baselines(counters, is_affected)


def forget_baselines(counters: Counters, is_affected: BoolArray) -> None:
    """Make the marked rows learn their rates anew."""
    rows = counters.state.rows
    rows["valid_from"][is_affected] = counters.now
    for name in ("baseline_trials", "baseline_successes", "rate", "is_testable", "score"):
        rows[name][is_affected] = 0
