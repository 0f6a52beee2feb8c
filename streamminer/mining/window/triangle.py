"""A triangular matrix with the counts of all pairs of the most frequent items."""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    LANE_COUNT,
    Int32Array,
    Int64Array,
    RaggedArray,
    ensure_capacity,
    get_row_range,
    inline_kernel,
    kernel,
    load_vector,
    min_lanes,
    prefetch,
    store_vector,
    to_int64,
    to_uint64,
)

MAX_SLOTS = 4096
"""The maximum number of items in the matrix, which then takes 32 MB."""

MAX_CROSSINGS = 2**15
"""If more pairs than this reach the threshold in one slide, the whole matrix is scanned."""

_CELL_BATCH_SIZE = 2**11

_RETENTION_RATIO = 0.8
"""An item keeps its slot while its count is at least this fraction of the threshold."""


class _Cells(NamedTuple):
    """The upper triangle, by rows: the count of slots `a <= b` is `counts[starts[a] + b]`."""

    starts: Int32Array
    counts: Int32Array


class PairMatrix:
    """Pair counts by slot. Each item has a slot, whose row holds its pairs with later slots.

    Frequent items tend to get low slots, so most updates touch a few memory pages. All counts of a
    free slot are 0.
    """

    def __init__(self) -> None:
        self.slot_of: Int32Array = np.zeros(0, np.int32)
        """Each item's slot, or -1."""
        self._item_by_slot: Int64Array = np.zeros(0, np.int64)  # -1 in a free slot.
        self._cells = _Cells(np.zeros(0, np.int32), np.zeros(0, np.int32))

    def reserve_ids(self, id_limit: int) -> None:
        """Grow `slot_of` to hold the ids below `id_limit`."""
        self.slot_of = ensure_capacity(self.slot_of, id_limit, fill=-1)

    def get_items(self) -> Int64Array:
        """Return the ids of the items that have slots."""
        return self._item_by_slot[self._item_by_slot >= 0]

    def free_all_slots(self) -> None:
        """Free every slot."""
        self.slot_of[self.get_items()] = self._item_by_slot[:] = -1
        self._cells.counts[:] = 0

    def assign_slots(self, counts: Int32Array, threshold: int) -> tuple[Int64Array, Int64Array]:
        """Assign slots to the items whose `counts` reach `threshold`, most frequent first.

        Returns the newly assigned items, and the eligible or displaced items that have no slot.
        """
        eligible = (counts >= threshold).nonzero()[0]
        unassigned = eligible[self.slot_of[eligible] < 0]
        unassigned = unassigned[counts[unassigned].argsort()[::-1]]
        free_slots = (self._item_by_slot < 0).nonzero()[0]
        if len(free_slots) < len(unassigned):
            if len(eligible) > MAX_SLOTS:
                threshold = np.partition(counts[eligible], -MAX_SLOTS)[-MAX_SLOTS]
            stale_slots = np.flatnonzero(
                (self._item_by_slot >= 0)
                & (counts[self._item_by_slot] < _RETENTION_RATIO * threshold)
            )
            displaced = self._free_slots(stale_slots)
            self._grow_matrix(
                len(self._item_by_slot) - len(free_slots) - len(stale_slots) + len(unassigned)
            )
            unassigned = np.concatenate([unassigned, displaced])
            free_slots = (self._item_by_slot < 0).nonzero()[0][: len(unassigned) - len(displaced)]
        slots = free_slots[: len(unassigned)]
        assigned = unassigned[: len(slots)]
        self._item_by_slot[slots], self.slot_of[assigned] = assigned, slots
        return assigned, unassigned[len(slots) :]

    def count_slide(
        self, entered: RaggedArray, evicted: RaggedArray, min_count: int
    ) -> Int32Array | None:
        """Add the pairs of `entered`, and subtract those of `evicted`.

        Returns the cells that rose to `min_count`, or None if there are `MAX_CROSSINGS` or more.
        """
        crossings = np.empty(MAX_CROSSINGS, np.int32)
        crossing_count = _count_slide(
            entered, evicted, self.slot_of, self._cells, min_count, crossings
        )
        return crossings[:crossing_count] if crossing_count < len(crossings) else None

    def recount_window(self, window: RaggedArray) -> None:
        """Replace all counts with those of the transactions in `window`."""
        self._cells.counts[:] = 0
        self.count_slide(window, RaggedArray(window.offsets[:1], window.values), -1)

    def count_partners(
        self,
        window: RaggedArray,
        items: Int64Array,
        occurrences: RaggedArray,
        min_count: int,
        pairs: Int64Array,
    ) -> int:
        """Count the pairs of `items` in their `occurrences`, and store those with two slots.

        Returns the number of pairs with `min_count`, and writes as many as fit to `pairs`.
        """
        cells = self.slot_of, self._cells
        return _find_partners(window, items, occurrences, *cells, min_count, pairs)

    def get_cell_pairs(self, cells: Int32Array) -> Int64Array:
        """Return the two item ids of each of `cells`, which `assign_slots` invalidates."""
        return _decode_cells(cells, self._cells.starts, self._item_by_slot)

    def find_pairs(self, min_count: int) -> Int64Array:
        """Return the id pairs whose count is at least `min_count`."""
        return self.get_cell_pairs(np.flatnonzero(self._cells.counts >= min_count).astype(np.int32))

    def _free_slots(self, slots: Int64Array) -> Int64Array:
        items = self._item_by_slot[slots]
        self.slot_of[items] = self._item_by_slot[slots] = -1
        _clear_slots(self._cells, slots)
        return items

    def _grow_matrix(self, min_slots: int) -> None:
        """Grow to at least 9/8 of `min_slots`, so that stale slots are freed in large batches."""
        old_size, size = len(self._item_by_slot), min(min_slots + min_slots // 4, MAX_SLOTS)
        if min(min_slots + min_slots // 8, MAX_SLOTS) <= old_size:
            return
        slots = np.arange(size, dtype=np.int32)
        starts = slots * (2 * size - slots - 1) // 2
        counts = np.zeros(size * (size + 1) // 2, np.int32)
        for slot, (old_start, new_start) in enumerate(
            zip(self._cells.starts.tolist(), starts[:old_size].tolist(), strict=True)
        ):
            counts[new_start + slot : new_start + old_size] = self._cells.counts[
                old_start + slot : old_start + old_size
            ]
        self._cells = _Cells(starts, counts)
        self._item_by_slot = np.append(self._item_by_slot, np.full(size - old_size, -1))


@kernel
def _decode_cells(cells: Int32Array, starts: Int32Array, item_by_slot: Int64Array) -> Int64Array:
    pairs = np.empty((len(cells), 2), np.int64)
    for index, cell in enumerate(cells):
        low, stop = 0, len(starts)
        while stop - low > 1:
            middle = (low + stop) >> 1
            low, stop = (middle, stop) if starts[middle] + middle <= cell else (low, middle)
        pairs[index, 0], pairs[index, 1] = item_by_slot[low], item_by_slot[cell - starts[low]]
    return pairs


@inline_kernel
def _get_cell_index(starts: Int32Array, a: int, b: int) -> int:
    return to_uint64(min(starts[to_uint64(a)] + b, starts[to_uint64(b)] + a))


@kernel
def _clear_slots(matrix: _Cells, slots: Int64Array) -> None:
    """Set all counts of `slots` to 0, in row order."""
    for other_index in range(len(matrix.starts)):
        for slot in slots:
            matrix.counts[_get_cell_index(matrix.starts, slot, other_index)] = 0


@kernel
def _count_slide(
    entered: RaggedArray,
    evicted: RaggedArray,
    slot_of: Int32Array,
    matrix: _Cells,
    min_count: int,
    crossings: Int32Array,
) -> int:
    """Subtract the pairs of `evicted`, add those of `entered`, and return the crossing count.

    Cell indices are computed a vector at a time, and buffered in `cells` for `_update_cells`.
    """
    starts, counts = matrix
    slots, row_starts = np.empty((2, len(starts) + LANE_COUNT), np.int32)
    cells = np.empty(_CELL_BATCH_SIZE + len(starts) + LANE_COUNT, np.int32)
    crossing_count = to_int64(0)
    for (offsets, items), increment, crossing_value in ((evicted, -1, -1), (entered, 1, min_count)):
        pending_count = to_int64(0)
        for transaction in range(len(offsets) - 1):
            slot_count = 0
            for position in get_row_range(offsets, transaction):
                slot = slots[to_uint64(slot_count)] = slot_of[to_uint64(items[position])]
                slot_count += slot >= 0
            for slot_index in range(slot_count):
                row_starts[slot_index] = starts[to_uint64(slots[slot_index])]
            for slot_index in range(1, slot_count):
                for other_index in range(0, slot_index, LANE_COUNT):
                    below = load_vector(row_starts, other_index) + slots[slot_index]
                    above = load_vector(slots, other_index) + row_starts[slot_index]
                    store_vector(cells, pending_count + other_index, min_lanes(below, above))
                pending_count += slot_index
                if pending_count >= _CELL_BATCH_SIZE:
                    crossing_count, pending_count = (
                        _update_cells(
                            cells,
                            pending_count,
                            counts,
                            increment,
                            crossing_value,
                            crossings,
                            crossing_count,
                        ),
                        0,
                    )
        crossing_count = _update_cells(
            cells, pending_count, counts, increment, crossing_value, crossings, crossing_count
        )
    return crossing_count


@kernel
def _update_cells(
    cells: Int32Array,
    cell_count: int,
    counts: Int32Array,
    increment: int,
    crossing_value: int,
    crossings: Int32Array,
    crossing_count: int,
) -> int:
    """Add `increment` to the counts of `cells`, and record those that reach `crossing_value`.

    Returns the new `crossing_count`. A separate loop lets the cache misses overlap.
    """
    for index in range(cell_count):
        prefetch(counts, to_int64(cells[to_uint64(min(index + 48, cell_count - 1))]))
        cell = to_uint64(cells[index])
        counts[cell] += increment
        if counts[cell] == crossing_value and crossing_count < len(crossings):
            crossings[crossing_count], crossing_count = cell, crossing_count + 1
    return crossing_count


@kernel
def _find_partners(
    window: RaggedArray,
    items: Int64Array,
    occurrences: RaggedArray,
    slot_of: Int32Array,
    matrix: _Cells,
    min_count: int,
    pairs: Int64Array,
) -> int:
    """See `PairMatrix.count_partners`. `pair_counts` is all 0 between two items."""
    pair_counts, partners = np.zeros(len(slot_of), np.int32), np.empty(len(slot_of) + 1, np.int32)
    (starts, counts), pair_count = matrix, 0
    for index, item in enumerate(items):
        partner_count, slot = 0, to_int64(slot_of[item])
        for cursor in range(occurrences.offsets[index], occurrences.offsets[index + 1]):
            transaction = occurrences.values[cursor]
            upcoming_transaction = occurrences.values[min(cursor + 8, len(occurrences.values) - 1)]
            prefetch(window.values, window.offsets[upcoming_transaction])
            for position in get_row_range(window.offsets, transaction):
                partner = partners[to_uint64(partner_count)] = window.values[position]
                partner_count += pair_counts[to_uint64(partner)] == 0
                pair_counts[to_uint64(partner)] += 1
        for cursor in range(partner_count):
            partner = partners[cursor]
            if partner != item and slot >= 0 and slot_of[partner] >= 0:
                counts[_get_cell_index(starts, slot, to_int64(slot_of[partner]))] = pair_counts[
                    partner
                ]
            if partner != item and pair_counts[partner] >= min_count:
                if pair_count < len(pairs):
                    pairs[pair_count, 0], pairs[pair_count, 1] = item, partner
                pair_count += 1
            pair_counts[partner] = 0
    return pair_count
