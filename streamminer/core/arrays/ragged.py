"""Variable-length rows of integers in two flat arrays: transactions, itemsets and rule sides."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from streamminer.core.arrays.jit import BoolArray, Int32Array, Int64Array, kernel, to_uint64
from streamminer.core.arrays.simd import LANE_COUNT, load_vector, store_vector


class RaggedArray(NamedTuple):
    """Row `r` is `values[offsets[r]:offsets[r + 1]]`, as in an Arrow list array."""

    offsets: Int64Array
    values: Int32Array

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        """Build an array with one row for each of `lists`."""
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        return cls(compute_offsets(lengths), np.fromiter(chain.from_iterable(lists), np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[RaggedArray]) -> Self:
        """Return the rows of all `parts`, which must not be empty."""
        offsets = compute_offsets(np.concatenate([part.get_lengths() for part in parts]))
        return cls(offsets, np.concatenate([part.values for part in parts]))

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.offsets) - 1

    def get_lengths(self) -> Int64Array:
        """Return the number of values in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def get_row(self, index: int) -> Int32Array:
        """Return the values of row `index`."""
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take(self, indices: Int64Array) -> RaggedArray:
        """Return the rows at `indices`, in that order."""
        return RaggedArray(*_take_rows(self.offsets, self.values, indices))

    def map_values(self, mapping: Int32Array) -> RaggedArray:
        """Return the rows with each value `v` replaced by `mapping[v]`."""
        return RaggedArray(self.offsets, mapping.take(self.values))

    def get_row_indices(self) -> Int64Array:
        """Return the row index of each value."""
        return np.repeat(np.arange(self.size), self.get_lengths())

    def get_sort_keys(self) -> Int64Array:
        """Return `row_index << 32 | value` for each value."""
        return self.get_row_indices() << 32 | self.values

    def sort_rows(self) -> RaggedArray:
        """Return the rows with the values of each in ascending order."""
        return RaggedArray(self.offsets, np.sort(self.get_sort_keys()).astype(np.int32))

    def filter_values(self, mask: BoolArray) -> RaggedArray:
        """Return the rows with only the values where `mask` is true."""
        return RaggedArray(compute_offsets(mask)[self.offsets], self.values[mask])

    def expand_values(self, table: RaggedArray) -> RaggedArray:
        """Return the rows with each value `v` replaced by all values of `table.get_row(v)`."""
        offsets, values = table.take(self.values.astype(np.int64))
        return RaggedArray(offsets[self.offsets], values)

    def concatenate_rowwise(self, other: RaggedArray) -> RaggedArray:
        """Return each row followed by the values of the same row of `other`."""
        interleaved_indices = np.arange(2 * self.size).reshape(2, -1).T.ravel()
        offsets, values = RaggedArray.concatenate([self, other]).take(interleaved_indices)
        return RaggedArray(offsets[::2].copy(), values)


def compute_offsets(lengths: Int64Array | Int32Array | BoolArray) -> Int64Array:
    """Return the cumulative sums of `lengths`, preceded by 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def split_by_size(sizes: Int64Array, max_size: int) -> Iterator[slice]:
    """Yield consecutive slices whose `sizes` total at most `max_size`, or that have one element."""
    offsets, start = compute_offsets(sizes), 0
    while start < len(sizes):
        stop = max(int(offsets.searchsorted(offsets[start] + max_size, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def compute_compacted_indices(mask: BoolArray) -> Int32Array:
    """Return each element's index after filtering by `mask`, or -1 where `mask` is false."""
    return np.where(mask, mask.cumsum(dtype=np.int32) - 1, -1)


@kernel
def has_unmapped_id(ids: Int64Array, mapping: Int32Array) -> bool:
    """Return whether any of `ids` is out of bounds for `mapping`, or maps to -1."""
    is_unmapped = False
    for item_id in ids:
        is_unmapped |= item_id >= len(mapping) or mapping[to_uint64(item_id)] < 0
    return is_unmapped


@kernel
def _take_rows(
    offsets: Int64Array, values: Int32Array, indices: Int64Array
) -> tuple[Int64Array, Int32Array]:
    """Return the offsets and values of the rows at `indices`.

    Rows are copied in whole vectors. The next row overwrites the excess lanes, and the output has
    `LANE_COUNT` elements of padding for those of the last row.
    """
    taken_offsets = np.zeros(len(indices) + 1, np.int64)
    for output_row, row in enumerate(indices):
        taken_offsets[output_row + 1] = taken_offsets[output_row] + offsets[row + 1] - offsets[row]
    taken = np.empty(taken_offsets[-1] + LANE_COUNT, np.int32)
    for output_row, row in enumerate(indices):
        start, output_start = offsets[row], taken_offsets[output_row]
        length = taken_offsets[output_row + 1] - output_start
        if start + length + LANE_COUNT <= len(values):
            for column in range(0, length, LANE_COUNT):
                store_vector(taken, output_start + column, load_vector(values, start + column))
        else:
            for column in range(length):
                taken[output_start + column] = values[start + column]
    return taken_offsets, taken[:-LANE_COUNT]
