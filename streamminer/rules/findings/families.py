"""Selecting distinct families of items, from the strongest pair or triple down."""

import math
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import FloatArray, Int32Array, Int64Array, inline_kernel, kernel
from streamminer.rules.findings import scores
from streamminer.rules.findings.items import compute_critical_score, compute_log_tests
from streamminer.rules.findings.pairs import list_candidate_pairs
from streamminer.rules.findings.rates import score_rates
from streamminer.rules.findings.results import Association
from streamminer.rules.findings.search import HYSTERESIS, Search, SearchResult
from streamminer.rules.findings.triples import find_triples

RELATED_RATIO = 0.5
"""An item is related to a member if their φ coefficient is this ratio of the seed's, or more."""


class _Family(NamedTuple):
    members: list[int]
    seed_size: int
    score: float
    previous_rule_size: int
    previous_members: list[int]


def find_families(search: Search, draws: tuple[FloatArray, FloatArray]) -> SearchResult:
    """Grow a family from each seed that is no duplicate of a stronger family.

    `draws` is the result of `estimate_draws`.
    """
    items, total = search.items, search.transaction_count
    pairs = search.source.count_subsets(items.ids, 2)
    row_count = scores.SHARED_PROFILE_COUNT + len(items.ids)
    profiles = np.empty((row_count, len(draws[0]) + 2)), np.zeros(row_count, np.bool_)
    model = scores.PairModel(total, items.counts, *pairs, *draws, *profiles)
    previous = _index_previous(search)
    seeds, seed_scores, priorities = _rank_seeds(search, model, list(previous))

    critical, counts = compute_critical_score(search.item_count, 2), items.counts
    members = np.full((min(search.limit, len(seeds)), scores.MAX_FAMILY_SIZE), -1)
    families: list[_Family] = []
    index, last_index, member_count = -1, -1, math.inf
    for rank in range(len(members)):
        index = _find_next_seed(seeds, index + 1, members, rank, counts, *pairs, total)
        if index == len(seeds):
            break
        seed, last_index = tuple(seeds[index].tolist()), index
        size = seed_size = 2 if seed[2] < 0 else 3
        start, rule_size = previous.get(seed) or (_orient_seed(seed[:size], counts), 0)
        start = start if seed_size == 2 else start[:3]
        members[rank, : len(start)] = start
        if seed_size == 2:
            size, bound = scores.grow_family(
                model,
                members,
                rank,
                len(start),
                items.lineage_keys,
                items.fields,
                search.min_count,
                critical,
            )
            member_count = min(member_count, bound)
        family = members[rank, :size].tolist()
        families.append(_Family(family, seed_size, seed_scores.item(index), rule_size, start))
    priority = priorities.item(last_index) if families else 0.0
    return SearchResult(_choose_rules(search, families), priority, member_count)


def _rank_seeds(
    search: Search, model: scores.PairModel, previous: list[tuple[int, ...]]
) -> tuple[Int64Array, FloatArray, FloatArray]:
    """Return the significant pairs and triples, their scores and their priorities, highest first.

    The result has all seeds without a tautology whose priority is `min_score * HYSTERESIS` or more,
    and all significant ones if `min_score` is the critical score.
    """
    items, source, min_score = search.items, search.source, search.min_score
    is_complete = min_score <= compute_critical_score(search.item_count, 2)
    new_score = min_score if is_complete else min_score * HYSTERESIS  # For a seed that is new.
    table = items.counts, model.slots, model.cells, source.get_pair_bounds()
    pairs = list_candidate_pairs(*table, search.transaction_count, search.min_count, new_score)
    pair_scores = scores.score_pairs(model, pairs, new_score)[0]
    is_strong = pair_scores >= new_score
    old_pairs = np.array([seed for seed in previous if seed[2] < 0], np.int64).reshape(-1, 3)
    old_scores = scores.score_pairs(model, old_pairs, min_score)[0]
    is_missing = (old_scores >= min_score) & (old_scores < new_score)
    if is_missing.any():
        old_slots = np.sort(model.slots[old_pairs[:, :2]])
        is_missing &= model.cells[old_slots[:, 0], old_slots[:, 1]] >= search.min_count
    has_old_triples = len(old_pairs) < len(previous)
    triple_score = max(
        min_score if has_old_triples else new_score, compute_critical_score(search.item_count, 3)
    )
    triples, triple_scores = find_triples(source, items, model, search.min_count, triple_score)
    seeds = np.concatenate([pairs[is_strong], old_pairs[is_missing], triples])
    values = np.concatenate([pair_scores[is_strong], old_scores[is_missing], triple_scores])
    if items.has_tautologies:
        is_invalid = items.is_tautology(seeds, seeds[:, [1, 2, 0]])
        is_valid = ~np.where(seeds[:, 2] < 0, is_invalid[:, 0], is_invalid.any(axis=1))
        seeds, values = seeds[is_valid], values[is_valid]
    priorities = _prioritize_seeds(seeds, values, np.array([*previous, (0, 0, 0)]), HYSTERESIS)
    order = np.lexsort((*seeds.T[::-1], -priorities))
    return seeds[order], values[order], priorities[order]


