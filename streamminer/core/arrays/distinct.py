"""Deduplication of the rows of a ragged array with a hash table."""

import numpy as np

from streamminer.core.arrays.intrinsics import wrapping_multiply
from streamminer.core.arrays.jit import Int64Array, get_row_range, kernel, to_int64, to_uint64
from streamminer.core.arrays.ragged import RaggedArray


def find_distinct_rows(rows: RaggedArray) -> tuple[RaggedArray, Int64Array]:
    """Return the distinct `rows` in order of first occurrence, and each row's index among them."""
    first_rows, distinct_indices = _hash_rows(rows, 2 << rows.size.bit_length())
    return rows.take(first_rows), distinct_indices


@kernel
def _hash_rows(rows: RaggedArray, slot_count: int) -> tuple[Int64Array, Int64Array]:
    """Return the first occurrence of each distinct row, and each row's index among those.

    `table` holds distinct indices, or -1, with linear probing. `slot_count` must be a power of two
    greater than the number of rows.
    """
    (offsets, items), table, distinct_count = rows, np.full(slot_count, -1, np.int32), 0
    first_rows, distinct_indices = (
        np.empty(len(offsets) - 1, np.int64),
        np.empty(len(offsets) - 1, np.int64),
    )
    for row in range(len(distinct_indices)):
        row_hash = 0
        for position in get_row_range(offsets, row):
            row_hash = wrapping_multiply(
                row_hash ^ (to_int64(items[position]) + 1), 0x2545F4914F6CDD1D
            )
        slot, is_equal = row_hash >> 32, False
        while not is_equal:
            slot = (slot + 1) & (slot_count - 1)
            if table[slot] < 0:
                table[slot], first_rows[distinct_count], distinct_count = (
                    distinct_count,
                    row,
                    distinct_count + 1,
                )
            other_row = first_rows[table[slot]]
            shift = offsets[other_row] - offsets[row]
            is_equal = offsets[other_row + 1] - offsets[row + 1] == shift
            for position in range(offsets[row], offsets[row + 1] if is_equal else 0):
                is_equal &= items[to_uint64(position)] == items[to_uint64(position + shift)]
        distinct_indices[row] = table[slot]
    return first_rows[:distinct_count], distinct_indices
