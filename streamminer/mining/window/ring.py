"""Bitmaps of the whole window, which each new counter reads once."""

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, ensure_capacity
from streamminer.mining.store import CandidateCounts, CandidateSets
from streamminer.mining.window import bitmaps
from streamminer.mining.window.log import TransactionLog, TransactionRange

RING_WORDS = 16 * 2**20
"""The ring's size limit (128 MB). Evicted rows are rebuilt when they are needed again."""


class RingBitmaps:
    """A cache of item bitmaps over the window. Transaction `t` is bit `t` modulo the row size.

    An item gets a row when a count first needs it. Row 0 absorbs the bits of all other items.
    """

    def __init__(self, log: TransactionLog) -> None:
        self._log = log
        self._row_by_item: Int32Array = np.zeros(0, np.int32)
        self._item_by_row: Int64Array = np.zeros(1, np.int64)  # -1 in a free row.
        self._bits: Int64Array = np.zeros((1, 0), np.int64)
        self._weights: dict[int, Int64Array] = {}  # By seed.

    def get_items(self) -> Int64Array:
        """Return the ids of the items that have rows."""
        return self._item_by_row[1:][self._item_by_row[1:] >= 0]

    def slide_window(self, change: tuple[TransactionRange, TransactionRange] | None) -> None:
        """Apply `change`, the entered and evicted transactions. None frees all rows."""
        self._row_by_item = ensure_capacity(self._row_by_item, len(self._log.counts))
        self._weights.clear()
        min_width, width = (self._log.window.size >> 6) + 2, self._bits.shape[1]
        if not min_width <= width <= bitmaps.pad_width(2 * min_width):
            self._free_rows(self.get_items())
            self._item_by_row = self._item_by_row[:1]
            self._bits = bitmaps.allocate_bitmaps(1, bitmaps.pad_width(min_width + min_width // 32))
        elif change is None:
            self._free_rows(self.get_items())
        else:
            for transactions in change:
                bitmaps.toggle_bits(
                    self._log.get_rows(transactions),
                    transactions.start,
                    self._row_by_item,
                    self._bits,
                )

    def retain_items(self, items: Int64Array) -> None:
        """Free the rows of all items except `items`."""
        self._free_rows(np.setdiff1d(self.get_items(), items, assume_unique=True))

    def count_window(self, candidates: CandidateSets, totals: CandidateCounts) -> None:
        """Add the counts of `candidates` in the window to `totals`."""
        self._row_by_item = ensure_capacity(self._row_by_item, len(self._log.counts))
        weights = self._get_weights(candidates.seed)
        if bitmaps.count_ring(candidates, totals, self._row_by_item, self._bits, weights):
            return
        needed_items = candidates.items[bitmaps.mark_used_items(candidates)]
        max_rows = RING_WORDS // self._bits.shape[1]
        if len(needed_items) > max_rows and candidates.offsets[-1] - candidates.offsets[0] > 1:
            for half in _split_candidates(candidates):
                self.count_window(half, totals)
        else:
            self._allocate_rows(
                needed_items[self._row_by_item[needed_items] == 0],
                needed_items,
                max(max_rows, len(needed_items)),
            )
            self.count_window(candidates, totals)

    def _get_weights(self, seed: int) -> Int64Array:
        if seed not in self._weights:
            width, first = self._bits.shape[1], self._log.window.start >> 6
            ring_start = first - first % width
            self._weights[seed] = bitmaps.compute_weights(
                TransactionRange(
                    ring_start + width, first + width
                ),  # Words that have wrapped around.
                TransactionRange(first, ring_start + width),
                1,
                seed,
            )
        return self._weights[seed]

    def _free_rows(self, items: Int64Array) -> None:
        self._item_by_row[self._row_by_item[items]] = -1
        self._row_by_item[items] = 0

    def _allocate_rows(
        self, missing_items: Int64Array, needed_items: Int64Array, max_rows: int
    ) -> None:
        cached_items = self.get_items()
        if len(cached_items) + len(missing_items) > max_rows:  # Rare items are cheapest to rebuild.
            evictable_items = np.setdiff1d(cached_items, needed_items, assume_unique=True)
            rarest_first = evictable_items[np.argsort(self._log.counts[evictable_items])]
            self._free_rows(rarest_first[: len(cached_items) + len(missing_items) - max_rows])
        row_count = min(len(cached_items) + len(missing_items), max_rows) + 1
        if row_count > len(self._item_by_row):
            padding = (0, min(row_count + row_count // 2, max_rows + 1) - len(self._item_by_row))
            self._item_by_row = np.pad(self._item_by_row, padding, constant_values=-1)
            old_bits, self._bits = (
                self._bits,
                bitmaps.allocate_bitmaps(len(self._item_by_row), self._bits.shape[1]),
            )
            self._bits[: len(old_bits)] = old_bits
        rows = np.flatnonzero(self._item_by_row < 0)[: len(missing_items)]
        self._item_by_row[rows], self._row_by_item[missing_items] = missing_items, rows
        self._bits[rows] = 0
        window = self._log.window
        if self._log.compute_occurrence_rate(missing_items) > 0.5:  # A full scan is faster.
            row_by_item = np.zeros_like(self._row_by_item)
            row_by_item[missing_items] = rows
            bitmaps.toggle_bits(self._log.get_rows(window), window.start, row_by_item, self._bits)
        else:
            bitmaps.set_bits(
                self._log.find_occurrences(missing_items), window.start, rows, self._bits
            )


def _split_candidates(candidates: CandidateSets) -> tuple[CandidateSets, CandidateSets]:
    parents, offsets = candidates.parents, candidates.offsets
    middle = (offsets[0] + offsets[-1]) // 2
    split_family = int(np.searchsorted(offsets, middle, side="right"))
    return (
        candidates._replace(
            parents=parents[:split_family], offsets=np.append(offsets[:split_family], middle)
        ),
        candidates._replace(
            parents=parents[split_family - 1 :], offsets=np.append(middle, offsets[split_family:])
        ),
    )
