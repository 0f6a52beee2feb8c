"""Sampling (Toivonen, VLDB 1996): mine a sample at a lowered threshold, and verify the result.

If nothing in the negative border is frequent, nothing was missed. Otherwise more passes follow,
so the result is exact whatever the sample.
"""

import math

import numpy as np

from streamminer.core.arrays import RaggedArray
from streamminer.mining.batch.closure import compute_closures
from streamminer.mining.batch.proposals import propose_candidates, verify_candidates
from streamminer.mining.batch.task import MiningResult, MiningTask
from streamminer.mining.batch.tree import CandidateTree

TARGET_SAMPLE_COUNT = 400
"""The sample is sized so that a set with exactly `min_count` has this expected count in it."""

THRESHOLD_DEVIATIONS = 4
"""The threshold is lowered by this many standard deviations, but at most by half."""


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Draw the sample in one pass, and verify its candidates in a second."""
    sample_ratio = min(
        TARGET_SAMPLE_COUNT / task.min_count, task.limits.partition_bytes / task.log_bytes, 0.5
    )
    rng = np.random.default_rng(task.seed)
    sample = RaggedArray.concatenate(
        [
            block.take(np.flatnonzero(rng.random(block.size) < sample_ratio))
            for block in task.scan_log()
        ]
    )
    expected_count = task.min_count * sample_ratio
    sample_threshold = max(
        expected_count - THRESHOLD_DEVIATIONS * math.sqrt(expected_count * (1 - sample_ratio)),
        expected_count / 2,
    )
    limits = task.limits._replace(
        max_patterns=min(task.limits.max_patterns, task.max_speculative_candidates // 8)
    )
    proposal = propose_candidates(sample, task.item_count, math.ceil(sample_threshold), limits)
    tree = CandidateTree(task.size, task.counts, task.limits.max_patterns)
    verify_candidates(tree, tree.merge_tree(proposal.tree)[proposal.extended], task)
    return compute_closures(tree, task.min_count)
