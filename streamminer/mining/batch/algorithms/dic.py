"""Dynamic itemset counting (Brin, Motwani, Ullman and Tsur, SIGMOD 1997).

A scan pauses at checkpoints. There, a counter starts as soon as all its subsets are estimated to be
boxes, and it wraps around the end of the log. It is *dashed* until it has seen every transaction,
and *solid* afterwards. One pass therefore counts itemsets of several sizes.
"""

from contextlib import suppress

import numpy as np

from streamminer.core.arrays import BoolArray, Int64Array, RaggedArray, ensure_capacity
from streamminer.errors import PatternLimitError
from streamminer.mining.batch.closure import compute_closures
from streamminer.mining.batch.counting import CountingTrie, count_block
from streamminer.mining.batch.pairs import iter_pair_counters
from streamminer.mining.batch.task import MiningResult, MiningTask
from streamminer.mining.batch.tree import CandidateTree

MIN_CHECKPOINTS = 10
"""The minimum number of checkpoints per pass."""

_MIN_EVIDENCE_COUNT = 4  # The minimum count from which a support is extrapolated.


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Scan the log repeatedly until no counter is dashed."""
    counters, pair_counters = _Counters(task), iter_pair_counters(task)
    while (pair_counter := next(pair_counters, None)) or counters.get_dashed_mask().any():
        position = 0
        for block in task.scan_log(MIN_CHECKPOINTS):
            position += block.size
            if pair_counter:
                pair_counter.count_block(block)
                counters.add_pairs(
                    *pair_counter.find_pairs(int(counters.compute_threshold(position))),
                    position,
                    block,
                )
            elif not counters.get_dashed_mask().any():
                break
            counters.count_block(block)
            counters.start_counters()
    return compute_closures(counters.tree, task.min_count)


class _Counters:
    """The counters of a `CandidateTree`, with the number of transactions that each has seen."""

    def __init__(self, task: MiningTask) -> None:
        self._task = task
        self.tree = CandidateTree(task.size, task.counts, task.limits.max_patterns)
        self._seen_counts: Int64Array = np.full(self.tree.size, task.size)
        self._differs_from_subset: BoolArray = self.tree.compare_with_subsets(self.tree.counts)
        """For each link, whether a transaction was seen with the subset but without the set."""

    def get_dashed_mask(self) -> BoolArray:
        """Return a mask of the counters that have not seen every transaction."""
        return self._seen_counts < self._task.size

    def compute_threshold(self, seen_count: int | Int64Array) -> Int64Array:
        """Return the count from which a set is estimated frequent after `seen_count` rows."""
        min_count, size = self._task.min_count, self._task.size
        return np.maximum(-(-min_count * seen_count // size), min(_MIN_EVIDENCE_COUNT, min_count))

    def add_pairs(
        self, pairs: Int64Array, counts: Int64Array, seen_count: int, block: RaggedArray
    ) -> None:
        """Add the new `pairs`, with their `counts` as they were before `block` was counted."""
        tree, first = self.tree, self.tree.size
        is_new = tree.find_nodes((pairs >> 32) + 1, pairs & 0xFFFFFFFF) < 0
        nodes = tree.add_pairs(pairs[is_new], counts[is_new])
        tree.counts[nodes] -= count_block(CountingTrie.from_tree(tree, nodes), block)
        self._register_counters(tree.size - first, seen_count - block.size)

    def count_block(self, block: RaggedArray) -> None:
        """Add `block` to the dashed counters, and compare them with their subsets in it."""
        tree, dashed = self.tree, self.get_dashed_mask()
        dashed_links = dashed.repeat(tree.sets.get_lengths())
        is_needed = dashed.copy()
        is_needed[tree.links[dashed_links]] = True
        nodes, counts = np.flatnonzero(is_needed), np.zeros(tree.size, np.int64)
        counts[nodes] = count_block(CountingTrie.from_tree(tree, nodes), block)
        tree.counts[dashed] += counts[dashed]
        self._seen_counts[dashed] += block.size
        solid = ~self.get_dashed_mask()
        solid_links = dashed_links & solid.repeat(tree.sets.get_lengths()) & solid[tree.links]
        differs = self._differs_from_subset[: len(dashed_links)]
        differs |= dashed_links & tree.compare_with_subsets(counts)
        differs |= solid_links & tree.compare_with_subsets(tree.counts)

    def start_counters(self) -> None:
        """Start the supersets of the boxes, and of estimated boxes up to the speculative limit."""
        tree, first = self.tree, self.tree.size
        is_generator = tree.reduce_links(self._differs_from_subset[: len(tree.links)])
        boxes = tree.check_limit(is_generator & (tree.counts >= self._task.min_count))
        with suppress(PatternLimitError):
            estimated_boxes = is_generator & (
                tree.counts >= self.compute_threshold(self._seen_counts)
            )
            if first < self._task.max_speculative_candidates:
                tree.extend_boxes(estimated_boxes, self._task.max_speculative_candidates - first)
        if tree.size == first:
            tree.extend_boxes(boxes)
        self._task.stats.larger += tree.size - first
        self._register_counters(tree.size - first, 0)

    def _register_counters(self, counter_count: int, seen_count: int) -> None:
        self._seen_counts = np.append(self._seen_counts, np.full(counter_count, seen_count))
        self._differs_from_subset = ensure_capacity(self._differs_from_subset, len(self.tree.links))
