"""Enumeration of the fixed-size subsets of each row of a ragged array."""

import math
from collections.abc import Iterator

import numpy as np

from streamminer.core.arrays.jit import Int32Array, Int64Array, kernel
from streamminer.core.arrays.ragged import RaggedArray, compute_offsets

CHUNK_SIZE = 2**18


def count_subsets(rows: RaggedArray, sizes: Int64Array) -> Int64Array:
    """Return the number of subsets of size `sizes[r]` of each row `r`, capped at 2^40."""
    distinct_keys, key_indices = np.unique(rows.get_lengths() << 32 | sizes, return_inverse=True)
    counts = [min(math.comb(key >> 32, key & 0xFFFFFFFF), 2**40) for key in distinct_keys.tolist()]
    return np.array(counts, np.int64)[key_indices]


def iter_subsets(rows: RaggedArray, sizes: Int64Array) -> Iterator[tuple[Int64Array, RaggedArray]]:
    """Yield chunks of the subsets of size `sizes[r]` of each row `r`, as (source rows, subsets)."""
    counts = count_subsets(rows, sizes)
    chunk_starts = np.flatnonzero(np.diff(np.cumsum(counts) // CHUNK_SIZE)) + 1
    for chunk_rows in np.split(np.arange(rows.size), chunk_starts):
        source_rows = np.repeat(chunk_rows, counts[chunk_rows])
        offsets = compute_offsets(sizes[source_rows])
        values = np.empty(offsets[-1], np.int32)
        _fill_combinations(rows, source_rows, offsets, values)
        yield source_rows, RaggedArray(offsets, values)


@kernel
def _fill_combinations(
    rows: RaggedArray, source_rows: Int64Array, offsets: Int64Array, values: Int32Array
) -> None:
    """Write the subsets to `values`, in lexicographic order of position within each source row.

    `positions` holds the ascending indices into `rows.values` of the current subset.
    """
    positions = np.zeros(len(rows.values) + 1, np.int64)
    for subset, row in enumerate(source_rows):
        size, column = offsets[subset + 1] - offsets[subset], 0
        if subset and source_rows[subset - 1] == row:  # Advance the last non-maximal position.
            column = size - 1
            while positions[column] == rows.offsets[row + 1] - size + column:
                column -= 1
            positions[column] += 1
        else:
            positions[0] = rows.offsets[row]
        for later_column in range(column + 1, size):
            positions[later_column] = positions[later_column - 1] + 1
        for column in range(size):
            values[offsets[subset] + column] = rows.values[positions[column]]
