"""Counters of paths (contiguous click sequences) that persist across checkpoints."""

from typing import NamedTuple

import numpy as np

from streamminer.core import Vocabulary
from streamminer.core.arrays import (
    Int64Array,
    ItemNames,
    RaggedArray,
    compute_offsets,
    ensure_capacity,
)
from streamminer.core.baskets import Baskets
from streamminer.core.patterns import ItemsetTable, PatternLimits, SnapshotBudget
from streamminer.mining.sequences import trie
from streamminer.mining.sequences.trie import ROOT, ClickLog, PathTrie

MAX_STEPS = 100
"""The maximum path length. Without it, a session of n clicks would have n² / 2 paths."""

COUNTER_SLACK = 2**12
"""A sweep runs once the counters exceed twice their number after the last sweep plus this slack."""


class FrequentPaths(NamedTuple):
    """The frequent paths of two or more steps. Items are indices into `names`, in step order."""

    names: ItemNames
    paths: ItemsetTable
    prefixes: ItemsetTable
    """Each path without its last step."""
    last_steps: ItemsetTable
    """The last step of each path."""


class PathCounter:
    """Counts each path that occurs in the window, if its prefix and suffix have been frequent."""

    def __init__(self, max_length: int | None, max_patterns: int) -> None:
        self._max_length = min(max_length or MAX_STEPS, MAX_STEPS)
        self._limits = PatternLimits.from_max_patterns(max_patterns)
        self._vocabulary = Vocabulary()
        self._clicks = ClickLog(np.zeros(1, np.int64), *np.zeros((2, 0), np.int32))
        self._trie = PathTrie._make(
            [*np.zeros((5, 1), np.int32), np.ones(1, np.bool_), np.zeros(1, np.int64)]
        )
        self._table = np.zeros(2, np.int32)
        self._transaction_count, self._size, self._size_after_sweep, self._next_mark = 0, 1, 0, 1
        self._min_count = 1

    def append(self, baskets: Baskets) -> None:
        """Append `baskets` to the window. Consecutive repeats of an item count as one step."""
        if self._size > 2 * self._size_after_sweep + COUNTER_SLACK:
            self._sweep_counters()
        ids = self._vocabulary.intern_names(baskets.get_items())
        starts = baskets.offsets - baskets.offsets[0]
        is_step = np.ones(len(ids) + 1, np.bool_)
        is_step[1:-1] = ids[1:] != ids[:-1]
        is_step[starts] = True
        ids, ends = ids[is_step[:-1]], compute_offsets(is_step)[starts[1:]]

        first, (offsets, items, deepest) = self._transaction_count, self._clicks
        end = offsets[first]
        if first + len(baskets) >= len(offsets) or end + len(ids) > len(items):
            start, end = offsets[0], end - offsets[0]
            offsets = ensure_capacity(offsets[: first + 1] - start, first + len(baskets) + 1)
            items, deepest = (
                ensure_capacity(column[start : start + end], end + len(ids))
                for column in (items, deepest)
            )
        offsets[first + 1 : first + 1 + len(baskets)] = end + ends
        items[end : end + len(ids)], deepest[end : end + len(ids)] = ids, ROOT
        self._clicks, self._transaction_count = (
            ClickLog(offsets, items, deepest),
            first + len(baskets),
        )
        self._extend_paths(first)

    def evict_oldest(self, count: int) -> None:
        """Evict the oldest `count` transactions."""
        trie.decrement_counts(self._slice_clicks(0, count), self._allocate_marks(count), self._trie)
        self._clicks = self._clicks._replace(offsets=self._clicks.offsets[count:])
        self._transaction_count -= count

    def get_baskets(self, start: int, stop: int) -> Baskets:
        """Return the window's transactions `start:stop`."""
        offsets, items, _ = self._slice_clicks(start, stop)
        return self._vocabulary.get_baskets(offsets, items)

    def find_paths(self, min_count: int) -> FrequentPaths:
        """Return the unordered paths with `min_count`. Raises `PatternLimitError` at a limit."""
        self._min_count = min_count
        while True:
            frequent = np.flatnonzero(self._trie.counts[: self._size] >= min_count)
            is_multi_step = self._trie.lengths[frequent] > 1
            is_complete = bool(self._trie.is_extended[frequent].all())
            paths, budget = frequent[is_multi_step], SnapshotBudget(self._limits)
            counts, lengths = self._trie.counts[paths], self._trie.lengths[paths]
            budget.add_patterns("paths", counts.astype(np.int64), lengths.astype(np.int64))
            budget.check_limits(is_complete=is_complete)
            if is_complete:
                return self._build_paths(frequent[~is_multi_step], paths)
            self._trie.is_extended[frequent] = True
            self._extend_paths(0)

    def _slice_clicks(self, start: int, stop: int) -> ClickLog:
        return self._clicks._replace(offsets=self._clicks.offsets[start : stop + 1])

    def _allocate_marks(self, count: int) -> int:
        self._next_mark += count
        return self._next_mark - count

    def _extend_paths(self, first: int) -> None:
        clicks, mark = (
            self._slice_clicks(0, self._transaction_count),
            self._allocate_marks(self._transaction_count),
        )
        while True:
            first, self._size = trie.extend_paths(
                clicks, first, mark, self._trie, self._size, self._table, self._max_length
            )
            if first == self._transaction_count:
                return
            self._set_trie(self._trie, 2 * len(self._trie.counts))

    def _set_trie(self, counters: PathTrie, capacity: int) -> None:
        self._trie = PathTrie._make(
            np.pad(column, (0, capacity - len(column))) for column in counters
        )
        self._table = np.zeros(2 * capacity, np.int32)
        trie.build_index(self._trie, self._size, self._table)

    def _sweep_counters(self) -> None:
        """Retire the paths that no longer occur, or whose prefix or suffix is infrequent."""
        old_trie = PathTrie._make(column[: self._size] for column in self._trie)
        stays_extended = old_trie.is_extended & (old_trie.counts >= self._min_count)
        stays_extended[ROOT] = True
        is_kept = (
            (old_trie.counts > 0)
            & stays_extended[old_trie.prefixes]
            & stays_extended[old_trie.suffixes]
        )
        is_kept[ROOT] = True
        new_indices = trie.compact_indices(old_trie.prefixes, is_kept)
        offsets, _, deepest = self._slice_clicks(0, self._transaction_count)
        deepest[offsets[0] : offsets[-1]] = new_indices[deepest[offsets[0] : offsets[-1]]]
        new_trie = old_trie._replace(
            prefixes=new_indices[old_trie.prefixes],
            suffixes=new_indices[old_trie.suffixes],
            is_extended=stays_extended,
        )
        new_trie = PathTrie._make(column[is_kept] for column in new_trie)
        self._size = self._size_after_sweep = len(new_trie.counts)
        self._set_trie(new_trie, 1 << self._size.bit_length())
        is_referenced = np.zeros(self._vocabulary.capacity, np.bool_)
        is_referenced[new_trie.last_items[ROOT + 1 :]] = True
        self._vocabulary.keep_only(is_referenced)

    def _build_paths(self, single_steps: Int64Array, paths: Int64Array) -> FrequentPaths:
        counters = self._trie
        ids = counters.last_items[single_steps].astype(np.int64)
        names = self._vocabulary.get_names(ids).to_list()
        order = np.array(sorted(range(len(ids)), key=names.__getitem__), np.int64)
        rank_by_id = np.zeros(self._vocabulary.capacity, np.int32)
        rank_by_id[ids[order]] = np.arange(len(ids))

        def get_steps(selected_paths: Int64Array) -> RaggedArray:
            offsets = compute_offsets(counters.lengths[selected_paths])
            rows = RaggedArray(offsets, np.empty(offsets[-1], np.int32))
            trie.fill_steps(counters, selected_paths, rows)
            return rows.map_values(rank_by_id)

        prefixes, last_steps = (
            counters.prefixes[paths].astype(np.int64),
            rank_by_id[counters.last_items[paths]],
        )
        path_counts, prefix_counts, last_step_counts = (
            counters.counts[path_indices].astype(np.int64)
            for path_indices in (paths, prefixes, single_steps[order][last_steps])
        )
        return FrequentPaths(
            ItemNames(sorted(names)),
            ItemsetTable(get_steps(paths), path_counts),
            ItemsetTable(get_steps(prefixes), prefix_counts),
            ItemsetTable(RaggedArray(np.arange(len(paths) + 1), last_steps), last_step_counts),
        )
