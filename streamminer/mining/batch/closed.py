"""The result table of Eclat and FP-growth, and the derivation of generators from closed sets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import BoolArray, Int32Array, Int64Array, RaggedArray, kernel, to_int64
from streamminer.core.patterns import ItemsetTable, PatternLimits, SupersetIndex
from streamminer.errors import PatternLimitError
from streamminer.mining.batch.blocks import transpose_rows
from streamminer.mining.batch.task import MiningResult, MiningStats, MiningTask
from streamminer.mining.batch.tree import CandidateTree

INITIAL_CAPACITY = 2**22
"""The initial length of a search's arrays. Only the pages that are written use memory."""

CAPACITY_EXCEEDED, LIMIT_EXCEEDED = -1, -2

_CANDIDATE_CHUNK = 2**18


class ClosedItemsetTable(NamedTuple):
    """The closed sets found so far, indexed from 1, in hash chains keyed by their covers."""

    offsets: Int64Array
    items: Int32Array
    counts: Int64Array
    keys: Int64Array
    heads: Int32Array
    """The newest set of each chain, or 0. `previous` links each set to the next older one."""
    previous: Int32Array
    candidate_counts: Int64Array
    """The numbers of counted pairs and of counted larger sets."""


Search = Callable[[ClosedItemsetTable, int], int]
"""Fills a table, using stacks of the given capacity.

Returns the number of closed sets, `CAPACITY_EXCEEDED` or `LIMIT_EXCEEDED`.
"""


