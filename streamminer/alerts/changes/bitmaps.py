"""Counting rules per block of transactions, with one bitmap per item.

A rule is one row of item ids: its antecedent, `SIDE_SEPARATOR`, and its consequent. The cover of
an itemset is the bitmap of the transactions that contain it.
"""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    count_common_bits,
    get_row_range,
    kernel,
    to_int64,
    to_uint64,
)

SIDE_SEPARATOR = -1


class BlockBitmaps(NamedTuple):
    """An item's bitmap in block `b` is `bits[row_by_item[item], word_offsets[b:b + 2]]`."""

    row_by_item: Int32Array
    bits: Int64Array
    word_offsets: Int64Array

    def compute_covers(self, rules: RaggedArray) -> Int64Array:
        """Return three covers for each of `rules`: of its antecedent, its consequent and both."""
        covers = np.empty((rules.size, 3, self.word_offsets[-1] - self.word_offsets[0]), np.int64)
        _compute_covers(rules, self, covers)
        return covers

    def count_within(
        self, rules: RaggedArray, covers: Int64Array, pair_mask: BoolArray, boundaries: Int64Array
    ) -> Int64Array:
        """Count `rules` within the `covers` of other rules, for the pairs set in `pair_mask`.

        Row `r` of `boundaries` lists the block indices that delimit the periods of rule `r`. The
        result is indexed by pair, cover, period and field of `RuleCountArrays`.
        """
        counts = np.empty((np.count_nonzero(pair_mask), 3, boundaries.shape[1] - 1, 3), np.int64)
        columns = self.word_offsets[boundaries] - self.word_offsets[0]
        _count_within(rules, self, covers.reshape(3 * len(covers), -1), pair_mask, columns, counts)
        return counts


@kernel
def _compute_side_covers(
    offsets: Int64Array,
    items: Int32Array,
    rule: int,
    row_by_item: Int32Array,
    bits: Int64Array,
    first_column: int,
    sides: Int64Array,
) -> None:
    """Write the covers of the antecedent and the consequent of `rule` to `sides[0:2]`."""
    side, reset_mask = to_uint64(0), -1  # All ones for a side's first item, to discard old bits.
    for position in get_row_range(offsets, rule):
        if items[position] == SIDE_SEPARATOR:
            side, reset_mask = to_uint64(1), -1
            continue
        row = to_uint64(row_by_item[to_uint64(items[position])])
        for column in range(to_uint64(sides.shape[1])):
            word = bits[row, to_uint64(first_column) + column]
            sides[side, column] = (sides[side, column] | reset_mask) & word
        reset_mask = 0


@kernel
def _count_rule(
    sides: Int64Array, covers: Int64Array, cover: int, start: int, stop: int
) -> tuple[int, int, int]:
    """Return the `RuleCounts` of a rule's `sides` within `covers[cover, start:stop]`."""
    joint = antecedent = transactions = 0
    for column in range(to_uint64(start), to_uint64(stop)):
        word = covers[to_uint64(cover), column]
        joint += count_common_bits(word & sides[0, column], sides[1, column])
        antecedent += count_common_bits(word, sides[0, column])
        transactions += count_common_bits(word, -1)
    return joint, antecedent, transactions


@kernel
def _compute_covers(rules: RaggedArray, bitmaps: BlockBitmaps, covers: Int64Array) -> None:
    (offsets, items), (row_by_item, bits, word_offsets) = rules, bitmaps
    for rule in range(len(covers)):
        _compute_side_covers(offsets, items, rule, row_by_item, bits, word_offsets[0], covers[rule])
        for column in range(covers.shape[2]):
            covers[rule, 2, column] = covers[rule, 0, column] & covers[rule, 1, column]


@kernel
def accumulate_counts(
    rules: RaggedArray, bitmaps: BlockBitmaps, joint: Int32Array, antecedent: Int32Array
) -> None:
    """Extend the cumulative counts `joint` and `antecedent`, which have one column per rule.

    Row `b + 1` becomes row `b` plus the counts in block `b` of `bitmaps`. Row 0 is unchanged.
    """
    (offsets, items), (row_by_item, bits, word_offsets) = rules, bitmaps
    first_column = word_offsets[0]
    sides = np.empty((2, word_offsets[-1] - first_column), np.int64)
    for rule in range(len(offsets) - 1):
        _compute_side_covers(offsets, items, rule, row_by_item, bits, first_column, sides)
        for block in range(len(word_offsets) - 1):
            start, stop = word_offsets[block] - first_column, word_offsets[block + 1] - first_column
            successes, trials, _ = _count_rule(sides, sides, to_int64(0), start, stop)
            joint[block + 1, rule] = joint[block, rule] + successes
            antecedent[block + 1, rule] = antecedent[block, rule] + trials


@kernel
def _count_within(
    rules: RaggedArray,
    bitmaps: BlockBitmaps,
    covers: Int64Array,
    pair_mask: BoolArray,
    columns: Int64Array,
    counts: Int64Array,
) -> None:
    """Fill `counts` for `BlockBitmaps.count_within`. `covers` has three rows per other rule."""
    (offsets, items), (row_by_item, bits, word_offsets) = rules, bitmaps
    sides, pair = np.empty((2, covers.shape[1]), np.int64), 0
    for rule in range(len(pair_mask)):
        _compute_side_covers(offsets, items, rule, row_by_item, bits, word_offsets[0], sides)
        for other_rule in range(pair_mask.shape[1]):
            for cover in range(3 * pair_mask[rule, other_rule]):
                for period in range(columns.shape[1] - 1):
                    start, stop = columns[rule, period], columns[rule, period + 1]
                    rule_counts = _count_rule(sides, covers, 3 * other_rule + cover, start, stop)
                    for field in range(3):
                        counts[pair, cover, period, field] = rule_counts[field]
            pair += pair_mask[rule, other_rule]


@kernel
def join_sides(antecedents: RaggedArray, consequents: RaggedArray) -> RaggedArray:
    """Return the rules whose sides are the rows of `antecedents` and `consequents`."""
    offsets = np.zeros(len(antecedents.offsets), np.int64)
    items = np.empty(len(antecedents.values) + len(consequents.values) + len(offsets), np.int32)
    end = 0
    for rule in range(len(offsets) - 1):
        for position in get_row_range(antecedents.offsets, rule):
            items[to_uint64(end)], end = antecedents.values[position], end + 1
        items[to_uint64(end)], end = SIDE_SEPARATOR, end + 1
        for position in get_row_range(consequents.offsets, rule):
            items[to_uint64(end)], end = consequents.values[position], end + 1
        offsets[rule + 1] = end
    return RaggedArray(offsets, items[:end])


@kernel
def encode_rule_keys(offsets: Int64Array, items: Int32Array) -> tuple[Int64Array, ByteArray]:
    """Return the offsets and bytes of one hash key per rule: its item ids as varints."""
    key_offsets = np.zeros(len(offsets), np.int64)
    data, end = np.empty(5 * len(items) + 8, np.uint8), 0
    for rule in range(len(offsets) - 1):
        for position in get_row_range(offsets, rule):
            value = to_int64(items[position]) - SIDE_SEPARATOR
            while value >= 128:
                data[to_uint64(end)], end, value = value & 127 | 128, end + 1, value >> 7
            data[to_uint64(end)], end = value, end + 1
        key_offsets[rule + 1] = end
    return key_offsets, data
