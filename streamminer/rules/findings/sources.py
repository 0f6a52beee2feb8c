"""Storage for the transactions that findings are counted in: a sliding window, or a whole log."""

import weakref
from collections.abc import Callable, Iterator

import numpy as np

from streamminer.core import Vocabulary
from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, ensure_capacity
from streamminer.core.baskets import Baskets
from streamminer.mining import (
    VOCABULARY_SLACK,
    Spool,
    TransactionLog,
    TransactionRange,
    deduplicate_rows,
)

MAX_OCCURRENCE_RATIO = 0.1
"""Above this many occurrences per transaction, a scan is faster than following the links."""

MAX_BLOCK_MEMORY_BYTES = 2**23
"""A whole log's blocks beyond this size are kept in a temporary file."""


class WindowSource:
    """A `RowSource` for a sliding window."""

    def __init__(self) -> None:
        self._log, self._vocabulary, self._names_after_sweep = TransactionLog(), Vocabulary(), 0
        self.sweep_count = 0

    def append(self, baskets: Baskets, segments: Baskets | None = None) -> RaggedArray:
        """Store `baskets` with their context and `segments`, and return their distinct ids."""
        if self._vocabulary.size > 2 * self._names_after_sweep + VOCABULARY_SLACK:
            self.free_unused_ids()
        rows = _intern_rows(self._vocabulary, baskets, segments)
        start, stop = self._log.window
        self._log.reserve_ids(self._vocabulary.capacity)
        self._log.append(rows, keep_from=start)
        return self._log.get_rows(TransactionRange(stop, stop + len(baskets)))

    def evict_oldest(self, count: int) -> RaggedArray:
        """Remove the oldest `count` rows, and return a view that is valid until `append`."""
        start = self._log.window.start
        self._log.evict_before(start + count)
        return self._log.get_rows(TransactionRange(start, start + count))

    def free_unused_ids(self) -> None:
        """Free the ids of the items that are not in the window."""
        self._vocabulary.keep_only(self._log.counts > 0)
        self._names_after_sweep, self.sweep_count = self._vocabulary.size, self.sweep_count + 1

    def get_item_counts(self) -> Int32Array:
        """See `RowSource.get_item_counts`."""
        return self._log.counts

    def get_names(self, ids: Int64Array) -> list[str]:
        """See `RowSource.get_names`."""
        return self._vocabulary.get_names(ids).to_list()

    def read_rows(self, ids: Int64Array) -> Iterator[RaggedArray]:
        """See `RowSource.read_rows`."""
        rows = self._log.get_rows(self._log.window)
        if self._log.compute_occurrence_rate(ids) > MAX_OCCURRENCE_RATIO:
            yield rows
        else:
            is_selected = np.zeros(rows.size, np.bool_)
            is_selected[self._log.find_occurrences(ids).values] = True
            yield rows.take(is_selected.nonzero()[0])


class BlockSource:
    """A `RowSource` for a whole log, in bounded memory."""

    sweep_count = 0

    def __init__(self) -> None:
        self.size, self._vocabulary, self._spool = 0, Vocabulary(), Spool(MAX_BLOCK_MEMORY_BYTES)
        weakref.finalize(self, self._spool.close)
        self._blocks: list[Callable[[], RaggedArray]] = []
        self._counts: Int64Array = np.zeros(0, np.int64)
        self._last_rows: Int64Array = np.zeros(0, np.int64)

    def append(self, baskets: Baskets, segments: Baskets | None = None) -> RaggedArray:
        """See `WindowSource.append`."""
        rows = _intern_rows(self._vocabulary, baskets, segments)
        self._counts = ensure_capacity(self._counts, self._vocabulary.capacity)
        self._last_rows = ensure_capacity(self._last_rows, self._vocabulary.capacity, fill=-1)
        rows = deduplicate_rows(rows, self._counts, self._last_rows, self.size)
        self._blocks.append(self._spool.store_block(rows))
        self.size += rows.size
        return rows

    def get_item_counts(self) -> Int64Array:
        """See `RowSource.get_item_counts`."""
        return self._counts

    def get_names(self, ids: Int64Array) -> list[str]:
        """See `RowSource.get_names`."""
        return self._vocabulary.get_names(ids).to_list()

    def read_rows(self, ids: Int64Array) -> Iterator[RaggedArray]:
        """Yield every block, whichever `ids` it contains."""
        return (load_block() for load_block in self._blocks)


def _intern_rows(vocabulary: Vocabulary, baskets: Baskets, segments: Baskets | None) -> RaggedArray:
    rows = vocabulary.intern_baskets(baskets)
    return (
        rows if segments is None else rows.concatenate_rowwise(vocabulary.intern_baskets(segments))
    )
