"""A window that is distributed round-robin over shards, under one set of DIC counters."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from streamminer.core import Vocabulary
from streamminer.core.arrays import Int64Array, RaggedArray, StringArray
from streamminer.core.baskets import Baskets
from streamminer.core.patterns import EquivalenceClasses
from streamminer.errors import PatternLimitError
from streamminer.mining import (
    CandidateCounts,
    CandidateSets,
    CounterStats,
    DicEngine,
    TransactionRange,
    iter_window_baskets,
)
from streamminer.pipeline.shards.protocols import ShardPool
from streamminer.pipeline.shards.window_shard import NamedCandidates, WindowShard

MAX_UNSENT = 2**15
"""Transactions are sent to the shards at a checkpoint, or when this many are buffered."""


class ShardedWindow:
    """A window store and backend in which transaction `t` is in shard `t % shard_count`.

    As in the Partition algorithm, a frequent itemset has at least `min_count / shard_count` in
    some shard. So the shards propose items and pairs, and their summed counts decide.
    """

    def __init__(self, shards: ShardPool, max_patterns: int) -> None:
        self._proxy, self._shard_count = shards.create_proxy(WindowShard), len(shards)
        self.window, self._engine = self, DicEngine(self, max_patterns)
        self._vocabulary = Vocabulary()
        self._window = self._sent = TransactionRange(0, 0)
        self._unsent: list[pl.DataFrame] = []
        self._frequent_items: Int64Array = np.zeros(0, np.int64)
        # The keys of the pairs that were returned since the last `retain_items`.
        self._counted_pairs: Int64Array = np.zeros(0, np.int64)

    @property
    def size(self) -> int:
        """The number of transactions in the window."""
        return self._window.size

    @property
    def stats(self) -> CounterStats:
        """The statistics of the DIC counters."""
        return self._engine.stats

    def run_checkpoint[T](
        self, min_count: int, derive: Callable[[EquivalenceClasses], T], *, is_auto: bool = False
    ) -> T:
        """Update the counters for `min_count`, and return `derive` of the frequent classes."""
        return self._engine.run_checkpoint(min_count, derive, is_auto=is_auto)

    def iter_baskets(self) -> Iterator[Baskets]:
        """See `Backend.iter_baskets`."""
        return iter_window_baskets(self)

    def append(self, baskets: Baskets) -> None:
        """Append `baskets` to the window."""
        self._unsent.append(baskets.merge_context().to_polars().to_frame())
        self._window = TransactionRange(self._window.start, self._window.stop + len(baskets))
        if self._window.stop - self._sent.stop >= MAX_UNSENT:
            self._send_pending()

    def evict_oldest(self, count: int) -> None:
        """Remove the oldest `count` transactions."""
        self._window = TransactionRange(self._window.start + count, self._window.stop)

    def get_baskets(self, start: int, stop: int) -> Baskets:
        """Return the transactions at the window indexes from `start` to `stop`."""
        self._send_pending()
        first = self._window.start
        bounds = zip(
            self._count_per_shard(first, first + start),
            self._count_per_shard(first, first + stop),
            strict=True,
        )
        frames = self._proxy.call_each("get_baskets", list(bounds))
        by_shard = np.argsort(
            np.arange(first + start, first + stop) % self._shard_count, kind="stable"
        )
        return Baskets.from_frame(pl.concat(frames)[np.argsort(by_shard)])

    def count_sets(self, names: StringArray, sets: RaggedArray) -> Int64Array:
        """Return the number of transactions that contain each of `sets`, which index `names`."""
        self._send_pending()
        counts: Int64Array = np.sum(self._proxy.call_all("count_sets", names, sets), axis=0)
        return counts

    def count_slide(
        self, min_count: int, candidates: CandidateSets, totals: CandidateCounts
    ) -> bool:
        """Add the changes since the last checkpoint; return False if a shard needs a recount."""
        self._send_pending()
        changes = self._proxy.call_all(
            "count_slide", self._get_shard_threshold(min_count), self._name_candidates(candidates)
        )
        if any(change is None for change in changes):
            return False
        _add_counts(changes, candidates, totals)
        return True

    def count_window(self, candidates: CandidateSets, totals: CandidateCounts) -> None:
        """Add the counts of `candidates` over the whole window."""
        if candidates.offsets[0] < candidates.offsets[-1]:
            _add_counts(
                self._proxy.call_all("count_window", self._name_candidates(candidates)),
                candidates,
                totals,
            )

    def find_frequent_items(self, min_count: int) -> Int64Array:
        """Return the ids of the items that occur in at least `min_count` transactions."""
        proposed = list(
            set().union(
                *self._proxy.call_all("find_frequent_items", self._get_shard_threshold(min_count))
            )
        )
        counts = sum(self._proxy.call_all("get_item_counts", StringArray.from_strings(proposed)))
        frequent = [proposed[index] for index in np.flatnonzero(counts >= min_count)]
        self._frequent_items = np.sort(
            self._vocabulary.intern_names(StringArray.from_strings(frequent))
        ).astype(np.int64)
        return self._frequent_items

    def find_frequent_pairs(self, min_count: int, max_pairs: int, *, only_new: bool) -> Int64Array:
        """Return the frequent pairs. Call `find_frequent_items` with this `min_count` first."""
        ids, names = self._frequent_items, self._vocabulary.get_names(self._frequent_items)
        proposals = self._proxy.call_all(
            "find_frequent_pairs", names, self._get_shard_threshold(min_count), max_pairs
        )
        if any(keys is None for keys in proposals):
            raise PatternLimitError
        keys = np.unique(np.concatenate(proposals))
        if only_new:
            keys = keys[
                ~np.isin(ids[keys >> 32] << 32 | ids[keys & 0xFFFFFFFF], self._counted_pairs)
            ]
        pair_indexes = np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)
        sets = RaggedArray(2 * np.arange(len(keys) + 1), pair_indexes.ravel().astype(np.int32))
        candidates, totals = CandidateSets.from_sets(ids, sets, np.arange(len(keys)))
        self.count_window(candidates, totals)
        pairs: Int64Array = ids[pair_indexes[totals.counts >= min_count]]
        previous_pairs = self._counted_pairs if only_new else self._counted_pairs[:0]
        self._counted_pairs = np.concatenate([previous_pairs, pairs[:, 0] << 32 | pairs[:, 1]])
        return pairs

    def get_names(self, items: Int64Array) -> StringArray:
        """Return the names of the ids `items`."""
        return self._vocabulary.get_names(items)

    def retain_items(self, items: Int64Array) -> None:
        """Release the ids of all items except `items`."""
        self._proxy.call_all("retain_items", self._vocabulary.get_names(items))
        self._vocabulary.keep_only(np.isin(np.arange(self._vocabulary.capacity), items))
        self._counted_pairs = self._counted_pairs[:0]

    def _get_shard_threshold(self, min_count: int) -> int:
        return -(-min_count // self._shard_count)

    def _count_per_shard(self, start: int, stop: int) -> list[int]:
        """Return each shard's number of the transactions from `start` to `stop`."""
        shard_count = self._shard_count
        return [
            len(range(start + (shard - start) % shard_count, stop, shard_count))
            for shard in range(shard_count)
        ]

    def _send_pending(self) -> None:
        if self._sent == self._window:
            return
        shard_count, first = self._shard_count, self._sent.stop
        appended = pl.concat(self._unsent) if self._unsent else None
        moves = [
            (
                None
                if appended is None
                else appended.gather_every(shard_count, (shard - first) % shard_count),
                evicted_count,
            )
            for shard, evicted_count in enumerate(
                self._count_per_shard(self._sent.start, self._window.start)
            )
        ]
        self._proxy.call_each("move_window", moves)
        self._sent, self._unsent = self._window, []

    def _name_candidates(self, candidates: CandidateSets) -> NamedCandidates:
        items, sets, parents, offsets, extensions, seed = candidates
        return NamedCandidates(
            self._vocabulary.get_names(items),
            sets.take(parents.astype(np.int64)),
            np.diff(offsets).astype(np.int32),
            extensions[offsets[0] : offsets[-1]],
            seed,
        )


def _add_counts(
    shard_counts: list[CandidateCounts], candidates: CandidateSets, totals: CandidateCounts
) -> None:
    rows = slice(candidates.offsets[0], candidates.offsets[-1])
    for counts, fingerprints in shard_counts:
        totals.counts[rows] += counts
        totals.fingerprints[rows] += fingerprints
