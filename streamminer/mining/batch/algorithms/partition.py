"""Partition (Savasere, Omiecinski and Navathe, VLDB 1995): two passes, one partition at a time.

A set that is frequent in the log is frequent in at least one partition.
"""

import math
from fractions import Fraction
from functools import partial

import numpy as np

from streamminer.core.arrays import RaggedArray
from streamminer.mining.batch.closure import compute_closures
from streamminer.mining.batch.proposals import (
    Proposal,
    count_nodes_from,
    propose_candidates,
    verify_candidates,
)
from streamminer.mining.batch.task import MiningResult, MiningTask, ResourceLimits
from streamminer.mining.batch.tree import CandidateTree


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Mine each partition in the first pass, and count all their candidates in the second.

    If a partition's proposal is incomplete, the second pass also checks the negative border.
    """
    tree = CandidateTree(task.size, task.counts, task.limits.max_patterns)
    extended, is_complete = np.zeros(0, np.int64), True
    mine_partition = partial(
        _mine_partition, task.item_count, Fraction(task.min_count, task.size), task.limits
    )
    for proposal in task.workers.map(
        mine_partition, task.scan_log(max_block_bytes=task.limits.partition_bytes)
    ):
        has_capacity = tree.size + proposal.tree.size <= tree.max_candidates // 4
        if has_capacity:
            extended = np.union1d(extended, tree.merge_tree(proposal.tree)[proposal.extended])
        is_complete &= has_capacity and proposal.is_complete
    if is_complete:
        count_nodes_from(task.item_count + 1, tree, task)
    else:
        verify_candidates(tree, extended, task)
    return compute_closures(tree, task.min_count)


def _mine_partition(
    item_count: int, support: Fraction, limits: ResourceLimits, partition: RaggedArray
) -> Proposal:
    return propose_candidates(partition, item_count, math.ceil(support * partition.size), limits)
