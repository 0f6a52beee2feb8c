"""Comparing the rules of two snapshots."""

import numpy as np
import polars as pl

from streamminer.alerts.changes.evidence import RuleCountArrays, compute_p_values
from streamminer.core.arrays import BoolArray, FloatArray, Int64Array, RaggedArray, compute_offsets
from streamminer.core.patterns import SupersetIndex
from streamminer.snapshot import Snapshot

_SIDES = ("antecedent", "consequent")


def compare_snapshots(before: Snapshot, after: Snapshot, min_change: float) -> pl.DataFrame:
    """Return the rules that only one snapshot lists, or whose confidence moved by `min_change`.

    The columns are the fields of `Change`, and rows are sorted by `p_value`. A measure is null
    where the rule is not frequent. `p_value` is corrected for the number of rules. It is 1 for a
    rule that only crossed a threshold, and null if a snapshot lacks the closed itemsets to test it.
    """
    old_rules, new_rules = (
        snapshot.rules.to_polars().select(*_SIDES).with_row_index() for snapshot in (before, after)
    )
    rules = old_rules.join(new_rules, _SIDES, "full", coalesce=True).sort(_SIDES)
    old, was_listed = _get_rule_counts(before, rules, rules["index"])
    new, is_listed = _get_rule_counts(after, rules, rules["index_right"])
    was_infrequent, is_infrequent = old.joint == 0, new.joint == 0
    is_exact = ~was_infrequent & ~is_infrequent
    bounds = _compute_upper_bounds(old, before), _compute_upper_bounds(new, after)
    confidence_gain, support_gain = (
        bounds[1].compute_rate(by_support) - bounds[0].compute_rate(by_support)
        for by_support in (False, True)
    )
    increased = np.where(is_exact, confidence_gain > 0, was_infrequent)
    changed = np.where(increased, confidence_gain, -confidence_gain) >= min_change - 1e-12
    changed &= (confidence_gain != 0) & (old.antecedent > 0) & (new.antecedent > 0)
    p_values = np.minimum(
        np.where(changed, compute_p_values(*bounds, False), 1),
        np.where(~is_exact & ((support_gain > 0) == increased), compute_p_values(*bounds, True), 1),
    )
    p_values = np.minimum(p_values * 2 * len(rules), 1)
    p_values[(was_infrequent & (not before.closed)) | (is_infrequent & (not after.closed))] = np.nan
    listed_once = was_listed != is_listed
    crossed_threshold = listed_once & (~changed | (increased == is_listed))
    kinds = np.array(["weakened", "strengthened", "vanished", "appeared"])
    frame = rules.select(
        pl.Series("kind", kinds[np.where(crossed_threshold, 2 + is_listed, increased)], pl.String),
        *_SIDES,
        pl.Series("before", _compute_known_rates(old, False)),
        pl.Series("after", _compute_known_rates(new, False)),
        pl.Series("p_value", p_values),
        pl.Series("support_before", _compute_known_rates(old, True)),
        pl.Series("support_after", _compute_known_rates(new, True)),
    )
    length = pl.col("antecedent").list.len() + pl.col("consequent").list.len()
    differences = frame.fill_nan(None).filter(pl.Series(listed_once | changed))
    return differences.sort("p_value", length, nulls_last=True, maintain_order=True)


def _get_rule_counts(
    snapshot: Snapshot, rules: pl.DataFrame, indices: pl.Series
) -> tuple[RuleCountArrays, BoolArray]:
    """Return the counts of `rules` in `snapshot` (0 if unknown), and which rules it lists.

    `indices` has each rule's index in `snapshot.rules`, or null.
    """
    is_listed, table = indices.is_not_null().to_numpy(), snapshot.rules.table
    joint, antecedent = np.zeros((2, len(rules)), np.int64)
    rows = indices.drop_nulls().to_numpy()
    joint[is_listed], antecedent[is_listed] = table.counts[rows], table.antecedent_counts[rows]
    if snapshot.closed and len(snapshot.itemsets):
        unlisted = rules.filter(indices.is_null())
        itemsets = unlisted.select(pl.concat_list(_SIDES)).to_series()
        joint[~is_listed] = _look_up_counts(snapshot, itemsets)
        antecedent[~is_listed] = _look_up_counts(snapshot, unlisted["antecedent"])
    return RuleCountArrays(joint, antecedent, np.full(len(rules), snapshot.transactions)), is_listed


def _look_up_counts(snapshot: Snapshot, itemsets: pl.Series) -> Int64Array:
    """Return the counts of `itemsets` from the closed itemsets of `snapshot`; 0 if infrequent."""
    names = snapshot.itemsets.names
    items = itemsets.explode(empty_as_null=False, keep_nulls=False)
    # Unknown items share one extra id, which occurs in no closed itemset.
    ids = items.replace_strict(names.index_by_name, default=len(names), return_dtype=pl.Int32)
    rows = RaggedArray(compute_offsets(itemsets.list.len().to_numpy()), ids.to_numpy(writable=True))
    return SupersetIndex(snapshot.itemsets.table, len(names) + 1).get_counts(rows.sort_rows())


def _compute_upper_bounds(counts: RuleCountArrays, snapshot: Snapshot) -> RuleCountArrays:
    """Replace unknown `counts` with the largest count that is infrequent in `snapshot`."""
    max_count = min(snapshot.min_count - 1, snapshot.transactions)
    joint, antecedent = (np.where(column > 0, column, max_count) for column in counts[:2])
    return RuleCountArrays(joint, antecedent, counts.transactions)


def _compute_known_rates(counts: RuleCountArrays, by_support: bool) -> FloatArray:
    return np.where(counts.joint > 0, counts.compute_rate(by_support), np.nan)
