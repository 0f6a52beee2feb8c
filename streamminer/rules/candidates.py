"""Candidate rules in columnar form. Many rules share a side, so sides are stored by index."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    FloatArray,
    Int32Array,
    Int64Array,
    ItemNames,
    RaggedArray,
    argsort_rows,
    kernel,
    run_parallel,
    to_uint64,
)
from streamminer.core.patterns import (
    ItemsetTable,
    Measures,
    RuleTable,
    Thresholds,
    measure_published_bytes,
)

MIN_PARALLEL_RULES = 30_000
"""The number of rules from which their two sides are processed on two threads."""


class RuleSides(NamedTuple):
    """One side of each rule: rule `i` has the itemset `sets[set_indices[i]]`."""

    sets: ItemsetTable
    set_indices: Int64Array

    @classmethod
    def from_sets(cls, sets: RaggedArray, counts: Int64Array) -> Self:
        """Return sides in which rule `i` has `sets[i]`, with the support count `counts[i]`."""
        return cls(ItemsetTable(sets, counts), np.arange(len(counts)))

    @classmethod
    def concatenate(cls, parts: Sequence[RuleSides]) -> Self:
        """Concatenate `parts`, which must not be empty."""
        tables, indices = zip(*parts, strict=True)
        if all(table is tables[0] for table in tables):
            return cls(tables[0], np.concatenate(indices))
        items, counts = zip(*tables, strict=True)
        starts = np.cumsum([0, *map(len, counts)])
        sets = ItemsetTable(RaggedArray.concatenate(items), np.concatenate(counts))
        return cls(sets, np.concatenate(list(map(np.add, indices, starts[:-1], strict=True))))

    def take(self, indices: Int64Array) -> RuleSides:
        """Return the sides of the rules at `indices`."""
        return RuleSides(self.sets, self.set_indices.take(indices))

    def drop_unused_sets(self) -> RuleSides:
        """Return the same sides over a table of only the sets that a rule refers to."""
        used_indices, indices = np.unique(self.set_indices, return_inverse=True)
        return RuleSides(self.sets.take(used_indices), indices)

    def get_counts(self) -> Int64Array:
        """Return the support count of each side."""
        return self.sets.counts.take(self.set_indices)

    def get_lengths(self) -> Int64Array:
        """Return the number of items in each side."""
        return self.sets.items.get_lengths().take(self.set_indices)

    def get_items(self) -> RaggedArray:
        """Return the items of each side."""
        return self.sets.items.take(self.set_indices)

    def rank_sets(self) -> Int64Array:
        """Return the lexicographic rank of each of `sets`. Equal sets have equal ranks.

        If there are fewer rules than sets, only the ranks of the sets in use are valid.
        """
        items = self.sets.items
        if len(self.set_indices) >= items.size:
            return _rank_sets(items, argsort_rows(items, np.zeros(items.size, np.int64)))
        is_used = np.zeros(items.size, np.bool_)
        is_used[self.set_indices] = True
        (used_indices,) = is_used.nonzero()
        order = argsort_rows(items.take(used_indices), np.zeros(len(used_indices), np.int64))
        return _rank_sets(items, used_indices[order])


class CandidateRules(NamedTuple):
    """Rules with their joint counts. Filtering and sorting do not depend on a rule's length."""

    antecedents: RuleSides
    consequents: RuleSides
    counts: Int64Array

    @classmethod
    def concatenate(cls, parts: Sequence[CandidateRules]) -> CandidateRules:
        """Concatenate `parts`, which may be empty."""
        if len(parts) < 2:
            return parts[0] if parts else _NO_CANDIDATES
        antecedents, consequents, counts = zip(*parts, strict=True)
        return cls(
            RuleSides.concatenate(antecedents),
            RuleSides.concatenate(consequents),
            np.concatenate(counts),
        )

    def take(self, indices: Int64Array) -> CandidateRules:
        """Return the rules at `indices`, in that order."""
        antecedents, consequents = self._map_sides(lambda sides: sides.take(indices))
        return CandidateRules(antecedents, consequents, self.counts.take(indices))

    def filter_by_mask(self, mask: BoolArray) -> CandidateRules:
        """Return the rules for which `mask` is true."""
        return self if mask.all() else self.take(mask.nonzero()[0])

    def get_lengths(self) -> Int64Array:
        """Return the number of items in each rule."""
        return self.antecedents.get_lengths() + self.consequents.get_lengths()

    def get_itemsets(self) -> RaggedArray:
        """Return the sorted union of each rule's antecedent and consequent."""
        return (
            self.antecedents.get_items()
            .concatenate_rowwise(self.consequents.get_items())
            .sort_rows()
        )

    def get_measures(self, transaction_count: int) -> Measures:
        """Return the rules' measures in a window of `transaction_count` transactions."""
        return Measures(
            self.counts,
            self.antecedents.get_counts(),
            self.consequents.get_counts(),
            transaction_count,
        )

    def are_strong(self, thresholds: Thresholds, transaction_count: int) -> BoolArray:
        """Return a mask of the rules that reach the confidence and exceed the lift threshold."""
        antecedents, consequents, counts = self
        return thresholds.are_strong(
            counts, antecedents.get_counts(), consequents.get_counts(), transaction_count
        )

    def measure_published_bytes(self, names: ItemNames) -> Int64Array:
        """Return the published size of each rule's items, which are indices into `names`."""
        antecedent_bytes, consequent_bytes = (
            measure_published_bytes(side.sets.items, names, side.set_indices) for side in self[:2]
        )
        return antecedent_bytes + consequent_bytes

    def to_table(self) -> RuleTable:
        """Return the rules as a `RuleTable`, which stores the items of each rule."""
        antecedents, consequents = self._map_sides(
            lambda sides: ItemsetTable(sides.get_items(), sides.get_counts())
        )
        return RuleTable(
            antecedents.items,
            consequents.items,
            self.counts,
            antecedents.counts,
            consequents.counts,
        )

    def get_publication_order(self, scores: FloatArray) -> Int64Array:
        """Return the indices that sort by descending score, then antecedent, then consequent.

        NumPy's vectorised sort is not stable, so it sorts keys made of a score's leading bits and
        the rule's lexicographic index. A stable sort follows only if the other bits matter.
        """
        antecedents, consequents, _ = self
        if antecedents.sets is consequents.sets and len(scores) >= antecedents.sets.items.size:
            ranks = [antecedents.rank_sets()] * 2
        else:
            ranks = self._map_sides(RuleSides.rank_sets)
        index_mask = (1 << len(scores).bit_length()) - 1
        rule_indices, keys = _build_sort_keys(
            antecedents.set_indices, consequents.set_indices, ranks[0], ranks[1], scores, index_mask
        )
        keys.sort()
        if _decode_sort_keys(keys, index_mask, rule_indices, scores):
            return keys
        return keys.take((-scores.take(keys)).argsort(kind="stable"))

    def _map_sides[T](self, function: Callable[[RuleSides], T]) -> list[T]:
        return run_parallel(
            partial(function, self.antecedents),
            partial(function, self.consequents),
            is_worthwhile=len(self.counts) >= MIN_PARALLEL_RULES,
        )


