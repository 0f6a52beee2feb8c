"""Learning the next-item model's weights from a block of the window.

The block's first three quarters are counted, and items of its last quarter are predicted. The
weights maximise the likelihood of those items, with a prior that matters only for small blocks.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    FloatArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    compute_offsets,
    get_row_range,
    kernel,
)
from streamminer.rules.prediction import features
from streamminer.rules.prediction.context_counts import (
    MAX_REVISIT_LAG,
    collect_terms,
    create_cache,
)
from streamminer.rules.prediction.features import UNKNOWN_ITEM, WEIGHT_SHAPE, Terms
from streamminer.rules.prediction.item_scores import Catalogue, sum_features
from streamminer.rules.prediction.occurrence_index import OccurrenceIndex

MIN_BLOCK_SIZE = 32
"""With fewer transactions in the block, the prior's weights are used."""
MAX_BLOCK_SIZE = 2**17
MAX_SAMPLE_COUNT = 32_768

_BATCH_SIZE = 128
_ITERATION_COUNT = 20
_PRIOR_STRENGTH = 2.0  # In predicted items per factor.


class _Samples(NamedTuple):
    """A sparse matrix of samples by features: the sums over all items, and the target's values."""

    offsets: Int64Array
    features: Int64Array
    masses: Int64Array
    hits: Int64Array


def select_training_block(fingerprints: Int64Array) -> range:
    """Return the transactions to learn from, given the window's `fingerprints`.

    The block ends at the lowest fingerprint of the window's newer half. So it depends on the
    window alone, and yet moves only about four times while the window is replaced once.
    """
    half = len(fingerprints) // 2
    if half < MIN_BLOCK_SIZE:
        return range(0)
    shift = half.bit_length() - 2  # Two significant bits keep the size steady in a time window.
    stop = half + int(fingerprints[half:].argmin()) + 1
    return range(stop - min(half >> shift << shift, MAX_BLOCK_SIZE), stop)


def fit_weights(block: RaggedArray, name_hashes: Int64Array, *, ordered: bool) -> FloatArray:
    """Return a weight for each feature, learned from the transactions of `block`."""
    factors = _create_prior_factors()
    batches = list(_generate_samples(block, name_hashes, ordered))
    if batches:
        lengths, *columns = map(np.concatenate, zip(*batches, strict=True))
        _maximise_posterior(_Samples(compute_offsets(lengths), *columns), factors)
    return _multiply_factors(factors)


def _create_prior_factors() -> list[FloatArray]:
    """Return each kind's factors by lag and state, by support level, and by count level."""
    kind_count, lag_count, support_level_count, count_level_count, state_count = WEIGHT_SHAPE
    by_lag = np.ones((kind_count, lag_count, 1, 1, state_count))
    by_lag[[features.POPULARITY, features.REVISIT]] *= 0.05
    by_lag[[features.FORWARD, features.BACKWARD]] *= 0.25
    by_lag[features.NEXT, 1:] *= 0.1
    by_lag[features.NEXT : features.BASKET] *= 0.5 ** np.arange(lag_count)[:, None, None, None]
    by_support = np.ones((kind_count, 1, support_level_count, 1, 1))
    supports = 2 * 4.0 ** np.arange(support_level_count)[:, None, None]
    by_support *= supports / (supports + 8)
    by_support[[features.POPULARITY, features.REVISIT]] = 1
    return [by_lag, by_support, np.ones((kind_count, 1, 1, count_level_count, 1))]


def _multiply_factors(factors: list[FloatArray]) -> FloatArray:
    by_lag, by_support, by_count = factors
    return (by_lag * by_support * by_count).ravel()


def _maximise_posterior(samples: _Samples, factors: list[FloatArray]) -> None:
    """Update `factors` in turn, by minorisation-maximisation.

    The prior of a factor's logarithm is logistic around its initial value. Its heavy tails let a
    site's weights differ from the initial ones by orders of magnitude.
    """
    priors = [factor.copy() for factor in factors]
    for _ in range(_ITERATION_COUNT):
        for factor, prior in zip(factors, priors, strict=True):
            axes = tuple(axis for axis, length in enumerate(factor.shape) if length == 1)
            observed, expected = (
                counts.reshape(WEIGHT_SHAPE).sum(axes, keepdims=True)
                for counts in _attribute_samples(samples, _multiply_factors(factors))
            )
            expected += 2 * _PRIOR_STRENGTH * factor / (factor + prior)
            factor *= (observed + _PRIOR_STRENGTH) / expected


