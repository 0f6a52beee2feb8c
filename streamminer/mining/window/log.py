"""The window's transactions as rows of item ids, with an occurrence list per item."""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    compute_offsets,
    ensure_capacity,
    get_row_range,
    kernel,
    prefetch,
    shift_to_front,
    to_uint64,
)

_INTERLEAVED_ITEMS = 16


class TransactionRange(NamedTuple):
    """The transactions with indices `start:stop`. The stream's first transaction has index 0."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        """The number of transactions."""
        return self.stop - self.start

    def get_subrange(self, offset: int, max_size: int) -> TransactionRange:
        """Return at most `max_size` of these transactions, skipping the first `offset`."""
        start, stop = self
        return TransactionRange(min(start + offset, stop), min(start + offset + max_size, stop))


class TransactionLog:
    """A queue of transactions. Appending or evicting one takes time linear in its length.

    Every occurrence of an item stores the distance to the item's previous transaction. This linked
    list finds the transactions of a newly frequent item without scanning the window.
    """

    def __init__(self) -> None:
        self.window = TransactionRange(0, 0)
        self.counts: Int32Array = np.zeros(0, np.int32)
        """For each item id, the number of transactions in the window that contain it."""
        self.latest: Int64Array = np.zeros(0, np.int64)
        """For each item id, the last transaction that contained it, or -1."""
        self._first_transaction = 0  # The transaction in row 0.
        self._offsets: Int64Array = np.zeros(1, np.int64)
        self._items: Int32Array = np.zeros(0, np.int32)
        self._previous_distances: Int32Array = np.zeros(0, np.int32)

    def get_rows(self, transactions: TransactionRange) -> RaggedArray:
        """Return the distinct items of `transactions`. The offsets need not start at 0."""
        return RaggedArray(
            self._offsets[
                transactions.start - self._first_transaction : transactions.stop
                - self._first_transaction
                + 1
            ],
            self._items,
        )

    def reserve_ids(self, id_limit: int) -> None:
        """Grow the per-item arrays to hold the ids below `id_limit`."""
        if id_limit > len(self.counts):
            padding = (0, id_limit - len(self.counts))
            self.counts = np.pad(self.counts, padding)
            self.latest = np.pad(self.latest, padding, constant_values=-1)

    def append(self, baskets: RaggedArray, keep_from: int) -> None:
        """Append `baskets`. Evicted transactions before `keep_from` may be overwritten."""
        start, stop = self.window
        self._ensure_capacity(baskets, keep_from)
        tail = self.get_rows(TransactionRange(stop, stop + baskets.size))
        _append_rows(baskets, tail, self._previous_distances, self.counts, self.latest, start, stop)
        self.window = TransactionRange(start, stop + baskets.size)

    def evict_before(self, start: int) -> None:
        """Evict the transactions before index `start`."""
        if start > self.window.start:
            _decrement_counts(
                self.get_rows(TransactionRange(self.window.start, start)), self.counts
            )
            self.window = TransactionRange(start, self.window.stop)

    def find_occurrences(self, items: Int64Array) -> RaggedArray:
        """Return the transactions that contain each of `items`, relative to the window's start."""
        offsets = compute_offsets(self.counts[items])
        occurrences = RaggedArray(offsets, np.empty(offsets[-1], np.int32))
        cursors = self.latest[items] - self.window.start
        _follow_links(
            self.get_rows(self.window), self._previous_distances, items, cursors, occurrences
        )
        return occurrences

    def compute_occurrence_rate(self, items: Int64Array) -> float:
        """Return the mean number of `items` per transaction, which estimates their lookup cost."""
        return int(self.counts[items].sum()) / max(self.window.size, 1)

    def _ensure_capacity(self, baskets: RaggedArray, keep_from: int) -> None:
        offset_count, added_item_count = (
            self.window.stop - self._first_transaction + 1,
            len(baskets.values),
        )
        end = int(self._offsets[offset_count - 1])
        if offset_count + baskets.size <= len(self._offsets) and end + added_item_count <= len(
            self._items
        ):
            return
        kept_offsets = self._offsets[keep_from - self._first_transaction : offset_count]
        start, self._first_transaction = int(kept_offsets[0]), keep_from
        self._offsets = ensure_capacity(kept_offsets - start, len(kept_offsets) + baskets.size)
        self._items = shift_to_front(self._items, start, end, added_item_count + 1)
        self._previous_distances = shift_to_front(
            self._previous_distances, start, end, added_item_count + 1
        )


@kernel
def _append_rows(
    baskets: RaggedArray,
    tail: RaggedArray,
    previous_distances: Int32Array,
    counts: Int32Array,
    latest: Int64Array,
    window_start: int,
    window_stop: int,
) -> None:
    """Copy `baskets` to `tail` without repeated items, and update `counts` and `latest`.

    A distance of 0 identifies an item that has already occurred in the same transaction.
    """
    offsets, items = tail
    end = offsets[0]
    for basket in range(len(offsets) - 1):
        transaction = window_stop + basket
        for position in get_row_range(baskets.offsets, basket):
            item = to_uint64(baskets.values[position])
            distance = transaction - max(latest[item], window_start - 1)
            items[to_uint64(end)], previous_distances[to_uint64(end)] = item, distance
            latest[item] = transaction
            counts[item] += distance > 0
            end += distance > 0
        offsets[basket + 1] = end


@kernel
def _decrement_counts(evicted: RaggedArray, counts: Int32Array) -> None:
    for item in evicted.values[evicted.offsets[0] : evicted.offsets[-1]]:
        counts[to_uint64(item)] -= 1


@kernel
def _follow_links(
    window: RaggedArray,
    previous_distances: Int32Array,
    items: Int64Array,
    cursors: Int64Array,
    occurrences: RaggedArray,
) -> None:
    """Fill `occurrences` by following each item's linked list backwards from its cursor.

    The lists of several items are traversed in lockstep, so that their cache misses overlap.
    """
    offsets, values = window
    for first in range(0, len(items), _INTERLEAVED_ITEMS):
        batch, max_occurrences = range(first, min(first + _INTERLEAVED_ITEMS, len(items))), 0
        for index in batch:
            max_occurrences = max(
                max_occurrences, occurrences.offsets[index + 1] - occurrences.offsets[index]
            )
        for step in range(max_occurrences):
            for index in batch:
                start = offsets[to_uint64(max(cursors[index], 0))]
                prefetch(values, start)
                prefetch(previous_distances, start)
            for index in batch:
                if occurrences.offsets[index] + step < occurrences.offsets[index + 1]:
                    occurrences.values[occurrences.offsets[index] + step] = cursors[index]
                    distance = 0
                    for position in get_row_range(offsets, cursors[index]):
                        distance += previous_distances[position] * (
                            values[position] == items[index]
                        )
                    cursors[index] -= distance
                    prefetch(offsets, cursors[index])