def collect_closed_sets(
    search: Search, transaction_count: int, max_patterns: int, stats: MiningStats
) -> ItemsetTable:
    """Run `search` with growing capacity until it completes, and return its closed sets.

    Raises `PatternLimitError` beyond `max_patterns` non-empty sets, or their item limit.
    """
    max_items = PatternLimits.from_max_patterns(max_patterns).max_items
    capacity, size = min(INITIAL_CAPACITY, 8 * (max_patterns + 1)), CAPACITY_EXCEEDED
    while size == CAPACITY_EXCEEDED:
        table = ClosedItemsetTable(
            offsets=np.zeros(max_patterns + 2, np.int64),
            items=np.empty(4 * capacity, np.int32),
            counts=np.empty(max_patterns + 1, np.int64),
            keys=np.empty(max_patterns + 1, np.int64),
            heads=np.zeros(1 << (max_patterns // 8).bit_length(), np.int32),
            previous=np.empty(max_patterns + 1, np.int32),
            candidate_counts=np.zeros(2, np.int64),
        )
        table.offsets[:2], table.counts[0] = 0, transaction_count
        size, capacity = search(table, capacity), 4 * capacity
        if size == CAPACITY_EXCEEDED and table.offsets.max() > max_items:
            raise PatternLimitError
    if size == LIMIT_EXCEEDED:
        raise PatternLimitError
    stats.pairs += int(table.candidate_counts[0])
    stats.larger += int(table.candidate_counts[1])
    # Set 0, the empty set, is not closed if another set occurs in every transaction.
    first = int((table.counts[1 : size + 1] == transaction_count).any())
    sets = RaggedArray(table.offsets[first : size + 2], table.items[: table.offsets[size + 1]])
    return ItemsetTable(sets, table.counts[first : size + 1])


def attach_generators(closed: ItemsetTable, task: MiningTask) -> MiningResult:
    """Return `closed` with a function that derives the generators without scanning the log."""

    def find_generators() -> tuple[RaggedArray, Int64Array]:
        lookup = ClosureLookup(closed, task.item_count)
        tree, boxes = lookup.build_tree(
            task.limits.max_patterns, lambda tree: tree.find_boxes(task.min_count)
        )
        generators = tree.sets.take(np.flatnonzero(boxes))
        return generators, lookup.find_closures(generators)

    return MiningResult(closed, find_generators)


class ClosureLookup:
    """Finds closures and counts. A frequent set's closure is its most frequent closed superset."""

    def __init__(self, closed: ItemsetTable, item_count: int) -> None:
        self._order, self._item_count = np.argsort(-closed.counts), item_count
        sets, counts = closed.take(self._order)
        self._closed = ItemsetTable(sets.sort_rows(), counts)
        self._index = SupersetIndex(self._closed, item_count)

    def find_closures(self, sets: RaggedArray) -> Int64Array:
        """Return the index of the closure of each of the frequent `sets`. Row 0 must be empty."""
        nonempty_sets = RaggedArray(sets.offsets[1:], sets.values)
        first_supersets = self._index.find_first_supersets(
            nonempty_sets, np.zeros(nonempty_sets.size, np.int64)
        )
        return self._order.take(np.append(0, first_supersets))

    def build_tree(
        self, max_patterns: int, select_extended: Callable[[CandidateTree], BoolArray]
    ) -> tuple[CandidateTree, BoolArray]:
        """Run Apriori on the closed sets, extending the nodes that `select_extended` marks.

        Returns the tree, which has only frequent sets beyond single items, and the final mask.
        """
        (sets, counts), index = self._closed, self._index
        singles = RaggedArray(
            np.arange(self._item_count + 1), np.arange(self._item_count, dtype=np.int32)
        )
        tree = CandidateTree(int(counts[0]), index.get_counts(singles), max_patterns)
        pairs, closures = np.empty((2, min(tree.max_candidates, self._item_count**2) + 1), np.int64)
        pair_count = _list_pairs(
            sets, transpose_rows(sets, self._item_count), select_extended(tree)[1:], pairs, closures
        )
        tree.add_pairs(pairs[:pair_count], counts[closures[:pair_count]])
        level_start = 1 + self._item_count
        while True:
            is_selected = select_extended(tree)
            parents, items = tree.generate_candidates(
                is_selected & (np.arange(tree.size) >= level_start)
            )
            candidate_counts = self._count_candidates(tree, parents, items)
            if not candidate_counts.any():
                return tree, is_selected
            level_start, nodes = (
                tree.size,
                tree.add_nodes(parents[candidate_counts > 0], items[candidate_counts > 0]),
            )
            tree.counts[nodes] = candidate_counts[candidate_counts > 0]

    def _count_candidates(
        self, tree: CandidateTree, parents: Int64Array, items: Int64Array
    ) -> Int64Array:
        """Count each parent plus its item. Raises `PatternLimitError` if too many are frequent."""
        capacity = PatternLimits.from_max_patterns(tree.max_patterns).max_frequent_counters
        counts, node_count = np.empty(len(items), np.int64), tree.size
        for start in range(0, len(items), _CANDIDATE_CHUNK):
            chunk = slice(start, start + _CANDIDATE_CHUNK)
            last_items = RaggedArray(
                np.arange(len(items[chunk]) + 1), items[chunk].astype(np.int32)
            )
            counts[chunk] = self._index.get_counts(
                tree.sets.take(parents[chunk]).concatenate_rowwise(last_items)
            )
            node_count += int(np.count_nonzero(counts[chunk]))
            if node_count > capacity:
                raise PatternLimitError
        return counts


@kernel
def _list_pairs(
    closed: RaggedArray,
    sets_by_item: RaggedArray,
    is_selected: BoolArray,
    pairs: Int64Array,
    closures: Int64Array,
) -> int:
    """Write the distinct pairs of selected items within `closed` sets, and return their number.

    `closures` receives the first set that contains each pair. Stops when `pairs` is full.
    """
    last_partner, pair_count = np.full(len(is_selected), -1, np.int32), 0
    for item in range(len(is_selected)):
        stop = sets_by_item.offsets[item + 1] if is_selected[item] else 0
        for closed_set in sets_by_item.values[sets_by_item.offsets[item] : stop]:
            position = closed.offsets[closed_set + 1] - 1
            while closed.values[position] != item and pair_count < len(pairs):
                other_item = closed.values[position]
                pairs[pair_count], closures[pair_count] = (
                    item << 32 | to_int64(other_item),
                    closed_set,
                )
                pair_count += is_selected[other_item] and last_partner[other_item] != item
                last_partner[other_item], position = item, position - 1
    return pair_count
