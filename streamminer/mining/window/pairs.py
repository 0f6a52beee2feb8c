"""Finds the frequent pairs from the transactions, at a cost only for pairs that occur."""

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, has_unmapped_id
from streamminer.errors import PatternLimitError
from streamminer.mining.store import compute_admission_count
from streamminer.mining.window.log import TransactionLog, TransactionRange
from streamminer.mining.window.triangle import PairMatrix

_INITIAL_CAPACITY = 2**12


class PairFinder:
    """Maintains the pair counts of the most frequent items in a `PairMatrix`.

    Frequent items that do not fit in the matrix necessarily have low counts. Their pairs are
    counted from their own transactions at every checkpoint that adds one.
    """

    def __init__(self, log: TransactionLog) -> None:
        self._log, self._matrix = log, PairMatrix()
        self._crossings: Int32Array | None = None
        """The cells that reached `_threshold` in the last slide, or None if they are unknown."""
        self._threshold = self._entered_from = 0

    def get_items(self) -> Int64Array:
        """Return the ids of the items in the matrix."""
        return self._matrix.get_items()

    def slide_window(
        self, change: tuple[TransactionRange, TransactionRange] | None, min_count: int
    ) -> None:
        """Apply `change`, the entered and evicted transactions. None resets the matrix."""
        self._matrix.reserve_ids(len(self._log.counts))
        self._crossings, self._threshold = None, min_count
        if change is None:
            self._matrix.free_all_slots()
        else:
            entered, evicted = map(self._log.get_rows, change)
            self._crossings = self._matrix.count_slide(entered, evicted, min_count)
            self._entered_from = change[0].start

    def find_pairs(
        self, frequent: Int64Array, min_count: int, max_pairs: int, only_new: bool
    ) -> Int64Array:
        """Return pairs of the `frequent` ids. See `TransactionStore.find_frequent_pairs`."""
        log, matrix = self._log, self._matrix
        matrix.reserve_ids(len(log.counts))
        cells = self._crossings if only_new and min_count == self._threshold else None
        self._crossings = None
        crossed_pairs = None if cells is None else matrix.get_cell_pairs(cells)
        scanned_pairs = []
        if has_unmapped_id(frequent, matrix.slot_of):
            assigned, unassigned = matrix.assign_slots(
                log.counts, compute_admission_count(min_count)
            )
            unassigned = unassigned[log.counts[unassigned] >= min_count]
            if log.compute_occurrence_rate(assigned) > 1:  # A full recount is faster.
                matrix.recount_window(log.get_rows(log.window))
                crossed_pairs, assigned = None, assigned[:0]
            if crossed_pairs is not None:
                unassigned = unassigned[log.latest[unassigned] >= self._entered_from]
            scanned_pairs = [
                self._scan_occurrences(np.concatenate([assigned, unassigned]), min_count, max_pairs)
            ]
        matrix_pairs = matrix.find_pairs(min_count) if crossed_pairs is None else crossed_pairs
        return np.concatenate([*scanned_pairs, matrix_pairs]) if scanned_pairs else matrix_pairs

    def _scan_occurrences(self, items: Int64Array, min_count: int, max_pairs: int) -> Int64Array:
        """Return the frequent pairs with one of `items`, and store their counts in the matrix."""
        window, occurrences = (
            self._log.get_rows(self._log.window),
            self._log.find_occurrences(items),
        )
        capacity = _INITIAL_CAPACITY
        while True:
            pairs = np.empty((capacity, 2), np.int64)
            pair_count = self._matrix.count_partners(window, items, occurrences, min_count, pairs)
            if pair_count > 2 * max_pairs:
                raise PatternLimitError
            if pair_count <= capacity:
                return pairs[:pair_count]
            capacity = pair_count
