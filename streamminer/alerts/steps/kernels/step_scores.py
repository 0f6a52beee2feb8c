"""The test for a broken step: fewer completions than its arrivals and its baseline predict."""

import math

import numpy as np

from streamminer.alerts.steps.kernels.baselines import set_reference
from streamminer.alerts.steps.kernels.cohorts import Cohorts, read_cohorts
from streamminer.alerts.steps.kernels.layout import (
    ANY_PAGE_ROW,
    HOUR,
    MAIN_STEP_RATE,
    MAX_AGE,
    MAX_WINDOW,
    ONWARD_ROW,
    OUTFLOW,
    PAGE,
    STEP,
    THRESHOLD,
    Records,
    State,
)
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, subroutine
from streamminer.alerts.steps.kernels.seasons import (
    UNKNOWN,
    compute_seasonal_discount,
    compute_shortfall_score,
    estimate_usual_level,
)
from streamminer.core.arrays import Int64Array, inline_kernel, to_int64, to_uint64

_PRECEDING = 30
"""The buckets before a window that show the recent level of completions."""
_FLOOD_TOLERANCE = 0.6
_MAX_FAULT_RATIO = 0.75
"""A step that keeps this fraction of its rate is not broken, however significant the fall."""


@inline_kernel
def get_tolerance(row: Records) -> float:
    """Return the fraction of its baseline rate that a row must be proved to be below."""
    if row["is_new"]:
        return 0.5
    if row["kind"] == STEP and row["reference_rate"] >= MAIN_STEP_RATE:
        # Rates near 1 drift less, so the null hypothesis allows a fixed fall in the odds.
        return float(min(max(0.55 / (1 - 0.45 * row["reference_rate"]), 0.8), 0.9))
    return 0.6 if row["kind"] == OUTFLOW else 0.5


@inline_kernel
def _score_binomial(
    row: Records, rate: float, trials: float, squares: float, observed: float
) -> float:
    """Score cohorts whose maturities, summed over arrivals, are `trials`, and squared `squares`.

    They are pooled into the binomial of the same mean and variance. The score is discounted for
    the uncertainty of the baseline.
    """
    expected = get_tolerance(row) * rate * trials
    if observed >= min(expected, _MAX_FAULT_RATIO * rate * trials):
        return 0.0
    score = compute_shortfall_score(observed, expected, trials * trials / squares)
    return score if row["is_new"] else score / (1 + trials / (row["reference_trials"] + 1))


@subroutine
def _estimate_usual_successes(
    state: State, index: int, cohorts: Cohorts, window: int
) -> tuple[float, float]:
    """Return the completions per cohort without a flood, and an upper bound on them."""
    header, row = state.header[0], state.rows[index]
    start = header["bucket"] - window
    usual = estimate_usual_level(
        state.history, header["history_hour"], index, start, start + window // 2
    )
    usual = limit = math.inf if usual == UNKNOWN else usual
    successes = duration = 0.0
    for age in range(window, min(window + _PRECEDING, header["bucket"] - row["valid_from"])):
        successes += cohorts.successes[age]
        duration += cohorts.maturities[age]
    if duration >= 5:
        usual = min(usual, successes / duration)
        limit = min(limit, (successes + 2 * math.sqrt(successes) + 2) / duration)
    return usual, limit


@subroutine
def _is_new_value_comparable(state: State, index: int, window: int) -> bool:
    """Return whether a new value's visitors click on, and reach the source, as others do."""
    row, header = state.rows[index], state.header[0]
    start, middle = header["bucket"] - window, header["bucket"] - window // 2
    source, hour = to_int64(state.rows[row["subject"]]["source"]), header["history_hour"]
    usual_arrivals = estimate_usual_level(state.history, hour, source, start, middle)
    usual_total = estimate_usual_level(state.history, hour, to_int64(ANY_PAGE_ROW), start, middle)
    if usual_arrivals <= 0 or usual_total <= 0:
        return False
    onward = read_cohorts(
        state, to_int64(state.children[ONWARD_ROW, row["segment"]]), window, np.True_
    )
    step = read_cohorts(state, index, window, np.True_)
    expected = observed = arrivals = usual = 0.0
    for age in range(window):
        expected += onward.arrivals[age] * onward.maturities[age] * state.rows[ONWARD_ROW]["rate"]
        observed += onward.successes[age]
        arrivals += step.arrivals[age]
        usual += onward.arrivals[age] * usual_arrivals / usual_total
    return observed >= 0.4 * expected and arrivals <= 1.5 * usual + 2 * math.sqrt(usual)


