"""The distributions of items around a context, counted on demand and cached.

A context is one item or two. Its distribution is counted from the occurrence index, and stays
cached until a transaction that contains the context enters or leaves the window. All sums are
integers, so they depend neither on ids nor on the order of a basket's items.
"""

import heapq
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    inline_kernel,
    kernel,
    to_int64,
)
from streamminer.rules.prediction.features import (
    BACKWARD,
    BASKET,
    BASKET_PAIR,
    COUNT_LEVEL_COUNT,
    COUNT_THRESHOLDS,
    FORWARD,
    MAX_LAG,
    NEXT,
    NEXT_AFTER_PAIR,
    PROBABILITY_SCALE,
    REVISIT,
    SUPPORT_LEVEL_COUNT,
    UNKNOWN_ITEM,
)
from streamminer.rules.prediction.occurrence_index import SEPARATOR, Occurrences

MAX_DISTANCE = 10
"""Clicks further apart than this are not counted together."""
MAX_OCCURRENCES = 8_192
"""A distribution is counted from at most this many of an item's latest occurrences."""
MAX_BASKET_ENTRIES = 2**18
"""Counting stops after the basket that brings the number of items read to this limit."""
MAX_DISTRIBUTION_SIZE = 128
"""A distribution keeps at most this many of its most probable items."""
MAX_BASKET_CONTEXTS = 16
"""A basket is represented by at most this many of its rarest items."""
MAX_REVISIT_LAG = 100

_CLICK_WEIGHT = 2_520  # Divisible by every distance.
_BASKET_WEIGHT = 2**16
_MAX_TERMS = max(MAX_BASKET_CONTEXTS + 1, 2 * MAX_LAG + 4) * MAX_DISTRIBUTION_SIZE + MAX_REVISIT_LAG
_SLOT = np.dtype([(name, np.int64) for name in ("key", "version", "support", "size")])
_SLOT_COUNT = 2**14
_MIN_COSTLY_COUNT = 16


class DistributionCache(NamedTuple):
    """A direct-mapped cache. Slot `s` holds `slots[s]["size"]` items and their probabilities."""

    slots: np.ndarray
    items: Int32Array
    probabilities: Int32Array
    sums: Int64Array
    """Scratch space by item id, all zero between calls."""
    touched: Int32Array
    """Scratch space for the ids whose sums are not zero."""


def create_cache(item_capacity: int) -> DistributionCache:
    """Return an empty cache for ids below `item_capacity`."""
    slot_count = min(_SLOT_COUNT, 64 << item_capacity.bit_length())
    return DistributionCache(
        np.zeros(slot_count, _SLOT),
        np.empty((slot_count, MAX_DISTRIBUTION_SIZE), np.int32),
        np.empty((slot_count, MAX_DISTRIBUTION_SIZE), np.int32),
        np.zeros(item_capacity, np.int64),
        np.empty(item_capacity + 1, np.int32),
    )


@inline_kernel
def _add_weight(
    sums: Int64Array, touched: Int32Array, touched_count: int, item: int, weight: int
) -> int:
    touched[touched_count] = item
    touched_count += to_int64(sums[item] == 0)
    sums[item] += weight
    return touched_count


@kernel
def _count_clicks(
    occurrences: Occurrences,
    sums: Int64Array,
    touched: Int32Array,
    kind: int,
    item: int,
    previous: int,
) -> tuple[int, int]:
    """Add up the clicks near `item`. Return the number of distinct items, and the support."""
    items, gaps, heads, counts, _, _ = occurrences
    step = -1 if kind == BACKWARD else 1
    max_distance = MAX_DISTANCE if kind in (FORWARD, BACKWARD) else 1
    # A pair is found from the shorter of its two lists.
    shift = to_int64(kind == NEXT_AFTER_PAIR and counts[previous] < counts[item])
    scanned_item = previous if shift else item
    link, touched_count, support = heads[scanned_item], 0, 0
    for _ in range(min(counts[scanned_item], MAX_OCCURRENCES)):
        position, link = link + shift, link - gaps[link]
        if kind == NEXT_AFTER_PAIR and (items[position] != item or items[position - 1] != previous):
            continue
        support += to_int64(items[position + step] != SEPARATOR)
        for distance in range(1, max_distance + 1):
            other = items[position + step * distance]
            if other == SEPARATOR:
                break
            if distance > 1 or kind != FORWARD:
                weight = _CLICK_WEIGHT // distance
                touched_count = _add_weight(sums, touched, touched_count, other, weight)
    return touched_count, support


