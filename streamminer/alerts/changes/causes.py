"""Deciding which rule changes have a common cause, and which rule leads their incident."""

import math

import numpy as np

from streamminer.alerts.changes.scan import SUPPORT_FACTOR, ChangePoints
from streamminer.alerts.changes.tracked_rules import CumulativeCounts, TrackedRules
from streamminer.core.arrays import BoolArray, FloatArray, Int64Array, kernel

_CONFIRMATION_Z_SCORE = 3.0
"""The z-score at which a rule counts as changed, given that another change is already proved."""
_DETECTION_Z_SCORE = 4.5
"""The z-score at which a change would open an incident of its own."""
_PAIR_BATCH_SIZE = 2**17
"""The maximum number of (change, leader) pairs that are evaluated at once."""


def find_explained(
    tracked_rules: TrackedRules,
    changes: ChangePoints,
    leaders: Int64Array,
    pair_mask: BoolArray | bool = True,
    settled_blocks: Int64Array | int = 0,
) -> BoolArray:
    """Return whether each of `leaders` (columns) explains each of `changes` (rows).

    Only the pairs in `pair_mask` are tested. A leader explains a change if it changed at the same
    time, and the change disappears once the transactions with one or both of the leader's sides
    are excluded. A shared item is neither necessary (`thanks` follows `pay`) nor sufficient
    (`home` occurs with everything).

    A leader does not explain a change that began after its entry in `settled_blocks`. Against a
    baseline that predates an incident the leader always differs, so only this condition
    distinguishes a delayed effect from a new cause among the same transactions.
    """
    history, counts = tracked_rules.history, tracked_rules.get_cumulative_counts()
    explained = np.full((changes.size, len(leaders)), pair_mask)
    stop_blocks = np.full(changes.size, history.stop_block)
    boundaries = np.column_stack([changes.start, changes.split, stop_blocks]) - history.first_block
    settled = np.full(len(leaders), settled_blocks - history.first_block)
    _filter_candidate_causes(
        counts, changes.rules, boundaries, changes.by_support, leaders, settled, explained
    )
    columns, rows = np.flatnonzero(explained.any(0)), np.flatnonzero(explained.any(1))
    if not len(columns):
        return explained
    batches = history.bitmap_cache.iter_bitmaps(tracked_rules.rows.take(leaders[columns]))
    covers = np.concatenate([bitmaps.compute_covers(rules) for _, rules, bitmaps in batches])
    chunk_size = max(_PAIR_BATCH_SIZE // len(columns), 1)
    for chunk in (rows[start : start + chunk_size] for start in range(0, len(rows), chunk_size)):
        chunk_rules = tracked_rules.rows.take(changes.rules[chunk])
        for batch, rules, bitmaps in history.bitmap_cache.iter_bitmaps(chunk_rules):
            pairs = explained[chunk[batch]].take(columns, 1)
            cover_counts = bitmaps.count_within(rules, covers, pairs, boundaries[chunk[batch]])
            pair_rows, pair_columns = pairs.nonzero()
            change = chunk[batch][pair_rows]
            explained[change, columns[pair_columns]] = _are_explained(
                counts,
                changes.rules[change],
                boundaries[change],
                changes.by_support[change],
                cover_counts,
            )
    return explained


def rank_change_points(tracked_rules: TrackedRules, changes: ChangePoints) -> ChangePoints:
    """Sort `changes` by their priority as a leader: shortest rule first, then greatest weight."""
    if changes.size < 2:
        return changes
    lengths = tracked_rules.rows.get_lengths()[changes.rules]
    return changes.take(np.lexsort((-_compute_weights(tracked_rules, changes), lengths)))


def _compute_weights(tracked_rules: TrackedRules, changes: ChangePoints) -> FloatArray:
    """Estimate the fraction of transactions that each change affects. A loss weighs threefold.

    So `cart → pay` outweighs `pay → cart`, whose confidence is unchanged, and `home → pay`, whose
    antecedent is uninformative. If the antecedent's own support changed by `SUPPORT_FACTOR`, the
    weight is what the antecedent adds to the probability of the consequent.
    """
    before, after = changes.before, changes.after
    old_rate, new_rate = (counts.antecedent / counts.transactions for counts in (before, after))
    old_confidence, new_confidence = before.compute_rate(False), after.compute_rate(False)
    gain = after.compute_rate(True) - before.compute_rate(True)
    affected = np.minimum(np.abs(new_confidence - old_confidence) * new_rate, np.abs(gain))
    weights: FloatArray = affected * (1 - new_rate) * np.where(gain < 0, 3, 1)
    shifted = np.flatnonzero(
        (new_rate > SUPPORT_FACTOR * old_rate) | (old_rate > SUPPORT_FACTOR * new_rate)
    )
    confidence = np.where(gain > 0, new_confidence, old_confidence)[shifted]
    consequent_supports = tracked_rules.compute_consequent_supports(changes.rules[shifted])
    excess = np.maximum(confidence - consequent_supports, 0)
    weights[shifted] = (
        excess * np.abs(new_rate - old_rate)[shifted] * np.where(gain > 0, 2, 0.1)[shifted]
    )
    # Of a rule and its reverse, the one with the more frequent antecedent leads.
    weights[shifted] *= 1 + np.maximum(new_rate, old_rate)[shifted]
    return weights


@kernel
def _get_counts(
    counts: CumulativeCounts, rule: int, start: int, stop: int, by_support: bool
) -> tuple[int, int]:
    """Return the successes and trials of `rule` in the blocks from `start` to `stop`."""
    joint, antecedent, transactions = counts
    trials = (
        transactions[stop] - transactions[start]
        if by_support
        else antecedent[stop, rule] - antecedent[start, rule]
    )
    return joint[stop, rule] - joint[start, rule], trials


@kernel
def _compute_z_score(old_hits: int, old_trials: int, new_hits: int, new_trials: int) -> float:
    """Return the absolute two-proportion z-score, or 0 if a sample has no trials."""
    hits, trials = old_hits + new_hits, float(old_trials + new_trials)
    variance = hits * (trials - hits) * old_trials * new_trials / max(trials, 1.0)
    difference = new_hits * float(old_trials) - old_hits * float(new_trials)
    return abs(difference) / math.sqrt(max(variance, 1e-9))


@kernel
def _compute_rule_z_score(
    counts: CumulativeCounts, rule: int, start: int, split: int, by_support: bool
) -> float:
    """Compare `rule` in the blocks from `start` to `split` with all later blocks."""
    old_hits, old_trials = _get_counts(counts, rule, start, split, by_support)
    stop = len(counts.transactions) - 1
    new_hits, new_trials = _get_counts(counts, rule, split, stop, by_support)
    return _compute_z_score(old_hits, old_trials, new_hits, new_trials)


@kernel
def _has_changed(counts: CumulativeCounts, rule: int, start: int, split: int) -> bool:
    """Return whether the confidence or the support of `rule` changed at block `split`."""
    for measure in range(2):
        if _compute_rule_z_score(counts, rule, start, split, measure > 0) >= _CONFIRMATION_Z_SCORE:
            return True
    return False


@kernel
def _filter_candidate_causes(
    counts: CumulativeCounts,
    rules: Int64Array,
    boundaries: Int64Array,
    by_support: BoolArray,
    leaders: Int64Array,
    settled_blocks: Int64Array,
    pair_mask: BoolArray,
) -> None:
    """Clear `pair_mask[change, leader]` unless the leader changed at the same time.

    `boundaries[change]` holds the start, split and stop block of the change in `rules[change]`.
    """
    for change, rule in enumerate(rules):
        start, split = boundaries[change, 0], boundaries[change, 1]
        for column, leader in enumerate(leaders):
            is_candidate = pair_mask[change, column] and _has_changed(counts, leader, start, split)
            settled = min(max(start, settled_blocks[column]), split)
            if (
                is_candidate
                and _compute_rule_z_score(counts, rule, settled, split, by_support[change])
                >= _DETECTION_Z_SCORE
            ):
                is_candidate = _has_changed(counts, leader, settled, split)
            pair_mask[change, column] = is_candidate


@kernel
def _are_explained(
    counts: CumulativeCounts,
    rules: Int64Array,
    boundaries: Int64Array,
    by_support: BoolArray,
    cover_counts: Int64Array,
) -> BoolArray:
    """Return whether each change disappears when one of its leader's covers is excluded.

    Each array has one row per pair. `cover_counts` is the result of `BlockBitmaps.count_within`.
    """
    explained, transactions = np.zeros(len(rules), np.bool_), counts.transactions
    for pair, rule in enumerate(rules):
        start, split, stop = boundaries[pair, 0], boundaries[pair, 1], boundaries[pair, 2]
        all_old_hits, all_old_trials = _get_counts(counts, rule, start, split, by_support[pair])
        all_new_hits, all_new_trials = _get_counts(counts, rule, split, stop, by_support[pair])
        change = all_new_hits / all_new_trials - all_old_hits / all_old_trials
        trial_field = 1 + by_support[pair]
        old_size = transactions[split] - transactions[start]
        new_size = transactions[stop] - transactions[split]
        for cover in range(cover_counts.shape[1]):
            before, after = cover_counts[pair, cover, 0], cover_counts[pair, cover, 1]
            old_hits, old_trials = all_old_hits - before[0], all_old_trials - before[trial_field]
            new_hits, new_trials = all_new_hits - after[0], all_new_trials - after[trial_field]
            residual = (new_hits / max(new_trials, 1) - old_hits / max(old_trials, 1)) / change
            # An unrelated cover leaves the same fraction of the change as of the transactions.
            uncovered = min((old_size - before[2]) / old_size, (new_size - after[2]) / new_size)
            trial_fraction = min(old_trials / all_old_trials, new_trials / all_new_trials)
            z_score = _compute_z_score(old_hits, old_trials, new_hits, new_trials)
            limit = 1 / 4 if residual >= 0.5 and z_score >= _CONFIRMATION_Z_SCORE else 2 / 3
            explained[pair] |= uncovered > 0 and residual * trial_fraction < limit * uncovered
    return explained