@subroutine
def _score_window(state: State, index: int, window: int) -> float:
    """Score a window with allowance for seasons and floods, which can only lower its score."""
    header, row = state.header[0], state.rows[index]
    now, hour, rate = header["bucket"], header["history_hour"], row["reference_rate"]
    subject = to_int64(row["subject"])
    discount = min(
        compute_seasonal_discount(state.history, hour, index, rate, now - window, now),
        compute_seasonal_discount(
            state.history, hour, subject, state.rows[subject]["reference_rate"], now - window, now
        ),
    )
    if discount == 0 or (row["is_new"] and not _is_new_value_comparable(state, index, window)):
        return 0.0
    cohorts = read_cohorts(state, index, min(window + _PRECEDING, MAX_AGE), np.True_)
    usual = limit = math.inf
    if not row["is_new"]:
        usual, limit = _estimate_usual_successes(state, index, cohorts, window)

    # Flooded cohorts say nothing about the rate, so their completions are compared with `usual`.
    max_arrivals = 1.5 * limit / rate + 3 * math.sqrt(limit / rate) + 1
    trials = squares = observed = duration = flood_observed = flood_duration = 0.0
    for age in range(window):
        arrivals, maturity = cohorts.arrivals[age], cohorts.maturities[age]
        # A flood's first and last minute are partial, and can be below `max_arrivals`.
        older = cohorts.arrivals[min(age + 1, len(cohorts.arrivals) - 1)]
        is_edge = max(older, cohorts.arrivals[max(age - 1, 0)]) > 2 * max_arrivals
        if arrivals > max_arrivals or is_edge:
            flood_observed += cohorts.successes[age]
            flood_duration += maturity
        else:
            trials += arrivals * maturity
            squares += arrivals * maturity**2
            observed += cohorts.successes[age]
            duration += maturity
    score, max_expected = 0.0, limit * duration
    if rate * trials > 1.15 * max_expected + 2 * math.sqrt(max_expected):
        flood_observed += observed
        flood_duration += duration
    elif duration > 0:
        # A break means fewer completions than usual, and not only a lower rate.
        score = _score_binomial(row, discount * rate, trials, squares, observed)
        score = min(score, 3 * compute_shortfall_score(observed, max_expected, math.inf))
    if flood_duration > 0:
        expected = min(_FLOOD_TOLERANCE, get_tolerance(row)) * discount * usual * flood_duration
        score += compute_shortfall_score(flood_observed, expected, math.inf)
    return score


@subroutine
def _score_row(state: State, index: int) -> None:
    """Set the row's `score` and `window` to the best of windows of geometrically growing lengths."""
    row, now = state.rows[index], state.header[0]["bucket"]
    length = min(MAX_WINDOW, now - row["valid_from"], now - row["deficit_start"] + 5)
    arrivals, successes, maturities = read_cohorts(state, index, length, np.True_)
    dispersion = row["reference_dispersion"]
    trials = squares = observed = 0.0
    window = 1
    for age in range(length):
        trials += arrivals[age] * maturities[age]
        squares += arrivals[age] * maturities[age] ** 2
        observed += successes[age]
        if age + 1 == window or age + 1 == length:
            window += 1 + window // 5
            score = _score_binomial(row, row["reference_rate"], trials, squares, observed)
            score /= dispersion
            if score >= max(THRESHOLD, row["score"]):
                score = _score_window(state, index, age + 1) / dispersion
            if score > row["score"]:
                row["score"], row["window"] = score, age + 1
    if length > HOUR and row["score"] < 1 and not row["is_frozen"]:
        row["deficit"] = 0.0  # A season or a flood explains it.
    # A rare step's score grows slowly, so its next test can wait.
    max_gain = 0.5 + 2 * row["peak_volume"] / HOUR
    row["muted_until"] = now + 1 + int(min(max(THRESHOLD - row["score"], 0.0) / max_gain, 5.0))


@borrowing_subroutine
def _update_deficits(state: State, selected: Int64Array) -> int:
    """List the rows whose `deficit` calls for a test in `selected`, and return their number.

    A deficit counts the visitors who are still on the source page, so it grows before the score.
    """
    header, rows, fresh_counts = state.header[0], state.rows, state.fresh_counts
    now, selected_count, has_visitors = header["bucket"], 0, False
    for index in range(len(rows)):
        row = rows[index]
        if row["kind"] <= PAGE:
            continue
        row["score"] = 0.0
        if not row["is_testable"] or now <= row["valid_from"]:
            row["deficit"] = 0.0
            continue
        arrivals = fresh_counts[to_uint64(row["source"])]
        has_visitors |= arrivals > 0
        if row["deficit"] == 0 and row["rate"] * arrivals <= fresh_counts[index]:
            continue
        if row["deficit"] == 0:
            set_reference(row)
            row["deficit_start"] = now - 1
        # The CUSUM's drift lies between the null hypothesis and half of the rate, or less.
        rate = row["reference_rate"] * (0.68 if get_tolerance(row) >= 0.8 else 0.45)
        deficit = max(0.0, 0.995 * row["deficit"] + rate * arrivals - fresh_counts[index])
        row["deficit"] = min(deficit, 50 + 5 * rate * arrivals) if deficit > 0.01 else 0.0
        if deficit > 0.65 * THRESHOLD * (1 - 0.85 * rate) or row["slow_score"] >= THRESHOLD:
            selected[selected_count] = index
            selected_count += now >= row["muted_until"]
    header["evaluated_bucket_count"] += has_visitors
    return selected_count


@subroutine
def score_steps(state: State) -> bool:
    """Test the steps after a bucket has closed. Return whether any has reached `THRESHOLD`."""
    selected, has_candidate = np.empty(len(state.rows), np.int64), False
    for index in selected[: _update_deficits(state, selected)]:
        _score_row(state, index)
        row = state.rows[index]
        has_candidate |= max(row["score"], row["slow_score"]) >= THRESHOLD
    state.fresh_counts.fill(0)
    return has_candidate
