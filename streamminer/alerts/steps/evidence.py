"""Likelihood ratios for the decisions that are taken in Python."""

import numpy as np
from numpy.typing import ArrayLike

from streamminer.core.arrays import FloatArray

_EPSILON = 1e-9


def compute_log_likelihood_ratio(
    trials: ArrayLike, successes: ArrayLike, rate: ArrayLike, null_rate: ArrayLike
) -> FloatArray:
    """Return the binomial log likelihood ratio of `rate` against `null_rate`."""
    rate, null_rate = (np.clip(value, _EPSILON, 1 - _EPSILON) for value in (rate, null_rate))
    failures = np.maximum(np.subtract(trials, successes), 0)
    ratio = successes * np.log(rate / null_rate) + failures * np.log((1 - rate) / (1 - null_rate))
    return np.asarray(ratio, np.float64)


def score_shortfall(trials: ArrayLike, successes: ArrayLike, null_rate: float) -> FloatArray:
    """Return the log likelihood ratio that the rate of successes is below `null_rate`."""
    rate = np.minimum(successes / np.maximum(trials, _EPSILON), null_rate)
    return compute_log_likelihood_ratio(trials, successes, rate, null_rate)


def estimate_fault_length(trials: FloatArray, successes: FloatArray, rate: float) -> int:
    """Return the most likely number of the latest cohorts that a fault has affected."""
    return int(np.argmax(score_shortfall(trials.cumsum(), successes.cumsum(), rate))) + 1
