"""Bayesian scores for the hypothesis that one segment's failure rate has risen.

A *leaf* is a combination of one value of every field. A *segment* fixes some of the fields, and
contains the leaves that match. Under a segment's hypothesis its leaves share one effect, and all
other leaves keep their baseline rates, so a segment loses score both for unchanged leaves inside
it and for changed leaves outside it.

A leaf's failures are beta-binomial. The variance of its log odds is the uncertainty of its own
baseline plus an overdispersion. The effect and the overdispersions, inside and outside, are
integrated out on grids, so the data selects them.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamminer.core.arrays import FloatArray, Int64Array, kernel
from streamminer.errors import InputError

MAX_MEMBERSHIP_COUNT = 20_000_000
"""The limit on leaves times field combinations, to which time and memory are proportional."""

# Standard deviations of a leaf's log odds around the hypothesis. Zero is binomial noise.
_UNAFFECTED_DEVIATIONS = (0.0, 0.1, 0.2, 0.4, 0.8)
_AFFECTED_DEVIATIONS = (0.0, 0.25, 0.5)
# A fault either multiplies the odds of failure, or turns a fraction of the successes into failures.
_LOG_ODDS_RATIOS = np.linspace(0.25, 2.5, 19) ** 2
_LOST_FRACTIONS = 1 / (1 + np.exp(-np.linspace(-6, 4, 21)))
_MIN_VARIANCE = 1e-6  # Below this, differences of `lgamma` lose their precision.


class TrialCounts(NamedTuple):
    """Trials and failures by row, with `0 <= failures <= trials`. They may be fractional."""

    trials: NDArray[Any]
    failures: NDArray[Any]


class ScoredSegment(NamedTuple):
    """A segment, with its evidence and its counts in the current period."""

    fields: tuple[int, ...]
    """Column indexes of `codes`, ascending. Empty for all visitors."""
    codes: tuple[int, ...]
    """The code of each of `fields`."""
    score: float
    """The log Bayes factor against no change, plus the segment's log prior probability."""
    trials: float
    failures: float
    expected_failures: float
    """The failures that the baseline predicts for `trials`."""


class _Leaves(NamedTuple):
    """Each leaf's current counts, and the mean and log-odds variance of its baseline rate."""

    trials: FloatArray
    failures: FloatArray
    rates: FloatArray
    variances: FloatArray


def score_segments(
    codes: NDArray[np.integer],
    baseline: TrialCounts,
    current: TrialCounts,
    *,
    top: int = 5,
    max_fields: int = 3,
) -> list[ScoredSegment]:
    """Return the `top` most probable segments of at most `max_fields` fields, best first.

    `codes` has one column per field and one row per element of the counts; equal rows add up.
    Only segments with current trials are ranked. Equal scores are ordered by field count, then
    by `fields`, then by `codes`. Raises `InputError` beyond `MAX_MEMBERSHIP_COUNT`.

    >>> codes = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> baseline = TrialCounts(np.full(4, 1000), np.full(4, 100))
    >>> current = TrialCounts(np.full(4, 50), np.array([5, 40, 4, 38]))
    >>> best = score_segments(codes, baseline, current)[0]
    >>> best.fields, best.codes, best.failures, round(best.expected_failures)
    ((1,), (1,), 78.0, 10)
    """
    if not current.trials.any():
        return []
    ranks = np.empty(codes.shape, np.int64)
    for field, column in enumerate(codes.T):
        ranks[:, field] = np.unique(column, return_inverse=True)[1]
    first_rows, leaves = _build_leaves(ranks, baseline, current)
    field_sets = _list_field_sets(codes.shape[1], max_fields, len(first_rows))

    # memberships[s, i] is the segment that contains leaf i among those of field_sets[s].
    memberships = np.array(
        [_group_rows(ranks[np.ix_(first_rows, field_set)]) for field_set in field_sets]
    )
    segment_counts = memberships.max(axis=1) + 1
    memberships += (segment_counts.cumsum() - segment_counts)[:, None]
    # The prior is uniform over the field sets, and then over the segments of each.
    log_priors = -np.log(len(field_sets) * segment_counts).repeat(segment_counts)
    scores = _compute_log_bayes_factors(leaves, memberships) + log_priors

    set_indexes = np.arange(len(field_sets)).repeat(segment_counts)
    ranking = []
    for segment in np.argsort(-scores, kind="stable")[:top]:
        fields = field_sets[set_indexes[segment]]
        members = np.flatnonzero(memberships[set_indexes[segment]] == segment)
        ranking.append(
            ScoredSegment(
                fields,
                tuple(int(codes[first_rows[members[0]], field]) for field in fields),
                float(scores[segment]),
                float(leaves.trials[members].sum()),
                float(leaves.failures[members].sum()),
                float((leaves.trials * leaves.rates)[members].sum()),
            )
        )
    return ranking


def _list_field_sets(field_count: int, max_fields: int, leaf_count: int) -> list[tuple[int, ...]]:
    sizes = range(min(max_fields, field_count) + 1)
    set_count = sum(math.comb(field_count, size) for size in sizes)
    if set_count * leaf_count > MAX_MEMBERSHIP_COUNT:
        raise InputError(
            f"distinct rows times field combinations must be at most {MAX_MEMBERSHIP_COUNT:,}, got "
            f"{leaf_count:,} × {set_count:,}; drop fields or lower max_fields={max_fields}"
        )
    return [fields for size in sizes for fields in combinations(range(field_count), size)]


