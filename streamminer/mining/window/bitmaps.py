"""Kernels that count itemsets in vertical bitmaps: one row per item, one bit per transaction."""

import numpy as np

from streamminer.core.arrays import (
    LANE_COUNT,
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    get_row_range,
    has_nonzero_lane,
    inline_kernel,
    kernel,
    load_vector,
    popcount_lanes,
    prefetch,
    store_vector,
    sum_lanes,
    to_int64,
    to_uint64,
    wrapping_add,
    wrapping_multiply,
)
from streamminer.mining.store import CandidateCounts, CandidateSets
from streamminer.mining.window.log import TransactionRange


def pad_width(word_count: int) -> int:
    """Round `word_count` up to a whole number of vectors."""
    return -(-word_count // LANE_COUNT) * LANE_COUNT


@kernel
def allocate_bitmaps(row_count: int, width: int) -> Int64Array:
    """Return zeroed rows, aligned to cache lines. `width` must be a result of `pad_width`."""
    buffer = np.zeros(row_count * width + LANE_COUNT, np.int64)
    first = -to_int64(buffer.ctypes.data >> 3) % LANE_COUNT
    return buffer[first : first + row_count * width].reshape(row_count, width)


def compute_weights(
    first: TransactionRange, second: TransactionRange, sign: int, seed: int
) -> Int64Array:
    """Return the weights of the bitmap columns for the word ranges `first` and `second`.

    Word `w` holds the stream's transactions `64 * w` to `64 * w + 63`. The weights of `second` are
    multiplied by `sign`. Row 0 is what a set bit adds to a count. Rows 1 and 2 are the factors of a
    word and of its high half in a fingerprint, and depend only on `w` and `seed`.
    """
    return _compute_weights(pad_width(first.size + second.size), *first, second.start, sign, seed)


@inline_kernel
def _scramble_word(word: int) -> int:
    for _ in range(3):
        word = wrapping_multiply(word ^ ((word >> 31) & (2**33 - 1)), 0x5851F42D4C957F2D)
    return word


@kernel
def _compute_weights(
    width: int, start: int, stop: int, second_start: int, sign: int, seed: int
) -> Int64Array:
    weights, split = allocate_bitmaps(3, width), stop - start
    for column in range(width):
        factor, word = (
            (1, start + column) if column < split else (sign, second_start + column - split)
        )
        weight = _scramble_word(word + 1 + (seed << 40))
        weights[0, column] = factor
        weights[1, column] = wrapping_multiply(factor, weight | 1)
        weights[2, column] = wrapping_multiply(factor, _scramble_word(weight) | 1)
    return weights


@kernel
def toggle_bits(
    transactions: RaggedArray, first_bit: int, row_by_item: Int32Array, bits: Int64Array
) -> None:
    """Toggle each transaction's bit in its items' rows, from `first_bit` on, wrapping around."""
    offsets, items = transactions
    column, bit = (first_bit >> 6) % bits.shape[1], first_bit & 63
    for transaction in range(len(offsets) - 1):
        for position in get_row_range(offsets, transaction):
            bits[to_uint64(row_by_item[to_uint64(items[position])]), to_uint64(column)] ^= (
                to_int64(1) << bit
            )
        bit = (bit + 1) & 63
        if bit == 0:
            column = (column + 1) % bits.shape[1]


@kernel
def set_bits(occurrences: RaggedArray, first_bit: int, rows: Int64Array, bits: Int64Array) -> None:
    """In each of `rows`, set the bits of the item's `occurrences`, offset by `first_bit`."""
    for index, row in enumerate(rows):
        for position in range(occurrences.offsets[index], occurrences.offsets[index + 1]):
            bit = first_bit + to_int64(occurrences.values[position])
            bits[row, (bit >> 6) % bits.shape[1]] |= to_int64(1) << (bit & 63)


@kernel
def mark_used_items(candidates: CandidateSets) -> BoolArray:
    """Return a mask of the `candidates.items` that occur in at least one candidate."""
    items, sets, parents, offsets, extensions, _ = candidates
    is_item_used = np.zeros(len(items), np.bool_)
    for parent in parents:
        for position in get_row_range(sets.offsets, parent):
            is_item_used[sets.values[position]] = True
    for candidate in range(offsets[0], offsets[-1]):
        is_item_used[extensions[candidate]] = True
    return is_item_used


@kernel
def count_ring(
    candidates: CandidateSets,
    totals: CandidateCounts,
    row_by_item: Int32Array,
    bits: Int64Array,
    weights: Int64Array,
) -> bool:
    """Add the counts in `bits` to `totals`. If an item has no row, do nothing and return False."""
    for index, is_used in enumerate(mark_used_items(candidates)):
        if is_used and row_by_item[candidates.items[index]] == 0:
            return False
    _count_candidates(candidates, totals, row_by_item, bits, weights)
    return True


@kernel
def count_slide(
    candidates: CandidateSets,
    totals: CandidateCounts,
    entered: RaggedArray,
    entered_first_bit: int,
    evicted: RaggedArray,
    evicted_first_bit: int,
    row_by_item: Int32Array,
    weights: Int64Array,
) -> None:
    """Build temporary bitmaps of `entered` and `evicted`, and add their counts to `totals`.

    `row_by_item` is scratch space, and is all 0 before and after.
    """
    bits = allocate_bitmaps(len(candidates.items) + 1, weights.shape[1])
    for index, item in enumerate(candidates.items):
        row_by_item[item] = index + 1
    toggle_bits(entered, entered_first_bit, row_by_item, bits)
    toggle_bits(evicted, evicted_first_bit, row_by_item, bits)
    _count_candidates(candidates, totals, row_by_item, bits, weights)
    for item in candidates.items:
        row_by_item[item] = 0


@kernel
def _count_candidates(
    candidates: CandidateSets,
    totals: CandidateCounts,
    row_by_item: Int32Array,
    bits: Int64Array,
    weights: Int64Array,
) -> None:
    """Add each candidate's weighted count and fingerprint in `bits` to `totals`.

    The rows of a family's parent are intersected once, into `cover`. Each candidate then reads only
    the vectors at `nonzero_columns`.
    """
    items, sets, parents, offsets, extensions, _ = candidates
    width, words = bits.shape[1], bits.ravel()
    starts, ones = np.empty(len(items), np.int64), load_vector(np.full(LANE_COUNT, -1, np.int64), 0)
    for index, item in enumerate(items):
        starts[index] = row_by_item[to_uint64(item)] * width
    signs, word_factors, high_half_factors, zeros = weights[0], weights[1], weights[2], ones & 0
    cover, nonzero_columns = allocate_bitmaps(1, width)[0], np.empty(width // LANE_COUNT, np.int64)
    for family, parent in enumerate(parents):
        prefetch(sets.offsets, to_int64(parents[to_uint64(min(family + 16, len(parents) - 1))]))
        upcoming_parent = to_uint64(parents[to_uint64(min(family + 8, len(parents) - 1))])
        prefetch(sets.values, sets.offsets[upcoming_parent])
        nonzero_count = 0
        for column in range(0, width, LANE_COUNT):
            common = ones
            for position in get_row_range(sets.offsets, parent):
                start = starts[to_uint64(sets.values[position])]
                common = common & load_vector(words, start + column)
            store_vector(cover, column, common)
            nonzero_columns[to_uint64(nonzero_count)] = column
            nonzero_count += has_nonzero_lane(common)
        if nonzero_count == 0:
            continue
        for candidate in get_row_range(offsets, family):
            start, count, fingerprint = starts[to_uint64(extensions[candidate])], zeros, zeros
            for vector_index in range(nonzero_count):
                vector_start = nonzero_columns[vector_index]
                common = load_vector(cover, vector_start) & load_vector(words, start + vector_start)
                count = count + popcount_lanes(common) * load_vector(signs, vector_start)
                low, high = (
                    common * load_vector(word_factors, vector_start),
                    (common >> 32) * load_vector(high_half_factors, vector_start),
                )
                fingerprint = fingerprint + low + high
            totals.counts[candidate] += sum_lanes(count)
            previous_fingerprint = totals.fingerprints[candidate]
            totals.fingerprints[candidate] = wrapping_add(
                previous_fingerprint, sum_lanes(fingerprint)
            )
