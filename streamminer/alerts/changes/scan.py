"""Change-point detection: finding the rules whose latest blocks differ from the earlier ones."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamminer.alerts.changes.evidence import (
    AlertThresholds,
    ChangePoint,
    RuleCountArrays,
    RuleCounts,
    compute_p_values,
)
from streamminer.alerts.changes.tracked_rules import TrackedRules
from streamminer.core.arrays import (
    BoolArray,
    FloatArray,
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
)

HORIZONS = np.array([1, 2, 3, 4, 6, 10, 18, 30])
"""The numbers of latest blocks that are tested: few for a large change, many for a small one."""
TESTS_PER_RULE = 2 * len(HORIZONS)
SUPPORT_FACTOR = 3
"""The factor by which the support must change if the confidence does not."""


class ChangePoints(NamedTuple):
    """Columns of changes. Each compares the blocks from `start` to `split` with all later ones."""

    rules: Int64Array
    start: Int64Array
    split: Int64Array
    by_support: BoolArray
    """Whether the measure that changed is the support, rather than the confidence."""
    before: RuleCountArrays
    after: RuleCountArrays
    p_values: FloatArray

    @property
    def size(self) -> int:
        """The number of changes."""
        return len(self.rules)

    def to_list(self, test_count: int) -> list[ChangePoint]:
        """Return the changes as rows, with their p-values multiplied by `test_count`."""
        rows = np.array([self.rules, self.split, *self.before, *self.after]).T.tolist()
        return [
            ChangePoint(
                rule,
                block,
                by_support,
                RuleCounts._make(counts[:3]),
                RuleCounts._make(counts[3:]),
                p_value * test_count,
            )
            for (rule, block, *counts), by_support, p_value in zip(
                rows, self.by_support.tolist(), self.p_values.tolist(), strict=True
            )
        ]

    def take(self, indices: Int64Array | BoolArray | slice) -> ChangePoints:
        """Return the changes at `indices`."""
        return ChangePoints._make(
            column.take(indices) if isinstance(column, RuleCountArrays) else column[indices]
            for column in self
        )


_EMPTY = np.zeros(0, np.int64)
_NO_COUNTS = RuleCountArrays(_EMPTY, _EMPTY, _EMPTY)
_NO_CHANGE_POINTS = ChangePoints(
    _EMPTY, _EMPTY, _EMPTY, _EMPTY > 0, _NO_COUNTS, _NO_COUNTS, np.zeros(0)
)


def scan_all_rules(
    tracked_rules: TrackedRules, thresholds: AlertThresholds, alpha: float
) -> ChangePoints:
    """Apply `scan_rules` to every rule from its baseline's start, after a vectorised prefilter."""
    starts = tracked_rules.baseline_starts[: tracked_rules.size]
    is_candidate = starts > tracked_rules.history.first_block
    counts = tracked_rules.get_cumulative_counts()
    _prefilter_rules(*counts, _compute_critical_value(alpha), is_candidate)
    rules = np.flatnonzero(is_candidate)
    return scan_rules(tracked_rules, rules, starts[rules], thresholds, alpha)


def scan_rules(
    tracked_rules: TrackedRules,
    rules: Int64Array,
    start_blocks: Int64Array,
    thresholds: AlertThresholds,
    alpha: float,
) -> ChangePoints:
    """Return the changes in `rules` since `start_blocks` that are significant at `alpha`.

    A likelihood ratio selects each rule's split. Only rules that pass it get the exact test.
    """
    first, stop = tracked_rules.history.first_block, tracked_rules.history.stop_block
    starts = np.minimum(np.maximum(start_blocks, first), stop) - first
    best = _BestSplits(*np.zeros((2, len(rules))), *np.zeros((2, len(rules)), np.int64))
    counts = tracked_rules.get_cumulative_counts()
    _find_best_splits(*counts, rules, starts, thresholds, _compute_critical_value(alpha), best)
    selected = np.flatnonzero(best.split)
    if not len(selected):
        return _NO_CHANGE_POINTS
    rules, start, split = rules[selected], starts[selected] + first, best.split[selected] + first
    before = tracked_rules.get_counts(rules, start, split)
    after = tracked_rules.get_counts(rules, split, stop)
    by_support = best.by_support[selected] > 0
    p_values = compute_p_values(before, after, by_support, best.dispersion[selected])
    changes = ChangePoints(rules, start, split, by_support, before, after, p_values)
    return changes.take(p_values <= alpha)


@kernel
def is_reportable(
    before: float, after: float, by_support: bool, thresholds: AlertThresholds
) -> bool:
    """Return whether a change in support (if `by_support`) or confidence is large enough."""
    if not by_support:
        return abs(after - before) >= thresholds.change - 1e-12
    if after > before:  # A rule near the threshold can have half of that support for some blocks.
        return before < thresholds.support <= 2 * after and after >= SUPPORT_FACTOR * before
    return after < thresholds.support <= before and before >= SUPPORT_FACTOR * after


def _compute_critical_value(alpha: float) -> float:
    """Return the chi-squared quantile at `1 - alpha`, with one degree of freedom."""
    return NormalDist().inv_cdf(max(alpha, 1e-300) / 2) ** 2


