"""Deciding what a proved shortfall is: a broken step, a broken page, or no fault of its own."""

import math
import re
from typing import NamedTuple

import numpy as np

from streamminer.alerts.steps.counters import Counters
from streamminer.alerts.steps.evidence import score_shortfall
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    DAY,
    HOUR,
    INFLOW,
    MAIN_STEP_RATE,
    MAX_AGE,
    NONE,
    OUTFLOW,
    STEP,
    THRESHOLD,
)

_ERROR_PAGE = re.compile(r"error|fail|not.?found|unavailable|^\W*[45]\d\d(\W|$)", re.IGNORECASE)
_EXPLAINED_SHARE = 0.4
"""A destination explains the lost clicks if it gained this fraction of them."""
_MIN_RETURN_SHARE = 0.7
"""A step returns to its target if this fraction of its source's arrivals came from there."""
_MIN_REPLACEMENT_TRIALS = 50
_MIN_ONWARD_RATE = 0.3
"""A page that fewer visitors continue from is a goal, and cannot be judged by its onward rate."""


class Diagnosis(NamedTuple):
    """The row to report, and the page to which its visitors go instead, if there is one."""

    row: int
    detour: str | None
    is_replacement: bool = False
    """Whether the step's baseline is obsolete: its target was replaced, or a fault has ended."""


def diagnose_shortfall(counters: Counters, row: int, window: int) -> Diagnosis | None:
    """Return what to report for the shortfall of `row`, or None if it is not proved to be a fault."""
    record = counters.state.rows[row]
    if record["kind"] == OUTFLOW:
        lost = counters.read_counts(row, window).lost
        steps = _find_steps(counters, row, "source_key")
        is_one_step = any(counters.read_counts(step, window).lost > 0.7 * lost for step in steps)
        return None if is_one_step else Diagnosis(row, None)
    is_watched = counters.state.rows[record["subject"]]["is_watched"]
    if not is_watched and _is_error_page(counters, record["target_key"]):
        return Diagnosis(row, None, is_replacement=True)
    is_main = record["kind"] == STEP and (is_watched or record["reference_rate"] >= MAIN_STEP_RATE)
    inflow = _find_flow(counters, record["target_key"], "inflow", record["segment"])
    if inflow != NONE and _fails_from_every_source(
        counters, inflow, window, record["kind"] == STEP
    ):
        row = inflow
    elif record["kind"] == INFLOW:
        return None
    is_main = is_main or _works_in_other_segments(counters, row, window)
    return _trace_lost_clicks(counters, row, window, is_main)


def _is_error_page(counters: Counters, page_key: int) -> bool:
    return bool(_ERROR_PAGE.search(counters.names[int(page_key)]))


def _works_in_other_segments(counters: Counters, row: int, window: int) -> bool:
    """Return whether other visitors still take the step, which rules out a catalogue change."""
    own = counters.read_counts(row, window)
    total = counters.read_counts(counters.state.rows[row]["subject"], window)
    expected, observed = total.expected - own.expected, total.observed - own.observed
    return own.observed < 0.2 * own.expected and expected >= 15 and observed >= 0.75 * expected


def _find_flow(counters: Counters, page_key: int, flow: str, segment: int) -> int:
    state = counters.state
    return int(state.children[state.rows[counters.find_page(page_key)][flow], segment])


def _find_steps(counters: Counters, flow: int, key: str) -> list[int]:
    """Return the tracked steps that are parts of `flow`, with which they share `key`."""
    rows = counters.state.rows
    is_part = (rows["kind"] == STEP) & (rows["segment"] == rows[flow]["segment"])
    steps: list[int] = np.flatnonzero(
        is_part & (rows[key] == rows[flow][key]) & rows["is_testable"]
    ).tolist()
    return steps


