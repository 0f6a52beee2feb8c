"""The measures of a rule, derived from its four counts."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from streamminer.core.arrays.jit import FloatArray, Int64Array
from streamminer.core.patterns.fisher import (
    MAX_EXACT_DRAWS,
    compute_fisher_fraction,
    compute_fisher_greater,
)

_divide: Callable[[Int64Array, Int64Array], FloatArray] = np.divide


@dataclass(frozen=True, slots=True)
class Measures:
    """The counts of an array of rules. Each public measure has a method of its published name.

    `joint`, `antecedent` and `consequent` count the transactions with both sides and with each
    side, out of `total`. Where possible a measure is one division of integers, so it is correctly
    rounded.
    """

    joint: Int64Array
    antecedent: Int64Array
    consequent: Int64Array
    total: int

    def compute_measure(self, name: str) -> FloatArray:
        """Return the measure `name`. Division by zero gives infinity, or NaN for 0/0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            values: FloatArray = getattr(self, name)()
        return values

    @property
    def _excess(self) -> Int64Array:
        """`total` times the difference between the joint count and its expected value."""
        return self.joint * self.total - self.antecedent * self.consequent

    def count(self) -> FloatArray:
        """The number of transactions with both sides."""
        return self.joint.astype(np.float64)

    def support(self) -> FloatArray:
        """The fraction of transactions with both sides."""
        return self.joint / self.total

    def confidence(self) -> FloatArray:
        """The fraction of the antecedent's transactions that contain the consequent."""
        return self.joint / self.antecedent

    def lift(self) -> FloatArray:
        """The confidence divided by the consequent's support."""
        return _divide(self.joint * self.total, self.antecedent * self.consequent)

    def leverage(self) -> FloatArray:
        """The support minus the support expected under independence."""
        return self._excess / self.total**2

    def conviction(self) -> FloatArray:
        """The rule's expected error rate under independence, divided by its observed error rate."""
        miss_count = self.antecedent - self.joint
        return _divide(self.antecedent * (self.total - self.consequent), miss_count * self.total)

    def jaccard(self) -> FloatArray:
        """The transactions with both sides, divided by those with either side."""
        return _divide(self.joint, self.antecedent + self.consequent - self.joint)

    def cosine(self) -> FloatArray:
        """The geometric mean of the confidence in both directions."""
        return np.sqrt(_divide(self.joint * self.joint, self.antecedent * self.consequent))

    def kulczynski(self) -> FloatArray:
        """The mean of the confidence in both directions."""
        side_counts = self.antecedent + self.consequent
        return _divide(self.joint * side_counts, 2 * self.antecedent * self.consequent)

    def zhang(self) -> FloatArray:
        """Zhang's metric, from -1 for sides that exclude each other to 1."""
        present_term = self.joint * (self.total - self.antecedent)
        absent_term = self.antecedent * (self.consequent - self.joint)
        return _divide(self._excess, np.maximum(np.maximum(present_term, absent_term), 1))

    def certainty(self) -> FloatArray:
        """The certainty factor: `(confidence - P(consequent)) / (1 - P(consequent))`."""
        return _divide(
            self._excess, np.maximum(self.antecedent * (self.total - self.consequent), 1)
        )

    def odds_ratio(self) -> FloatArray:
        """The odds of the consequent with the antecedent, divided by its odds without."""
        neither = self.total - self.antecedent - self.consequent + self.joint
        discordant = (self.antecedent - self.joint) * (self.consequent - self.joint)
        return _divide(self.joint * neither, discordant)

    def chi_square(self) -> FloatArray:
        """Pearson's statistic for the 2×2 table, without continuity correction."""
        antecedent_variance = self.antecedent * (self.total - self.antecedent)
        consequent_variance = self.consequent * (self.total - self.consequent)
        factors = (
            _divide(self._excess, np.maximum(antecedent_variance, 1)),
            _divide(self._excess, np.maximum(consequent_variance, 1)),
        )
        return factors[0] * factors[1] * self.total

    def p_value(self) -> FloatArray:
        """The p-value of the one-sided Fisher's exact test for a positive association."""
        totals = np.full(len(self.joint), self.total)
        return compute_fisher_greater(self.joint, self.antecedent, self.consequent, totals)


def compare_measure_exactly(name: str, counts: tuple[int, ...], threshold: Fraction) -> int | None:
    """Return the exact sign of one rule's finite measure `name` minus `threshold`.

    `counts` are the fields of `Measures`. Returns None if the exact p-value is too expensive.
    """
    joint, antecedent, consequent, total = counts
    if name == "p_value":
        if min(antecedent, consequent) > MAX_EXACT_DRAWS:
            return None
        value = compute_fisher_fraction(*counts)
    elif name == "cosine":
        value, threshold = Fraction(joint**2, antecedent * consequent), threshold**2
    elif name == "count":
        value = Fraction(joint)
    else:
        columns = np.array([[Fraction(count)] for count in (joint, antecedent, consequent)])
        value = Measures(columns[0], columns[1], columns[2], total).compute_measure(name)[0]
    return (value > threshold) - (value < threshold)
