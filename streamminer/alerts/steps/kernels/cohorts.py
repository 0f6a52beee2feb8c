"""Reading a step's cohorts. Arrays are by age: index 0 is the latest closed bucket."""

import math
from typing import NamedTuple

import numpy as np

from streamminer.alerts.steps.kernels.baselines import compute_maturity
from streamminer.alerts.steps.kernels.layout import DELAY_BINS, RING_LENGTH, State
from streamminer.alerts.steps.kernels.linking import entry_point, subroutine
from streamminer.alerts.steps.kernels.seasons import UNKNOWN, estimate_usual_level
from streamminer.core.arrays import FloatArray, to_int64


class Cohorts(NamedTuple):
    """Arrivals at the source, their completions so far, and the fraction of those that is due.

    All three are 0 for a cohort that is incomplete or excluded.
    """

    arrivals: FloatArray
    successes: FloatArray
    maturities: FloatArray


@subroutine
def read_cohorts(state: State, index: int, length: int, skip_excluded: np.bool_) -> Cohorts:
    """Return the latest `length` cohorts of row `index`."""
    row, now = state.rows[index], state.header[0]["bucket"]
    counts, traffic, delays = (
        state.counts,
        state.traffic[row["segment"]],
        state.delays[row["subject"]],
    )
    arrivals, successes, maturities = np.zeros(length), np.zeros(length), np.zeros(length)
    lag = state.segments[row["segment"]]["lag"]
    completed = total = 0.0
    for count in delays:
        total += count
    for age in range(lag, min(length, now - 1 - row["created_at"])):
        completed += delays[age - lag] if age - lag < DELAY_BINS else 0
        slot = (now - 1 - age) & (RING_LENGTH - 1)
        if not (skip_excluded and traffic[slot]["is_excluded"]):
            arrivals[age], successes[age] = counts[slot, row["source"]], counts[slot, index]
            maturities[age] = compute_maturity(completed, total, age - lag)
    return Cohorts(arrivals, successes, maturities)


@entry_point
def read_trials(state: State, index: int, length: int) -> tuple[FloatArray, FloatArray]:
    """Return the trials whose outcome is due, and the successes, of the latest `length` cohorts.

    A flooded cohort has the usual number of arrivals.
    """
    header, row = state.header[0], state.rows[index]
    arrivals, successes, maturities = read_cohorts(state, index, length, np.True_)
    usual = UNKNOWN
    for age in range(length):
        if age % 30 == 0 and not row["is_new"]:
            start, source = header["bucket"] - age - 30, to_int64(row["source"])
            usual = estimate_usual_level(
                state.history, header["history_hour"], source, start, start + 15
            )
        if usual != UNKNOWN and arrivals[age] > 2 * usual + 4 * math.sqrt(usual + 1):
            explained = successes[age] / max(row["reference_rate"] * maturities[age], 1e-9)
            arrivals[age] = min(arrivals[age], max(usual, explained))
        arrivals[age] *= maturities[age]
    return arrivals, successes
