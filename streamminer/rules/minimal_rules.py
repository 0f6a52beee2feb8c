"""Generation of minimal rules: from a generator to its closure or to a closed superset."""

from collections.abc import Iterator

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    compute_offsets,
    get_row_range,
    kernel,
    split_by_size,
    to_uint64,
)
from streamminer.core.patterns import EquivalenceClasses, Thresholds
from streamminer.rules.candidates import CandidateRules, RuleSides

CHUNK_SIZE = 2**21
"""The approximate maximum number of items in a chunk of rules."""


def generate_minimal_rules(
    classes: EquivalenceClasses, thresholds: Thresholds
) -> Iterator[CandidateRules]:
    """Yield the strong minimal rules of `classes` in chunks, unordered."""
    if len(classes.closed.counts) > 1:
        yield from _generate_exact_rules(classes, thresholds)
        yield from _generate_approximate_rules(classes, thresholds)


def _generate_exact_rules(
    classes: EquivalenceClasses, thresholds: Thresholds
) -> Iterator[CandidateRules]:
    """Yield `G → C \\ G` for each non-empty generator `G` with closure `C`."""
    closed, (generators, offsets) = classes.closed.items, classes.generators
    class_indices = np.arange(closed.size).repeat(offsets[1:] - offsets[:-1])
    lengths = closed.get_lengths()[class_indices]
    (non_closed,) = ((generators.items.get_lengths() < lengths) & (class_indices > 0)).nonzero()
    for chunk in split_by_size(lengths[non_closed], CHUNK_SIZE):
        selected = non_closed[chunk]
        consequents = _build_consequents(
            classes, class_indices[selected], generators.items, selected
        )
        rules = CandidateRules(
            RuleSides(generators, selected), consequents, generators.counts[selected]
        )
        yield rules.filter_by_mask(rules.are_strong(thresholds, classes.transactions))


def _generate_approximate_rules(
    classes: EquivalenceClasses, thresholds: Thresholds
) -> Iterator[CandidateRules]:
    """Yield `G → Z \\ C` for each generator `G` with closure `C` and each closed `Z ⊃ C`."""
    (closed, counts), (generators, offsets) = classes.closed, classes.generators
    lengths = closed.get_lengths()
    for smaller, larger in _find_class_pairs(classes, thresholds):
        consequents, joint_counts = (
            _build_consequents(classes, larger, closed, smaller),
            counts[larger],
        )
        is_strong = thresholds.are_strong(
            joint_counts, counts[smaller], consequents.get_counts(), classes.transactions
        )
        first_generators = offsets[smaller]
        rule_counts = (offsets[smaller + 1] - first_generators) * is_strong
        rule_offsets = compute_offsets(rule_counts)
        first_generators -= rule_offsets[:-1]
        for chunk in split_by_size(rule_counts * lengths[larger], CHUNK_SIZE):
            pairs = np.arange(chunk.start, chunk.stop).repeat(rule_counts[chunk])
            rule_indices = np.arange(rule_offsets[chunk.start], rule_offsets[chunk.stop])
            antecedents = RuleSides(generators, first_generators[pairs] + rule_indices)
            yield CandidateRules(antecedents, consequents.take(pairs), joint_counts[pairs])


def _find_class_pairs(
    classes: EquivalenceClasses, thresholds: Thresholds
) -> Iterator[tuple[Int64Array, Int64Array]]:
    """Yield index pairs of a closed itemset and a superset that may reach the confidence."""
    closed, counts = classes.closed
    negated_counts, lengths = -counts, closed.get_lengths()
    # Class 0 is left out: its only generator is empty.
    starts = negated_counts.searchsorted(negated_counts[1:], side="right")
    stops = negated_counts.searchsorted(
        negated_counts[1:] * thresholds.pruning_confidence, side="right"
    )
    queries = RaggedArray(closed.offsets[1:], closed.values)
    for query_indices, larger in classes.index.iter_supersets(queries, starts, stops):
        for chunk in split_by_size(lengths[larger], CHUNK_SIZE):
            yield query_indices[chunk] + 1, larger[chunk]


def _build_consequents(
    classes: EquivalenceClasses,
    class_indices: Int64Array,
    subsets: RaggedArray,
    subset_rows: Int64Array,
) -> RuleSides:
    """Return `closed[class_indices[i]]` minus its subset `subsets[subset_rows[i]]`, with counts."""
    differences = RaggedArray(
        *_subtract_sets(classes.closed.items, class_indices, subsets, subset_rows)
    )
    return RuleSides(*classes.index.count_distinct(differences))


@kernel
def _subtract_sets(
    supersets: RaggedArray, superset_rows: Int64Array, subsets: RaggedArray, subset_rows: Int64Array
) -> tuple[Int64Array, Int32Array]:
    """Return the offsets and values of `supersets[superset_rows[i]] - subsets[subset_rows[i]]`."""
    offsets = np.zeros(len(superset_rows) + 1, np.int64)
    for index, row in enumerate(superset_rows):
        subset_size = subsets.offsets[subset_rows[index] + 1] - subsets.offsets[subset_rows[index]]
        size = supersets.offsets[row + 1] - supersets.offsets[row]
        offsets[index + 1] = offsets[index] + size - subset_size
    # Branchless: every item is written, and `end` advances only if it is not in the subset.
    differences, end = np.empty(offsets[-1] + 1, np.int32), 0
    for index, row in enumerate(superset_rows):
        position, last = (
            subsets.offsets[subset_rows[index]],
            subsets.offsets[subset_rows[index] + 1] - 1,
        )
        for superset_position in get_row_range(supersets.offsets, row):
            item = differences[to_uint64(end)] = supersets.values[superset_position]
            is_shared = item == subsets.values[to_uint64(min(position, last))]
            position, end = position + is_shared, end + (not is_shared)
    return offsets, differences[:end]
