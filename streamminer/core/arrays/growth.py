"""Amortized growth of NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def ensure_capacity[A: NDArray[Any]](array: A, length: int, fill: int = 0) -> A:
    """Return `array` if it has `length` elements, else a larger copy padded with `fill`."""
    if length <= len(array):
        return array
    resized: Any = np.zeros(length + length // 2, array.dtype)
    resized[: len(array)] = array
    if fill:
        resized[len(array) :] = fill
    return resized  # type: ignore[no-any-return]


def shift_to_front[A: NDArray[Any]](array: A, start: int, stop: int, extra_count: int) -> A:
    """Return an array that starts with `array[start:stop]` and has `extra_count` more elements.

    `array` is reused if it is 1.25 to 2 times the required length.
    """
    length = stop - start + extra_count
    if not 1.25 * length <= len(array) <= 2 * length:
        return ensure_capacity(array[start:stop], length)  # type: ignore[return-value]
    array[: stop - start] = array[start:stop]
    return array
