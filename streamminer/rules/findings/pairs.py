"""Listing the pairs of items that may reach a score."""

import math

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_uint64,
)
from streamminer.rules.findings.counts import PAIR_BLOCK_SIZE


@inline_kernel
def _compute_min_joint(count: int, total: int, min_score: float) -> int:
    """Return a joint count below which no pair with an item of `count` reaches `min_score`.

    The score is highest if the other item never occurs alone. It is then at most
    `joint·ln(total / count) + joint² / count`.
    """
    slope = math.log(total / count)
    return int(2 * min_score / (slope + math.sqrt(slope * slope + 4 * min_score / count)))


@kernel
def list_candidate_pairs(
    counts: Int64Array,
    slots: Int64Array,
    cells: Int32Array,
    bounds: Int32Array,
    total: int,
    min_count: int,
    min_score: float,
) -> Int64Array:
    """Return rows `(low, high, -1)` for the positively associated pairs that may have `min_score`.

    `slots` and `cells` are the `SubsetCounts` of the items with `counts`. The `bounds` of the blocks
    that are read are tightened. The score against independence bounds a pair's score.
    """
    item_by_slot, min_joints = np.full(len(cells), -1), np.full(len(cells), total + 1)
    for item in range(len(slots)):
        min_joint = max(_compute_min_joint(counts[item], total, min_score), min_count)
        if min_joint <= counts[item]:
            item_by_slot[slots[item]], min_joints[slots[item]] = item, min_joint
    found, others = [], np.empty(len(cells) + 1, np.int64)
    for slot in range(len(cells)):
        a, min_joint, length = item_by_slot[slot], min_joints[slot], 0
        for block in range(slot // PAIR_BLOCK_SIZE, bounds.shape[1] if a >= 0 else 0):
            if bounds[slot, to_uint64(block)] >= min_joint:
                start, highest = block * PAIR_BLOCK_SIZE, 0
                for other in range(start, min(start + PAIR_BLOCK_SIZE, len(cells))):
                    joint = cells[slot, to_uint64(other)]
                    others[to_uint64(length)] = other
                    length += joint >= max(min_joint, min_joints[to_uint64(other)])
                    highest = max(highest, joint)
                bounds[slot, block] = highest
        for index in range(length):
            joint, b = cells[slot, others[index]], item_by_slot[others[index]]
            expected = counts[a] * counts[b] / total
            excess, rest_a, rest_b = joint - expected, total - counts[a], total - counts[b]
            if excess <= 0 or (excess * total) ** 2 < min_score * expected * rest_a * rest_b:
                continue  # Pearson's statistic bounds the score, and its terms bound each cell's.
            factor = total * (
                1 / (counts[a] * rest_b) + 1 / (rest_a * counts[b]) + 1 / (rest_a * rest_b)
            )
            if joint * math.log(joint / expected) - excess + excess * excess * factor >= min_score:
                found.append((min(a, b), max(a, b)))
    pairs = np.full((len(found), 3), -1)
    for index, (low, high) in enumerate(found):
        pairs[index, 0], pairs[index, 1] = low, high
    return pairs
