"""Selection of the itemsets and rules that the options request, within the pattern limits."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from streamminer.core.arrays import BoolArray
from streamminer.core.patterns import (
    EquivalenceClasses,
    ItemsetTable,
    PatternLimits,
    Quota,
    SnapshotBudget,
    Thresholds,
)
from streamminer.errors import PatternLimitError
from streamminer.options import MAX_AUTO_ITEMSETS, MinerOptions, to_fraction
from streamminer.rules import constraints, redundancy
from streamminer.rules.all_rules import generate_all_rules
from streamminer.rules.candidates import NO_RULES, CandidateRules
from streamminer.rules.extension import WindowExtension
from streamminer.rules.item_metadata import ItemMetadata
from streamminer.rules.itemsets import derive_itemsets, select_maximal
from streamminer.rules.minimal_rules import generate_minimal_rules
from streamminer.rules.ranking import rank_rules
from streamminer.snapshot import Itemsets, Rules
from streamminer.transactions import Taxonomy

_MAX_OVERSHOOT = 2
"""Rules are counted up to this multiple of a limit, since a full count gives a tight bound."""

_MAX_UNCOMPACTED_ITEMS = 2**19
"""A chunk of minimal rules keeps unused consequents only up to this number of items."""


class PatternSelector:
    """Derives the fields of a snapshot from `EquivalenceClasses`."""

    def __init__(self, options: MinerOptions, taxonomy: Taxonomy | None) -> None:
        self._options, self._taxonomy = options, taxonomy
        self.thresholds = Thresholds.from_options(options)
        self._limits = PatternLimits.from_max_patterns(options.max_patterns)
        self._has_constraints = constraints.has_constraints(options)
        self._metadata: ItemMetadata | None = None
        self.requested_count = 0
        """After a search: the threshold that the options ask for. A higher one is due to a limit."""

    def start_search(self, transaction_count: int) -> int:
        """Begin a checkpoint of `transaction_count` transactions, and return its lowest threshold."""
        self.requested_count = self.thresholds.get_min_count(transaction_count)
        return self.requested_count

    def select_fields(
        self, classes: EquivalenceClasses, extensions: Iterable[WindowExtension]
    ) -> dict[str, Any]:
        """Return the `Snapshot` fields for `classes` and `extensions`, by name.

        Raises `PatternLimitError` if they exceed the limits that follow from `max_patterns`.
        """
        names, transaction_count, options = classes.names, classes.transactions, self._options
        if self.thresholds.is_auto:
            self._check_itemset_count(classes.closed)
        if self._metadata is None or self._metadata.names is not names:
            self._metadata = ItemMetadata(names, options, self._taxonomy)
        budget, fields = SnapshotBudget(self._limits), dict[str, Any]()
        for extension in extensions:
            fields |= extension.select_fields(classes, budget)
        itemsets = self._select_itemsets(classes, self._metadata, budget)
        if options.rules == "none":
            rules = Rules(names, transaction_count, NO_RULES)
        else:
            rules = rank_rules(
                self._select_rules(classes, self._metadata, budget), classes, options
            )
        is_filtered = options.max_length or options.level_support
        return fields | {
            "min_count": classes.min_count,
            "closed": options.itemsets in ("closed", "all") and not is_filtered,
            "itemsets": Itemsets(names, transaction_count, itemsets),
            "rules": rules,
        }

    def _check_itemset_count(self, closed: ItemsetTable) -> None:
        """Raise `PatternLimitError` with the threshold of `min_support="auto"`, if it is higher."""
        quota = Quota(MAX_AUTO_ITEMSETS)
        quota.add_patterns(closed.counts[closed.items.get_lengths() > 0])
        if lower_bound := quota.find_lower_bound():
            self.requested_count = lower_bound
            raise PatternLimitError(lower_bound, is_tight=True)

    def _select_itemsets(
        self, classes: EquivalenceClasses, metadata: ItemMetadata, budget: SnapshotBudget
    ) -> ItemsetTable:
        options, transaction_count = self._options, classes.transactions
        kind = "closed" if options.itemsets == "maximal" else options.itemsets
        table = derive_itemsets(classes, kind, options.max_patterns)
        if options.level_support:
            table = table.take(
                np.flatnonzero(metadata.are_frequent(*table, self.thresholds, transaction_count))
            )
        # Maximal sets can multiply as min_count rises, so their closed sets are charged instead.
        published = self._filter_by_length(table)
        budget.add_published_itemsets("itemsets", published, classes.names)
        budget.check_limits()
        if options.itemsets == "maximal":
            return self._filter_by_length(select_maximal(table, len(classes.names)))
        return published

    def _filter_by_length(self, table: ItemsetTable) -> ItemsetTable:
        limit = self._options.max_length
        return table.take(np.flatnonzero(table.items.get_lengths() <= limit)) if limit else table

    def _select_rules(
        self, classes: EquivalenceClasses, metadata: ItemMetadata, budget: SnapshotBudget
    ) -> CandidateRules:
        options, chunks = self._options, []
        for chunk in self._generate_strong_rules(classes, metadata):
            lengths = chunk.get_lengths()
            budget.add_patterns("rules", chunk.counts, lengths)
            if options.top is None:
                budget.add_published_bytes(
                    chunk.counts, int(lengths.sum()), classes.names, chunk.measure_published_bytes
                )
            if budget.is_exceeded(_MAX_OVERSHOOT):
                budget.check_limits(is_complete=False)
            if not budget.is_exceeded():
                chunks.append(_compact_rules(chunk) if options.rules == "minimal" else chunk)
        budget.check_limits()
        rules = CandidateRules.concatenate(chunks)
        if options.min_improvement is not None:
            rules = redundancy.filter_by_improvement(
                rules, classes.index, to_fraction(options.min_improvement)
            )
        if options.drop_explained is not None and len(rules.counts):
            rules = redundancy.drop_explained_rules(
                rules,
                classes.index,
                metadata,
                to_fraction(options.drop_explained),
                lambda general: self._are_published(general, metadata, classes),
            )
        return rules

    def _generate_strong_rules(
        self, classes: EquivalenceClasses, metadata: ItemMetadata
    ) -> Iterator[CandidateRules]:
        options, thresholds = self._options, self.thresholds
        if options.rules == "all":
            chunks = generate_all_rules(classes, thresholds, options.max_patterns)
        else:  # With constraints, the lift threshold applies to the reduced consequent.
            lift = Fraction() if self._has_constraints else thresholds.lift
            chunks = generate_minimal_rules(classes, replace(thresholds, lift=lift))
        for chunk in chunks:
            if not self._has_constraints:
                yield chunk
            elif options.rules == "all":
                yield chunk.filter_by_mask(self._are_published(chunk, metadata, classes))
            else:
                for rules in constraints.apply_constraints(chunk, metadata, options, classes.index):
                    yield rules.filter_by_mask(
                        self._are_strong(rules, metadata, classes.transactions)
                    )

    def _are_published(
        self, rules: CandidateRules, metadata: ItemMetadata, classes: EquivalenceClasses
    ) -> BoolArray:
        is_allowed = constraints.are_allowed(rules, metadata, self._options)
        return is_allowed & self._are_strong(rules, metadata, classes.transactions)

    def _are_strong(
        self, rules: CandidateRules, metadata: ItemMetadata, transaction_count: int
    ) -> BoolArray:
        is_strong = rules.are_strong(self.thresholds, transaction_count)
        if self._options.level_support:
            is_strong &= metadata.are_frequent(
                rules.get_itemsets(), rules.counts, self.thresholds, transaction_count
            )
        return is_strong


def _compact_rules(rules: CandidateRules) -> CandidateRules:
    """Release the consequents of the rules that were filtered out of a large chunk."""
    if len(rules.consequents.sets.items.values) <= _MAX_UNCOMPACTED_ITEMS:
        return rules
    return rules._replace(consequents=rules.consequents.drop_unused_sets())