@kernel
def _attribute_samples(samples: _Samples, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each feature's summed share of the targets' scores, and of all items' scores."""
    offsets, feature_indices, masses, hits = samples
    observed, expected = np.zeros(len(weights)), np.zeros(len(weights))
    for sample in range(len(offsets) - 1):
        score = total = 0.0
        for index in get_row_range(offsets, sample):
            score += weights[feature_indices[index]] * hits[index]
            total += weights[feature_indices[index]] * masses[index]
        if score > 0:
            inverse_score, inverse_total = 1 / score, 1 / total
            for index in get_row_range(offsets, sample):
                observed[feature_indices[index]] += hits[index] * inverse_score
                expected[feature_indices[index]] += masses[index] * inverse_total
    return observed * weights, expected * weights


def _generate_samples(
    block: RaggedArray, name_hashes: Int64Array, ordered: bool
) -> Iterator[tuple[Int64Array, Int64Array, Int64Array, Int64Array]]:
    """Yield batches of `_Samples`, with row lengths in place of offsets."""
    split = block.size * 3 // 4
    index = OccurrenceIndex(ordered=ordered)
    index.set_name_hashes(np.arange(len(name_hashes)), name_hashes)
    index.append(RaggedArray(block.offsets[: split + 1], block.values[: block.offsets[split]]))
    counts, capacity = index.occurrences.counts, len(name_hashes)
    cache = create_cache(capacity)
    catalogue = Catalogue(
        counts, index.occurrence_count, name_hashes, np.zeros(capacity, np.uint8), np.zeros(0)
    )
    held_out = block.take(np.arange(split, block.size))
    ids = np.where(counts[held_out.values] > 0, held_out.values, UNKNOWN_ITEM).astype(np.int32)
    starts, stops, targets = _select_samples(held_out, ids, name_hashes, ordered)
    for first, last in pairwise([*range(0, len(targets), _BATCH_SIZE), len(targets)]):
        queries = _build_queries(ids, starts[first:last], stops[first:last], targets[first:last])
        terms = Terms(*collect_terms(index.occurrences, cache, queries, ordered))
        yield sum_features(catalogue, terms, queries, ids[targets[first:last]], ordered)


def _select_samples(
    held_out: RaggedArray, ids: Int32Array, name_hashes: Int64Array, ordered: bool
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return the positions of each sample's query start, query end and target in `held_out`.

    A target is any click but a transaction's first, or one pseudorandom item of a basket.
    """
    owners = held_out.get_row_indices()
    if ordered:
        targets = np.flatnonzero(owners[1:] == owners[:-1]) + 1
        starts = np.maximum(held_out.offsets[owners[targets]], targets - MAX_REVISIT_LAG)
        stops = targets
    else:
        rows = np.flatnonzero(held_out.get_lengths() > 1)
        starts, stops = held_out.offsets[rows], held_out.offsets[rows + 1]
        targets = np.lexsort((name_hashes[held_out.values], owners))[
            starts + rows % (stops - starts)
        ]
    known = np.flatnonzero(ids[targets] != UNKNOWN_ITEM)
    count = min(len(known), MAX_SAMPLE_COUNT)
    chosen = known[np.arange(count) * len(known) // max(count, 1)]
    return starts[chosen], stops[chosen], targets[chosen]


def _build_queries(
    ids: Int32Array, starts: Int64Array, stops: Int64Array, targets: Int64Array
) -> RaggedArray:
    """Return the rows `ids[start:stop]`, each without the position of its target."""
    lengths = stops - starts
    offsets = compute_offsets(lengths)
    positions = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
    return RaggedArray(offsets, ids[positions]).filter_values(positions != targets.repeat(lengths))
