"""Lexicographic sorting of rows, by packing them into 64-bit keys for NumPy's vectorized sort."""

import numpy as np

from streamminer.core.arrays.jit import (
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
)
from streamminer.core.arrays.ragged import RaggedArray


def argsort_rows(rows: RaggedArray, groups: Int64Array) -> Int64Array:
    """Return the row indices sorted by `groups`, then lexicographically by `rows`.

    The range of `groups` must not exceed 2^31. Each round sorts by as many columns as fit in a key,
    and passes the ties to the next round.
    """
    order, tied, groups, column = _sort_round(rows, np.arange(rows.size), groups, 0)
    while len(tied):
        order[tied], still_tied, groups, column = _sort_round(rows, order[tied], groups, column)
        tied = tied[still_tied]
    return order


def _sort_round(
    rows: RaggedArray, row_indices: Int64Array, groups: Int64Array, column: int
) -> tuple[Int64Array, Int64Array, Int64Array, int]:
    keys, column, index_bits = _pack_keys(*rows, row_indices, groups, column)
    keys.sort()
    return keys, *_unpack_keys(keys, index_bits, rows.offsets, row_indices, column), column


@inline_kernel
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits:
        bits += 1
    return bits


@kernel
def _pack_keys(
    offsets: Int64Array,
    values: Int32Array,
    row_indices: Int64Array,
    groups: Int64Array,
    column: int,
) -> tuple[Int64Array, int, int]:
    """Return a sort key per row, the first column not in the keys, and the index's bit width.

    From its high bits to its low bits, a key holds the group, the values from `column` on (plus 1,
    or 0 past the end of the row), and the index into `row_indices`.
    """
    max_value, min_group, max_group = np.int32(0), 2**62, -(2**62)
    for position in range(len(values)):
        max_value = max(max_value, values[position])
    for index in range(len(groups)):
        min_group, max_group = min(min_group, groups[index]), max(max_group, groups[index])
    value_bits, index_bits = (
        _bit_length(to_int64(max_value) + 1),
        _bit_length(max(len(row_indices) - 1, 0)),
    )
    column_count = (
        63 - _bit_length(max(max_group, min_group) - min_group) - index_bits
    ) // value_bits
    keys = np.empty(len(row_indices), np.int64)
    for index, row in enumerate(row_indices):
        start = offsets[to_uint64(row)] + column
        used_columns = min(max(offsets[to_uint64(row + 1)] - start, 0), column_count)
        key = groups[index] - min_group
        for position in range(to_uint64(start), to_uint64(start + used_columns)):
            key = key << value_bits | (values[position] + 1)
        keys[index] = key << ((column_count - used_columns) * value_bits + index_bits) | index
    return keys, column + column_count, index_bits


@kernel
def _unpack_keys(
    keys: Int64Array, index_bits: int, offsets: Int64Array, row_indices: Int64Array, column: int
) -> tuple[Int64Array, Int64Array]:
    """Replace the sorted `keys` with their row indices, in place.

    Returns the positions of the tied rows that may differ from `column` on, and a new group for
    each run of ties.
    """
    tied, groups = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    start = tied_count = group = 0
    for position in range(len(keys)):
        key = keys[position]
        keys[position] = row_indices[to_uint64(key & ((1 << index_bits) - 1))]
        if position + 1 < len(keys) and (keys[position + 1] ^ key) >> index_bits == 0:
            continue
        if position > start:
            has_more_columns = False
            for index in range(start, position + 1):
                has_more_columns |= offsets[keys[index] + 1] - offsets[keys[index]] > column
                tied[tied_count + index - start], groups[tied_count + index - start] = index, group
            tied_count += (position + 1 - start) * has_more_columns
            group += has_more_columns
        start = position + 1
    return tied[:tied_count], groups[:tied_count]
