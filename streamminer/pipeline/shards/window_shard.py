"""One shard's part of a window. Across shards, items are identified by name."""

from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, StringArray
from streamminer.core.baskets import Baskets
from streamminer.errors import PatternLimitError
from streamminer.mining import CandidateCounts, CandidateSets, SlidingWindow

_SEEDS_PER_SHARD = 2**10


class NamedCandidates(NamedTuple):
    """The serialized form of `CandidateSets`. Family `f` has the parent in row `f` of `parents`."""

    names: StringArray
    parents: RaggedArray
    sizes: Int32Array
    extensions: Int32Array
    seed: int


class WindowShard:
    """A `SlidingWindow` whose methods take item names instead of ids."""

    def __init__(self, shard: int) -> None:
        self._shard, self._window = shard, SlidingWindow()

    def move_window(self, appended: pl.DataFrame | None, evicted_count: int) -> None:
        """Append the transactions `appended`, and evict the oldest `evicted_count`."""
        if appended is not None:
            self._window.append(Baskets.from_frame(appended))
        self._window.evict_oldest(evicted_count)

    def count_slide(self, min_count: int, candidates: NamedCandidates) -> CandidateCounts | None:
        """Return the count changes since the last checkpoint, or None if a recount is needed."""
        totals = CandidateCounts.create_zeros(len(candidates.extensions))
        return (
            totals
            if self._window.count_slide(min_count, self._localize_candidates(candidates), totals)
            else None
        )

    def find_frequent_items(self, min_count: int) -> list[str]:
        """Return the items that have at least `min_count` in this shard."""
        return self._window.get_names(self._window.find_frequent_items(min_count)).to_list()

    def get_item_counts(self, names: StringArray) -> Int32Array:
        """Return the count of each of `names` in this shard."""
        return self._window.get_item_counts(self._window.pin_names(names))

    def find_frequent_pairs(
        self, names: StringArray, min_count: int, max_pairs: int
    ) -> Int64Array | None:
        """Return the frequent pairs of `names` as `low << 32 | high`, or None if over the limit."""
        ids = self._window.pin_names(names)
        try:
            pairs = self._window.find_frequent_pairs(min_count, max_pairs, only_new=False).T
        except PatternLimitError:
            return None
        index_by_id = np.full(max(ids.max(initial=0), pairs.max(initial=0)) + 1, -1)
        index_by_id[ids] = np.arange(len(ids))
        low, high = np.sort(index_by_id[pairs], axis=0)
        keys: Int64Array = (low << 32 | high)[low >= 0]
        return keys

    def count_window(self, candidates: NamedCandidates) -> CandidateCounts:
        """Return the counts of `candidates` in this shard."""
        totals = CandidateCounts.create_zeros(len(candidates.extensions))
        self._window.count_window(self._localize_candidates(candidates), totals)
        return totals

    def retain_items(self, names: StringArray) -> None:
        """Release the ids of all items except `names`."""
        self._window.retain_items(self._window.pin_names(names))

    def count_sets(self, names: StringArray, sets: RaggedArray) -> Int64Array:
        """Return the number of transactions that contain each of `sets`, which index `names`."""
        return self._window.count_sets(names, sets)

    def get_baskets(self, start: int, stop: int) -> pl.DataFrame:
        """Return the transactions at this shard's indexes from `start` to `stop`."""
        return self._window.get_baskets(start, stop).to_frame()

    def _localize_candidates(self, candidates: NamedCandidates) -> CandidateSets:
        """Map names to local ids. Each shard has its own seed, as its indexes start at 0."""
        return CandidateSets(
            self._window.pin_names(candidates.names),
            candidates.parents,
            np.arange(candidates.parents.size, dtype=np.int32),
            np.append(0, np.cumsum(candidates.sizes)),
            candidates.extensions,
            candidates.seed + self._shard * _SEEDS_PER_SHARD,
        )
