"""The thresholds at which a window without rules would have some, from its pairs of items."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from fractions import Fraction

import numpy as np

from streamminer.core.arrays import FloatArray, Int64Array, ItemNames, RaggedArray
from streamminer.core.baskets import Baskets
from streamminer.core.patterns import DEFAULT_MIN_COUNT, ItemsetTable, Thresholds
from streamminer.errors import format_suggestion
from streamminer.options import MinerOptions
from streamminer.rules import constraints
from streamminer.rules.candidates import CandidateRules, RuleSides
from streamminer.rules.findings.sources import BlockSource
from streamminer.rules.findings.subsets import SubsetCounter
from streamminer.rules.item_metadata import ItemMetadata
from streamminer.text import compile_wildcards
from streamminer.transactions import Taxonomy

MAX_ITEMS = 2_048
"""Pairs are counted among at most this number of the most frequent items."""

TARGET_RULE_COUNT = 10
"""A suggested threshold admits this number of rules between two items, if there are so many."""


def suggest_thresholds(
    blocks: Iterable[Baskets], options: MinerOptions, taxonomy: Taxonomy | None
) -> str:
    """Return a sentence that names a support, a confidence or both at which `blocks` have rules."""
    source, thresholds = BlockSource(), Thresholds.from_options(options)
    for baskets in blocks:
        source.append(baskets)
    total = source.size
    min_count = thresholds.get_min_count(total)
    lowest_count = min(min_count, DEFAULT_MIN_COUNT)
    rules = _list_pair_rules(source, lowest_count, options, taxonomy)
    rules = rules.filter_by_mask(
        rules.are_strong(replace(thresholds, confidence=Fraction()), total)
    )
    is_frequent, is_confident = rules.counts >= min_count, rules.are_strong(thresholds, total)
    if not len(rules.counts):
        return _describe_unmatched_option(source, lowest_count, options) or (
            f"No rules: no two allowed items are together in {lowest_count:,} or more transactions "
            f"with a lift above {float(thresholds.lift):g}."
        )
    if (is_frequent & is_confident).any():
        return "No rules: those that reach the thresholds are removed by other options or limits."

    def format_support(counts: Int64Array) -> str:
        count = int(counts[_select_weakest(counts)])
        settings = [f"min_count={count}"] * (
            options.min_count is not None and count < thresholds.count
        )
        if options.min_support is not None or options.min_count is None:
            settings.append(f"min_support={_round_down(count, total)}")
        return " with ".join(settings)

    def format_confidence(candidates: CandidateRules) -> str:
        index = _select_weakest(candidates.get_measures(total).confidence())
        trials = candidates.antecedents.get_counts()[index]
        return f"min_confidence={_round_down(int(candidates.counts[index]), int(trials))}"

    suggestions = []
    if is_confident.any():
        suggestions.append(format_support(rules.counts[is_confident]))
    if is_frequent.any():
        suggestions.append(format_confidence(rules.filter_by_mask(is_frequent)))
    if not suggestions:
        best = rules.take(
            np.argsort(-rules.get_measures(total).confidence(), kind="stable")[:TARGET_RULE_COUNT]
        )
        suggestions.append(f"{format_support(best.counts)} with {format_confidence(best)}")
    return f"No rules at these thresholds. Try {' or '.join(suggestions)}."


def _describe_unmatched_option(
    source: BlockSource, min_count: int, options: MinerOptions
) -> str | None:
    """Return a hint if `antecedent` or `consequent` matches no item that has `min_count`."""
    for option, patterns in ("consequent", options.consequent), ("antecedent", options.antecedent):
        if not patterns:
            continue
        counts = source.get_item_counts()
        ids = np.flatnonzero(counts >= min_count)
        names = source.get_names(ids[np.argsort(-counts[ids], kind="stable")])
        if not any(map(compile_wildcards(patterns), names)):
            return (
                f"No rules: {option} {', '.join(map(repr, patterns))} matches no item that is in "
                f"{min_count:,} or more transactions."
                f"{format_suggestion(patterns[0], names[:MAX_ITEMS])}"
            )
    return None


def _list_pair_rules(
    source: BlockSource, min_count: int, options: MinerOptions, taxonomy: Taxonomy | None
) -> CandidateRules:
    """Return the allowed rules between two items that have `min_count`, ordered by their names."""
    item_counts = source.get_item_counts()
    cutoff = np.sort(item_counts)[-MAX_ITEMS - 1] if len(item_counts) > MAX_ITEMS else 0
    ids = np.flatnonzero(item_counts >= max(min_count, cutoff + 1))
    names = source.get_names(ids)
    ids = ids[sorted(range(len(ids)), key=names.__getitem__)]
    slots, cells = SubsetCounter(2, source).count_subsets(ids)
    pair_counts = cells[np.ix_(slots, slots)]
    pair_counts = pair_counts + pair_counts.T
    antecedents, consequents = np.array(np.nonzero(pair_counts >= min_count))
    singles = RaggedArray(np.arange(len(ids) + 1), np.arange(len(ids), dtype=np.int32))
    items = ItemsetTable(singles, item_counts[ids])
    counts = pair_counts[antecedents, consequents].astype(np.int64)
    rules = CandidateRules(RuleSides(items, antecedents), RuleSides(items, consequents), counts)
    if not constraints.has_constraints(options):
        return rules
    metadata = ItemMetadata(ItemNames(sorted(names)), options, taxonomy)
    return rules.filter_by_mask(constraints.are_allowed(rules, metadata, options))


def _select_weakest(values: Int64Array | FloatArray) -> int:
    """Return the index of the smallest of the `TARGET_RULE_COUNT` largest `values`."""
    return int(np.argsort(-values, kind="stable")[:TARGET_RULE_COUNT][-1])


def _round_down(numerator: int, denominator: int) -> str:
    return f"{Context(prec=2, rounding=ROUND_FLOOR).divide(numerator, denominator):f}"
