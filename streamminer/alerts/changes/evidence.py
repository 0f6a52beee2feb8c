"""Rule counts, the significance of a difference between them, and the kind of a change."""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import BoolArray, FloatArray, Int64Array
from streamminer.core.patterns import compute_fisher_greater
from streamminer.snapshot import Change

RuleItems = tuple[tuple[str, ...], tuple[str, ...]]
"""A rule's antecedent and consequent."""


class AlertThresholds(NamedTuple):
    """The minimum support and confidence of a rule, and the minimum change in confidence."""

    support: float
    confidence: float
    change: float


class RuleCounts(NamedTuple):
    """The transactions of a period that have both sides of a rule, its antecedent, and in all."""

    joint: int
    antecedent: int
    transactions: int

    def compute_rate(self, by_support: bool) -> float:
        """Return the support if `by_support`, else the confidence; 0 without trials."""
        return self.joint / max(self.get_trials(by_support), 1)

    def get_trials(self, by_support: bool) -> int:
        """Return the denominator of the support if `by_support`, else of the confidence."""
        return self.transactions if by_support else self.antecedent


class ChangePoint(NamedTuple):
    """A significant change in one rule."""

    rule: int
    block: int
    """The block in which the change occurred."""
    by_support: bool
    """Whether the measure that changed is the support, rather than the confidence."""
    before: RuleCounts
    after: RuleCounts
    p_value: float
    """Corrected for the number of tests."""

    @property
    def is_increase(self) -> bool:
        """Whether the measure that changed has increased."""
        return self.after.compute_rate(self.by_support) > self.before.compute_rate(self.by_support)


class RuleCountArrays(NamedTuple):
    """The `RuleCounts` of several rules, as columns."""

    joint: Int64Array
    antecedent: Int64Array
    transactions: Int64Array

    def take(self, indices: Int64Array | BoolArray | slice) -> RuleCountArrays:
        """Return the counts of the rules at `indices`."""
        return RuleCountArrays(
            self.joint[indices], self.antecedent[indices], self.transactions[indices]
        )

    def get_trials(self, by_support: BoolArray | bool) -> Int64Array:
        """Return the denominator of the support where `by_support`, else of the confidence."""
        return np.where(by_support, self.transactions, self.antecedent)

    def compute_rate(self, by_support: BoolArray | bool) -> FloatArray:
        """Return the support where `by_support`, else the confidence; 0 without trials."""
        return self.joint / np.maximum(self.get_trials(by_support), 1)


def compute_p_values(
    before: RuleCountArrays,
    after: RuleCountArrays,
    by_support: BoolArray | bool,
    dispersions: FloatArray | float = 1.0,
) -> FloatArray:
    """Return twice the smaller tail of Fisher's exact test that `before` and `after` are equal.

    All counts are first divided by `dispersions`, their variance relative to a binomial's.
    """
    counts = before.joint, after.joint, before.get_trials(by_support), after.get_trials(by_support)
    scaled = np.rint(np.array(counts) / dispersions).astype(np.int64)
    old_hits, new_hits, old_trials, new_trials = scaled
    decreased = old_hits * new_trials > new_hits * old_trials
    tails = compute_fisher_greater(
        np.where(decreased, old_hits, new_hits),
        np.where(decreased, old_trials, new_trials),
        old_hits + new_hits,
        old_trials + new_trials,
    )
    return np.minimum(2 * tails, 1.0)


def compute_p_value(before: RuleCounts, after: RuleCounts, by_support: bool) -> float:
    """Return the result of `compute_p_values` for one rule."""
    old, new = (RuleCountArrays(*np.array([counts]).T) for counts in (before, after))
    return float(compute_p_values(old, new, by_support)[0])


def describe_change(change: ChangePoint, sides: RuleItems, thresholds: AlertThresholds) -> Change:
    """Convert `change` to its public form. A rule that crosses `thresholds` appears or vanishes."""
    before, after = change.before, change.after
    held, holds = (
        counts.compute_rate(True) >= thresholds.support
        and counts.compute_rate(False) >= thresholds.confidence
        for counts in (before, after)
    )
    if change.is_increase:
        kind = "appeared" if change.by_support or (holds and not held) else "strengthened"
    else:
        kind = "vanished" if change.by_support or (held and not holds) else "weakened"
    return Change(
        kind=kind,
        antecedent=sides[0],
        consequent=sides[1],
        before=before.compute_rate(False) if before.antecedent else None,
        after=after.compute_rate(False) if after.antecedent else None,
        p_value=min(change.p_value, 1.0),
        support_before=before.compute_rate(True),
        support_after=after.compute_rate(True),
    )
