"""The items that a search covers, and which of them may be combined."""

import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain, repeat

import numpy as np

from streamminer.core.arrays import BoolArray, Int64Array
from streamminer.rules.findings.counts import CountSource
from streamminer.rules.findings.names import ItemConstraints, NameIndex

MAX_PAIR_ITEMS = 4096
"""Pairs are searched among this number of the most frequent items."""

MAX_TRIPLE_ITEMS = 128
"""Triples are searched among this number of the most frequent items."""

SIGNIFICANCE_LEVEL = 0.05
"""The bound on the probability that a window of independent items has any finding."""


class ItemTable:
    """The most frequent items with at least `min_count`, in code point order of their names.

    All ties are resolved by this order, so no result depends on item ids.
    """

    def __init__(
        self,
        source: CountSource,
        ids: Int64Array,
        counts: Int64Array,
        min_count: int,
        index: NameIndex,
    ) -> None:
        if len(ids) > MAX_PAIR_ITEMS and not index.constraints.has_consequent:
            min_count = max(min_count, np.partition(counts, -MAX_PAIR_ITEMS)[-MAX_PAIR_ITEMS])
        is_selected = counts >= min_count
        ids, counts, self._index = ids[is_selected], counts[is_selected], index
        index.add_ids(source, ids)
        order = index.ranks[ids].argsort()
        self._set_items(ids[order], counts[order])
        if len(ids) > MAX_PAIR_ITEMS or np.count_nonzero(self.is_consequent) > MAX_PAIR_ITEMS // 4:
            kept = self.select_frequent(MAX_PAIR_ITEMS)
            self._set_items(self.ids[kept], self.counts[kept])
        self.is_antecedent, self._ranks = index.is_antecedent[self.ids], index.ranks[self.ids]
        self.fields = index.fields[self.ids]
        """Equal for values of one field, and -1 for an item that is no field's value."""
        self.lineage_keys = self._list_lineage(index.constraints)
        """The keys `low << 32 | high` of the pairs of an item and its ancestor."""

    def get_names(self, indices: Iterable[int]) -> tuple[str, ...]:
        """Return the names of the items at `indices`."""
        return tuple(map(self._index.name_by_id.__getitem__, map(self.ids.item, indices)))

    def get_indices(self, names: Iterable[str]) -> Int64Array:
        """Return the index of each of `names`, or -1 if it is not in the table."""
        ids = np.fromiter(map(self._index.id_by_name.get, names, repeat(-1)), np.int64)
        index_by_rank = np.full(len(self._index.name_by_id) + 1, -1)
        index_by_rank[self._ranks] = np.arange(len(self._ranks))
        indices: Int64Array = index_by_rank[self._index.ranks[ids]]
        return indices

    def select_frequent(self, limit: int) -> Int64Array:
        """Return the ascending indices of the `limit` most frequent items.

        Consequents do not count towards `limit`. They have a limit of their own, a quarter of it.
        """
        if limit not in self._frequent:
            size = len(self.ids)
            is_selected = np.ones(size, np.bool_)
            for mask, part_limit in (
                (self.is_consequent, limit // 4),
                (~self.is_consequent, limit),
            ):
                part = mask.nonzero()[0]
                if len(part) > part_limit:
                    order = (part - self.counts[part] * size).argpartition(part_limit)
                    is_selected[part[order[part_limit:]]] = False
            self._frequent[limit] = is_selected.nonzero()[0]
        return self._frequent[limit]

    def is_tautology(self, first: Int64Array, second: Int64Array) -> BoolArray:
        """Return which pairs are two values of one field, or an item and its ancestor."""
        fields = self.fields[first]
        result: BoolArray = (fields == self.fields[second]) & (fields >= 0)
        if len(self.lineage_keys):
            keys = np.minimum(first, second) << 32 | np.maximum(first, second)
            result |= np.isin(keys, self.lineage_keys)
        return result

    @cached_property
    def has_tautologies(self) -> bool:
        """Whether `is_tautology` can be true for any pair."""
        return bool(len(self.lineage_keys) or self.fields.max(initial=-1) >= 0)

    def _set_items(self, ids: Int64Array, counts: Int64Array) -> None:
        self.ids, self.counts, self.is_consequent = ids, counts, self._index.is_consequent[ids]
        self._frequent: dict[int, Int64Array] = {}

    def _list_lineage(self, constraints: ItemConstraints) -> Int64Array:
        if constraints.get_ancestors is None:
            return np.zeros(0, np.int64)
        names = map(self._index.name_by_id.__getitem__, self.ids.tolist())
        ancestors = list(map(constraints.get_ancestors, names))
        items = np.arange(len(ancestors)).repeat(np.fromiter(map(len, ancestors), np.int64))
        others = self.get_indices(chain.from_iterable(ancestors))
        keys: Int64Array = (np.minimum(items, others) << 32 | np.maximum(items, others))[
            others >= 0
        ]
        return keys


@lru_cache(256)
def compute_log_tests(item_count: int, rule_size: int) -> float:
    """Return the log of Bonferroni's factor for a rule of `rule_size` among `item_count` items.

    Rules of `n` items get the share `2 ** (1 - n)` of the significance level, so the shares of all
    sizes add up to less than 1. Each itemset has `n` rules, each tested in two directions.
    """
    itemset_count = max(math.comb(min(item_count, MAX_PAIR_ITEMS), rule_size), 1)
    tests_per_itemset = 2 if rule_size == 2 else 2 * rule_size  # Both rules of a pair are one test.
    return math.log(itemset_count * tests_per_itemset << (rule_size - 1))


@lru_cache(256)
def compute_critical_score(item_count: int, rule_size: int) -> float:
    """Return the score from which an association of `rule_size` items is significant."""
    return compute_log_tests(item_count, rule_size) - math.log(SIGNIFICANCE_LEVEL)
