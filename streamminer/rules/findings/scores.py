"""Scoring 2×2 tables, and pairs of items against what transaction sizes alone explain.

A score is the log-likelihood ratio (half the G statistic) of a table against a null odds ratio
with the same margins. Its p-value is about `exp(-score)` or less.

If transactions vary in size, all items co-occur more often than independence predicts. The null
model of a pair is therefore that a transaction is a number of independent draws of an item.
"""

import math
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    FloatArray,
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
)

MIN_ODDS_RATIO = 1.25
"""The null odds ratio of a pair is this, times the size model's to the power 1.25, as a margin."""

MEMBER_RATIO = 1 / 3
"""A member's excess count with each other member is at least this ratio of the seed pair's."""

PREVIOUS_MEMBER_RATIO = 1 / 5
"""`MEMBER_RATIO` for an item that was a member at the previous checkpoint."""

MIN_SUPPORT_RATIO = 2 / 5
"""A member's own count is at least this ratio of the seed pair's, which bounds the search."""

MAX_FAMILY_SIZE = 32
SHARED_PROFILE_COUNT = 1024
"""Items with equal counts below this share a row of `PairModel.profiles`."""


class PairModel(NamedTuple):
    """The counts of items and pairs, and the distribution of transaction sizes."""

    transaction_count: int
    item_counts: Int64Array
    slots: Int64Array
    cells: Int32Array
    """With `slots`, the `SubsetCounts` of the pairs."""
    sizes: FloatArray
    size_shares: FloatArray
    """With `sizes`, the result of `estimate_draws`."""
    profiles: FloatArray
    """A cache by item: the probability of its absence per size, its presence, and its draw rate."""
    has_profile: BoolArray


@kernel
def _compute_presence(sizes: FloatArray, shares: FloatArray, rate: float) -> tuple[float, float]:
    """Return the share of transactions with an item drawn at `rate`, and its derivative."""
    presence, slope, log_miss = 0.0, 0.0, math.log1p(-rate)
    for bucket in range(len(sizes)):
        miss = math.exp(sizes[bucket] * log_miss)
        presence += shares[bucket] * (1 - miss)
        slope += shares[bucket] * sizes[bucket] * miss
    return presence, slope / (1 - rate)


@kernel
def _fit_draw_rate(sizes: FloatArray, shares: FloatArray, support: float) -> float:
    """Solve for an item's draw rate by Newton's method. Two rates add up to less than 1."""
    rate, max_rate = 0.0, 0.49
    for _ in range(50):
        presence, slope = _compute_presence(sizes, shares, rate)
        step = (support - presence) / slope
        rate = min(rate + step, max_rate)
        if rate == max_rate or step < 1e-3 * rate:
            break
    return rate


@inline_kernel
def _get_profile_row(count: int, item: int) -> int:
    return count if count < SHARED_PROFILE_COUNT else SHARED_PROFILE_COUNT + item


@kernel
def _load_profiles(model: PairModel, items: Int64Array) -> None:
    """Fill the missing rows of `model.profiles` for `items`, ignoring any -1."""
    total, counts, _, _, sizes, shares, profiles, has_profile = model
    for item in items.flat:
        row = _get_profile_row(counts[item], to_int64(item))
        if item >= 0 and not has_profile[row]:
            rate, presence = _fit_draw_rate(sizes, shares, counts[item] / total), 0.0
            for bucket in range(len(sizes)):
                profiles[row, bucket] = math.exp(sizes[bucket] * math.log1p(-rate))
                presence += shares[bucket] * (1 - profiles[row, bucket])
            profiles[row, -2], profiles[row, -1], has_profile[row] = presence, rate, True


@inline_kernel
def _compute_null_odds_ratio(
    sizes: FloatArray,
    shares: FloatArray,
    profiles: FloatArray,
    a: int,
    b: int,
    presence_a: float,
    presence_b: float,
) -> float:
    """Return the null odds ratio of the items with the rows `a` and `b` of `profiles`.

    Both are absent from `size` draws with the probability `absent_a * absent_b * (1 - x) ** size`.
    """
    rate_a, rate_b = profiles[a, -1], profiles[b, -1]
    x = rate_a * rate_b / ((1 - rate_a) * (1 - rate_b))
    log_factor, either = -x - x * x / 2 if x < 1e-4 else math.log1p(-x), 0.0
    for bucket in range(len(sizes)):
        t = sizes[bucket] * log_factor
        factor = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t / 24))) if t > -0.02 else math.exp(t)
        either += shares[bucket] * (1 - profiles[a, bucket] * profiles[b, bucket] * factor)
    discordant = max((either - presence_a) * (either - presence_b), 1e-300)
    odds_ratio = max((presence_a + presence_b - either) * (1 - either) / discordant, 1.0)
    return float(MIN_ODDS_RATIO * odds_ratio * math.sqrt(math.sqrt(odds_ratio)))


