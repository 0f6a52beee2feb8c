"""64-bit keys of texts, which are the same in every process, and an index by key."""

import numpy as np

from streamminer.alerts.steps.kernels.layout import NONE, Records
from streamminer.alerts.steps.kernels.linking import entry_point
from streamminer.core.arrays import (
    ByteArray,
    Int64Array,
    inline_kernel,
    load_word,
    to_int64,
    to_uint64,
    wrapping_multiply,
)

_MULTIPLIER = 0x2545F4914F6CDD1D


@inline_kernel
def combine_keys(first: int, second: int) -> int:
    """Return a key that depends on every bit of both keys, and on their order."""
    key = wrapping_multiply(wrapping_multiply(first, _MULTIPLIER) ^ second, _MULTIPLIER)
    key = wrapping_multiply(key ^ ((key >> 32) & 0xFFFFFFFF), _MULTIPLIER)
    return key ^ ((key >> 29) & 0x7FFFFFFFF)


@entry_point
def hash_texts(offsets: Int64Array, data: ByteArray, salt: int) -> Int64Array:
    """Return the key of each text of an Arrow string array. That of an empty text is 0."""
    keys = np.zeros(len(offsets) - 1, np.int64)
    for text in range(len(keys)):
        position, end = offsets[text], offsets[text + 1]
        if position == end:
            continue
        key = (salt << 32) + end - position
        while position + 8 < end:
            key = combine_keys(key, load_word(data, position))
            position += 8
        if position + 8 <= len(data):
            word = load_word(data, position) << (64 - 8 * (end - position))
        else:
            word = 0
            for byte in range(position, end):
                word |= to_int64(data[byte]) << (8 * (8 - end + byte))
        keys[text] = combine_keys(key, word)
    return keys


@inline_kernel
def _find_slot(index: Records, multiplier: int, key: int) -> int:
    mask = len(index) - 1
    slot = (wrapping_multiply(key, multiplier) >> 36) & mask
    while index[to_uint64(slot)]["key"] != key and index[to_uint64(slot)]["key"] != 0:
        slot = (slot + 1) & mask
    return slot


@inline_kernel
def find_value(index: Records, multiplier: int, key: int) -> int:
    """Return the value of `key` in an open-addressed table that is never full, or `NONE`."""
    entry = index[to_uint64(_find_slot(index, multiplier, key))]
    return to_int64(entry["value"]) if entry["key"] != 0 else NONE


@inline_kernel
def insert_value(index: Records, multiplier: int, key: int, value: int) -> None:
    """Set the value of `key`."""
    entry = index[to_uint64(_find_slot(index, multiplier, key))]
    entry["key"], entry["value"] = key, value
