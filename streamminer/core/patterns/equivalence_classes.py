"""The result of every mining algorithm: closed frequent itemsets and their generators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streamminer.core.arrays.arrow import ItemNames
from streamminer.core.arrays.jit import Int64Array
from streamminer.core.arrays.ragged import RaggedArray, compute_offsets
from streamminer.core.patterns.superset_index import SupersetIndex
from streamminer.core.patterns.tables import ItemsetTable

FindGenerators = Callable[[], tuple[RaggedArray, Int64Array]]
"""Returns the frequent generators, including the empty one, and the index of each one's closure."""


@dataclass(frozen=True)
class EquivalenceClasses:
    """The frequent itemsets, grouped into classes that occur in the same transactions."""

    names: ItemNames
    transactions: int
    min_count: int
    closed: ItemsetTable
    """The closed itemset of each class, in publication order.

    The first one holds the items that are in every transaction, and is empty if there are none.
    There is none if there are fewer than `min_count` transactions.
    """
    _find_generators: FindGenerators

    @classmethod
    def from_unordered(
        cls,
        names: ItemNames,
        transactions: int,
        min_count: int,
        closed: RaggedArray,
        counts: Int64Array,
        find_generators: FindGenerators,
    ) -> Self:
        """Sort the `closed` itemsets into classes. `find_generators` is called on first use."""
        table = ItemsetTable(closed, counts)
        order = table.get_publication_order()

        def find_renumbered_generators() -> tuple[RaggedArray, Int64Array]:
            generators, class_indices = find_generators()
            new_indices = np.empty_like(order)
            new_indices[order] = np.arange(len(order))
            return generators, new_indices[class_indices]

        return cls(names, transactions, min_count, table.take(order), find_renumbered_generators)

    @cached_property
    def generators(self) -> tuple[ItemsetTable, Int64Array]:
        """The generators with their counts. Class `c` has the rows `offsets[c]:offsets[c + 1]`."""
        generators, class_indices = self._find_generators()
        offsets = compute_offsets(np.bincount(class_indices, minlength=len(self.closed.counts)))
        table = ItemsetTable(generators, self.closed.counts[class_indices])
        return table.take(np.argsort(class_indices)), offsets

    @cached_property
    def index(self) -> SupersetIndex:
        """A superset index over the closed itemsets."""
        return SupersetIndex(self.closed, len(self.names))
