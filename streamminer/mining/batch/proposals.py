"""Candidates from a partition or sample of the log, and their verification against the whole.

`propose_candidates` and `count_block` take and return picklable values, so they can run remotely.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import BoolArray, Int64Array, RaggedArray
from streamminer.errors import PatternLimitError
from streamminer.mining.batch.algorithms.eclat import find_closed_sets
from streamminer.mining.batch.closed import ClosureLookup
from streamminer.mining.batch.counting import CountingTrie, count_block
from streamminer.mining.batch.pairs import iter_pair_counters
from streamminer.mining.batch.task import MiningStats, MiningTask, ResourceLimits
from streamminer.mining.batch.tree import CandidateTree

NON_GENERATOR_BUDGET = 2_000
"""The number of frequent non-generators that a partition extends, beyond one per generator."""

_BYTES_PER_PATTERN = 2_048  # Four times the size of a pattern with its candidates.


class Proposal(NamedTuple):
    """The itemsets that are frequent in a partition."""

    tree: CandidateTree
    extended: BoolArray
    """The nodes whose frequent supersets are in `tree`."""
    is_complete: bool
    """Whether `tree` has every set that is frequent in the partition."""


def propose_candidates(
    partition: RaggedArray, item_count: int, min_count: int, limits: ResourceLimits
) -> Proposal:
    """Return the sets that have `min_count` in `partition`, as far as `limits` allows.

    A generator of the log need not be a generator of the partition, so non-generators are included.
    The proposal is incomplete if a long pattern has too many subsets, or `min_count` gives too many
    patterns.
    """
    pattern_budget = min(limits.max_patterns, limits.memory_bytes // _BYTES_PER_PATTERN)
    max_patterns, requested_count = max(pattern_budget, NON_GENERATOR_BUDGET), min_count

    def choose_extended(tree: CandidateTree) -> BoolArray:
        boxes, frequent, lengths = (
            tree.find_boxes(min_count),
            tree.counts > 0,
            tree.sets.get_lengths(),
        )
        non_generator_counts = np.cumsum(np.bincount(lengths, frequent > boxes))
        is_within_budget: BoolArray = (
            non_generator_counts <= np.cumsum(np.bincount(lengths, boxes)) + NON_GENERATOR_BUDGET
        )
        return boxes | (frequent & is_within_budget.take(lengths))

    while min_count <= partition.size:
        with suppress(PatternLimitError):
            closed = find_closed_sets(partition, item_count, min_count, max_patterns, MiningStats())
            tree, extended = ClosureLookup(closed, item_count).build_tree(
                max_patterns + item_count, choose_extended
            )
            is_fully_extended = np.array_equal(extended, tree.counts > 0)
            return Proposal(tree, extended, is_fully_extended and min_count == requested_count)
        min_count *= 2
    tree = CandidateTree(partition.size, np.zeros(item_count, np.int64), max_patterns)
    return Proposal(tree, np.zeros(tree.size, np.bool_), requested_count > partition.size)


def count_nodes_from(
    first: int, tree: CandidateTree, task: MiningTask, *, all_pairs: bool = False
) -> None:
    """Count the nodes from index `first` on. `all_pairs` also adds the missing frequent pairs."""
    nodes = np.arange(first, tree.size)
    pair_count = int(np.count_nonzero(tree.sets.get_lengths()[first:] == 2))
    task.stats.larger += len(nodes) - pair_count
    task.stats.pairs += 0 if all_pairs else pair_count
    pair_counters = iter_pair_counters(task) if all_pairs else iter(())
    while (pair_counter := next(pair_counters, None)) or len(nodes):
        blocks = pair_counter.count_lazily(task.scan_log()) if pair_counter else task.scan_log()
        for counts in task.workers.map(
            partial(count_block, CountingTrie.from_tree(tree, nodes)), blocks
        ):
            tree.counts[nodes] += counts
        if pair_counter:
            tree.add_pairs(*pair_counter.find_pairs(task.min_count))
        nodes = nodes[:0]


def verify_candidates(tree: CandidateTree, extended: Int64Array, task: MiningTask) -> None:
    """Count the sets in `tree` and their negative border, with further passes after a miss.

    The border consists of every absent pair, and the absent sets whose subsets are all `extended`.
    """
    with suppress(PatternLimitError):
        tree.extend_boxes(
            np.isin(np.arange(tree.size), extended),
            max(task.max_speculative_candidates - tree.size, 0),
        )
    count_nodes_from(tree.item_count + 1, tree, task, all_pairs=True)
    while True:
        first, boxes = tree.size, tree.find_boxes(task.min_count)
        if not len(tree.extend_boxes(boxes)):
            return
        _extend_speculatively(
            tree, boxes, min(2 * tree.size + NON_GENERATOR_BUDGET, task.max_speculative_candidates)
        )
        count_nodes_from(first, tree, task)


def _extend_speculatively(tree: CandidateTree, boxes: BoolArray, max_nodes: int) -> None:
    """Extend `tree` up to `max_nodes`, assuming that new nodes are boxes, to save passes."""
    with suppress(PatternLimitError):
        while tree.size < max_nodes:
            assumed_boxes = np.pad(boxes, (0, tree.size - len(boxes)), constant_values=True)
            if not len(tree.extend_boxes(assumed_boxes, max_nodes - tree.size)):
                return
