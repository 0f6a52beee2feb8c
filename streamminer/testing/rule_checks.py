"""Counting a rule in the final window, and comparing it with thresholds."""

from collections.abc import Sequence
from fractions import Fraction

from streamminer.core.arrays import ItemNames, RaggedArray
from streamminer.core.patterns import Thresholds
from streamminer.pipeline import WindowMiner
from streamminer.snapshot import Rule


def count_itemsets(miner: WindowMiner, itemsets: Sequence[Sequence[str]]) -> list[int]:
    """Return the count of each of `itemsets` in the window of `miner`."""
    names = ItemNames(sorted(set().union(*itemsets)))
    rows = [[names.index_by_name[item] for item in itemset] for itemset in itemsets]
    return list(map(int, miner.count_sets(names, RaggedArray.from_lists(rows))))


def list_violations(rule: Rule, thresholds: Thresholds) -> list[str]:
    """Return a message for each of the `thresholds` that `rule` misses."""
    violations, min_count = [], thresholds.get_min_count(rule.transactions)
    if rule.count < min_count:
        violations.append(f"count is {rule.count:,} of {rule.transactions:,}, below {min_count:,}")
    if not rule.antecedent_count or not rule.consequent_count:
        return violations
    confidence = Fraction(rule.count, rule.antecedent_count)
    lift = confidence * rule.transactions / rule.consequent_count
    if confidence < thresholds.confidence:
        violations.append(
            f"confidence is {_round_distinctly(confidence, thresholds.confidence)}, "
            f"below {float(thresholds.confidence):g}"
        )
    if lift <= thresholds.lift:
        violations.append(
            f"lift is {_round_distinctly(lift, thresholds.lift)}, "
            f"not above {float(thresholds.lift):g}"
        )
    return violations


def _round_distinctly(value: Fraction, threshold: Fraction) -> float:
    """Round `value` to two decimals, or to as many as keep it below `threshold`."""
    roundings = (round(value, digits) for digits in range(2, 17))
    return float(next((rounded for rounded in roundings if rounded < threshold), value))