class _BestSplits(NamedTuple):
    """For each rule, the split with the highest likelihood ratio; `split` is 0 if there is none."""

    ratio: FloatArray
    dispersion: FloatArray
    split: Int64Array
    by_support: Int64Array


@inline_kernel
def _may_differ(
    old_hits: float, old_trials: float, new_hits: float, new_trials: float, critical_value: float
) -> bool:
    """Test Pearson's statistic, which is at least half of the likelihood ratio statistic."""
    hits, trials = old_hits + new_hits, old_trials + new_trials
    excess = new_hits * old_trials - old_hits * new_trials
    limit = critical_value * hits * (trials - hits) * old_trials * new_trials
    return 2 * excess * excess * trials > limit


@kernel
def _prefilter_rules(
    joint: Int32Array,
    antecedent: Int32Array,
    transactions: Int64Array,
    critical_value: float,
    is_candidate: BoolArray,
) -> None:
    """Set `is_candidate` for the rules that may differ at some horizon; never clear it.

    The first three parameters are the fields of `CumulativeCounts`.
    """
    stop = len(transactions) - 1
    for horizon in HORIZONS:
        split = stop - horizon
        if split <= 0:
            break
        old_size = float(transactions[split])
        new_size = float(transactions[stop] - transactions[split])
        first_hits, first_trials = joint[0], antecedent[0]
        split_hits, split_trials = joint[split], antecedent[split]
        last_hits, last_trials = joint[stop], antecedent[stop]
        for rule in range(len(is_candidate)):
            old_hits = float(np.int32(split_hits[rule] - first_hits[rule]))
            new_hits = float(np.int32(last_hits[rule] - split_hits[rule]))
            old_trials = float(np.int32(split_trials[rule] - first_trials[rule]))
            new_trials = float(np.int32(last_trials[rule] - split_trials[rule]))
            is_candidate[rule] |= _may_differ(
                old_hits, old_size, new_hits, new_size, critical_value
            ) | _may_differ(old_hits, old_trials, new_hits, new_trials, critical_value)


@kernel
def _compute_log_likelihood(hits: float, trials: float) -> float:
    """Return the maximum binomial log-likelihood, without the binomial coefficient."""
    if hits == 0 or hits == trials:
        return 0.0
    return hits * math.log(hits / trials) + (trials - hits) * math.log1p(-hits / trials)


@kernel
def _estimate_dispersion(hits: Int32Array, trials: Int32Array) -> float:
    """Return the overdispersion of the blocks whose cumulative counts are `hits` and `trials`.

    Two standard errors are subtracted, so a stationary stream nearly always gives the minimum, 1.
    """
    rate = (hits[-1] - hits[0]) / (trials[-1] - trials[0])
    sum_of_squares, block_count = 0.0, 0
    for block in range(len(hits) - 1):
        size = trials[block + 1] - trials[block]
        if size and 0 < rate < 1:
            sum_of_squares += (hits[block + 1] - hits[block] - size * rate) ** 2 / size
            block_count += 1
    if block_count < 2:
        return 1.0
    estimate = sum_of_squares / (rate * (1 - rate) * (block_count - 1))
    return max(estimate - 2 * math.sqrt(2 / (block_count - 1)), 1.0)


@kernel
def _find_best_splits(
    joint: Int32Array,
    antecedent: Int32Array,
    transactions: Int64Array,
    rules: Int64Array,
    starts: Int64Array,
    thresholds: AlertThresholds,
    critical_value: float,
    best: _BestSplits,
) -> None:
    """Write to `best` the most significant reportable split of each of `rules` after `starts`.

    The first three parameters are the fields of `CumulativeCounts`.
    """
    stop, sizes = len(transactions) - 1, transactions.astype(np.int32)
    for index in range(len(rules)):
        rule, start = np.uint64(rules[index]), starts[index]
        for horizon in HORIZONS:
            if stop - horizon <= start:
                break
            low, split, high = np.uint64(start), np.uint64(stop - horizon), np.uint64(stop)
            old_hits = float(joint[split, rule] - joint[low, rule])
            new_hits = float(joint[high, rule] - joint[split, rule])
            for by_support in range(2):
                if by_support:
                    old_trials = float(sizes[split] - sizes[low])
                    new_trials = float(sizes[high] - sizes[split])
                else:
                    old_trials = float(antecedent[split, rule] - antecedent[low, rule])
                    new_trials = float(antecedent[high, rule] - antecedent[split, rule])
                if not (
                    _may_differ(old_hits, old_trials, new_hits, new_trials, critical_value)
                    and is_reportable(
                        old_hits / old_trials, new_hits / new_trials, by_support > 0, thresholds
                    )
                ):
                    continue
                ratio = 2 * (
                    _compute_log_likelihood(old_hits, old_trials)
                    + _compute_log_likelihood(new_hits, new_trials)
                    - _compute_log_likelihood(old_hits + new_hits, old_trials + new_trials)
                )
                if ratio < critical_value:
                    continue
                trials = (
                    sizes[start : split + 1] if by_support else antecedent[start : split + 1, rule]
                )
                dispersion = _estimate_dispersion(joint[start : split + 1, rule], trials)
                if ratio / dispersion >= max(critical_value, best.ratio[index]):
                    best.ratio[index], best.dispersion[index] = ratio / dispersion, dispersion
                    best.split[index], best.by_support[index] = split, by_support
