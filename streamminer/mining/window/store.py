"""The sliding window, as a `TransactionStore` for the DIC counters."""

from functools import partial

import numpy as np

from streamminer.core import Vocabulary
from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    StringArray,
    ensure_capacity,
    run_parallel,
)
from streamminer.core.baskets import Baskets
from streamminer.mining.store import CandidateCounts, CandidateSets
from streamminer.mining.window.log import TransactionLog, TransactionRange
from streamminer.mining.window.pairs import PairFinder
from streamminer.mining.window.ring import RingBitmaps
from streamminer.mining.window.slide import SlideBitmaps

VOCABULARY_SLACK = 2**14
"""Unused names are removed once the vocabulary exceeds twice its live size plus this slack."""

MIN_PARALLEL_ITEMS = 8_000
"""The number of entering items from which a slide uses a second thread (wake-up: up to 0.2 ms)."""


class SlidingWindow:
    """The retained transactions. Implements `TransactionStore`.

    Between checkpoints only the log changes. `count_slide` then applies the net change to the
    bitmaps and pair counts, so its cost is proportional to the slide and not to the window.
    """

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._log = TransactionLog()
        self._pairs = PairFinder(self._log)
        self._ring = RingBitmaps(self._log)
        self._slide = SlideBitmaps(self._log)
        self._counted_window: TransactionRange | None = None
        """The window at the last checkpoint, or None if the next one must recount."""
        self._is_pinned: BoolArray = np.zeros(0, np.bool_)  # The ids that the counters use.
        self._frequent_items: dict[int, Int64Array] = {}  # A cache, keyed by `min_count`.
        self._size_after_collection = 0

    @property
    def size(self) -> int:
        """The number of transactions in the window."""
        return self._log.window.size

    def append(self, baskets: Baskets) -> None:
        """Append `baskets` to the window, including their context items."""
        self._collect_unused_names()
        ids = self._vocabulary.intern_baskets(baskets)
        self._log.reserve_ids(self._vocabulary.capacity)
        self._log.append(ids, keep_from=(self._counted_window or self._log.window).start)

    def evict_oldest(self, count: int) -> None:
        """Evict the oldest `count` transactions."""
        self._log.evict_before(self._log.window.start + count)
        if self._counted_window is not None:
            (start, stop), (counted_start, counted_stop) = self._log.window, self._counted_window
            if start - counted_start + stop - counted_stop > stop - start:
                self._counted_window = None  # A recount is cheaper than counting the change.

    def get_baskets(self, start: int, stop: int) -> Baskets:
        """Return the window's transactions `start:stop`, without repeated items."""
        rows = self._log.get_rows(self._log.window.get_subrange(start, stop - start))
        return self._vocabulary.get_baskets(*rows)

    def count_sets(self, names: StringArray, sets: RaggedArray) -> Int64Array:
        """Return the count of each of the non-empty `sets` of indices into `names`."""
        ids = self._get_ids(names)
        candidates, totals = CandidateSets.from_sets(ids, sets, np.arange(sets.size))
        window = self._log.window
        self._slide.count_slide(
            candidates, totals, window, TransactionRange(window.stop, window.stop)
        )
        return totals.counts.astype(np.int64)

    def pin_names(self, names: StringArray) -> Int64Array:
        """Return the ids of `names`, which stay valid until `retain_items` omits them."""
        return self._pin_ids(self._get_ids(names))

    def get_item_counts(self, items: Int64Array) -> Int32Array:
        """Return the number of transactions that contain each of the ids `items`."""
        return self._log.counts[items]

    def count_slide(
        self, min_count: int, candidates: CandidateSets, totals: CandidateCounts
    ) -> bool:
        """See `TransactionStore.count_slide`."""
        self._frequent_items.clear()
        current, previous = self._log.window, self._counted_window
        self._counted_window = current
        if previous is None:
            self._pairs.slide_window(None, min_count)
            self._ring.slide_window(None)
            return False
        change = (
            TransactionRange(previous.stop, current.stop),
            TransactionRange(previous.start, current.start),
        )
        steps = (
            partial(self._slide.count_slide, candidates, totals, *change),
            partial(self._ring.slide_window, change),
            partial(self._pairs.slide_window, change, min_count),
        )
        offsets = self._log.get_rows(change[0]).offsets
        run_parallel(*steps, is_worthwhile=offsets[-1] - offsets[0] >= MIN_PARALLEL_ITEMS)
        return True

    def count_window(self, candidates: CandidateSets, totals: CandidateCounts) -> None:
        """See `TransactionStore.count_window`. Call `count_slide` first."""
        self._ring.count_window(candidates, totals)

    def find_frequent_items(self, min_count: int) -> Int64Array:
        """See `TransactionStore.find_frequent_items`. Call `count_slide` first."""
        if min_count not in self._frequent_items:
            self._frequent_items[min_count] = self._pin_ids(
                (self._log.counts >= min_count).nonzero()[0]
            )
        return self._frequent_items[min_count]

    def find_frequent_pairs(self, min_count: int, max_pairs: int, *, only_new: bool) -> Int64Array:
        """See `TransactionStore.find_frequent_pairs`."""
        return self._pairs.find_pairs(
            self.find_frequent_items(min_count), min_count, max_pairs, only_new
        )

    def get_names(self, items: Int64Array) -> StringArray:
        """See `TransactionStore.get_names`."""
        return self._vocabulary.get_names(items)

    def retain_items(self, items: Int64Array) -> None:
        """See `TransactionStore.retain_items`."""
        self._frequent_items.clear()
        self._is_pinned = np.zeros(len(self._log.counts), np.bool_)
        self._is_pinned[items] = True
        self._ring.retain_items(items)

    def _get_ids(self, names: StringArray) -> Int64Array:
        ids = self._vocabulary.intern_names(names).astype(np.int64)
        self._log.reserve_ids(self._vocabulary.capacity)
        return ids

    def _pin_ids(self, items: Int64Array) -> Int64Array:
        self._is_pinned = ensure_capacity(self._is_pinned, len(self._log.counts))
        self._is_pinned[items] = True
        return items

    def _collect_unused_names(self) -> None:
        if self._vocabulary.size > 2 * self._size_after_collection + VOCABULARY_SLACK:
            is_referenced = self._log.counts > 0
            cached_items = np.concatenate([self._pairs.get_items(), self._ring.get_items()])
            is_referenced[np.flatnonzero(self._is_pinned)] = is_referenced[cached_items] = True
            self._vocabulary.keep_only(is_referenced)
            self._size_after_collection = self._vocabulary.size