@kernel
def _count_baskets(
    occurrences: Occurrences, sums: Int64Array, touched: Int32Array, item: int, partner: int
) -> tuple[int, int]:
    """Like `_count_clicks`, for the baskets with both `item` and `partner`, which may be equal."""
    items, gaps, heads, counts, _, _ = occurrences
    link, touched_count, support, entry_count = heads[item], 0, 0, 0
    for _ in range(min(counts[item], MAX_OCCURRENCES)):
        start, stop, link = link, link, link - gaps[link]
        while items[start - 1] != SEPARATOR:
            start -= 1
        has_partner, stop = False, start
        while items[stop] != SEPARATOR:
            has_partner |= items[stop] == partner
            stop += 1
        if has_partner and stop - start > 1 + (partner != item):
            support += 1
            weight = max(1, _BASKET_WEIGHT // (stop - start))
            for position in range(start, stop):
                other = items[position]
                if other != item and other != partner:
                    touched_count = _add_weight(sums, touched, touched_count, other, weight)
        entry_count += stop - start
        if entry_count >= MAX_BASKET_ENTRIES:
            break
    return touched_count, support


@inline_kernel
def _get_priority(value: int, name_hash: int) -> int:
    return value << 32 | name_hash & 0xFFFFFFFF


@kernel
def _store_distribution(
    cache: DistributionCache, slot: int, touched_count: int, name_hashes: Int64Array
) -> None:
    """Move the largest sums into `slot` as probabilities, and reset all sums."""
    sums, touched = cache.sums, cache.touched[:touched_count]
    total, cutoff, size = 0, 0, 0
    for item in touched:
        total += sums[item]
    if touched_count > MAX_DISTRIBUTION_SIZE:
        priorities, rank = (
            np.empty(touched_count, np.int64),
            touched_count - MAX_DISTRIBUTION_SIZE - 1,
        )
        for index, item in enumerate(touched):
            priorities[index] = _get_priority(sums[item], name_hashes[item])
        cutoff = np.partition(priorities, rank)[rank]
    for item in touched:
        if _get_priority(sums[item], name_hashes[item]) > cutoff:
            cache.items[slot, size] = item
            cache.probabilities[slot, size] = sums[item] * PROBABILITY_SCALE // total
            size += 1
        sums[item] = 0
    cache.slots[slot]["size"] = size


@kernel
def _load_distribution(
    occurrences: Occurrences, cache: DistributionCache, kind: int, item: int, partner: int
) -> int:
    """Return the slot of a context's current distribution, counting it first if necessary."""
    key = (to_int64(item) << 28 | partner) << 3 | kind
    # Pairs and rare items have their own half of the slots, and do not evict costlier entries.
    half = len(cache.slots) // 2
    slot = (3 * to_int64(item) + kind) % half
    if kind in (NEXT_AFTER_PAIR, BASKET_PAIR) or occurrences.counts[item] < _MIN_COSTLY_COUNT:
        slot = half + (40_503 * slot + 2 * to_int64(partner)) % half
    entry = cache.slots[slot]
    version = max(occurrences.versions[item], occurrences.versions[partner])
    if entry["key"] != key or entry["version"] != version:
        sums, touched = cache.sums, cache.touched
        if kind in (BASKET, BASKET_PAIR):
            touched_count, support = _count_baskets(occurrences, sums, touched, item, partner)
        else:
            touched_count, support = _count_clicks(occurrences, sums, touched, kind, item, partner)
        _store_distribution(cache, slot, touched_count, occurrences.name_hashes)
        entry["key"], entry["version"], entry["support"] = key, version, support
    return slot


@kernel
def _list_contexts(
    occurrences: Occurrences, query: Int32Array, ordered: bool
) -> list[tuple[int, int, int, int]]:
    """Return the kind, lag, item and partner of each distribution that applies to `query`."""
    contexts = [(0, 0, 0, 0) for _ in range(0)]
    if ordered:
        for lag in range(min(len(query), MAX_LAG + 1)):
            item = to_int64(query[-1 - lag])
            contexts.append((FORWARD, lag, item, item))
            contexts.append((BACKWARD, lag, item, item))
            if lag <= 1:
                contexts.append((NEXT, lag, item, item))
            if lag == 1:
                contexts.append((NEXT_AFTER_PAIR, 0, to_int64(query[-1]), item))
        return contexts
    counts, name_hashes = occurrences.counts, occurrences.name_hashes
    heap = [
        (counts[item], name_hashes[item], to_int64(item)) for item in query if item != UNKNOWN_ITEM
    ]
    heapq.heapify(heap)
    for rank in range(min(len(heap), MAX_BASKET_CONTEXTS)):
        item = heapq.heappop(heap)[2]
        contexts.append((BASKET, min(rank, MAX_LAG), item, item))
        if rank == 1:
            contexts.append((BASKET_PAIR, 0, contexts[0][2], item))
    return contexts


@inline_kernel
def _get_support_level(support: int) -> int:
    level = 0
    while support >= 4 and level < SUPPORT_LEVEL_COUNT - 1:
        support, level = support >> 2, level + 1
    return level


@inline_kernel
def _get_component(kind: int, lag: int, support_level: int) -> int:
    """Return the component of count level 0. Those of the higher count levels follow it."""
    return ((kind * (MAX_LAG + 1) + lag) * SUPPORT_LEVEL_COUNT + support_level) * COUNT_LEVEL_COUNT


@kernel
def collect_terms(
    occurrences: Occurrences, cache: DistributionCache, queries: RaggedArray, ordered: bool
) -> tuple[Int64Array, Int32Array, Int32Array, Int32Array]:
    """Return the fields of `Terms`. Ids of `queries` that have count 0 become `UNKNOWN_ITEM`."""
    for index, query_item in enumerate(queries.values):
        if query_item != UNKNOWN_ITEM and occurrences.counts[query_item] == 0:
            queries.values[index] = UNKNOWN_ITEM
    offsets = np.zeros(len(queries.offsets), np.int64)
    capacity, size = (len(offsets) - 1) * _MAX_TERMS, 0
    items, components = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    values = np.empty(capacity, np.int32)
    for row in range(len(offsets) - 1):
        query = queries.values[queries.offsets[row] : queries.offsets[row + 1]]
        for kind, lag, item, partner in _list_contexts(occurrences, query, ordered):
            if item == UNKNOWN_ITEM or partner == UNKNOWN_ITEM:
                continue
            slot = _load_distribution(occurrences, cache, kind, item, partner)
            level = _get_support_level(cache.slots[slot]["support"])
            component, unit = _get_component(kind, lag, level), PROBABILITY_SCALE / (2 * 4**level)
            low, high = to_int64(COUNT_THRESHOLDS[0] * unit), to_int64(COUNT_THRESHOLDS[1] * unit)
            for index in range(cache.slots[slot]["size"]):
                value = cache.probabilities[slot, index]
                items[size], values[size] = cache.items[slot, index], value
                components[size] = component + to_int64(value > low) + to_int64(value > high)
                size += 1
        for lag in range(min(len(query), MAX_REVISIT_LAG) if ordered else 0):
            if query[-1 - lag] != UNKNOWN_ITEM:
                items[size], values[size] = query[-1 - lag], PROBABILITY_SCALE // (lag + 1)
                components[size] = _get_component(REVISIT, min(lag, MAX_LAG), 0)
                size += 1
        offsets[row + 1] = size
    return offsets, items, components, values
