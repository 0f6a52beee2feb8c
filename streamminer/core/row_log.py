"""A sliding log of rows of names, which keeps the order and the repeats within each row."""

import numpy as np

from streamminer.core.arrays.growth import ensure_capacity
from streamminer.core.arrays.jit import Int32Array, Int64Array
from streamminer.core.arrays.ragged import RaggedArray
from streamminer.core.baskets.batch import Baskets
from streamminer.core.vocabulary import Vocabulary

VOCABULARY_SLACK = 2**14
"""Unused names are freed once the vocabulary has doubled, and grown by this many more."""


class RowLog:
    """One row of ids per transaction of a window.

    Unless `is_sliding`, it holds only the rows of the last `append`, and never frees an id.
    """

    def __init__(self, *, is_sliding: bool = True) -> None:
        self.vocabulary, self.size, self._is_sliding = Vocabulary(), 0, is_sliding
        self.sweep_count = 0
        """Increases whenever ids are freed, so that they may then stand for other names."""
        self._offsets: Int64Array = np.zeros(1, np.int64)
        self._ids: Int32Array = np.zeros(0, np.int32)
        self._names_after_sweep = 0

    def append(self, baskets: Baskets) -> None:
        """Add the items of `baskets`, without their context."""
        if not self._is_sliding:
            self.evict_oldest(self.size)
        elif self.vocabulary.size > 2 * self._names_after_sweep + VOCABULARY_SLACK:
            self._free_unused_ids()
        offsets = baskets.offsets - baskets.offsets[0]
        ids = self.vocabulary.intern_names(baskets.get_items())
        size, start, end = self.size + len(baskets), self._offsets[0], self._offsets[self.size]
        if size >= len(self._offsets) or end + len(ids) > len(self._ids):
            self._offsets = ensure_capacity(self._offsets[: self.size + 1] - start, size + 1)
            self._ids = ensure_capacity(self._ids[start:end], int(end - start) + len(ids))
            end -= start
        self._offsets[self.size : size + 1] = end + offsets
        self._ids[end : end + len(ids)], self.size = ids, size

    def evict_oldest(self, count: int) -> None:
        """Remove the oldest `count` rows."""
        self._offsets, self.size = self._offsets[count:], self.size - count

    def get_rows(self, start: int, stop: int) -> RaggedArray:
        """Return a view of the rows `start:stop`. Its offsets need not start at 0."""
        return RaggedArray(self._offsets[start : stop + 1], self._ids)

    def get_baskets(self, start: int, stop: int) -> Baskets:
        """Return the names in the rows `start:stop`."""
        return self.vocabulary.get_baskets(*self.get_rows(start, stop))

    def _free_unused_ids(self) -> None:
        is_used = np.zeros(self.vocabulary.capacity, np.bool_)
        is_used[self._ids[self._offsets[0] : self._offsets[self.size]]] = True
        self.vocabulary.keep_only(is_used)
        self._names_after_sweep, self.sweep_count = self.vocabulary.size, self.sweep_count + 1
