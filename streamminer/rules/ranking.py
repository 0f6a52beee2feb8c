"""Computation of rule measures, filtering by conditions on them, and ranking."""

import math
import operator
from functools import cache

import numpy as np

from streamminer.core.arrays import FloatArray
from streamminer.core.patterns import EquivalenceClasses, compare_measure_exactly
from streamminer.options import MeasureCondition, RuleOptions, parse_measure_condition, to_fraction
from streamminer.rules.candidates import CandidateRules
from streamminer.snapshot import Rules

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FLOAT_TOLERANCE = 1e-8
_MAX_HYPOTHESES: int = 10**308


def rank_rules(rules: CandidateRules, classes: EquivalenceClasses, options: RuleOptions) -> Rules:
    """Return the `rules` that satisfy the conditions of `options`, in publication order."""
    measures, measure_names = rules.get_measures(classes.transactions), options.get_extra_measures()
    extra_measures = {
        name: measures.compute_measure(name.removeprefix("adjusted_")) for name in measure_names
    }
    if "adjusted_p_value" in extra_measures:
        lengths, length_indices = np.unique(rules.get_lengths(), return_inverse=True)
        factors = np.array(
            [float(_count_hypotheses(classes, length)) for length in lengths.tolist()]
        )[length_indices]
        extra_measures["adjusted_p_value"] = (extra_measures["adjusted_p_value"] * factors).clip(
            max=1.0
        )

    def get_measure(name: str) -> FloatArray:
        return extra_measures[name] if name in extra_measures else measures.compute_measure(name)

    scores = get_measure(options.rank_by)
    order = rules.get_publication_order(-scores if options.rank_by.endswith("p_value") else scores)
    conditions = [parse_measure_condition(condition) for condition in options.require]
    conditions += [
        MeasureCondition("adjusted_p_value", "<=", to_fraction(options.alpha))
    ] * options.significant
    for condition in conditions:
        signs = _compare_with_threshold(
            get_measure(condition.measure)[order], rules.take(order), classes, condition
        )
        order = order[_COMPARISONS[condition.comparison](signs, 0)]
    order = order[: options.top]
    extra_measures = {name: values[order] for name, values in extra_measures.items()}
    return Rules(classes.names, classes.transactions, rules.take(order).to_table(), extra_measures)


def _count_hypotheses(classes: EquivalenceClasses, length: int) -> int:
    """Return the Bonferroni factor for rules of `length` items.

    It counts every rule that the frequent items could form, because the mined rules are selected
    for their strength. Rules of two items share half of the error rate, rules of three a quarter,
    and so on (the layered critical values of Webb, Machine Learning 71, 2008).
    """
    rule_count = math.comb(classes.index.item_count, length) * (2**length - 2)
    return min(rule_count << (length - 1), _MAX_HYPOTHESES)


def _compare_with_threshold(
    values: FloatArray,
    rules: CandidateRules,
    classes: EquivalenceClasses,
    condition: MeasureCondition,
) -> FloatArray:
    """Return numbers with the sign of `values - threshold`, computed exactly near zero."""
    name, _, threshold = condition
    differences = values - float(threshold)
    if name.endswith("p_value") and not 0 < threshold < 1:  # Clipped values would all be near.
        return differences

    @cache
    def compare_exactly(length: int, *counts: int) -> int | None:
        factor = _count_hypotheses(classes, length) if name == "adjusted_p_value" else 1
        return compare_measure_exactly(
            name.removeprefix("adjusted_"), (*counts, classes.transactions), threshold / factor
        )

    (near_indices,) = (np.abs(differences) <= _FLOAT_TOLERANCE * abs(float(threshold))).nonzero()
    antecedents, consequents, joint_counts = near_rules = rules.take(near_indices)
    counts = np.stack(
        [
            near_rules.get_lengths(),
            joint_counts,
            antecedents.get_counts(),
            consequents.get_counts(),
        ],
        1,
    )
    for index, row in zip(near_indices.tolist(), counts.tolist(), strict=True):
        if (sign := compare_exactly(*row)) is not None:
            differences[index] = sign
    return differences