@inline_kernel
def _compute_expected(first: int, second: int, total: int, odds_ratio: float) -> float:
    """Return the joint count at which a table with these margins has `odds_ratio`."""
    linear = total + (first + second) * (odds_ratio - 1)
    product = odds_ratio * first * second
    root = math.sqrt(max(linear * linear - 4 * (odds_ratio - 1) * product, 0.0))
    if linear > 0:
        return 2 * product / (linear + root)
    return (linear - root) / (2 * (odds_ratio - 1))


@inline_kernel
def _score_cell(observed: int, expected: float) -> float:
    return observed * math.log(observed / max(expected, 1e-9)) if observed > 0 else 0.0


@kernel
def _score_table(joint: int, first: int, second: int, total: int, expected: float) -> float:
    """Return the score, negated if `joint` is below `expected`."""
    score = _score_cell(joint, expected)
    score += _score_cell(first - joint, first - expected) + _score_cell(
        second - joint, second - expected
    )
    score += _score_cell(total - first - second + joint, total - first - second + expected)
    return max(score, 0.0) if joint > expected else -max(score, 0.0)


@kernel
def score_triples(
    model: PairModel,
    triples: Int64Array,
    tables: Int64Array,
    nulls: FloatArray,
    signs: FloatArray,
    min_score: float,
) -> FloatArray:
    """Return each triple's weakest score over its pivots, or any value below `min_score`.

    Column `3 * row + pivot` of `tables` and `nulls` is the other two items' table given the pivot.
    If `signs[row]` is positive, the null is at least what the size model expects given the pivot.
    """
    _, counts, _, _, sizes, size_shares, profiles, _ = model
    scores, shares = np.full(len(triples), np.inf), size_shares.copy()
    for step in range(2 * len(nulls)):  # All triples without the size model, then with it.
        column, has_model = step % len(nulls), step >= len(nulls)
        row, pivot, null = column // 3, column % 3, nulls[column]
        if scores[row] < min_score or (has_model and signs[row] < 0):
            continue
        if has_model:
            _load_profiles(model, triples[row : row + 1])
            x, y, z = triples[row, pivot], triples[row, pivot - 1], triples[row, pivot - 2]
            if counts[y] > counts[z]:  # Rounding must not depend on the slots.
                y, z = z, y
            given, a, b = (
                _get_profile_row(counts[x], x),
                _get_profile_row(counts[y], y),
                _get_profile_row(counts[z], z),
            )
            presence_a = presence_b = 0.0
            for bucket in range(len(sizes)):
                shares[bucket] = (
                    size_shares[bucket] * (1 - profiles[given, bucket]) / profiles[given, -2]
                )
                presence_a += shares[bucket] * (1 - profiles[a, bucket])
                presence_b += shares[bucket] * (1 - profiles[b, bucket])
            null = max(
                null,
                _compute_null_odds_ratio(sizes, shares, profiles, a, b, presence_a, presence_b),
            )
        first, second, total = tables[1, column], tables[2, column], tables[3, column]
        expected = _compute_expected(first, second, total, null)
        score = _score_table(tables[0, column], first, second, total, expected)
        scores[row] = min(scores[row], score * signs[row] if max(first, second) < total else 0.0)
    return scores


@kernel
def score_pairs(
    model: PairModel, pairs: Int64Array, min_score: float
) -> tuple[FloatArray, FloatArray]:
    """Return the score and the excess count of each row `(low, high, -1)` of `pairs`.

    A score below `min_score` may be returned as 0.
    """
    _load_profiles(model, pairs)
    total, counts, slots, cells, sizes, shares, profiles, _ = model
    scores, excesses = np.zeros(len(pairs)), np.empty(len(pairs))
    for row in range(len(pairs)):
        low, high = pairs[row, 0], pairs[row, 1]
        joint, first, second = _get_pair_count(slots, cells, low, high), counts[low], counts[high]
        a, b = _get_profile_row(first, low), _get_profile_row(second, high)
        null = _compute_null_odds_ratio(
            sizes, shares, profiles, a, b, profiles[a, -2], profiles[b, -2]
        )
        expected = _compute_expected(first, second, total, null)
        excess = excesses[row] = joint - expected
        if excess > 0:
            # Pearson's terms bound the other three cells without their logarithms.
            others = (
                1 / (first - expected)
                + 1 / (second - expected)
                + 1 / (total - first - second + expected)
            )
            if (
                _score_cell(joint, expected) - excess + excess * excess * others
                >= 0.999 * min_score
            ):
                scores[row] = _score_table(joint, first, second, total, expected)
    return scores, excesses


