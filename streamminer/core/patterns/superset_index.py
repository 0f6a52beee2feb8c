"""An inverted index over closed itemsets, which gives the count of any frequent itemset."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays.distinct import find_distinct_rows
from streamminer.core.arrays.intrinsics import count_trailing_zeros, wrapping_add
from streamminer.core.arrays.jit import Int32Array, Int64Array, kernel, to_int64, to_uint64
from streamminer.core.arrays.ragged import RaggedArray, compute_offsets
from streamminer.core.patterns.tables import ItemsetTable

DENSE_WORDS = 4
"""The budget for dense bitmaps of the most frequent items, in words per indexed item."""

MIN_VECTORIZED_WORDS = 16
"""Above this number of words, dense bitmaps are intersected with vector instructions."""

CHUNK_SIZE = 2**17
"""The approximate number of matches in a chunk."""


class _Postings(NamedTuple):
    """For each item, a sparse bitmap of the closed itemsets that contain it.

    Item `i` has the non-zero words `words[starts[i]:stops[i]]`, at the ascending word indices in
    `columns`.
    """

    starts: Int64Array
    stops: Int64Array
    columns: Int32Array
    words: Int64Array
    """From `starts[-1]` on, this and `columns` are scratch space for `_intersect_dense`."""
    dense_rows: Int32Array
    """The item's row in `dense`, or -1."""
    dense: Int64Array


class SupersetIndex:
    """Finds supersets among closed itemsets that are sorted by descending count."""

    def __init__(self, closed: ItemsetTable, item_count: int) -> None:
        self._closed = closed
        item_frequencies = np.bincount(closed.items.values, minlength=item_count)
        self.item_count = int(np.count_nonzero(item_frequencies))
        """The number of items that are in a closed set."""
        width = len(closed.counts) // 64 + 1
        starts = compute_offsets(np.minimum(item_frequencies, width))
        dense_rows = np.full(item_count, -1, np.int32)
        dense_items = np.argsort(-item_frequencies)[
            : int(DENSE_WORDS * len(closed.items.values) / width)
        ]
        dense_rows[dense_items] = np.arange(len(dense_items))
        self._postings = _Postings(
            starts,
            starts[:-1].copy(),
            np.empty(starts[-1] + width, np.int32),
            np.zeros(starts[-1] + width, np.int64),
            dense_rows,
            np.zeros((len(dense_items), width), np.int64),
        )
        _fill_postings(closed.items, self._postings)

    def get_counts(self, sets: RaggedArray) -> Int64Array:
        """Return the count of the first closed superset of each of the non-empty `sets`, or 0."""
        return np.append(self._closed.counts, 0)[
            self.find_first_supersets(sets, np.zeros(sets.size, np.int64))
        ]

    def count_distinct(self, sets: RaggedArray) -> tuple[ItemsetTable, Int64Array]:
        """Return the distinct non-empty `sets` with their counts, and each set's index in them."""
        distinct_sets, set_indices = find_distinct_rows(sets)
        return ItemsetTable(distinct_sets, self.get_counts(distinct_sets)), set_indices

    @cached_property
    def closures(self) -> ItemsetTable:
        """The closure and the count of each frequent item."""
        offsets = np.arange(len(self._postings.starts))
        items = RaggedArray(offsets, offsets[:-1].astype(np.int32))
        return self._closed.take(
            self.find_first_supersets(items, np.zeros(items.size, np.int64)).clip(0)
        )

    def find_first_supersets(self, sets: RaggedArray, starts: Int64Array) -> Int64Array:
        """Return the first superset at or after `starts` of each of the non-empty `sets`, or -1."""
        first_supersets = np.full(sets.size, -1)
        stops = np.full(sets.size, len(self._closed.counts))
        for set_indices, supersets in self.iter_supersets(sets, starts, stops, only_first=True):
            first_supersets[set_indices] = supersets
        return first_supersets

    def iter_supersets(
        self, sets: RaggedArray, starts: Int64Array, stops: Int64Array, *, only_first: bool = False
    ) -> Iterator[tuple[Int64Array, Int64Array]]:
        """Yield chunks of index pairs: `sets[i]`, and a superset in `starts[i]:stops[i]`."""
        next_row = 0
        while next_row < sets.size:
            matches = np.empty((2, CHUNK_SIZE + len(self._closed.counts)), np.int64)
            next_row, match_count = _search_supersets(
                sets,
                next_row,
                starts,
                stops,
                only_first,
                self._closed.items,
                self._postings,
                matches,
            )
            yield matches[0, :match_count], matches[1, :match_count]


