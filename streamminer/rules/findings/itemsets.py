"""Incremental counts of the itemsets that were requested recently."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    count_common_bits,
    get_row_range,
    kernel,
    to_int64,
    to_uint64,
)
from streamminer.rules.findings.counts import Itemset

SPARE_ITEMSETS = 64
"""Counters of earlier requests are dropped when they exceed twice the request by this number."""


class _Counters:
    """The `counts` of `itemsets`, rows of ids. Each id has a bitmap; bitmap 0 is for all others."""

    def __init__(self, itemsets: RaggedArray, counts: Int64Array) -> None:
        self.itemsets, self.counts = itemsets, counts
        self._bitmap_by_id = np.zeros(itemsets.values.max(initial=0) + 2, np.int32)
        self._bitmap_by_id[itemsets.values] = 1
        ids = self._bitmap_by_id.nonzero()[0]
        self._bitmap_by_id[ids] = np.arange(1, len(ids) + 1)
        self._bitmap_rows, self._item_count = itemsets.map_values(self._bitmap_by_id), len(ids)

    def update(self, rows: RaggedArray, sign: int) -> None:
        """Add `sign` for each row that contains an itemset."""
        _count_itemsets(
            rows, self._bitmap_by_id, self._item_count, self._bitmap_rows, sign, self.counts
        )


class ItemsetCounter:
    """Counts an itemset in the window at its first request, and incrementally from then on."""

    def __init__(self, read_rows: Callable[[Int64Array], Iterable[RaggedArray]]) -> None:
        self._read_rows = read_rows
        self._indices: dict[Itemset, int] = {}
        self._requested: set[Itemset] = set()  # Since the transactions last changed.
        self._counters = _Counters(RaggedArray.from_lists([]), np.zeros(0, np.int64))

    def update(self, rows: RaggedArray, sign: int) -> None:
        """Add `rows` to the counts if `sign` is 1, or subtract them if it is -1."""
        if self._requested and len(self._indices) > 2 * len(self._requested) + SPARE_ITEMSETS:
            kept = np.fromiter(map(self._indices.__getitem__, self._requested), np.int64)
            self._indices = {itemset: index for index, itemset in enumerate(self._requested)}
            self._counters = _Counters(
                self._counters.itemsets.take(kept), self._counters.counts[kept]
            )
        self._requested.clear()
        if self._indices:
            self._counters.update(rows, sign)

    def count_itemsets(
        self, itemsets: Sequence[Itemset], item_counts: Int32Array | Int64Array
    ) -> Int64Array:
        """Return the count of each itemset. `item_counts` is indexed by item id."""
        self._requested.update(itemsets)
        indices = list(map(self._indices.get, itemsets))
        if None in indices:
            missing = [key for key in dict.fromkeys(itemsets) if key not in self._indices]
            self._start_counters(missing, item_counts)
            indices = list(map(self._indices.get, itemsets))
        return self._counters.counts[np.array(indices, np.int64)]

    def _start_counters(
        self, itemsets: list[Itemset], item_counts: Int32Array | Int64Array
    ) -> None:
        old = self._counters
        new = _Counters(RaggedArray.from_lists(itemsets), np.zeros(len(itemsets), np.int64))
        offsets, ids = new.itemsets
        keys = np.minimum.reduceat(item_counts[ids].astype(np.int64) << 32 | ids, offsets[:-1])
        for rows in self._read_rows(np.unique(keys & 0xFFFFFFFF)):  # Each itemset's rarest item.
            new.update(rows, 1)
        self._indices |= {key: index for index, key in enumerate(itemsets, len(self._indices))}
        self._counters = _Counters(
            RaggedArray.concatenate([old.itemsets, new.itemsets]),
            np.concatenate([old.counts, new.counts]),
        )


@kernel
def _count_itemsets(
    rows: RaggedArray,
    bitmap_by_id: Int32Array,
    item_count: int,
    itemsets: RaggedArray,
    sign: int,
    counts: Int64Array,
) -> None:
    """Count 64 rows at a time, with one word per item. `bitmap_by_id` ends with a 0."""
    offsets, ids = rows
    words, row_count = np.empty(item_count + 1, np.int64), len(offsets) - 1
    for start in range(0, row_count, 64):
        words[:] = 0
        for row in range(start, min(start + 64, row_count)):
            for position in get_row_range(offsets, row):
                bitmap = bitmap_by_id[to_uint64(min(ids[position], len(bitmap_by_id) - 1))]
                words[to_uint64(bitmap)] |= to_int64(1) << (row - start)
        for index in range(len(counts)):
            common = to_int64(-1)
            for position in get_row_range(itemsets.offsets, index):
                common &= words[to_uint64(itemsets.values[position])]
            counts[index] += sign * count_common_bits(common, common)
