"""Frequent paths, and the rules from each path to its next step."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from streamminer.core.patterns import (
    EquivalenceClasses,
    SnapshotBudget,
    Thresholds,
    measure_published_bytes,
)
from streamminer.mining import PathCounter
from streamminer.options import MinerOptions
from streamminer.rules import constraints
from streamminer.rules.candidates import CandidateRules, RuleSides
from streamminer.rules.extension import WindowExtension
from streamminer.rules.item_metadata import ItemMetadata
from streamminer.snapshot import NextSteps, Paths


class PathExtension(PathCounter, WindowExtension):
    """The `WindowExtension` that publishes `paths` and `next_steps`."""

    def __init__(self, options: MinerOptions) -> None:
        super().__init__(options.max_length, options.max_patterns)
        self._options = options
        # A step's lift says nothing about its importance: a mandatory step has a lift near 1.
        self._thresholds = replace(Thresholds.from_options(options), lift=Fraction())

    def select_fields(self, classes: EquivalenceClasses, budget: SnapshotBudget) -> dict[str, Any]:
        """See `WindowExtension.select_fields`."""
        names, paths, prefixes, last_steps = self.find_paths(classes.min_count)
        options, transaction_count = self._options, classes.transactions
        rules = CandidateRules(
            RuleSides.from_sets(*prefixes), RuleSides.from_sets(*last_steps), paths.counts
        )
        mask = rules.are_strong(self._thresholds, transaction_count) & (options.rules != "none")
        if constraints.has_constraints(options):
            mask &= constraints.are_allowed(rules, ItemMetadata(names, options, None), options)
        rules = rules.filter_by_mask(mask)
        measure_bytes = partial(measure_published_bytes, paths.items)
        budget.add_published_bytes(paths.counts, len(paths.items.values), names, measure_bytes)
        if options.top is None:
            item_count = int(rules.get_lengths().sum())
            budget.add_published_bytes(
                rules.counts, item_count, names, rules.measure_published_bytes
            )
        budget.check_limits()
        order = rules.get_publication_order(rules.get_measures(transaction_count).lift())
        next_steps = rules.take(order[: options.top]).to_table()
        published = Paths(names, transaction_count, paths.take(paths.get_publication_order()))
        is_single = prefixes.items.get_lengths() == 1
        published.item_counts = np.zeros(len(names), np.int64)
        first_items = prefixes.items.values[prefixes.items.offsets[:-1][is_single]]
        published.item_counts[first_items] = prefixes.counts[is_single]
        return {
            "paths": published,
            "next_steps": NextSteps(names, transaction_count, next_steps),
        }
