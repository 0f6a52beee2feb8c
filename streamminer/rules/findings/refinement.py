"""Adding a third item to a condition of two."""

from itertools import combinations

import numpy as np

from streamminer.core.arrays import Int64Array
from streamminer.rules.findings.items import ItemTable, compute_critical_score
from streamminer.rules.findings.rates import score_conditions, score_rate
from streamminer.rules.findings.results import Association
from streamminer.rules.findings.search import Search

MAX_REFINING_ITEMS = 64
"""The third item is one of this number of the most frequent items."""


def refine_condition(
    search: Search, parent: Association, selected: list[Association]
) -> Association:
    """Return a significantly stronger condition of three items if there is one, or else `parent`.

    It shares at most one item with each of `selected`. It must score at least as high as `parent`,
    so no item below the count bound of `search.items` can be its third.
    """
    if len(parent.members) != 3:
        return parent
    min_score = max(parent.score, compute_critical_score(search.item_count, 4))
    joint, count, _ = parent.counts
    if score_rate(joint, joint, joint, count, 0.0) < 0.999 * min_score:  # Even a perfect split.
        return parent
    others = [association.members[:-1] for association in selected]
    return _choose_extension(
        search, parent, _list_extensions(search.items, parent, others), min_score
    )


def _list_extensions(items: ItemTable, parent: Association, others: list[list[int]]) -> list[int]:
    frequent = items.select_frequent(MAX_REFINING_ITEMS)
    is_valid = items.is_antecedent[frequent]
    if items.has_tautologies:
        is_valid &= ~items.is_tautology(frequent[:, None], np.array(parent.members)).any(axis=1)
    condition = set(parent.members[:-1])
    excluded = set(parent.members).union(*(o for o in others if not condition.isdisjoint(o)))
    return [item for item in frequent[is_valid].tolist() if item not in excluded]


def _choose_extension(
    search: Search, parent: Association, extensions: list[int], min_score: float
) -> Association:
    a, b, target, *extension_ids = search.items.ids[parent.members + extensions].tolist()
    parent_joint, parent_count, hits = parent.counts

    def count_conditions(conditions: list[tuple[int, ...]]) -> Int64Array:
        """Return a row per condition: its count with the consequent, and its own count."""
        itemsets = [itemset for ids in conditions for itemset in ((*ids, target), ids)]
        return search.source.count_itemsets(itemsets).reshape(-1, 2)

    tables = count_conditions([(a, b, item) for item in extension_ids])
    parents = np.array([[hits, search.transaction_count], [parent_joint, parent_count]])
    scores = score_conditions(tables, parents, search.min_count, min_score)
    for index in sorted(scores.nonzero()[0].tolist(), key=lambda index: -scores[index]):
        subsets = [s for size in (1, 2) for s in combinations((a, b, extension_ids[index]), size)]
        generalisations = np.concatenate([parents, count_conditions(subsets)])
        if score_conditions(
            tables[index : index + 1], generalisations, search.min_count, min_score
        )[0]:
            members = [*parent.members[:2], extensions[index], parent.members[2]]
            joint, count = tables[index].tolist()
            return Association(members, 3, 4, (joint, count, hits), parent.score)
    return parent