def _fails_from_every_source(counters: Counters, inflow: int, window: int, is_proved: bool) -> bool:
    """Return whether a page's inflow is short, given the arrivals at its sources, and not in one step.

    The inflow of a page after a broken step falls too, but only because its sources have fewer
    arrivals. `is_proved` says that one step into the page is known to fail.
    """
    total = counters.read_counts(inflow, window)
    length = min(window + HOUR, MAX_AGE)
    earlier_total = counters.read_trials(inflow, length)[1][window:].sum()
    expected, untracked_share, worst = 0.0, 1.0, (0.0, 0.0, 0.0)
    for step in _find_steps(counters, inflow, "target_key"):
        counts = counters.read_counts(step, window)
        expected += counts.expected
        untracked_share -= counters.read_trials(step, length)[1][window:].sum() / max(
            earlier_total, 1
        )
        worst = max(worst, (counts.lost, counts.expected, counts.observed))
    expected += max(untracked_share, 0) * total.expected
    other_expected, other_observed = expected - worst[1], total.observed - worst[2]
    if other_expected < 0.25 * expected or total.trials == 0:
        return False
    return bool(
        score_shortfall(total.trials, other_observed, 0.7 * other_expected / total.trials) > 3
        and (
            is_proved
            or score_shortfall(total.trials, total.observed, 0.5 * expected / total.trials)
            > THRESHOLD / 2
        )
    )


def _trace_lost_clicks(
    counters: Counters, row: int, window: int, is_main: bool
) -> Diagnosis | None:
    """Return a diagnosis unless the visitors may have gone to a page that replaces the target.

    A main step is broken unless a new page has taken over. The rate of any other step moves with
    the catalogue, so it is broken only if its visitors leave or are diverted to a worse page.
    """
    rows, record = counters.state.rows, counters.state.rows[row]
    lost = counters.read_counts(row, window).lost
    detour = _find_detour(counters, row, window, lost)
    # A baseline that was learned during a fault includes the visitors whom that fault diverted.
    if record["kind"] == STEP and (
        detour == NONE or not _is_error_page(counters, rows[detour]["target_key"])
    ):
        is_suspected, is_proved = _test_outflow_rise(counters, row, window, lost)
        if is_proved or (detour != NONE and _is_recent_return_step(counters, row)):
            return Diagnosis(row, None, is_replacement=True)
        if is_suspected:
            return None
    if detour == NONE:
        return (
            Diagnosis(row, None)
            if is_main or _do_visitors_leave(counters, row, window, lost)
            else None
        )

    page = rows[counters.find_page(rows[detour]["target_key"])]
    name = counters.names[int(page["source_key"])]
    is_new = page["created_at"] >= counters.now - window - HOUR
    if _ERROR_PAGE.search(name) or (is_main and not is_new):
        return Diagnosis(row, name)
    if _do_visitors_leave(counters, row, window, 1.5 * lost):
        return Diagnosis(row, None)
    onward_rate = rows[rows[counters.find_page(record["target_key"])]["outflow"]]["rate"]
    if onward_rate < _MIN_ONWARD_RATE:
        return Diagnosis(row, name) if is_main else None
    onward = counters.read_counts(page["outflow"], window)
    is_worse = score_shortfall(onward.trials, onward.observed, 0.85 * onward_rate) > 5
    is_replacement = (
        not is_worse
        and onward.trials >= _MIN_REPLACEMENT_TRIALS
        and onward.observed >= 0.85 * onward_rate * onward.trials
    )
    return Diagnosis(row, name, bool(is_replacement)) if is_worse or is_replacement else None


def _is_recent_return_step(counters: Counters, row: int) -> bool:
    """Return whether a step under a day old leads back to where its source's visitors came from."""
    rows = counters.state.rows
    step = rows[rows[row]["subject"]]
    is_reverse = (
        (rows["segment"] == ALL_VISITORS)
        & (rows["source_key"] == step["target_key"])
        & (rows["target_key"] == step["source_key"])
    )
    min_volume = _MIN_RETURN_SHARE * rows[step["source"]]["volume"]
    return bool(
        counters.now - step["created_at"] < DAY
        and (rows["volume"][is_reverse] >= min_volume).any()
        and not step["is_watched"]
    )


