"""The test for silence of all traffic, or of one segment's."""

import math

import numpy as np

from streamminer.alerts.steps.kernels.cohorts import read_cohorts
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE_ROW,
    DAY,
    HOUR,
    MAX_AGE,
    NONE,
    OUTFLOW,
    RING_LENGTH,
    THRESHOLD,
    State,
)
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, subroutine
from streamminer.alerts.steps.kernels.seasons import (
    UNKNOWN,
    compute_median,
    compute_shortfall_score,
    estimate_usual_level,
    get_hour_level,
)
from streamminer.core.arrays import FloatArray, inline_kernel, to_int64

SILENCE_RATIO = 0.2
_NEAR, LEVEL_LENGTH = 15, 45
"""A level is the lowest mean of three quarter-hours before a window, so that no burst sets it."""
_MIN_SHARE_RATIO = 0.35
"""A value whose share of the traffic has declined to this fraction is being retired."""
_DECLINE_RATIO = 0.8
"""Traffic below this fraction of its level three to eight hours earlier is declining."""
_SHARE_THRESHOLD = 0.75 * THRESHOLD
_MASK = RING_LENGTH - 1


@inline_kernel
def get_level(sums: FloatArray, window: int) -> float:
    """Return the count per bucket before `window`, from the cumulative `sums` by age."""
    second, third = sums[window + _NEAR], sums[window + 2 * _NEAR]
    return float(
        min(second - sums[window], third - second, sums[window + LEVEL_LENGTH] - third) / _NEAR
    )


@subroutine
def _sum_clicks(state: State, segment: int) -> FloatArray:
    """Return the clicks of the latest 0, 1, 2, … buckets."""
    traffic, now, sums = state.traffic, state.header[0]["bucket"], np.zeros(MAX_AGE + 1)
    for age in range(MAX_AGE):
        sums[age + 1] = sums[age] + traffic[segment, (now - 1 - age) & _MASK]["clicks"]
    return sums


@subroutine
def _estimate_visit_dispersion(state: State, segment: int, sums: FloatArray, window: int) -> float:
    """Return the part of the clicks' dispersion that is due to visits having several clicks."""
    now, entries = state.header[0]["bucket"], 1.0
    for age in range(window, window + LEVEL_LENGTH):
        entries += state.traffic[segment, (now - 1 - age) & _MASK]["entries"]
    entries *= 1 << state.header[0]["sampling_shift"]
    return float(max(1.0, 0.75 * (sums[window + LEVEL_LENGTH] - sums[window]) / entries))


@subroutine
def _measure_bursts(sums: FloatArray, window: int) -> tuple[float, float]:
    """Return the variance over the mean, and the lowest level, of the preceding five-minute sums."""
    lowest_level = math.inf
    ratios, count = np.empty(20), 0
    for age in range(window, min(window + 100, MAX_AGE - 9), 5):
        newer, older = sums[age + 5] - sums[age], sums[age + 10] - sums[age + 5]
        ratios[count] = (newer - older) ** 2 / (newer + older + 1)
        lowest_level = min(lowest_level, newer / 5, older / 5)
        count += 1
    chi_squared_median = 0.455
    return compute_median(ratios, count) / chi_squared_median, float(lowest_level)


