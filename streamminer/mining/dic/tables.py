"""The columnar tables of the DIC lattice. Between two sweeps, rows are only appended."""

from typing import Any, NamedTuple

import numpy as np

from streamminer.core.arrays import BoolArray, Int32Array, Int64Array, RaggedArray, ensure_capacity

ROOT = 0
"""The node and the counter of the empty set."""


class Counters(NamedTuple):
    """One row per counted itemset, which is its family's parent plus the item in `extensions`."""

    extensions: Int32Array
    counts: Int32Array
    fingerprints: Int64Array
    has_node: BoolArray


class Families(NamedTuple):
    """Family `f` extends the node `parents[f]`, with the counters `offsets[f]:offsets[f + 1]`."""

    parents: Int32Array
    offsets: Int64Array


class Nodes(NamedTuple):
    """One row per counter that has been frequent since the last sweep.

    Every node comes after its subsets. Node `n` has the `SubsetLinks` `offsets[n]:offsets[n + 1]`.
    """

    offsets: Int64Array
    counters: Int32Array
    counts: Int32Array
    is_box: BoolArray
    """Whether the itemset is currently a frequent generator."""
    is_extended: BoolArray
    """Whether it has been a box since the last sweep, so that its supersets are counted."""
    superset_starts: Int64Array
    superset_counts: Int32Array


class SubsetLinks(NamedTuple):
    """One row per item of a node, sorted by item name within the node."""

    items: Int32Array
    subsets: Int32Array
    """The node of the itemset without this item."""


class SupersetLinks(NamedTuple):
    """For each node, its extended immediate supersets and the item that each adds.

    Node `n` has `Nodes.superset_counts[n]` rows, starting at `Nodes.superset_starts[n]`.
    """

    items: Int32Array
    nodes: Int32Array


def _create_table[Table: (Counters, Families, Nodes, SubsetLinks, SupersetLinks)](
    table: type[Table],
) -> Table:
    """Return an instance of `table` with two rows of zeros."""
    dtypes = {BoolArray: np.bool_, Int32Array: np.int32, Int64Array: np.int64}
    return table._make(
        np.zeros(2, dtypes[annotation]) for annotation in table.__annotations__.values()
    )


def ensure_rows[Table: (Counters, Families, Nodes, SubsetLinks, SupersetLinks)](
    table: Table, row_count: int
) -> Table:
    """Return `table`, or a larger copy, with capacity for `row_count` rows and an end offset."""
    columns: tuple[Any, ...] = table
    if row_count < min(map(len, columns)):
        return table
    return type(table)(
        *(ensure_capacity(column[: row_count + 1], row_count + 2) for column in columns)
    )


class LatticeTables:
    """The tables and their used lengths. Initially they contain only the empty set."""

    def __init__(self) -> None:
        self.counters, self.families = _create_table(Counters), _create_table(Families)
        self.nodes, self.links, self.supersets = (
            _create_table(Nodes),
            _create_table(SubsetLinks),
            _create_table(SupersetLinks),
        )
        self.node_count, self.family_count, self.supersets_end = 1, 0, 0
        self.families.offsets[0] = ROOT + 1
        self.counters.has_node[ROOT] = self.nodes.is_extended[ROOT] = True

    @property
    def size(self) -> int:
        """The number of counters, excluding that of the empty set."""
        return int(self.families.offsets[self.family_count]) - 1

    @property
    def sets(self) -> RaggedArray:
        """The items of each node."""
        return RaggedArray(self.nodes.offsets[: self.node_count + 1], self.links.items)

    def get_ends(self) -> tuple[int, int, int]:
        """Return the indices of the next counter, node and family."""
        return self.size + 1, self.node_count, self.family_count

    def get_families_from(self, first: int) -> Families:
        """Return the used families from index `first` on."""
        parents, offsets = self.families
        return Families(parents[first : self.family_count], offsets[first : self.family_count + 1])
