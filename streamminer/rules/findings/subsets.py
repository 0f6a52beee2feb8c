"""Incremental counts of all pairs or triples of a changing set of items."""

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    ensure_capacity,
    get_row_range,
    inline_kernel,
    kernel,
    to_uint64,
)
from streamminer.rules.findings.counts import PAIR_BLOCK_SIZE, RowSource, SubsetCounts

SPARE_SLOTS = 8
"""Slots beyond those requested, so that items near the threshold are not recounted repeatedly."""


class SubsetCounter:
    """Keeps exact counts of the subsets of `size` items that have slots and include an anchor.

    The cells of a free slot are 0. Counts depend only on the ids in the rows, so an id may be
    recycled while it has a slot.
    """

    def __init__(self, size: int, source: RowSource) -> None:
        self._size, self._source = size, source
        self._slot_by_id: Int32Array = np.zeros(0, np.int32)
        self._is_anchored, self._used_count = False, 0
        self._reset_slots(0)

    def update(self, rows: RaggedArray, sign: int) -> None:
        """Add `rows` to the counts if `sign` is 1, or subtract them if it is -1."""
        if self._size == 2 and not self._is_anchored:
            _count_all_pairs(*rows, self._slot_by_id, sign, self._cells, self.bounds)
        elif len(self._cells):
            self._count_rows(rows, self._is_anchor, self._all_slots, sign)

    def count_subsets(self, ids: Int64Array, is_anchor: BoolArray | None = None) -> SubsetCounts:
        """Return the counts for `ids`, all of which are anchors unless `is_anchor` is given.

        Only transactions with an item that had no slot are read.
        """
        slots, self._is_anchored = np.empty(len(ids), np.int64), is_anchor is not None
        missing_count, id_limit = _look_up_slots(ids, self._slot_by_id, slots)
        capacity = len(ids) + len(ids) // 8 + SPARE_SLOTS
        if len(self._cells) > 2 * capacity or self._has_new_anchor(slots, is_anchor):
            self._reset_slots(capacity)
            slots[:], missing_count = -1, len(ids)
        elif len(self._cells) < len(ids):
            self._grow_slots(capacity)
        if self._used_count + missing_count > min(len(self._cells), capacity + len(ids) // 8):
            self._free_other_slots(slots)
        if missing_count:
            self._slot_by_id = ensure_capacity(self._slot_by_id, id_limit, fill=-1)
            # Frequent items get the first slots, so that their pairs are adjacent in memory.
            missing = (slots < 0).nonzero()[0]
            missing = missing[(-self._source.get_item_counts()[ids[missing]]).argsort()]
            new_ids = ids[missing]
            new_slots = slots[missing] = (self._id_by_slot < 0).nonzero()[0][:missing_count]
            self._id_by_slot[new_slots], self._slot_by_id[new_ids] = new_ids, new_slots
            self._is_anchor[new_slots] = True if is_anchor is None else is_anchor[missing]
            self._count_slots(new_slots, 1)
        return SubsetCounts(slots, self._cells)

    def _count_slots(self, slots: Int64Array, sign: int) -> None:
        """Add or subtract all of the source's subsets that have one of `slots`."""
        is_selected = np.zeros(len(self._cells), np.bool_)
        is_selected[slots] = True
        for rows in self._source.read_rows(self._id_by_slot[slots]):
            self._count_rows(rows, is_selected, self._is_anchor, sign)
        self._used_count += sign * len(slots)

    def _count_rows(
        self, rows: RaggedArray, first: BoolArray, second: BoolArray, sign: int
    ) -> None:
        if self._size == 2:
            _count_pairs(*rows, self._slot_by_id, first, second, sign, self._cells, self.bounds)
        else:
            _count_triples(*rows, self._slot_by_id, first, second, sign, self._cells)

    def _has_new_anchor(self, slots: Int64Array, is_anchor: BoolArray | None) -> bool:
        """Return whether a recycled id has become an anchor while it had a slot."""
        if is_anchor is None:
            return False
        anchor_slots = slots[is_anchor]
        return not self._is_anchor[anchor_slots[anchor_slots >= 0]].all()

    def _reset_slots(self, capacity: int) -> None:
        self._slot_by_id[:], self._used_count = -1, 0
        self._id_by_slot: Int64Array = np.zeros(0, np.int64)
        self._is_anchor: BoolArray = np.zeros(0, np.bool_)
        self._cells: Int32Array = np.zeros((0,) * self._size, np.int32)
        self.bounds: Int32Array = np.zeros((0, 0), np.int32)
        """For pairs, see `CountSource.get_pair_bounds`."""
        self._grow_slots(capacity)

    def _grow_slots(self, capacity: int) -> None:
        padding = (0, capacity - len(self._cells))
        self._id_by_slot = np.pad(self._id_by_slot, padding, constant_values=-1)
        self._is_anchor, self._cells = (
            np.pad(self._is_anchor, padding),
            np.pad(self._cells, padding),
        )
        self._all_slots = np.ones(capacity, np.bool_)
        added_blocks = capacity // PAIR_BLOCK_SIZE + 1 - self.bounds.shape[1]
        self.bounds = np.pad(self.bounds, (padding, (0, added_blocks)))

    def _free_other_slots(self, requested: Int64Array) -> None:
        """Free the slots that are not in `requested`, since each one slows down every update."""
        is_stale = self._id_by_slot >= 0
        is_stale[requested[requested >= 0]] = False
        stale = is_stale.nonzero()[0]
        self._count_slots(stale, -1)
        self._slot_by_id[self._id_by_slot[stale]] = self._id_by_slot[stale] = -1
        self._is_anchor[stale] = False


@kernel
def _look_up_slots(ids: Int64Array, slot_by_id: Int32Array, slots: Int64Array) -> tuple[int, int]:
    """Fill `slots` with those of `ids`, or -1. Return the number of -1s, and the largest id + 1."""
    missing_count = id_limit = 0
    for index, item in enumerate(ids):
        slots[index] = slot_by_id[item] if item < len(slot_by_id) else -1
        missing_count, id_limit = missing_count + (slots[index] < 0), max(id_limit, item + 1)
    return missing_count, id_limit


@inline_kernel
def _add_to_pair(cells: Int32Array, bounds: Int32Array, low: int, high: int, sign: int) -> None:
    """Add `sign` to a cell, and keep the bound of its block at least as high as the cell."""
    row, column = to_uint64(low), to_uint64(high)
    cells[row, column] += sign
    if sign > 0:
        block = column // to_uint64(PAIR_BLOCK_SIZE)
        bounds[row, block] = max(bounds[row, block], cells[row, column])


@inline_kernel
def _collect_slots(
    offsets: Int64Array, ids: Int32Array, row: int, slot_by_id: Int32Array, slots: Int32Array
) -> int:
    """Write the slots of a row's items to `slots`, and return their number."""
    length = 0
    for position in get_row_range(offsets, row):
        if ids[position] < len(slot_by_id):
            slot = slots[to_uint64(length)] = slot_by_id[to_uint64(ids[position])]
            length += slot >= 0
    return length


@inline_kernel
def _partition_slots(slots: Int32Array, length: int, is_selected: BoolArray) -> int:
    """Move the unselected slots to the front, and return their number."""
    boundary = 0
    for index in range(length):
        if not is_selected[to_uint64(slots[index])]:
            slots[boundary], slots[index] = slots[index], slots[boundary]
            boundary += 1
    return boundary


@kernel
def _count_all_pairs(
    offsets: Int64Array,
    ids: Int32Array,
    slot_by_id: Int32Array,
    sign: int,
    cells: Int32Array,
    bounds: Int32Array,
) -> None:
    """Do `_count_pairs` for all slots. Sorting a row's slots makes the memory accesses ascend."""
    slots = np.empty(len(cells) + 1, np.int32)
    for row in range(len(offsets) - 1):
        length = _collect_slots(offsets, ids, row, slot_by_id, slots)
        for end in range(1, length):
            slot, index = slots[to_uint64(end)], end
            while index > 0 and slots[to_uint64(index - 1)] > slot:
                slots[to_uint64(index)], index = slots[to_uint64(index - 1)], index - 1
            slots[to_uint64(index)] = slot
        for first in range(length):
            low = slots[to_uint64(first)]
            for second in range(first + 1, length):
                _add_to_pair(cells, bounds, low, slots[to_uint64(second)], sign)


@kernel
def _count_pairs(
    offsets: Int64Array,
    ids: Int32Array,
    slot_by_id: Int32Array,
    is_selected: BoolArray,
    is_required: BoolArray,
    sign: int,
    cells: Int32Array,
    bounds: Int32Array,
) -> None:
    """Add `sign` to each pair of each row that has a selected slot and a required slot."""
    slots = np.empty(len(cells) + 1, np.int32)
    for row in range(len(offsets) - 1):
        length = _collect_slots(offsets, ids, row, slot_by_id, slots)
        for first in range(_partition_slots(slots, length, is_selected), length):
            a = slots[to_uint64(first)]
            accepts_all = is_required[to_uint64(a)]
            for second in range(first):
                b = slots[to_uint64(second)]
                if accepts_all or is_required[to_uint64(b)]:
                    _add_to_pair(cells, bounds, min(a, b), max(a, b), sign)


@kernel
def _count_triples(
    offsets: Int64Array,
    ids: Int32Array,
    slot_by_id: Int32Array,
    is_selected: BoolArray,
    is_required: BoolArray,
    sign: int,
    cells: Int32Array,
) -> None:
    """Add `sign` to each triple of each row that has a selected slot and a required slot."""
    slots = np.empty(len(cells) + 1, np.int32)
    for row in range(len(offsets) - 1):
        length = _collect_slots(offsets, ids, row, slot_by_id, slots)
        for first in range(_partition_slots(slots, length, is_selected), length):
            for second in range(1, first):
                a, b = slots[to_uint64(first)], slots[to_uint64(second)]
                low, high = min(a, b), max(a, b)
                accepts_all = is_required[to_uint64(a)] or is_required[to_uint64(b)]
                for third in range(second):
                    c = slots[to_uint64(third)]
                    if accepts_all or is_required[to_uint64(c)]:
                        middle = to_uint64(max(low, min(high, c)))
                        cells[to_uint64(min(low, c)), middle, to_uint64(max(high, c))] += sign