@kernel
def _fill_postings(closed: RaggedArray, postings: _Postings) -> None:
    """Set the bit of each `closed` itemset in the sparse and dense bitmaps of its items."""
    starts, stops, columns, words, dense_rows, dense = postings
    for row in range(len(closed.offsets) - 1):
        column, bit = row >> 6, to_int64(1) << (row & 63)
        for position in range(closed.offsets[row], closed.offsets[row + 1]):
            item = closed.values[position]
            if stops[item] == starts[item] or columns[stops[item] - 1] != column:
                columns[stops[item]] = column
                stops[item] += 1
            words[stops[item] - 1] |= bit
            if dense_rows[item] >= 0:
                dense[dense_rows[item], column] |= bit


@kernel
def _intersect_dense(
    dense: Int64Array,
    rows: Int32Array,
    row_count: int,
    columns: Int32Array,
    words: Int64Array,
    low: int,
    high: int,
) -> int:
    """Intersect `words[low:high]` with the bitmaps `dense[rows[:row_count]]`.

    The non-zero results are written to the scratch space of `words` and `columns`. Returns their
    end index.
    """
    end = scratch_start = len(words) - to_int64(dense.shape[1])
    first, last = to_uint64(columns[low]), to_uint64(columns[high - 1] + 1)
    for column in range(first, last):
        words[to_uint64(scratch_start) + column] = -1
    for row in range(row_count):
        item = to_uint64(rows[row])
        for column in range(first, last):
            words[to_uint64(scratch_start) + column] &= dense[item, column]
    for entry in range(to_uint64(low), to_uint64(high)):
        word = words[to_uint64(scratch_start + columns[entry])] & words[entry]
        if word:
            columns[end], words[end] = columns[entry], word
            end += 1
    return end


@kernel
def _bisect_columns(columns: Int32Array, low: int, high: int, column: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _search_supersets(
    sets: RaggedArray,
    start_row: int,
    starts: Int64Array,
    stops: Int64Array,
    only_first: bool,
    closed: RaggedArray,
    postings: _Postings,
    matches: Int64Array,
) -> tuple[int, int]:
    """Write `(row, superset)` columns to `matches`, scanning the bitmap of each set's rarest item.

    Returns the first unprocessed row of `sets` and the number of matches written.
    """
    (height, width), match_count = postings.dense.shape, 0
    dense_rows, columns, words = np.empty(height + 1, np.int32), postings.columns, postings.words
    for row in range(start_row, len(starts)):
        start, stop = starts[row], stops[row]
        if match_count + stop - start > matches.shape[1]:
            return row, match_count
        if start >= stop:
            continue
        begin, end = sets.offsets[row], sets.offsets[row + 1]
        low, high, dense_count, rarest_item = to_int64(0), len(columns) + 1, to_int64(0), 0
        for position in range(begin, end):
            item = sets.values[position]
            if postings.stops[item] - postings.starts[item] < high - low:
                low, high, rarest_item = postings.starts[item], postings.stops[item], item
        for position in range(begin, end):
            dense_rows[dense_count] = postings.dense_rows[sets.values[position]]
            dense_count += dense_rows[dense_count] >= 0 and sets.values[position] != rarest_item
        needs_check, is_common = dense_count + 1 < end - begin, 4 * (high - low) > width
        if start >= 64:
            low = _bisect_columns(columns, low, high, start >> 6)
        if is_common and dense_count > 1 and not only_first:
            high = _bisect_columns(columns, low, high, (stop + 63) >> 6)
            if high - low > MIN_VECTORIZED_WORDS:
                high = _intersect_dense(
                    postings.dense, dense_rows, dense_count, columns, words, low, high
                )
                low, dense_count = postings.starts[-1], to_int64(0)

        while low < high and 64 * columns[to_uint64(low)] < stop:
            column, word = columns[to_uint64(low)], words[to_uint64(low)]
            for index in range(dense_count):
                word &= postings.dense[to_uint64(dense_rows[index]), to_uint64(column)]
            while word:
                superset = 64 * column + count_trailing_zeros(word)
                word &= wrapping_add(word, -1)
                if not start <= superset < stop:
                    continue
                position = begin if needs_check else end
                for entry in range(closed.offsets[superset], closed.offsets[superset + 1]):
                    if position == end:
                        break
                    position += closed.values[entry] == sets.values[position]
                if position == end:
                    matches[0, match_count], matches[1, match_count] = row, superset
                    match_count += 1
                    stop = 0 if only_first else stop
            low += 1
    return len(starts), match_count
