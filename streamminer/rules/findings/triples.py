"""Associations among three items that their pairs do not explain.

Each item in turn is the pivot. Among the transactions with the pivot, the other two must be
associated more strongly, or more negatively, than they are overall. The weakest pivot scores.
A positive triple must exceed the square of the overall odds ratio, because a common cause, such as
the size of a transaction, can be more visible among the transactions with the pivot.
"""

import math

import numpy as np

from streamminer.core.arrays import (
    FloatArray,
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
)
from streamminer.rules.findings.counts import CountSource
from streamminer.rules.findings.items import MAX_TRIPLE_ITEMS, ItemTable
from streamminer.rules.findings.scores import PairModel, score_triples

MIN_INTERACTION = 1.5
"""The pivot must change the odds ratio of the other two items by more than this factor."""

MIN_SUPPORT = 0.01
"""The share of transactions that each item needs. The pairs of rarer items are mostly too rare."""


def find_triples(
    source: CountSource, items: ItemTable, model: PairModel, min_count: int, min_score: float
) -> tuple[Int64Array, FloatArray]:
    """Return the triples with `min_score`, as rows of ascending item indices, and their scores."""
    # A table of n transactions scores at most n·ln 2.
    min_item_count = max(min_score / math.log(2), MIN_SUPPORT * model.transaction_count)
    selected = (items.counts >= min_item_count).nonzero()[0]
    if len(selected) > MAX_TRIPLE_ITEMS:
        selected = items.select_frequent(MAX_TRIPLE_ITEMS)
    slots, cells = source.count_subsets(items.ids[selected], 3)
    order = slots.argsort()
    selected = selected[order]
    found, tables, bounds, signs = _find_candidates(
        items.counts[selected],
        model.slots[selected],
        model.cells,
        slots[order],
        cells,
        source.count_sizes(),
        min_count,
        min_score,
    )
    if not len(found):
        return found, np.zeros(0)
    found = selected[found]
    scores = score_triples(model, found, tables, bounds, signs, min_score)
    is_kept = scores >= min_score
    return np.sort(found[is_kept]), scores[is_kept]


@kernel
def _compute_size_ratio(size_counts: Int64Array) -> float:
    """Return the odds ratio that transaction sizes alone give two rare items, given a third."""
    singles = pairs = triples = 0.0
    for size, count in enumerate(size_counts):
        singles += float(count) * size
        pairs += float(count) * size * (size - 1)
        triples += float(count) * size * (size - 1) * (size - 2)
    return triples * singles / pairs**2 if pairs else 1.0


@inline_kernel
def _may_score(joint: int, first: int, second: int, total: int, sign: int, score: float) -> bool:
    """Check the direction of a table, and Pearson's statistic, which bounds its score."""
    excess = float(joint) * total - float(first) * second
    margins = float(first) * second * (total - first) * (total - second)
    return (sign * excess > 0) & (total * excess * excess >= score * margins)


@kernel
def _find_candidates(
    counts: Int64Array,
    pair_slots: Int64Array,
    pair_cells: Int32Array,
    slots: Int64Array,
    cells: Int32Array,
    size_counts: Int64Array,
    min_count: int,
    min_score: float,
) -> tuple[Int64Array, Int64Array, FloatArray, FloatArray]:
    """Return the triples that may have `min_score`, with a table and a null odds ratio per pivot.

    `slots` is ascending. The last array has the direction of each triple, 1 or -1.
    """
    pair_counts = np.zeros((len(counts), len(counts)), np.int64)  # 0 if the pair cannot score.
    for a in range(len(counts)):
        for b in range(a + 1, len(counts)):
            ab = pair_cells[min(pair_slots[a], pair_slots[b]), max(pair_slots[a], pair_slots[b])]
            # The entropy of p is at most 2·ln 2·sqrt(p·(1 - p)), and it bounds the score.
            spread = float(ab) * (min(counts[a], counts[b]) - ab)
            if ab >= min_count and spread * math.log(4) ** 2 >= min_score**2:
                pair_counts[a, b] = pair_counts[b, a] = ab
    found, partners = [], np.empty(len(counts), np.int64)
    for a in range(len(counts)):
        partner_count = 0
        for b in range(a + 1, len(counts)):
            partners[partner_count] = b
            partner_count += pair_counts[a, b] > 0
        for index in range(partner_count):
            b = partners[index]
            ab = pair_counts[a, b]
            for later in range(index + 1, partner_count):
                c = to_uint64(partners[to_uint64(later)])
                ac, bc = pair_counts[a, c], pair_counts[b, c]
                abc = cells[slots[a], slots[b], to_uint64(slots[c])]
                sign = 1 if abc * counts[a] > ab * ac else -1
                if (
                    (bc > 0) & _may_score(abc, ab, ac, counts[a], sign, min_score)
                    and _may_score(abc, ab, bc, counts[b], sign, min_score)
                    and _may_score(abc, ac, bc, counts[c], sign, min_score)
                    and (abc if sign > 0 else min(ab, ac, bc) - abc) >= min_count
                ):
                    found.append((a, b, to_int64(c), to_int64(abc), sign))
    return _build_tables(found, counts, pair_counts, size_counts)


@kernel
def _build_tables(
    found: list[tuple[int, int, int, int, int]],
    counts: Int64Array,
    pair_counts: Int64Array,
    size_counts: Int64Array,
) -> tuple[Int64Array, Int64Array, FloatArray, FloatArray]:
    triples, signs = np.empty((len(found), 3), np.int64), np.empty(len(found))
    tables, nulls = np.empty((4, 3 * len(found)), np.int64), np.empty(3 * len(found))
    total, size_ratio = size_counts.sum(), _compute_size_ratio(size_counts)
    for index, (a, b, c, abc, sign) in enumerate(found):
        signs[index] = sign
        for offset, (pivot, x, y) in enumerate(((a, b, c), (b, a, c), (c, a, b))):
            column, xy = 3 * index + offset, pair_counts[x, y]
            triples[index, offset] = pivot
            # Order by count, because an order by slot would make rounding depend on the history.
            x, y = (x, y) if pair_counts[pivot, x] <= pair_counts[pivot, y] else (y, x)
            table = (abc, pair_counts[pivot, x], pair_counts[pivot, y], counts[pivot])
            for row, count in enumerate(table):
                tables[row, column] = count
            neither = total - counts[x] - counts[y] + xy
            discordant = (counts[x] - xy + 0.5) * (counts[y] - xy + 0.5)
            overall = (xy + 0.5) * (neither + 0.5) / discordant
            if sign > 0:
                nulls[column] = max(overall, 1.0) ** 2 * MIN_INTERACTION
            else:
                nulls[column] = max(min(overall, size_ratio, 1.0) / MIN_INTERACTION, 1e-9)
    return triples, tables, nulls, signs
