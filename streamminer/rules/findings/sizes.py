"""The distribution of transaction sizes, as numbers of independent draws of an item."""

import math

import numpy as np

from streamminer.core.arrays import FloatArray, Int64Array, kernel

MAX_DRAWS_PER_ITEM = 3.0
"""Without a bound, a transaction that has nearly every item would explain any association."""

_BUCKET_COUNT = 64
_FIT_ITERATIONS = 6


@kernel
def estimate_draws(
    size_counts: Int64Array, item_counts: Int64Array
) -> tuple[FloatArray, FloatArray]:
    """Return the draws and the share of each geometric bucket of non-empty transactions.

    Sizes are shifted so that their first percentile is at most 1: items that every transaction
    has, such as the values of fields, would otherwise hide the variation of the rest.
    """
    total = int(size_counts.sum())
    shift, smaller = -1, 0
    while 100 * smaller < total:
        shift += 1
        smaller += size_counts[shift]
    shift = max(shift - 1, 0)
    sums, counts = np.zeros(_BUCKET_COUNT), np.zeros(_BUCKET_COUNT)
    for size in range(1, len(size_counts)):
        if size_counts[size]:
            bucket = int(math.log2(max(size - shift, 1)) * 2)
            sums[bucket] += size * size_counts[size]
            counts[bucket] += size_counts[size]
    sizes, shares = _average_buckets(sums, counts)
    shares /= total
    supports, item_numbers = _group_supports(item_counts, total)
    draws = _fit_draws(sizes, shares, supports, item_numbers)
    scale = math.inf
    for bucket, size in enumerate(sizes):
        scale = min(scale, draws[bucket] / size)
    for bucket, size in enumerate(sizes):
        draws[bucket] = max(size - shift, 1) * min(draws[bucket] / size / scale, MAX_DRAWS_PER_ITEM)
    return draws, shares


@kernel
def _average_buckets(sums: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the count of each non-empty bucket, overwriting the arguments."""
    length = 0
    for bucket, count in enumerate(counts):
        if count:
            sums[length], counts[length] = sums[bucket] / count, count
            length += 1
    return sums[:length], counts[:length]


@kernel
def _group_supports(item_counts: Int64Array, total: int) -> tuple[FloatArray, FloatArray]:
    """Return the mean support and the number of items per geometric bucket, from 1/256 up."""
    sums, counts = np.zeros(_BUCKET_COUNT), np.zeros(_BUCKET_COUNT)
    for count in item_counts:
        if 256 * count >= total:
            bucket = int(math.log2(total / count))
            sums[bucket] += count
            counts[bucket] += 1
    supports, item_numbers = _average_buckets(sums, counts)
    supports /= total
    return supports, item_numbers


@kernel
def _fit_draws(
    sizes: FloatArray, shares: FloatArray, supports: FloatArray, item_numbers: FloatArray
) -> FloatArray:
    """Return draws, up to a factor, that leave `sizes` distinct items once repeats are merged.

    Iterative proportional fitting of `P(item in transaction) = 1 - exp(-rate * draws)`. The items
    that are not in `supports` are too rare to repeat.
    """
    mean_size = (sizes * shares).sum()
    rare_support = max(mean_size - (supports * item_numbers).sum(), 0.0)
    draws, rates = sizes / mean_size, supports.copy()
    for _ in range(_FIT_ITERATIONS):
        distinct = draws * (rare_support / (draws * shares).sum())
        for group, support in enumerate(supports):
            fitted = 0.0
            for bucket, share in enumerate(shares):
                fitted += share * (1 - math.exp(-rates[group] * draws[bucket]))
            rates[group] *= support / fitted
            for bucket in range(len(sizes)):
                presence = 1 - math.exp(-rates[group] * draws[bucket])
                distinct[bucket] += item_numbers[group] * presence
        for bucket, size in enumerate(sizes):
            draws[bucket] *= size / distinct[bucket]
    return draws
