"""Item bitmaps over blocks of transactions, built on demand and cached within a memory limit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamminer.alerts.changes.bitmaps import SIDE_SEPARATOR, BlockBitmaps
from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    compute_offsets,
    ensure_capacity,
    get_row_range,
    kernel,
    to_int64,
    to_uint64,
)

MAX_WORDS = 2**22
"""The size limit of a cache (32 MB). Rules whose bitmaps exceed it are counted in batches."""


class VerticalBlock(NamedTuple):
    """A block's inverted index: building a bitmap takes time linear in the item's occurrences."""

    size: int
    """The number of transactions."""
    keys: Int64Array
    """`item_id << 32 | transaction_index` for each occurrence, sorted."""

    @classmethod
    def from_transactions(cls, transactions: RaggedArray) -> VerticalBlock:
        """Index `transactions`, which are rows of item ids."""
        keys = _build_keys(*transactions)
        keys.sort()
        return cls(transactions.size, keys)


class BitmapCache:
    """Builds the bitmap of an item over all `blocks` when a rule first needs it.

    Unlike the window's ring of bitmaps, every block starts at a word boundary, so that a count
    per block needs no masks.
    """

    _row_by_item: Int32Array  # 0 for an item that has no bitmap.
    _cached_items: Int32Array  # The item of each row, from row 1 on.
    _bits: Int64Array

    def __init__(self, blocks: Sequence[VerticalBlock]) -> None:
        self._blocks, self._word_offsets = list(blocks), _compute_word_offsets(blocks)
        self._clear_rows(int(self._word_offsets[-1]))

    def slide_blocks(self, blocks: Sequence[VerticalBlock]) -> None:
        """Replace the blocks with `blocks`, of which only the last is new or has grown.

        The last block is written to spare columns on the right. If there are too few, the cache
        is cleared.
        """
        first_kept = next((i for i, block in enumerate(self._blocks) if block is blocks[0]), None)
        self._blocks, offsets = list(blocks), _compute_word_offsets(blocks)
        if first_kept is None or self._word_offsets[first_kept] + offsets[-1] > self._bits.shape[1]:
            self._word_offsets = offsets
            self._clear_rows(int(offsets[-1]) * 3 // 2)
        else:
            self._word_offsets = self._word_offsets[first_kept] + offsets
            _set_bits(
                blocks[-1].keys, self._cached_items, self._bits[1:], int(self._word_offsets[-2])
            )

    def iter_bitmaps(self, rules: RaggedArray) -> Iterator[tuple[slice, RaggedArray, BlockBitmaps]]:
        """Split `rules` into batches, and yield each batch's slice, rules and item bitmaps."""
        width, start = self._bits.shape[1], 0
        max_rows = MAX_WORDS // max(width, 1)
        id_limit = int(rules.values[rules.offsets[0] : rules.offsets[-1]].max(initial=0)) + 1
        while start < rules.size:
            if len(self._cached_items) >= max(max_rows, 1):
                self._clear_rows(width)
            self._row_by_item = ensure_capacity(self._row_by_item, id_limit)
            row_count = len(self._cached_items) + 1
            stop, new_items = _allocate_rows(*rules, start, row_count, max_rows, self._row_by_item)
            if len(new_items):
                self._add_items(new_items, row_count, max_rows)
            yield (
                slice(start, stop),
                RaggedArray(rules.offsets[start : stop + 1], rules.values),
                BlockBitmaps(self._row_by_item, self._bits, self._word_offsets),
            )
            start = stop

    def _add_items(self, items: Int32Array, first_row: int, max_rows: int) -> None:
        if (row_count := first_row + len(items)) > len(self._bits):
            capacity = max(row_count, min(3 * first_row, max_rows))
            bits = np.zeros((capacity, self._bits.shape[1]), np.int64)
            bits[:first_row], self._bits = self._bits[:first_row], bits
        self._cached_items = np.concatenate([self._cached_items, items])
        for block, word_offset in zip(self._blocks, self._word_offsets.tolist(), strict=False):
            _set_bits(block.keys, items, self._bits[first_row:], word_offset)

    def _clear_rows(self, width: int) -> None:
        self._row_by_item, self._cached_items = np.zeros((2, 0), np.int32)
        self._bits = np.zeros((1, width), np.int64)


def _compute_word_offsets(blocks: Sequence[VerticalBlock]) -> Int64Array:
    return compute_offsets(np.array([(block.size + 63) >> 6 for block in blocks], np.int64))


@kernel
def _build_keys(offsets: Int64Array, items: Int32Array) -> Int64Array:
    """Return the unsorted `VerticalBlock.keys` of the transactions in a ragged array."""
    keys = np.empty(offsets[-1], np.int64)
    for transaction in range(len(offsets) - 1):
        for position in get_row_range(offsets, transaction):
            keys[position] = to_int64(items[position]) << 32 | transaction
    return keys


@kernel
def _allocate_rows(
    offsets: Int64Array,
    items: Int32Array,
    rule: int,
    row_count: int,
    max_rows: int,
    row_by_item: Int32Array,
) -> tuple[int, Int32Array]:
    """Assign bitmap rows to the items of `rule` and the following rules, until `max_rows` is hit.

    Returns the first rule that was not handled, and the items that received a row. A rule is
    never split, so at least one is handled.
    """
    new_items, new_count = np.empty(len(row_by_item), np.int32), 0
    while rule < len(offsets) - 1:
        for position in get_row_range(offsets, rule):
            item = items[position]
            if (item != SIDE_SEPARATOR) & (row_by_item[item] == 0):
                row_by_item[item], new_items[new_count] = row_count + new_count, item
                new_count += 1
        rule += 1
        if row_count + new_count > max_rows:
            break
    return rule, new_items[:new_count]


@kernel
def _set_bits(keys: Int64Array, items: Int32Array, bits: Int64Array, word_offset: int) -> None:
    """Write a block's bitmap of `items[row]` to `bits[row]`, from column `word_offset` on.

    `keys` is the block's `VerticalBlock.keys`. A branchless binary search finds the item's first.
    """
    for row in range(len(items)):
        first_key, low, remaining = to_int64(items[row]) << 32, 0, len(keys)
        while remaining:
            half = remaining >> 1
            low += (remaining - half) * (keys[to_uint64(low + half)] < first_key)
            remaining = half
        word = column = 0
        for position in range(to_uint64(low), to_uint64(len(keys))):
            transaction = keys[position] - first_key
            if transaction >> 32:
                break
            word = word * (transaction >> 6 == column) | to_int64(1) << (transaction & 63)
            column = transaction >> 6
            bits[row, to_uint64(word_offset + column)] = word