@subroutine
def _get_seasonal_limit(state: State, segment: int, window: int) -> float:
    """Return the highest level that the history supports, per bucket."""
    header, row = state.header[0], to_int64(state.children[ANY_PAGE_ROW, segment])
    now, latest_hour = header["bucket"], header["history_hour"]
    usual = estimate_usual_level(state.history, latest_hour, row, now - window, now - window // 2)
    limit = math.inf if usual == UNKNOWN else 2 * usual
    for days in (1, 7):
        for hour in range((now - window) // HOUR, now // HOUR + 2):
            level = get_hour_level(state.history, latest_hour, row, hour - 24 * days)
            limit = limit if level == UNKNOWN else min(limit, 2 * level)
    # The history counts only the arrivals of followed visitors, without reloads.
    clicks = arrivals = 1.0
    for bucket in range(now - window - LEVEL_LENGTH, now - window):
        clicks += state.traffic[segment, bucket & _MASK]["clicks"]
        arrivals += state.counts[bucket & _MASK, row]
    return limit * clicks / arrivals


@subroutine
def _may_be_first_night(state: State, window: int) -> bool:
    """Return whether this hour has no history, and `window` is long or follows a decline."""
    now, latest_hour = state.header[0]["bucket"], state.header[0]["history_hour"]
    row, start = to_int64(ANY_PAGE_ROW), now - window
    if get_hour_level(state.history, latest_hour, row, now // HOUR - 24) != UNKNOWN:
        return False
    if window > HOUR:  # A burst before the window can hide the decline.
        return True
    levels, count, arrivals = np.empty(6), 0, 0.0
    for hour in range(start // HOUR - 8, start // HOUR - 2):
        levels[count] = get_hour_level(state.history, latest_hour, row, hour)
        count += levels[count] != UNKNOWN
    for bucket in range(start - LEVEL_LENGTH, start):
        arrivals += state.counts[bucket & _MASK, row]
    return bool(arrivals / LEVEL_LENGTH < _DECLINE_RATIO * compute_median(levels, count))


@subroutine
def _is_abrupt(state: State, sums: FloatArray, window: int, level: float) -> bool:
    """Return whether visits were cut off. At night and at a log's end they finish normally."""
    empty_count = 0
    while empty_count < 30 and sums[empty_count + 1] == 0:
        empty_count += 1
    # A few empty minutes at the end of a long trough do not show how the trough began.
    is_cut_off = empty_count >= max(3, window // 2) and sums[empty_count + 2] >= level
    has_stopped = empty_count == 30 or is_cut_off
    # Before a night, the last five minutes with traffic have only a few clicks.
    was_busy = sums[empty_count + 5] >= max(2 * THRESHOLD, 2.5 * level)
    if has_stopped and (was_busy or not _may_be_first_night(state, window)):
        return True
    expected = observed = 0.0
    for index, row in enumerate(state.rows):
        if row["kind"] == OUTFLOW and row["segment"] == ALL_VISITORS and row["rate"] > 0:
            arrivals, successes, maturities = read_cohorts(state, index, window + 3, np.False_)
            for age in range(window + 3):
                expected += arrivals[age] * maturities[age] * row["rate"]
                observed += successes[age]
    return compute_shortfall_score(observed, 0.8 * expected, math.inf) > 3


@subroutine
def _has_moved(state: State, index: int, others: FloatArray, window: int, lost: float) -> bool:
    """Return whether a segment's lost clicks have gone to other values, as after a release."""
    segments, now = state.segments, state.header[0]["bucket"]
    new_values, others_expected = others.copy(), window * get_level(others, window)
    has_moved = 0.7 * lost < others[window] - others_expected < 1.3 * lost
    for sibling, segment in enumerate(segments):
        if segment["is_used"] and segment["field"] == segments[index]["field"] and sibling != index:
            sums = _sum_clicks(state, sibling)
            expected = window * get_level(sums, window)
            # A mailing raises every value, so a value must have gained on the remaining ones.
            if others_expected - expected > 0.2 * others_expected:
                expected *= max(1.0, (others[window] - sums[window]) / (others_expected - expected))
            has_moved |= sums[window] - expected > max(0.5 * lost, 0.5 * expected)
            is_established = (
                segment["created_at"] < now - window - LEVEL_LENGTH and not segment["is_new"]
            )
            for age in range(len(sums) if is_established else 0):
                new_values[age] -= sums[age]
    expected = window * get_level(new_values, window)
    if new_values[window] - expected > max(0.5 * lost, 0.5 * expected):
        segments[index]["valid_from"] = now
        return True
    return bool(has_moved)


@borrowing_subroutine
def _is_retiring(state: State, index: int, start: int, share: float) -> bool:
    """Return whether `share` is far below the segment's share of yesterday, or else of hours ago."""
    latest_hour, row = (
        state.header[0]["history_hour"],
        to_int64(state.children[ANY_PAGE_ROW, index]),
    )
    for hour in (start // HOUR - 24, start // HOUR - 3):
        level = get_hour_level(state.history, latest_hour, row, hour)
        total = get_hour_level(state.history, latest_hour, to_int64(ANY_PAGE_ROW), hour)
        if level != UNKNOWN and total > 0:
            return share < _MIN_SHARE_RATIO * level / total
    return False


@borrowing_subroutine
def _score_share_decline(state: State, index: int, window: int) -> float:
    """Return the log likelihood ratio that the segment's share of new visits fell in `window`.

    Nights and bursts move all values together, so unlike the counts the share is binomial.
    """
    now, traffic = state.header[0]["bucket"], state.traffic
    own = total = own_before = total_before = 0.0
    for age in range(min(window + 2 * LEVEL_LENGTH, MAX_AGE)):
        slot = (now - 1 - age) & _MASK
        if age < window:
            own += traffic[index, slot]["entries"]
            total += traffic[ALL_VISITORS, slot]["entries"]
        else:
            own_before += traffic[index, slot]["entries"]
            total_before += traffic[ALL_VISITORS, slot]["entries"]
    share = (own + own_before) / max(total + total_before, 1.0)
    return compute_shortfall_score(own, share * total, total) + compute_shortfall_score(
        total_before - own_before, (1 - share) * total_before, total_before
    )


@subroutine
def _score_segment(state: State, index: int) -> None:
    """Set the segment's `score`, `window` and `level` to those of its most silent window."""
    segment, now = state.segments[index], state.header[0]["bucket"]
    sums, others = _sum_clicks(state, index), _sum_clicks(state, to_int64(ALL_VISITORS))
    for age in range(len(sums)):
        others[age] -= sums[age]
    window, late_clicks = 1, 0.0
    for age in range(min(MAX_AGE - LEVEL_LENGTH, now - segment["valid_from"])):
        late_clicks += state.traffic[index, (now - 1 - age) & _MASK]["late_clicks"]
        if age + 1 < window:
            continue
        length, window = window, window + 1 + window // 5
        level, observed = get_level(sums, length), max(sums[length], late_clicks)
        if observed >= SILENCE_RATIO * level * length or level * length < 2 * THRESHOLD:
            continue
        level = min(level, _get_seasonal_limit(state, index, length))
        if index != ALL_VISITORS:
            level *= min(1.0, others[length] / (length * get_level(others, length) + 1))
        score = compute_shortfall_score(observed, 0.5 * level * length, math.inf)
        visit_dispersion = _estimate_visit_dispersion(state, index, sums, length)
        burst_dispersion, lowest_level = _measure_bursts(sums, length)
        score /= max(visit_dispersion, burst_dispersion)
        if (
            index == ALL_VISITORS and observed == 0
        ):  # Bursts do not explain a fall below every trough.
            score = max(score, 0.5 * min(level, lowest_level) * length / visit_dispersion)
        if observed >= SILENCE_RATIO * level * length or score < max(THRESHOLD, segment["score"]):
            continue
        if index == ALL_VISITORS:
            is_fault = _is_abrupt(state, sums, length, level)
        else:
            share = get_level(sums, length) / (get_level(sums, length) + get_level(others, length))
            have_others_fallen = others[length] < 0.5 * length * get_level(others, length)
            is_fault = _score_share_decline(state, index, length) >= _SHARE_THRESHOLD and not (
                (have_others_fallen and _may_be_first_night(state, length))
                or _is_retiring(state, index, now - length, share)
                or _has_moved(state, index, others, length, level * length - observed)
            )
        if is_fault:
            segment["score"], segment["window"], segment["level"] = score, length, level
    if segment["valid_from"] == now:
        segment["score"] = 0.0


@subroutine
def score_silences(state: State) -> bool:
    """Test all traffic and each value after a bucket has closed. Return whether any is silent."""
    header, has_candidate = state.header[0], False
    now = header["bucket"]
    for index, segment in enumerate(state.segments):
        segment["score"] = 0.0
        if not segment["is_used"] or segment["first"] != NONE or now < segment["muted_until"]:
            continue
        # A value that has been seen for less than a day may be a crawler or a canary release.
        is_established = segment["created_at"] <= max(now - DAY, header["first_bucket"] + 2 * HOUR)
        peak = state.rows[state.children[ANY_PAGE_ROW, index]]["peak_volume"] / HOUR
        clicks = state.traffic[index, (now - 1) & _MASK]["clicks"]
        earlier_clicks = state.traffic[index, (now - 1 - _NEAR) & _MASK]["clicks"]
        if is_established and clicks <= max(SILENCE_RATIO * 2 * peak, earlier_clicks / 3):
            _score_segment(state, index)
            has_candidate |= segment["score"] >= THRESHOLD
    return has_candidate
