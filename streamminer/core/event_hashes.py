"""A hash of each event's content. Stored state contains these hashes, so they must not change."""

import numpy as np
import polars as pl

from streamminer.core.arrays.arrow import StringArray
from streamminer.core.arrays.intrinsics import wrapping_multiply
from streamminer.core.arrays.jit import Int64Array, inline_kernel, kernel
from streamminer.core.baskets.batch import Baskets

CONSUMED = "already_consumed"
"""The cause under which records that a restored state already contains are counted as filtered."""

_MULTIPLIER = 0x2545F4914F6CDD1D


def hash_events(events: pl.DataFrame) -> Int64Array:
    """Return a 64-bit hash of the time, items, session and group of each of `events`.

    It does not depend on the input format, or on whether `items` holds strings or lists.
    """
    hashes = np.zeros(len(events), np.int64)
    if "time" in events.columns:
        hashes += events["time"].to_numpy()
    for name in ("items", "session", "group"):
        if name in events.columns:
            column = Baskets.from_polars(events[name])
            _update_hashes(hashes, column.offsets, column.items)
    return hashes


@inline_kernel
def _mix_word(word: int) -> int:
    word = wrapping_multiply(word, _MULTIPLIER)
    return word ^ ((word >> 32) & 0xFFFFFFFF)


@kernel
def _update_hashes(hashes: Int64Array, offsets: Int64Array, strings: StringArray) -> None:
    """Mix into `hashes[row]` the `strings` from `offsets[row]` to `offsets[row + 1]`."""
    string_offsets, data = strings
    for row in range(len(hashes)):
        state = _mix_word(hashes[row] ^ 0x200)
        for index in range(offsets[row], offsets[row + 1]):
            for position in range(string_offsets[index], string_offsets[index + 1]):
                state = _mix_word(state ^ int(data[position]))
            state = _mix_word(state ^ 0x100)  # The end of a string, which no byte can equal.
        hashes[row] = state