def _index_previous(search: Search) -> dict[tuple[int, ...], tuple[list[int], int]]:
    """Map the seed of each previous finding to its members and its rule size."""
    previous: dict[tuple[int, ...], tuple[list[int], int]] = {}
    names = chain.from_iterable(key.members for key in search.previous)
    indices, end = search.items.get_indices(names).tolist(), 0
    for key in search.previous:
        start, end = end, end + len(key.members)
        seed = sorted(indices[start : start + key.seed_size])
        if seed[0] >= 0:
            previous[(*seed, -1)[:3]] = [i for i in indices[start:end] if i >= 0], key.rule_size
    return previous


def _orient_seed(seed: tuple[int, ...], counts: Int64Array) -> list[int]:
    """Order a seed by count. The rule to its most frequent item has the highest confidence."""
    return sorted(seed, key=counts.__getitem__)


def _choose_rules(search: Search, families: list[_Family]) -> list[Association]:
    """Cut each family to the prefix that has `min_count`, and choose the strongest prefix rule."""
    items, total = search.items, search.transaction_count
    all_members = np.array([item for family in families for item in family.members], np.int64)
    ids, item_counts = items.ids[all_members].tolist(), items.counts[all_members].tolist()
    bounds = list(pairwise(accumulate((len(family.members) for family in families), initial=0)))
    prefixes = [
        tuple(ids[start:end]) for start, stop in bounds for end in range(start + 2, stop + 1)
    ]
    joint = search.source.count_itemsets(prefixes).tolist()
    first: list[int] = []
    second: list[int] = []
    for start, stop in bounds:
        first += [item_counts[start], *joint[len(first) : len(first) + stop - start - 2]]
        second += item_counts[start + 1 : stop]
    strengths = score_rates(np.array([joint, first, second], np.int64), total).tolist()

    associations, offset = [], -2  # The rule of `size` members is at `offset + size`.
    for members, seed_size, score, previous_size, previous_members in families:
        size, rule_size, best = len(members), seed_size, -math.inf
        if seed_size == 2:
            # A known family takes in an item only with a margin, so that it does not oscillate.
            while size > 2 and joint[offset + size] < search.min_count * (
                2 if previous_size and members[size - 1] not in previous_members else 1
            ):
                size -= 1
            for candidate in range(2, size + 1):
                value = strengths[offset + candidate]
                value -= compute_log_tests(search.item_count, candidate)
                value *= HYSTERESIS if candidate == previous_size else 1
                if value > best:
                    rule_size, best = candidate, value
        index = offset + rule_size
        counts = joint[index], first[index], second[index]
        associations.append(Association(members[:size], seed_size, rule_size, counts, score))
        offset += len(members) - 1
    return associations


@kernel
def _prioritize_seeds(
    seeds: Int64Array, values: FloatArray, previous: Int64Array, factor: float
) -> FloatArray:
    """Return the scores, multiplied by `factor` for the seeds that are rows of `previous`."""
    priorities = values.copy()
    for index in range(len(seeds)):
        for a, b, c in previous:
            if seeds[index, 0] == a and seeds[index, 1] == b and seeds[index, 2] == c:
                priorities[index] *= factor
    return priorities


@inline_kernel
def _compute_phi(
    counts: Int64Array, slots: Int64Array, cells: Int32Array, total: int, a: int, b: int
) -> float:
    joint = cells[min(slots[a], slots[b]), max(slots[a], slots[b])]
    variance = float(counts[a] * (total - counts[a])) * (counts[b] * (total - counts[b]))
    return float((joint * total - counts[a] * counts[b]) / math.sqrt(variance))


@kernel
def _find_next_seed(
    seeds: Int64Array,
    start: int,
    families: Int64Array,
    family_count: int,
    counts: Int64Array,
    slots: Int64Array,
    cells: Int32Array,
    total: int,
) -> int:
    """Return the index of the first seed from `start` that duplicates none of the families.

    A seed duplicates a family if it shares two items with it. A pair also does if each of its
    items is a member, or is related to more than half of the members. Rows are padded with -1.
    """
    for index in range(start, len(seeds)):
        a, b, c = seeds[index, 0], seeds[index, 1], seeds[index, 2]
        min_phi = RELATED_RATIO * _compute_phi(counts, slots, cells, total, a, b)
        for family in families[:family_count]:
            size = related_a = related_b = 0
            has_a = has_b = has_c = False
            while size < len(family) and family[size] >= 0:
                member = family[size]
                has_a, has_b, has_c = (
                    has_a or member == a,
                    has_b or member == b,
                    has_c or member == c,
                )
                related_a += _compute_phi(counts, slots, cells, total, a, member) >= min_phi
                related_b += _compute_phi(counts, slots, cells, total, b, member) >= min_phi
                size += 1
            if int(has_a) + int(has_b) + int(has_c) > 1:
                break
            if c < 0 and (has_a or 2 * related_a > size) and (has_b or 2 * related_b > size):
                break
        else:
            return index
    return len(seeds)