def _test_outflow_rise(counters: Counters, row: int, window: int, lost: float) -> tuple[bool, bool]:
    """Return whether more visitors seem to continue from the source, and whether that is proved.

    Clicks that only come sooner than usual, as after a redirect, seem so until they are all due.
    """
    outflow = _find_source_outflow(counters, row)
    trials, successes = counters.read_trials(outflow, min(window + 2 * HOUR, MAX_AGE))
    earlier_trials = trials[window:].sum()
    rate = (successes[window:].sum() + 1) / (earlier_trials + 1)
    source = counters.state.rows[outflow]["source"]
    arrivals = counters.state.counts[counters.get_slots(window), source].sum()

    def is_excess(count: float) -> bool:
        variance = count * rate * max(1 - rate, 0.1) * (1 + count / (earlier_trials + 1))
        excess = successes[:window].sum() - 1.03 * rate * count
        return bool(excess > max(_EXPLAINED_SHARE * lost, 3 * math.sqrt(variance)))

    return is_excess(trials[:window].sum()), is_excess(arrivals)


def _find_source_outflow(counters: Counters, row: int) -> int:
    """Return the outflow of the source of `row`: in its segment if tracked, else of all visitors."""
    record = counters.state.rows[row]
    outflow = _find_flow(counters, record["source_key"], "outflow", record["segment"])
    if outflow == NONE:
        outflow = _find_flow(counters, record["source_key"], "outflow", ALL_VISITORS)
    return outflow


def _do_visitors_leave(counters: Counters, row: int, window: int, lost: float) -> bool:
    """Return whether the source's outflow has fallen significantly, by much of `lost`."""
    counts = counters.read_counts(_find_source_outflow(counters, row), window)
    deviation = math.sqrt(counts.expected * max(1 - counts.expected / (counts.trials + 1), 0.1))
    # The outflow's own rate drifts by a few percent, which must not pass for the lost clicks.
    return counts.lost > max(_EXPLAINED_SHARE * lost, 3 * deviation + 0.03 * counts.expected)


def _find_detour(counters: Counters, row: int, window: int, lost: float) -> int:
    """Return the inflow or step whose surge explains the `lost` clicks of `row`, or `NONE`."""
    rows, record = counters.state.rows, counters.state.rows[row]
    is_sibling = (rows["kind"] == STEP) & (rows["source_key"] == record["source_key"])
    is_other = (rows["segment"] == ALL_VISITORS) & (rows["target_key"] != record["target_key"])
    others = np.flatnonzero(((rows["kind"] == INFLOW) | is_sibling) & is_other)
    observed = counters.state.counts[np.ix_(counters.get_slots(window), others)].sum(axis=0)
    best, best_gain = NONE, _EXPLAINED_SHARE * lost
    max_gain = 2 * max(lost, counters.read_counts(record["subject"], window).lost) + 10
    arrivals = counters.state.counts[np.ix_(counters.get_slots(window), rows["source"][others])]
    is_large = observed > np.maximum(
        best_gain, arrivals.sum(axis=0) * rows["reference_rate"][others]
    )
    for other, count in zip(others[is_large].tolist(), observed[is_large].tolist(), strict=True):
        is_new = rows[other]["created_at"] >= counters.now - window
        expected = 0 if is_new else counters.read_counts(other, window).expected
        is_surge = count > 2 * expected and best_gain < count - expected < max_gain
        # An inflow may have surged from other sources, but a minor step has no closer evidence.
        is_plausible = (
            (is_new and record["reference_rate"] < MAIN_STEP_RATE)
            or rows[other]["source_key"] == record["source_key"]
            or _is_error_page(counters, rows[other]["target_key"])
        )
        if is_surge and is_plausible:
            best, best_gain = other, count - expected
    return best
