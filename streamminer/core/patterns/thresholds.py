"""Thresholds, compared in exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamminer.core.arrays.jit import BoolArray, Int64Array
from streamminer.options import MinerOptions, to_fraction

DEFAULT_MIN_COUNT = 5
"""A time window applies it with any `min_support`, because 1% of a small window may be 1."""

_FLOAT_TOLERANCE = 1e-12
"""Ratios within this relative distance of a threshold are compared in integer arithmetic."""


@dataclass(frozen=True)
class Thresholds:
    """The minimum support of a frequent itemset, and the confidence and lift of a strong rule."""

    support: Fraction
    """Zero if only `min_count` is set."""
    count: int
    confidence: Fraction
    lift: Fraction
    level_supports: tuple[Fraction, ...] = ()
    is_auto: bool = False
    """Whether the number of closed itemsets sets the count, with `count` as its lower bound."""

    @classmethod
    def from_options(cls, options: MinerOptions) -> Self:
        """Return the thresholds of `options`, with defaults applied."""
        support, count = options.min_support, options.min_count
        if support == "auto":
            support, count = None, count or DEFAULT_MIN_COUNT
        elif support is None and count is None:
            support, count = 0.01, DEFAULT_MIN_COUNT
        elif count is None and not isinstance(options.window, int) and options.window != "all":
            count = DEFAULT_MIN_COUNT
        return cls(
            to_fraction(support or 0),
            count or 1,
            to_fraction(options.min_confidence),
            to_fraction(options.min_lift),
            tuple(map(to_fraction, options.level_support)),
            options.min_support == "auto",
        )

    def get_min_count(self, transaction_count: int) -> int:
        """Return the minimum count of a frequent itemset among `transaction_count` transactions."""
        return self._compute_count(min((self.support, *self.level_supports)), transaction_count)

    def get_level_counts(self, transaction_count: int) -> Int64Array:
        """Return the minimum count for each taxonomy level, then for items outside the taxonomy."""
        return np.array(
            [
                self._compute_count(support, transaction_count)
                for support in (*self.level_supports, self.support)
            ]
        )

    def _compute_count(self, support: Fraction, transaction_count: int) -> int:
        return max(self.count, -(-support.numerator * transaction_count // support.denominator))

    def get_warmup_count(self) -> int:
        """Return the number of transactions at which the support equals a count of 10."""
        return math.ceil(10 / self.support) if self.support else 0

    @property
    def pruning_confidence(self) -> float:
        """A float just below the confidence, so that pruning never drops a strong rule."""
        return float(self.confidence) * (1 - _FLOAT_TOLERANCE)

    def are_strong(
        self,
        joint_counts: Int64Array,
        antecedent_counts: Int64Array,
        consequent_counts: Int64Array,
        transaction_count: int,
    ) -> BoolArray:
        """Return a mask of the rules that reach the confidence and exceed the lift."""
        is_confident = compare_ratios(joint_counts, antecedent_counts, self.confidence) >= 0
        return is_confident & (
            compare_ratios(
                joint_counts * transaction_count, antecedent_counts * consequent_counts, self.lift
            )
            > 0
        )


def compare_ratios(
    numerators: Int64Array, denominators: Int64Array, threshold: Fraction
) -> Int64Array:
    """Return the exact sign of `numerators / denominators - threshold`, for denominators > 0."""
    max_numerator = int(max(numerators.max(initial=1), -numerators.min(initial=0)))
    max_denominator = int(denominators.max(initial=1))
    if max_numerator * threshold.denominator + max_denominator * abs(threshold.numerator) < 2**63:
        return _cross_multiply(numerators, denominators, threshold)
    differences = numerators / denominators - float(threshold)
    signs: Int64Array = np.sign(differences).astype(np.int64)
    near = np.flatnonzero(np.abs(differences) <= _FLOAT_TOLERANCE * float(threshold))
    signs[near] = _cross_multiply(
        numerators[near].astype(object), denominators[near].astype(object), threshold
    )
    return signs


def _cross_multiply(
    numerators: NDArray[Any], denominators: NDArray[Any], threshold: Fraction
) -> Int64Array:
    """See `compare_ratios`. The arrays' dtype must be wide enough for the products."""
    differences = numerators * threshold.denominator
    differences -= denominators * threshold.numerator
    signs: Int64Array = np.sign(differences, out=differences)
    return signs