def _group_rows(ranks: Int64Array) -> Int64Array:
    """Number the distinct rows from 0 in lexicographic order, and return each row's number."""
    groups = np.zeros(len(ranks), np.int64)
    for column in ranks.T:
        groups = np.unique(groups * (column.max() + 1) + column, return_inverse=True)[1]
    return groups


def _build_leaves(
    ranks: Int64Array, baseline: TrialCounts, current: TrialCounts
) -> tuple[Int64Array, _Leaves]:
    """Add up equal rows. Return the leaves that have current trials, and a row index of each."""
    groups = _group_rows(ranks)
    first_rows = np.unique(groups, return_index=True)[1]
    baseline, current = (
        TrialCounts(*(np.bincount(groups, column) for column in counts))
        for counts in (baseline, current)
    )
    if baseline.trials.any():
        rates, variances = _estimate_rates(ranks[first_rows], baseline)
    else:  # Every value is new, so the reference is the pooled current rate.
        rates = np.full(len(first_rows), _estimate_pooled_rate(current))
        variances = np.ones(len(first_rows))
    active = current.trials > 0
    leaves = _Leaves._make(column[active] for column in (*current, rates, variances))
    return first_rows[active], leaves


def _estimate_pooled_rate(counts: TrialCounts) -> float:
    return float((counts.failures.sum() + 0.5) / (counts.trials.sum() + 1))


def _estimate_rates(ranks: Int64Array, baseline: TrialCounts) -> tuple[FloatArray, FloatArray]:
    """Return each leaf's baseline failure rate, and the variance of its log odds.

    The prior is a model with one odds ratio per value, and has a log-odds variance of 1. A value
    without baseline trials has the ratio 1, so its leaves get the rates of the field's other values.
    """
    trials, failures = baseline
    successes = trials - failures
    pooled_rate = _estimate_pooled_rate(baseline)
    odds = np.full(len(trials), pooled_rate / (1 - pooled_rate))
    for column in ranks.T:
        expected_successes = trials / (1 + odds)
        failure_ratios, success_ratios = (
            (np.bincount(column, observed) + 1) / (np.bincount(column, expected) + 1)
            for observed, expected in (
                (failures, expected_successes * odds),
                (successes, expected_successes),
            )
        )
        odds *= (failure_ratios / success_ratios)[column]
    alphas, betas = failures + 1 + odds, successes + 1 + 1 / odds
    return alphas / (alphas + betas), 1 / alphas + 1 / betas


def _generate_effects(leaves: _Leaves) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the leaves' odds of failure and log-odds variances under each effect of the grids."""
    odds = leaves.rates / (1 - leaves.rates)
    for log_odds_ratio in _LOG_ODDS_RATIOS:
        yield odds * math.exp(log_odds_ratio), leaves.variances
    for lost_fraction in _LOST_FRACTIONS:
        # By the delta method, only the baseline's share of the failures is uncertain.
        baseline_shares = leaves.rates / (leaves.rates + (1 - leaves.rates) * lost_fraction)
        yield (odds + lost_fraction) / (1 - lost_fraction), leaves.variances * baseline_shares**2


def _compute_log_bayes_factors(leaves: _Leaves, memberships: Int64Array) -> FloatArray:
    """Return each segment's log marginal likelihood, less that of no change."""

    def sum_by_segment(odds: FloatArray, variances: FloatArray) -> FloatArray:
        terms = _compute_log_likelihoods(leaves.trials, leaves.failures, odds, variances)
        sums = np.bincount(memberships.ravel(), np.tile(terms, len(memberships)))
        return np.asarray(sums, np.float64)

    inside = outside = np.full(memberships.max() + 1, -np.inf)
    unchanged, hypothesis_count = -np.inf, 0
    for deviation in _UNAFFECTED_DEVIATIONS:
        sums = sum_by_segment(leaves.rates / (1 - leaves.rates), leaves.variances + deviation**2)
        outside = np.logaddexp(outside, sums[0] - sums)  # Segment 0 contains every leaf.
        unchanged = np.logaddexp(unchanged, sums[0])
    for odds, variances in _generate_effects(leaves):
        for deviation in _AFFECTED_DEVIATIONS:
            inside = np.logaddexp(inside, sum_by_segment(odds, variances + deviation**2))
            hypothesis_count += 1
    log_factors: FloatArray = inside - math.log(hypothesis_count) + outside - unchanged
    return log_factors


@kernel
def _compute_log_likelihoods(
    trials: FloatArray, failures: FloatArray, odds: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return each leaf's beta-binomial log likelihood, without the binomial coefficient.

    The beta distribution has the mean `odds / (1 + odds)` and the log-odds variance `variances`.
    """
    terms = np.empty(len(trials))
    for leaf in range(len(trials)):
        alpha = (1 + odds[leaf]) / max(variances[leaf], _MIN_VARIANCE)
        beta = alpha / odds[leaf]
        terms[leaf] = (
            (math.lgamma(alpha + failures[leaf]) - math.lgamma(alpha))
            + (math.lgamma(beta + trials[leaf] - failures[leaf]) - math.lgamma(beta))
            - (math.lgamma(alpha + beta + trials[leaf]) - math.lgamma(alpha + beta))
        )
    return terms
