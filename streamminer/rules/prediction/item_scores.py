"""Turning a query's terms into a ranking, or into a training sample."""

import heapq
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    ByteArray,
    FloatArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    inline_kernel,
    kernel,
    to_int64,
)
from streamminer.rules.prediction.features import (
    CURRENT,
    FEATURE_COUNT,
    PROBABILITY_SCALE,
    SEEN,
    STATE_COUNT,
    UNKNOWN_ITEM,
    UNSEEN,
    Terms,
)


class Catalogue(NamedTuple):
    """The window's items by id. Popularity is component 0, so its feature is the item's state."""

    counts: Int64Array
    total_count: int
    name_hashes: Int64Array
    states: ByteArray
    """Scratch space, all `UNSEEN` between calls."""
    scores: FloatArray
    """Scratch space, all zero between calls."""


@inline_kernel
def _mark_query(
    states: ByteArray, counts: Int64Array, query: Int32Array, ordered: bool
) -> Int64Array:
    """Set the states of the items of `query`. Return the sum of their counts by state."""
    state_counts = np.zeros(STATE_COUNT, np.int64)
    for lag in range(len(query)):
        item = query[-1 - lag]
        if item != UNKNOWN_ITEM and states[item] == UNSEEN:
            states[item] = CURRENT if ordered and lag == 0 else SEEN
            state_counts[states[item]] += counts[item]
    return state_counts


@inline_kernel
def _unmark_query(states: ByteArray, query: Int32Array) -> None:
    for item in query:
        if item != UNKNOWN_ITEM:
            states[item] = UNSEEN


@kernel
def rank_items(
    catalogue: Catalogue,
    terms: Terms,
    weights: FloatArray,
    query: Int32Array,
    popular_items: Int32Array,
    k: int,
    include_seen: bool,
) -> tuple[Int32Array, FloatArray]:
    """Return the `k` best items for one query, and their probabilities, best first.

    `k` is at least 1. `popular_items` are the most frequent items, of which `k` suffice beyond
    those of `query`. Only `include_seen` makes the last item of `query` differ from the others.
    """
    counts, total_count, name_hashes, states, scores = catalogue
    state_counts = _mark_query(states, counts, query, include_seen)
    state_counts[UNSEEN] = total_count - state_counts.sum()
    scale, total = PROBABILITY_SCALE / total_count, 0.0
    for state in range(STATE_COUNT if include_seen else 1):
        total += weights[state] * state_counts[state] * scale

    # Each feature's values are added as integers, so `total` does not depend on the terms' order.
    masses, size = np.zeros(len(weights), np.int64), terms.offsets[1]
    for index in range(size):
        item = terms.items[index]
        if include_seen or states[item] == UNSEEN:
            feature = terms.components[index] * STATE_COUNT + states[item]
            scores[item] += weights[feature] * terms.values[index]
            masses[feature] += terms.values[index]
    for feature in range(len(weights)):
        if masses[feature]:
            total += weights[feature] * masses[feature]

    heap = [(0.0, 0, 0)] * k
    for candidates in (terms.items[:size], query, popular_items):
        for item in candidates:
            if item == UNKNOWN_ITEM or scores[item] < 0:
                continue
            score = scores[item] + weights[states[item]] * counts[item] * scale
            scores[item] = -1.0  # An item is a candidate only once.
            if score >= heap[0][0] and (include_seen or states[item] == UNSEEN):
                heapq.heappushpop(heap, (score, name_hashes[item], to_int64(item)))
    for candidates in (terms.items[:size], query, popular_items):
        for item in candidates:
            if item != UNKNOWN_ITEM:
                scores[item] = 0.0
    _unmark_query(states, query)

    while heap and heap[0][0] == 0:
        heapq.heappop(heap)
    items, probabilities = np.empty(len(heap), np.int32), np.empty(len(heap))
    for rank in range(len(heap) - 1, -1, -1):
        score, _, items[rank] = heapq.heappop(heap)
        probabilities[rank] = score / total
    return items, probabilities


@kernel
def sum_features(
    catalogue: Catalogue, terms: Terms, queries: RaggedArray, targets: Int32Array, ordered: bool
) -> tuple[Int64Array, Int64Array, Int64Array, Int64Array]:
    """Return a sparse matrix of queries by features.

    Its arrays are the row lengths, the features, the sums over all items, and the targets' values.
    """
    counts, total_count, _, states, _ = catalogue
    masses, hits = np.zeros(FEATURE_COUNT, np.int64), np.zeros(FEATURE_COUNT, np.int64)
    lengths, size = np.zeros(len(targets), np.int64), 0
    entries = np.empty((3, terms.offsets[-1] + STATE_COUNT * len(targets)), np.int64)
    entry_features, entry_masses, entry_hits = entries[0], entries[1], entries[2]
    for row, target in enumerate(targets):
        query = queries.values[queries.offsets[row] : queries.offsets[row + 1]]
        state_counts = _mark_query(states, counts, query, ordered)
        state_counts[UNSEEN] = total_count - state_counts.sum()
        for state in range(STATE_COUNT if ordered else 1):
            masses[state] = state_counts[state] * PROBABILITY_SCALE // total_count
        hits[states[target]] = counts[target] * PROBABILITY_SCALE // total_count
        for index in range(terms.offsets[row], terms.offsets[row + 1]):
            item = terms.items[index]
            if ordered or states[item] == UNSEEN:
                feature = terms.components[index] * STATE_COUNT + states[item]
                masses[feature] += terms.values[index]
                if item == target:
                    hits[feature] += terms.values[index]
        _unmark_query(states, query)
        for feature in range(FEATURE_COUNT):
            if masses[feature]:
                entry_features[size], entry_masses[size] = feature, masses[feature]
                entry_hits[size], masses[feature], hits[feature] = hits[feature], 0, 0
                lengths[row] += 1
                size += 1
    return (
        lengths,
        entry_features[:size].copy(),
        entry_masses[:size].copy(),
        entry_hits[:size].copy(),
    )