_EMPTY = np.zeros(0, np.int64)
_NO_SIDES = RuleSides.from_sets(RaggedArray.from_lists([]), _EMPTY)
_NO_CANDIDATES = CandidateRules(_NO_SIDES, _NO_SIDES, _EMPTY)
NO_RULES = RuleTable(_NO_SIDES.sets.items, _NO_SIDES.sets.items, _EMPTY, _EMPTY, _EMPTY)


@kernel
def _rank_sets(sets: RaggedArray, sorted_rows: Int64Array) -> Int64Array:
    """Return each row's index in `sorted_rows`. Equal itemsets get the lowest of their indices."""
    offsets, items = sets
    ranks = np.zeros(len(offsets) - 1, np.int64)
    for index in range(1, len(sorted_rows)):
        previous_row, row = sorted_rows[index - 1], sorted_rows[index]
        shift = offsets[previous_row] - offsets[row]
        is_equal = offsets[previous_row + 1] - offsets[row + 1] == shift
        if is_equal:
            for position in range(offsets[row], offsets[row + 1]):
                is_equal &= items[position] == items[position + shift]
        ranks[row] = ranks[previous_row] if is_equal else index
    return ranks


@kernel
def _compute_bucket_starts(set_indices: Int64Array, ranks: Int64Array) -> Int32Array:
    """Return for each rank the number of `set_indices` with a lower one, for a counting sort."""
    starts = np.zeros(len(ranks) + 1, np.int32)
    for set_index in set_indices:
        starts[to_uint64(ranks[to_uint64(set_index)] + 1)] += 1
    for rank in range(len(ranks)):
        starts[rank + 1] += starts[rank]
    return starts


@kernel
def _build_sort_keys(
    antecedents: Int64Array,
    consequents: Int64Array,
    antecedent_ranks: Int64Array,
    consequent_ranks: Int64Array,
    scores: FloatArray,
    index_mask: int,
) -> tuple[Int32Array, Int64Array]:
    """Sort the rules by the ranks of their sides. Return their indices, and a key for each.

    Keys ascend as scores descend, NaN last. Their `index_mask` bits hold their own position.
    """
    starts = _compute_bucket_starts(consequents, consequent_ranks)
    by_consequent = np.empty(len(scores), np.int64)  # The antecedent's rank << 32 | the rule.
    for rule in range(len(scores)):
        rank = to_uint64(consequent_ranks[to_uint64(consequents[rule])])
        entry = antecedent_ranks[to_uint64(antecedents[rule])] << 32 | rule
        by_consequent[to_uint64(starts[rank])] = entry
        starts[rank] += 1
    starts = _compute_bucket_starts(antecedents, antecedent_ranks)
    rule_indices = np.empty(len(scores), np.int32)
    for entry in by_consequent:
        rank = to_uint64(entry >> 32)
        rule_indices[to_uint64(starts[rank])] = entry & 0xFFFFFFFF
        starts[rank] += 1
    keys, score_bits, max_key = by_consequent, scores.view(np.int64), 2**63 - 1
    for position in range(len(keys)):
        index = to_uint64(rule_indices[position])
        score, bits = scores[index], score_bits[index]
        key = max_key if np.isnan(score) else (bits & max_key) * (1 if score < 0 else -1)
        keys[position] = key & ~index_mask | position
    return rule_indices, keys


@kernel
def _decode_sort_keys(
    keys: Int64Array, index_mask: int, rule_indices: Int32Array, scores: FloatArray
) -> bool:
    """Replace each of `keys` by its rule's index, and return whether no score then ascends."""
    is_sorted, previous_score = True, np.inf
    for position in range(len(keys)):
        rule = keys[position] = rule_indices[to_uint64(keys[position] & index_mask)]
        score = scores[to_uint64(rule)]
        is_sorted &= not score > previous_score
        previous_score = score
    return is_sorted
