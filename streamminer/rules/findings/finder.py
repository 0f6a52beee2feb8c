"""Finding the strongest associations at each checkpoint, in a stable order."""

import math
from typing import Any

import numpy as np

from streamminer.core.patterns import compute_fisher_greater
from streamminer.rules.findings.conditions import find_conditions
from streamminer.rules.findings.counts import CountSource
from streamminer.rules.findings.families import find_families
from streamminer.rules.findings.items import (
    SIGNIFICANCE_LEVEL,
    ItemTable,
    compute_critical_score,
    compute_log_tests,
)
from streamminer.rules.findings.names import ItemConstraints, NameIndex
from streamminer.rules.findings.results import Association, FindingKey
from streamminer.rules.findings.search import HYSTERESIS, Search, compute_min_support_count
from streamminer.rules.findings.sizes import estimate_draws
from streamminer.snapshot import Finding, Rule

_HINT_MARGIN = 0.92


class AssociationFinder:
    """Finds the strongest distinct, statistically significant associations in a window.

    The result is a function of the window's transactions and of `save_state()`, which lists the
    previous result. It does not depend on item ids, nor on how the transactions arrived. A finder
    caches names by id, so it serves one source.

    Parameters
    ----------
    limit
        The maximum number of findings.
    min_count
        The minimum number of transactions that support a finding.
    constraints
        The consequents, if any, and the items that must not be combined.

    Notes
    -----
    The search starts at the strongest scores and stops when it has `limit` findings, so rare items
    are counted only if the result can depend on them.
    """

    def __init__(
        self, limit: int, min_count: int = 5, constraints: ItemConstraints | None = None
    ) -> None:
        self._limit, self._min_count = limit, min_count
        self._constraints = constraints or ItemConstraints()
        self._names = NameIndex(self._constraints)
        self._previous: list[FindingKey] = []
        # Where the next search starts. These affect its speed, and never its result.
        self._score_hint = self._count_hint = math.inf

    def find_associations(
        self, source: CountSource, *, is_checkpoint: bool = True
    ) -> list[Finding]:
        """Return the findings of `source`, strongest first. Only a checkpoint updates the state."""
        search, associations = self._search_window(source)
        entries = [
            (
                FindingKey(
                    search.items.get_names(association.members),
                    association.seed_size,
                    association.rule_size,
                ),
                association,
                p_value,
            )
            for association, p_value in zip(
                associations, _test_rules(search, associations), strict=True
            )
            if p_value <= SIGNIFICANCE_LEVEL
        ]
        order = self._order_findings([(key, association.score) for key, association, _ in entries])
        entries = [entries[index] for index in order]
        if is_checkpoint:
            self._previous = [key for key, _, _ in entries]
        findings = []
        for (members, _, size), association, p_value in entries:
            antecedent, consequent = tuple(sorted(members[: size - 1])), members[size - 1]
            rule = Rule(antecedent, (consequent,), *association.counts, search.transaction_count)
            items = antecedent if self._constraints.has_consequent else tuple(sorted(members))
            findings.append(Finding(items, rule, p_value))
        return findings

    def save_state(self) -> list[dict[str, Any]]:
        """Return the items of the previous findings, in order, as JSON-compatible values."""
        return [
            {"members": list(members), "seed_size": seed_size, "rule_size": rule_size}
            for members, seed_size, rule_size in self._previous
        ]

    def restore_state(self, state: list[dict[str, Any]]) -> None:
        """Continue from the result of `save_state`."""
        self._previous = [
            FindingKey(tuple(entry["members"]), entry["seed_size"], entry["rule_size"])
            for entry in state
        ]

    def _search_window(self, source: CountSource) -> tuple[Search, list[Association]]:
        """Lower the score and count bounds until nothing below them can change the selection."""
        size_counts = source.count_sizes()
        total = int(size_counts.sum())
        ids, counts = source.count_items(self._min_count)
        critical = compute_critical_score(len(ids), 2)
        min_score, member_count = min(self._score_hint, total / 64), self._count_hint
        divisor = HYSTERESIS  # It grows, because a step too far makes the pair table large.
        while True:
            min_score = max(min_score, critical)
            item_bound = int(min(compute_min_support_count(min_score, total), member_count))
            items = ItemTable(source, ids, counts, item_bound, self._names)
            search = Search(
                source,
                items,
                len(ids),
                total,
                self._limit,
                self._min_count,
                min_score,
                self._previous,
            )
            if self._constraints.has_consequent:
                result = find_conditions(search)
            else:
                result = find_families(search, estimate_draws(size_counts, counts))
            is_full = len(result.associations) == self._limit
            # An unseen seed of a previous finding has a priority below `min_score * HYSTERESIS`.
            needed_score = result.last_priority / HYSTERESIS if is_full else critical
            if min_score > max(needed_score * (1 + 1e-12), critical):
                min_score = needed_score * _HINT_MARGIN if is_full else min_score / divisor
                divisor = min(divisor * 1.1, 4)
            elif item_bound > max(result.min_member_count, self._min_count):
                member_count = result.min_member_count * _HINT_MARGIN
            else:
                self._score_hint = needed_score * _HINT_MARGIN
                self._count_hint = result.min_member_count * _HINT_MARGIN
                return search, result.associations

    def _order_findings(self, findings: list[tuple[FindingKey, float]]) -> list[int]:
        """Keep the previous order, except where a score exceeds another by `HYSTERESIS`."""
        ranks = {self._get_seed(key): rank for rank, key in enumerate(self._previous)}
        previous_ranks = [ranks.get(self._get_seed(key), len(ranks)) for key, _ in findings]
        order: list[int] = []
        for index in sorted(range(len(findings)), key=previous_ranks.__getitem__):
            score = findings[index][1]
            if previous_ranks[index] < len(ranks):
                score /= HYSTERESIS
            weaker = (rank for rank, other in enumerate(order) if findings[other][1] < score)
            order.insert(next(weaker, len(order)), index)
        return order

    def _get_seed(self, key: FindingKey) -> tuple[str, ...]:
        if self._constraints.has_consequent:
            return (*key.members[: key.seed_size - 1], key.members[-1])
        return key.members[: key.seed_size]


def _test_rules(search: Search, associations: list[Association]) -> list[float]:
    """Return the adjusted p-value of each rule, in the direction of its effect."""
    total, tables = search.transaction_count, []
    for joint, first, second in (association.counts for association in associations):
        is_positive = joint * total > first * second
        tables.append(
            (joint, first, second, total)
            if is_positive
            else (first - joint, first, total - second, total)
        )
    p_values = compute_fisher_greater(*np.array(tables, np.int64).reshape(-1, 4).T.copy()).tolist()
    return [
        p_value * math.exp(compute_log_tests(search.item_count, association.rule_size))
        for p_value, association in zip(p_values, associations, strict=True)
    ]
