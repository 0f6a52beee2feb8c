"""Fisher's exact test, one-sided, for arrays of 2×2 contingency tables."""

import math
from fractions import Fraction

import numpy as np

from streamminer.core.arrays.jit import FloatArray, Int64Array, kernel

MAX_EXACT_DRAWS = 200
"""`compute_fisher_fraction` is fast if the smaller margin is at most this value."""


def compute_fisher_fraction(
    joint: int, first_margin: int, second_margin: int, total: int
) -> Fraction:
    """Return the p-value of `compute_fisher_greater` for one table, as an exact fraction."""
    draws, successes = sorted((first_margin, second_margin))
    terms = (
        math.comb(successes, k) * math.comb(total - successes, draws - k)
        for k in range(joint, draws + 1)
    )
    return Fraction(sum(terms), math.comb(total, draws))


@kernel
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def _compute_upper_tail(joint: int, first_margin: int, second_margin: int, total: int) -> float:
    """Return the hypergeometric `P(X >= joint)`. `joint` must be at or above the mode."""
    if joint > min(first_margin, second_margin):
        return 0.0
    log_term = _log_choose(first_margin, joint) + _log_choose(
        total - first_margin, second_margin - joint
    )
    term, tail = 1.0, 1.0
    for k in range(joint, min(first_margin, second_margin)):
        term *= (
            (first_margin - k)
            * (second_margin - k)
            / ((k + 1) * (total - first_margin - second_margin + k + 1))
        )
        tail += term
        if term < 1e-17 * tail:
            break
    return tail * math.exp(log_term - _log_choose(total, second_margin))


@kernel
def compute_fisher_greater(
    joint: Int64Array, first_margin: Int64Array, second_margin: Int64Array, total: Int64Array
) -> FloatArray:
    """Return `P(X >= joint)` for each table, given both margins and `total`, under independence."""
    p_values = np.empty(len(joint))
    for table in range(len(joint)):
        k, a, c, n = joint[table], first_margin[table], second_margin[table], total[table]
        if k * n > a * c:
            p_values[table] = _compute_upper_tail(k, a, c, n)
        else:  # One minus the lower tail, which is an upper tail for the complement.
            p_values[table] = 1.0 - _compute_upper_tail(a - k + 1, a, n - c, n)
    return p_values
