"""The counts that findings are computed from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from streamminer.core.arrays import BoolArray, Int32Array, Int64Array, RaggedArray

Itemset = tuple[int, ...]

PAIR_BLOCK_SIZE = 16
"""The number of consecutive cells of a pair table that share an upper bound: one cache line."""


class SubsetCounts(NamedTuple):
    """The counts of all pairs, or all triples, of a list of items.

    Item `i` of the list has the slot `slots[i]`. A subset's count is in `cells` at its slots in
    ascending order. Cells whose indices are not strictly ascending are 0.
    """

    slots: Int64Array
    cells: Int32Array


class RowSource(Protocol):
    """Stored transactions, as rows of distinct item ids."""

    sweep_count: int
    """See `CountSource.sweep_count`."""

    def get_item_counts(self) -> Int32Array | Int64Array:
        """Return the number of transactions that contain each item, indexed by id."""

    def get_names(self, ids: Int64Array) -> list[str]:
        """Return the name of each item."""

    def read_rows(self, ids: Int64Array) -> Iterable[RaggedArray]:
        """Yield every transaction that contains any of `ids`, once. Others may be included."""


class CountSource(Protocol):
    """The counts of a window's transactions.

    An id stands for the same name until `sweep_count` changes.
    """

    @property
    def sweep_count(self) -> int:
        """The number of times that unused ids have been freed."""

    def count_sizes(self) -> Int64Array:
        """Return a histogram: element `s` is the number of transactions with `s` distinct items."""

    def count_items(self, min_count: int) -> tuple[Int64Array, Int64Array]:
        """Return the ids and the counts of the items in at least `min_count` transactions."""

    def get_names(self, ids: Int64Array) -> list[str]:
        """Return the name of each item."""

    def count_subsets(
        self, ids: Int64Array, size: int, is_anchor: BoolArray | None = None
    ) -> SubsetCounts:
        """Count the subsets of 2 or 3 of `ids`; with `is_anchor`, only those that have an anchor.

        The result is valid until the next call of the same kind.
        """

    def get_pair_bounds(self) -> Int32Array:
        """Return upper bounds for the last unanchored pair table, by row and block of cells.

        A reader may lower a bound to the maximum of its `PAIR_BLOCK_SIZE` cells.
        """

    def count_itemsets(self, itemsets: Sequence[Itemset]) -> Int64Array:
        """Return the count of each non-empty tuple of item ids."""
