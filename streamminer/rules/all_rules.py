"""Generation of all strong rules, by splitting each frequent itemset in every possible way."""

from collections.abc import Iterator

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    argsort_rows,
    count_common_bits,
    kernel,
)
from streamminer.core.patterns import EquivalenceClasses, Thresholds
from streamminer.rules.candidates import CandidateRules, RuleSides
from streamminer.rules.itemsets import enumerate_frequent_itemsets

CHUNK_SIZE = 2**18
"""The approximate number of rules in a chunk."""


def generate_all_rules(
    classes: EquivalenceClasses, thresholds: Thresholds, max_itemsets: int
) -> Iterator[CandidateRules]:
    """Yield the strong rules of `classes` in chunks, unordered.

    Raises `PatternLimitError` if there are more than `max_itemsets` frequent itemsets.
    """
    frequent = enumerate_frequent_itemsets(classes, max_itemsets)
    lengths = frequent.items.get_lengths()
    sets, counts = frequent = frequent.take(argsort_rows(frequent.items, lengths))
    subsets, confidence = _link_subsets(sets), thresholds.pruning_confidence
    row_by_mask, next_row = np.empty(2 ** int(lengths.max(initial=0)), np.int32), 0
    while next_row < sets.size:
        splits = np.empty((3, CHUNK_SIZE + len(row_by_mask)), np.int64)
        next_row, rule_count = _split_itemsets(
            sets.offsets, subsets, counts, next_row, confidence, row_by_mask, splits
        )
        joint_counts, antecedent_rows, consequent_rows = splits[:, :rule_count]
        rules = CandidateRules(
            RuleSides(frequent, antecedent_rows), RuleSides(frequent, consequent_rows), joint_counts
        )
        yield rules.filter_by_mask(rules.are_strong(thresholds, classes.transactions))


@kernel
def _link_subsets(sets: RaggedArray) -> Int32Array:
    """Return, for each entry of `sets.values`, the row of its itemset without that item.

    `sets` is closed under subsets and sorted by length, then by items. So the one-item extensions
    of a row are the consecutive rows `first_child[row]` to `last_child[row]`.
    """
    offsets, items = sets
    set_count = len(offsets) - 1
    subsets = np.empty(len(items), np.int32)
    first_child, last_child = np.zeros(set_count, np.int32), np.zeros(set_count, np.int32)
    prefix = 0
    for row in range(1, set_count):
        start, last = offsets[row], offsets[row + 1] - 1
        while True:
            is_match = offsets[prefix + 1] - offsets[prefix] == last - start
            for column in range(last - start if is_match else 0):
                is_match &= items[offsets[prefix] + column] == items[start + column]
            if is_match:
                break
            prefix += 1
        if first_child[prefix] == 0:
            first_child[prefix] = row
        last_child[prefix], subsets[last] = row, prefix
        for column in range(last - start):
            parent = subsets[offsets[prefix] + column]
            low, high = first_child[parent], last_child[parent]
            while low < high:
                middle = (low + high) >> 1
                if items[offsets[middle + 1] - 1] < items[last]:
                    low = middle + 1
                else:
                    high = middle
            subsets[start + column] = low
    return subsets


@kernel
def _split_itemsets(
    offsets: Int64Array,
    subsets: Int32Array,
    counts: Int64Array,
    start_row: int,
    confidence: float,
    row_by_mask: Int32Array,
    splits: Int64Array,
) -> tuple[int, int]:
    """Write the rules that may reach `confidence` to `splits`, from itemset `start_row` on.

    A column of `splits` holds a rule's joint count, antecedent row and consequent row. `subsets` is
    the result of `_link_subsets`. `row_by_mask` maps a bit mask over the current itemset to the row
    of that subset. Returns the first unprocessed row and the number of rules written.
    """
    rule_count = 0
    for row in range(start_row, len(counts)):
        full_mask = (1 << (offsets[row + 1] - offsets[row])) - 1
        if rule_count + full_mask > splits.shape[1]:
            return row, rule_count
        can_be_confident = False  # The most confident rules have one item as their consequent.
        for link in range(offsets[row], offsets[row + 1]):
            can_be_confident |= counts[row] >= confidence * counts[subsets[link]]
        if not can_be_confident:
            continue
        row_by_mask[full_mask] = row
        for mask in range(full_mask - 1, 0, -1):
            lowest_zero_bit = count_common_bits(mask, ~(mask + 1))
            row_by_mask[mask] = subsets[offsets[row_by_mask[mask | (mask + 1)]] + lowest_zero_bit]
        for mask in range(1, full_mask):
            splits[0, rule_count], splits[1, rule_count] = counts[row], row_by_mask[mask]
            splits[2, rule_count] = row_by_mask[full_mask ^ mask]
            rule_count += counts[row] >= confidence * counts[row_by_mask[mask]]
    return len(counts), rule_count
