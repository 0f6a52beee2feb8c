"""Columnar itemsets and rules. Items are indices into an `ItemNames`, ascending within a set."""

from typing import NamedTuple

from streamminer.core.arrays.jit import Int64Array
from streamminer.core.arrays.ragged import RaggedArray
from streamminer.core.arrays.sorting import argsort_rows
from streamminer.core.patterns.measures import Measures


class ItemsetTable(NamedTuple):
    """Itemsets with their counts."""

    items: RaggedArray
    counts: Int64Array

    def take(self, indices: Int64Array) -> ItemsetTable:
        """Return the itemsets at `indices`, in that order."""
        return ItemsetTable(self.items.take(indices), self.counts[indices])

    def get_publication_order(self) -> Int64Array:
        """Return the indices that sort by descending count, then by items."""
        return argsort_rows(self.items, -self.counts)


class RuleTable(NamedTuple):
    """Rules with their joint, antecedent and consequent counts."""

    antecedents: RaggedArray
    consequents: RaggedArray
    counts: Int64Array
    antecedent_counts: Int64Array
    consequent_counts: Int64Array

    def take(self, indices: Int64Array) -> RuleTable:
        """Return the rules at `indices`, in that order."""
        return RuleTable._make(column.take(indices) for column in self)

    def get_measures(self, transaction_count: int) -> Measures:
        """Return the rules' measures in a window of `transaction_count` transactions."""
        return Measures(
            self.counts, self.antecedent_counts, self.consequent_counts, transaction_count
        )