@inline_kernel
def _get_pair_count(slots: Int64Array, cells: Int32Array, a: int, b: int) -> int:
    return to_int64(cells[to_uint64(min(slots[a], slots[b])), to_uint64(max(slots[a], slots[b]))])


@kernel
def grow_family(
    model: PairModel,
    families: Int64Array,
    rank: int,
    previous_count: int,
    lineage_keys: Int64Array,
    fields: Int32Array,
    min_count: int,
    min_score: float,
) -> tuple[int, float]:
    """Extend the pair `families[rank, :2]` in place. Return its size, and the members' count bound.

    A member is significantly and comparably associated with every other member. The row's items up
    to `previous_count` are tried first, and then the one whose weakest link is strongest. No two
    members are a tautology, or are both in an earlier row. Rows are padded with -1.
    """
    total, counts, slots, cells = (
        model.transaction_count,
        model.item_counts,
        model.slots,
        model.cells,
    )
    members, pairs = families[rank], np.full((len(slots), 3), -1)
    a, b = pairs[0, 0], pairs[0, 1] = min(members[0], members[1]), max(members[0], members[1])
    seed_excess = score_pairs(model, pairs[:1], 0.0)[1][0]
    min_support = MIN_SUPPORT_RATIO * _get_pair_count(slots, cells, a, b)
    priorities, is_excluded = np.full(len(slots), float(total)), np.zeros(len(slots), np.bool_)
    min_excesses = np.full(len(slots), MEMBER_RATIO * seed_excess)
    for index in range(2, previous_count):
        priorities[members[index]] += previous_count - index
        min_excesses[members[index]] = PREVIOUS_MEMBER_RATIO * seed_excess
    candidates, candidate_count, size, best = np.empty(len(slots), np.int64), 0, 0, 0
    for item in range(len(counts)):
        candidates[candidate_count] = item
        candidate_count += counts[item] >= min_support and item != a and item != b
    while size < len(members) and (size < 2 or candidate_count):
        if size >= 2:
            members[size] = best
        member, pair_count, size = members[size], 0, size + 1
        _exclude_partners(families[:rank], lineage_keys, member, is_excluded)
        for index in range(candidate_count):
            item = candidates[index]
            is_frequent = _get_pair_count(slots, cells, member, item) >= max(
                min_count, min_excesses[item]
            )
            if is_frequent and not (is_excluded[item] or fields[item] == fields[member] >= 0):
                pairs[pair_count, 0], pairs[pair_count, 1] = min(member, item), max(member, item)
                pair_count += 1
        scores, excesses = score_pairs(model, pairs[:pair_count], min_score / 3)
        candidate_count = 0
        for index in range(pair_count):
            item = pairs[index, 0] + pairs[index, 1] - member
            is_new = priorities[item] <= total
            if (
                scores[index] >= min_score / (1 if is_new else 3)
                and excesses[index] >= min_excesses[item]
            ):
                if is_new:
                    priorities[item] = min(priorities[item], excesses[index])
                if not candidate_count or priorities[item] > priorities[best]:
                    best = item
                candidates[candidate_count], candidate_count = item, candidate_count + 1
    members[size:] = -1
    return size, min_support


@kernel
def _exclude_partners(
    families: Int64Array, lineage_keys: Int64Array, member: int, is_excluded: BoolArray
) -> None:
    """Mark the ancestors and descendants of `member`, and the items of its `families`."""
    for key in lineage_keys:
        if member in (key >> 32, key & 0xFFFFFFFF):
            is_excluded[key >> 32] = is_excluded[key & 0xFFFFFFFF] = True
    for row in range(len(families)):
        has_member = False
        for column in range(families.shape[1]):
            has_member |= families[row, column] == member
        for column in range(families.shape[1] if has_member else 0):
            if families[row, column] >= 0:
                is_excluded[families[row, column]] = True
