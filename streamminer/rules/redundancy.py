"""Removal of rules that a simpler rule, or a rule about their items' parents, makes redundant."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from streamminer.core.arrays import BoolArray, RaggedArray, iter_subsets
from streamminer.core.patterns import SupersetIndex, compare_ratios
from streamminer.rules.candidates import CandidateRules, RuleSides
from streamminer.rules.item_metadata import ItemMetadata


def filter_by_improvement(
    rules: CandidateRules, index: SupersetIndex, margin: Fraction
) -> CandidateRules:
    """Return the `rules` more confident, by over `margin`, than with any smaller antecedent."""
    for removed_count in range(1, int(rules.antecedents.get_lengths().max(initial=0))):
        sizes = rules.antecedents.get_lengths() - removed_count
        long_indices, keep = np.flatnonzero(sizes > 0), np.ones(len(sizes), np.bool_)
        for rule_indices, antecedents in iter_subsets(
            rules.antecedents.take(long_indices).get_items(), sizes[long_indices]
        ):
            originals = rules.take(long_indices[rule_indices])
            general = _replace_side(originals, "antecedents", antecedents, index)
            original_counts, general_counts = (
                originals.antecedents.get_counts(),
                general.antecedents.get_counts(),
            )
            gains = originals.counts * general_counts - general.counts * original_counts
            keep[
                long_indices[
                    rule_indices[
                        compare_ratios(gains, original_counts * general_counts, margin) <= 0
                    ]
                ]
            ] = False
        rules = rules.filter_by_mask(keep)
    return rules


def drop_explained_rules(
    rules: CandidateRules,
    index: SupersetIndex,
    metadata: ItemMetadata,
    tolerance: Fraction,
    is_strong: Callable[[CandidateRules], BoolArray],
) -> CandidateRules:
    """Drop each rule that a strong rule predicts within `tolerance`, if one item is generalised.

    The prediction is that the item behaves like its parent (Srikant and Agrawal, VLDB 1995).
    """
    keep = np.ones(len(rules.counts), np.bool_)
    item_counts = index.closures.counts
    for side in ("antecedents", "consequents"):
        sets: RaggedArray = getattr(rules, side).get_items()
        parents = metadata.parents.take(sets.values.astype(np.int64))
        positions = parents.get_row_indices()
        rule_indices = sets.get_row_indices()[positions]
        # A parent that is already in the rule cannot replace the item.
        items = rules.take(rule_indices).get_itemsets()
        has_parent = items.filter_values(
            items.values == parents.values[items.get_row_indices()]
        ).get_lengths()
        (selected,) = (has_parent == 0).nonzero()
        positions, rule_indices, parent_items = (
            positions[selected],
            rule_indices[selected],
            parents.values[selected],
        )
        originals, generalised_sets = rules.take(rule_indices), sets.take(rule_indices)
        generalised_sets.values[
            generalised_sets.offsets[:-1] + positions - sets.offsets[rule_indices]
        ] = parent_items
        general = _replace_side(originals, side, generalised_sets.sort_rows(), index)

        child_counts, parent_counts = item_counts[sets.values[positions]], item_counts[parent_items]
        ratios = [(originals.counts * parent_counts, general.counts * child_counts)]  # Support.
        if side == "antecedents":  # For a consequent, the confidence has the same ratio.
            original_counts, general_counts = (
                originals.antecedents.get_counts(),
                general.antecedents.get_counts(),
            )
            ratios.append((originals.counts * general_counts, general.counts * original_counts))
        is_explained = is_strong(general)
        for actual, predicted in ratios:
            deviations = np.abs(actual - predicted)
            is_explained &= compare_ratios(deviations, predicted, tolerance) <= 0
        keep[rule_indices[is_explained]] = False
    return rules.filter_by_mask(keep)


def _replace_side(
    rules: CandidateRules, side: str, sets: RaggedArray, index: SupersetIndex
) -> CandidateRules:
    """Return `rules` with `sets` as `side` (antecedents or consequents), and updated counts."""
    sides: dict[str, Any] = {side: RuleSides(*index.count_distinct(sets))}
    rules = rules._replace(**sides)
    return rules._replace(counts=index.get_counts(rules.get_itemsets()))
