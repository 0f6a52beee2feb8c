"""A `CountSource` for the transactions of one process."""

from collections.abc import Sequence

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    ensure_capacity,
    kernel,
)
from streamminer.rules.findings.counts import Itemset, RowSource, SubsetCounts
from streamminer.rules.findings.itemsets import ItemsetCounter
from streamminer.rules.findings.subsets import SubsetCounter


class AssociationCounter:
    """Implements `CountSource` with counters that follow the rows that enter and leave `source`."""

    def __init__(self, source: RowSource) -> None:
        self._source = source
        self._size_counts: Int64Array = np.zeros(1, np.int64)
        self._subsets: dict[tuple[int, bool], SubsetCounter] = {}  # By size, and whether anchored.
        self._itemsets = ItemsetCounter(source.read_rows)

    @property
    def sweep_count(self) -> int:
        """See `CountSource.sweep_count`."""
        return self._source.sweep_count

    def add_rows(self, rows: RaggedArray) -> None:
        """Count transactions that enter the source. Each row has distinct item ids."""
        self._update_counters(rows, 1)

    def remove_rows(self, rows: RaggedArray) -> None:
        """Subtract transactions that leave the source."""
        self._update_counters(rows, -1)

    def count_sizes(self) -> Int64Array:
        """See `CountSource.count_sizes`."""
        return self._size_counts

    def count_items(self, min_count: int) -> tuple[Int64Array, Int64Array]:
        """See `CountSource.count_items`."""
        counts = self._source.get_item_counts()
        ids = (counts >= min_count).nonzero()[0]
        return ids, counts[ids].astype(np.int64)

    def get_names(self, ids: Int64Array) -> list[str]:
        """See `CountSource.get_names`."""
        return self._source.get_names(ids)

    def count_subsets(
        self, ids: Int64Array, size: int, is_anchor: BoolArray | None = None
    ) -> SubsetCounts:
        """See `CountSource.count_subsets`."""
        if (key := (size, is_anchor is not None)) not in self._subsets:
            self._subsets[key] = SubsetCounter(size, self._source)
        return self._subsets[key].count_subsets(ids, is_anchor)

    def get_pair_bounds(self) -> Int32Array:
        """See `CountSource.get_pair_bounds`."""
        return self._subsets[2, False].bounds

    def count_itemsets(self, itemsets: Sequence[Itemset]) -> Int64Array:
        """See `CountSource.count_itemsets`."""
        return self._itemsets.count_itemsets(itemsets, self._source.get_item_counts())

    def _update_counters(self, rows: RaggedArray, sign: int) -> None:
        while length := _count_sizes(rows.offsets, sign, self._size_counts):
            self._size_counts = ensure_capacity(self._size_counts, length)
        for counter in self._subsets.values():
            counter.update(rows, sign)
        self._itemsets.update(rows, sign)


@kernel
def _count_sizes(offsets: Int64Array, sign: int, size_counts: Int64Array) -> int:
    """Add `sign` at each row's size and return 0, or return the length that `size_counts` needs."""
    max_size = 0
    for row in range(len(offsets) - 1):
        max_size = max(max_size, offsets[row + 1] - offsets[row])
    if max_size >= len(size_counts):
        return max_size + 1
    for row in range(len(offsets) - 1):
        size_counts[offsets[row + 1] - offsets[row]] += sign
    return 0
