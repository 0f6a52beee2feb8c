"""Comparing the rate of a consequent under a condition with its rate under a generalisation.

A score is the log-likelihood ratio against equal rates. It is negative if the rate is lower.
"""

import math

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    FloatArray,
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_int64,
)
from streamminer.rules.findings.counts import SubsetCounts


@kernel
def score_rate(
    joint: int, count: int, parent_joint: int, parent_count: int, min_score: float
) -> float:
    """Score `joint / count` against the superset's rate. A magnitude below `min_score` may be 0."""
    margins = float(count) * (parent_count - count) * parent_joint * (parent_count - parent_joint)
    excess = float(joint) * parent_count - float(count) * parent_joint
    if margins <= 0 or parent_count * excess * excess < min_score * margins:  # Pearson's bound.
        return 0.0
    score, rest = 0.0, parent_count - count
    for observed, row, column in (
        (joint, count, parent_joint),
        (count - joint, count, parent_count - parent_joint),
        (parent_joint - joint, rest, parent_joint),
        (rest - parent_joint + joint, rest, parent_count - parent_joint),
    ):
        if observed > 0:
            score += observed * math.log(float(observed) * parent_count / (float(row) * column))
    return math.copysign(max(score, 0.0), excess)


@kernel
def score_rates(tables: Int64Array, total: int) -> FloatArray:
    """Score each column `(joint, count, consequent count)` of `tables` against the overall rate."""
    scores = np.empty(tables.shape[1])
    for index in range(len(scores)):
        scores[index] = score_rate(tables[0, index], tables[1, index], tables[2, index], total, 0.0)
    return scores


@kernel
def _score_condition(
    joint: int, count: int, parents: Int64Array, min_count: int, min_score: float
) -> float:
    """Return a condition's weakest score against the rows `(joint, count)` of `parents`, or 0.

    It is 0 if the signs differ, if it is below `min_score`, or if fewer than `min_count`
    transactions have the condition and the outcome that it makes more likely.
    """
    sign = 1 if joint * parents[0, 1] > count * parents[0, 0] else -1
    if (joint if sign > 0 else count - joint) < min_count:
        return 0.0
    weakest = math.inf
    for index in range(len(parents)):
        weakest = min(
            weakest,
            sign * score_rate(joint, count, parents[index, 0], parents[index, 1], min_score),
        )
        if weakest < min_score:
            return 0.0
    return weakest


@kernel
def score_conditions(
    tables: Int64Array, parents: Int64Array, min_count: int, min_score: float
) -> FloatArray:
    """Apply `_score_condition` to each row `(joint, count)` of `tables`."""
    scores = np.empty(len(tables))
    for row in range(len(tables)):
        scores[row] = _score_condition(
            tables[row, 0], tables[row, 1], parents, min_count, min_score
        )
    return scores


@inline_kernel
def _get_pair_count(slots: Int64Array, cells: Int32Array, a: int, b: int) -> int:
    return to_int64(cells[min(slots[a], slots[b]), max(slots[a], slots[b])])


@inline_kernel
def _may_split(part: int, total: int, min_score: float) -> bool:
    """Return whether a table of `total` transactions with the margin `part` may have `min_score`.

    The entropy of p is at most 2·ln 2·sqrt(p·(1 - p)), and it bounds the score.
    """
    return float(part) * (total - part) * math.log(4) ** 2 >= 0.999 * min_score**2


@kernel
def find_single_conditions(
    counts: Int64Array,
    is_allowed: BoolArray,
    target: int,
    hits: SubsetCounts,
    total: int,
    min_count: int,
    min_score: float,
) -> list[tuple[int, int, int, int, float]]:
    """Return `(item, -1, joint, count, score)` for each item that changes the rate of `target`."""
    found, parents = [], np.full((1, 2), total)
    parents[0, 0] = counts[target]
    for item, count in enumerate(counts):
        if is_allowed[item] and item != target:
            joint = _get_pair_count(hits.slots, hits.cells, item, target)
            score = _score_condition(joint, count, parents, min_count, min_score)
            if score > 0:
                found.append((item, -1, joint, count, score))
    return found


@kernel
def find_pair_conditions(
    counts: Int64Array,
    is_allowed: BoolArray,
    target: int,
    pairs: SubsetCounts,
    triples: SubsetCounts,
    total: int,
    min_count: int,
    min_score: float,
) -> list[tuple[int, int, int, int, float]]:
    """Return `(low, high, joint, count, score)` for each pair that changes the rate of `target`."""
    found, parents = [], np.full((3, 2), total)
    parents[0, 0], target_slot = counts[target], triples.slots[target]
    hits, usable = np.empty(len(counts), np.int64), []
    for item, count in enumerate(counts):
        hits[item] = _get_pair_count(pairs.slots, pairs.cells, item, target)
        if is_allowed[item] and item != target and _may_split(hits[item], count, min_score):
            usable.append(item)
    for index, a in enumerate(usable):
        parents[1, 0], parents[1, 1] = hits[a], counts[a]
        for b in usable[index + 1 :]:
            count = _get_pair_count(pairs.slots, pairs.cells, a, b)
            if count < min_count or not _may_split(count, min(counts[a], counts[b]), min_score):
                continue
            low, high = (
                min(triples.slots[a], triples.slots[b]),
                max(triples.slots[a], triples.slots[b]),
            )
            middle = max(low, min(high, target_slot))
            joint = to_int64(triples.cells[min(low, target_slot), middle, max(high, target_slot)])
            excess = float(joint) * counts[a] - float(count) * hits[a]
            margins = float(count) * (counts[a] - count) * hits[a] * (counts[a] - hits[a])
            if counts[a] * excess * excess < min_score * margins:  # Pearson's bound, given `a`.
                continue
            parents[2, 0], parents[2, 1] = hits[b], counts[b]
            score = _score_condition(joint, count, parents, min_count, min_score)
            if score > 0:
                found.append((a, b, joint, count, score))
    return found
