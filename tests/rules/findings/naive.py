"""Naive twins: counts by set intersection, and the selection of conditions by enumeration."""

import math
from collections import Counter
from itertools import combinations

import numpy as np

from streamminer.rules.findings.counts import PAIR_BLOCK_SIZE, SubsetCounts
from streamminer.rules.findings.items import compute_critical_score


class NaiveCounts:
    """A `CountSource` that recounts for each request. Ids follow the order of `names`."""

    sweep_count = 0

    def __init__(self, baskets, names=None):
        self.baskets = [set(basket) for basket in baskets]
        self.names = names or sorted(set().union(*self.baskets), reverse=True)

    def count_names(self, names):
        return sum(basket.issuperset(names) for basket in self.baskets)

    def count_sizes(self):
        return np.bincount(np.array(list(map(len, self.baskets)), np.int64))

    def count_items(self, min_count):
        counts = np.array([self.count_names([name]) for name in self.names], np.int64)
        return np.flatnonzero(counts >= min_count), counts[counts >= min_count]

    def get_names(self, ids):
        return [self.names[item] for item in ids]

    def count_subsets(self, ids, size, is_anchor=None):
        names, cells = self.get_names(ids), np.zeros((len(ids),) * size, np.int32)
        for basket in self.baskets:
            for subset in combinations([i for i, name in enumerate(names) if name in basket], size):
                cells[subset] += is_anchor is None or is_anchor[list(subset)].any()
        return SubsetCounts(np.arange(len(ids)), cells)

    def get_pair_bounds(self):
        shape = len(self.names), len(self.names) // PAIR_BLOCK_SIZE + 1
        return np.full(shape, len(self.baskets), np.int32)

    def count_itemsets(self, itemsets):
        return np.array(
            [self.count_names(self.get_names(itemset)) for itemset in itemsets], np.int64
        )


def score_table(joint, first, second, total):
    """Return half the G statistic, negated for a negative association."""
    cells = [
        (joint, first, second),
        (first - joint, first, total - second),
        (second - joint, total - first, second),
        (total - first - second + joint, total - first, total - second),
    ]
    score = sum(n * math.log(n * total / (row * column)) for n, row, column in cells if n)
    return score if joint * total > first * second else -score


def score_conditions(baskets, target, min_count):
    """Return the score of every significant condition of one or two items."""
    counts = Counter(
        frozenset(subset)
        for basket in baskets
        for size in range(4)
        for subset in combinations(set(basket), size)
    )
    items = sorted(min(key) for key, n in counts.items() if len(key) == 1 and n >= min_count)
    scores = {}
    for size in (1, 2):
        for condition in combinations([item for item in items if item != target], size):
            joint, count = counts[frozenset({*condition, target})], counts[frozenset(condition)]
            signed = [
                score_table(joint, count, counts[frozenset({*s, target})], counts[frozenset(s)])
                for length in range(size)
                for s in combinations(condition, length)
            ]
            score = max(min(signed), -max(signed))
            support = joint if signed[0] > 0 else count - joint
            if support >= min_count and score >= compute_critical_score(len(items), size + 1):
                scores[condition] = score
    return scores
