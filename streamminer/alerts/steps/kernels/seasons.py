"""Reading the hourly history: what is usual at a time of day."""

import math

import numpy as np

from streamminer.alerts.steps.kernels.layout import BLOCK, HISTORY_HOURS, HOUR, Records
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, subroutine
from streamminer.core.arrays import FloatArray

UNKNOWN = -1.0
MIN_HOUR_BLOCKS = 2
"""An hour with fewer blocks outside incidents is unknown."""


@borrowing_subroutine
def compute_shortfall_score(observed: float, expected: float, trials: float) -> float:
    """Return the log likelihood ratio that the mean is below `expected`.

    The count is binomial in `trials`, or Poisson if `trials` is infinite.
    """
    if observed >= expected:
        return 0.0
    score = observed * math.log(observed / expected) if observed > 0 else 0.0
    if math.isinf(trials):
        return score + expected - observed
    return score + (trials - observed) * math.log((trials - observed) / (trials - expected))


@borrowing_subroutine
def compute_median(values: FloatArray, count: int) -> float:
    """Sort the first `count` of a few values, and return their lower median or `UNKNOWN`."""
    for end in range(1, count):
        for index in range(end, 0, -1):
            if values[index - 1] > values[index]:
                values[index - 1], values[index] = values[index], values[index - 1]
    return float(values[(count - 1) // 2]) if count else UNKNOWN


@borrowing_subroutine
def get_hour_level(history: Records, latest_hour: int, row: int, hour: int) -> float:
    """Return the mean count per bucket of `row` in `hour`, or `UNKNOWN`."""
    entry = history[hour % HISTORY_HOURS, row]
    if not 0 <= latest_hour - hour < HISTORY_HOURS or entry["block_count"] < MIN_HOUR_BLOCKS:
        return UNKNOWN
    return float(entry["count"] / (entry["block_count"] * BLOCK))


@subroutine
def _compute_seasonal_level(history: Records, latest_hour: int, row: int, hour: int) -> float:
    levels, count = np.empty(7), 0
    for day in range(1, 8):
        levels[count] = get_hour_level(history, latest_hour, row, hour - 24 * day)
        count += levels[count] != UNKNOWN
    return compute_median(levels, count)


@subroutine
def estimate_usual_level(
    history: Records, latest_hour: int, row: int, start: int, at: int
) -> float:
    """Return the usual count per bucket at bucket `at`, or `UNKNOWN`.

    It is the median of that time on earlier days, scaled to the three hours before bucket `start`.
    Without earlier days it is the median of those hours. A flood moves neither median.
    """
    hour, minute = divmod(at - HOUR // 2, HOUR)
    before = _compute_seasonal_level(history, latest_hour, row, hour)
    after = _compute_seasonal_level(history, latest_hour, row, hour + 1)
    is_seasonal = before != UNKNOWN and after != UNKNOWN
    values, count, pseudocount = np.empty(3), 0, 10 / HOUR
    for recent_hour in range(start // HOUR - 3, start // HOUR):
        level = get_hour_level(history, latest_hour, row, recent_hour)
        if level != UNKNOWN and is_seasonal:
            seasonal = _compute_seasonal_level(history, latest_hour, row, recent_hour)
            level = (
                UNKNOWN if seasonal == UNKNOWN else (level + pseudocount) / (seasonal + pseudocount)
            )
        values[count] = level
        count += level != UNKNOWN
    median = compute_median(values, count)
    if not is_seasonal:
        return median
    return (before + (after - before) * minute / HOUR) * (1.0 if median == UNKNOWN else median)


@borrowing_subroutine
def compute_seasonal_discount(
    history: Records, latest_hour: int, row: int, rate: float, start: int, end: int
) -> float:
    """Return the lowest fraction of `rate` that was proved at these hours yesterday or last week."""
    discount = 1.0
    for days in (1, 7):
        for hour in range(start // HOUR - 24 * days, end // HOUR - 24 * days + 2):
            if get_hour_level(history, latest_hour, row, hour) != UNKNOWN:
                entry = history[hour % HISTORY_HOURS, row]
                observed, expected = np.float64(entry["count"]), rate * entry["trials"]
                if compute_shortfall_score(float(observed), 0.75 * expected, math.inf) > 2.5:
                    discount = min(discount, observed / expected)
    return discount
