"""The conditions of one to three items that most raise or lower the rate of a consequent.

A condition's score is its weakest against any of its generalisations: among the transactions
with a proper subset of the condition, the whole condition must change the rate in one direction.
"""

from collections.abc import Iterator

import numpy as np

from streamminer.rules.findings.items import MAX_TRIPLE_ITEMS, compute_critical_score
from streamminer.rules.findings.rates import (
    find_pair_conditions,
    find_single_conditions,
    score_rate,
)
from streamminer.rules.findings.refinement import refine_condition
from streamminer.rules.findings.results import Association
from streamminer.rules.findings.search import (
    HYSTERESIS,
    Search,
    SearchResult,
)


def find_conditions(search: Search) -> SearchResult:
    """Select the strongest distinct conditions."""
    previous = {(*key.members[: key.seed_size - 1], key.members[-1]) for key in search.previous}
    ranked = []
    for candidate in _iter_candidates(search):
        is_previous = search.items.get_names(candidate.members) in previous
        ranked.append((-candidate.score * (HYSTERESIS if is_previous else 1), candidate))
    selected: list[Association] = []
    priority = 0.0
    for negated_priority, candidate in sorted(ranked):
        if len(selected) == search.limit:
            break
        condition = set(candidate.members[:-1])
        related = (other for other in selected if not condition.isdisjoint(other.members))
        if not any(_is_duplicate(search, candidate, other) for other in related):
            selected.append(refine_condition(search, candidate, selected))
            priority = -negated_priority
    return SearchResult(selected, priority)


def _iter_candidates(search: Search) -> Iterator[Association]:
    """Yield the significant conditions of one and two items that reach `search.min_score`."""
    items, source = search.items, search.source
    frequent = items.select_frequent(MAX_TRIPLE_ITEMS)
    frequent_ids, frequent_items = items.ids[frequent], frequent.tolist()
    hits = source.count_subsets(items.ids, 2, items.is_consequent)
    pairs = source.count_subsets(frequent_ids, 2)
    triples = source.count_subsets(frequent_ids, 3, items.is_consequent[frequent])
    single_limits, pair_limits = (
        (
            search.transaction_count,
            search.min_count,
            max(search.min_score, compute_critical_score(search.item_count, size)),
        )
        for size in (2, 3)
    )
    for target in items.is_consequent.nonzero()[0].tolist():
        is_allowed, target_count = items.is_antecedent, items.counts.item(target)
        if items.has_tautologies:
            is_allowed = is_allowed & ~items.is_tautology(
                np.arange(len(items.ids)), np.array([target])
            )
        singles = find_single_conditions(items.counts, is_allowed, target, hits, *single_limits)
        for item, _, joint, count, score in singles:
            yield Association([item, target], 2, 2, (joint, count, target_count), score)
        if target not in frequent_items:
            continue
        columns = items.counts[frequent], is_allowed[frequent], frequent_items.index(target)
        for low, high, joint, count, score in find_pair_conditions(
            *columns, pairs, triples, *pair_limits
        ):
            if not (
                items.has_tautologies and items.is_tautology(frequent[[low]], frequent[[high]])[0]
            ):
                members = [frequent_items[low], frequent_items[high], target]
                yield Association(members, 3, 3, (joint, count, target_count), score)


def _is_duplicate(search: Search, candidate: Association, stronger: Association) -> bool:
    """Return whether `stronger` has the same condition or items, or explains `candidate`."""
    condition, other = set(candidate.members[:-1]), set(stronger.members[:-1])
    if len(condition & other) > 1 or set(candidate.members) == set(stronger.members):
        return True
    if candidate.members[-1] != stronger.members[-1] or not condition < other:
        return False
    # Repeat the test without the transactions that have the more specific condition.
    (joint, count, hits), (other_joint, other_count, _) = candidate.counts, stronger.counts
    total = search.transaction_count
    score = score_rate(
        joint - other_joint, count - other_count, hits - other_joint, total - other_count, 0.0
    )
    sign = 1 if joint * total > count * hits else -1
    return score * sign < compute_critical_score(search.item_count, 2)
