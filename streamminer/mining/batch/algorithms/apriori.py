"""Apriori (Agrawal and Srikant, VLDB 1994): one pass per itemset size."""

from streamminer.mining.batch.closure import compute_closures
from streamminer.mining.batch.counting import CountingTrie, count_block
from streamminer.mining.batch.pairs import iter_pair_counters
from streamminer.mining.batch.task import MiningResult, MiningTask
from streamminer.mining.batch.tree import CandidateTree


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Count all pairs of frequent items, then join, prune and count until no candidate is left."""
    tree = CandidateTree(task.size, task.counts, task.limits.max_patterns)
    for pair_counter in iter_pair_counters(task):
        for block in task.scan_log():
            pair_counter.count_block(block)
        tree.add_pairs(*pair_counter.find_pairs(task.min_count))
    while len(level := tree.extend_boxes(tree.find_boxes(task.min_count))):
        task.stats.larger += len(level)
        trie = CountingTrie.from_tree(tree, level)
        for block in task.scan_log():
            tree.counts[level] += count_block(trie, block)
    return compute_closures(tree, task.min_count)
