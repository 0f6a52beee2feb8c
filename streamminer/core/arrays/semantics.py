"""Numba's scalar types, operators and functions, for interpreted kernels.

NumPy adds two int32 scalars in 32 bits and Numba in 64, for example. Here every scalar is a Python
`bool`, 64-bit `int` or `float`. An operation that could give another result than in Numba raises
`NotImplementedError`.
"""

import heapq
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

_EXACT_DTYPES = {np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float64)}
"""An array expression with a narrower result is wider in Numba."""


class SimdVector(np.ndarray[Any, Any]):
    """A SIMD vector, whose lanes keep their width in arithmetic."""


class _Float32(float):
    """A float32 element. Numba computes in 64 bits too, unless both operands are float32."""

    def __add__(self, other: Any) -> Any:
        return float(self) + _reject_float32(other)

    def __sub__(self, other: Any) -> Any:
        return float(self) - _reject_float32(other)

    def __mul__(self, other: Any) -> Any:
        return float(self) * _reject_float32(other)


def _reject_float32(value: Any) -> Any:
    if type(value) is _Float32:
        raise NotImplementedError("arithmetic in float32")
    return value


def _convert_to_unsigned(value: Any) -> int:
    if not 0 <= value < 2**63:
        raise NotImplementedError(f"the uint64 value {value} differs from its int64 value")
    return int(value)


_SCALAR_CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys((np.dtype(code).type for code in np.typecodes["Integer"] + "BHI"), int),
    np.uint64: _convert_to_unsigned,
    np.bool_: bool,
    np.float32: _Float32,
    np.float64: float,
}


def widen_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to a Python scalar, and return any other `value` unchanged."""
    convert = _SCALAR_CONVERSIONS.get(type(value))
    return value if convert is None else convert(value)


def widen_nested(value: Any) -> Any:
    """Apply `widen_scalar` to `value`, or to the elements of a tuple."""
    if not isinstance(value, tuple):
        return widen_scalar(value)
    return getattr(value, "_make", tuple)(map(widen_nested, value))


def wrap_result(value: Any) -> Any:
    """Return the result of an operator, with an integer wrapped to 64 bits."""
    if type(value) is int:
        return value if -(2**63) <= value < 2**63 else (value + 2**63) % 2**64 - 2**63
    if type(value) in (bool, float, SimdVector):
        return value
    if type(value) is np.ndarray and value.dtype in _EXACT_DTYPES:
        return value
    raise NotImplementedError(f"an operator returned {type(value)}")


def invert_bits(value: Any) -> Any:
    """Return `~value`, which negates a boolean."""
    return not value if type(value) is bool else wrap_result(~value)


def divide_values(dividend: Any, divisor: Any) -> Any:
    """Return `dividend / divisor`, which is infinite or NaN for a `divisor` of 0."""
    if type(divisor) is _Float32:
        _reject_float32(dividend)
    return wrap_result(widen_scalar(np.divide(dividend, divisor)))


def raise_to_power(base: Any, exponent: Any) -> Any:
    """Return `base ** exponent`."""
    if type(exponent) is int and (exponent == 2 or (type(base) is int and 0 <= exponent < 64)):
        return wrap_result(math.prod([base] * exponent))
    # LLVM replaces these powers with other functions if the operand is a constant.
    if type(base) is not float or base in (2, 10) or exponent in (0.5, -0.5, -1):
        raise NotImplementedError(f"the power {base!r} ** {exponent!r}")
    return _compiled_power(base, _reject_float32(exponent))


def _create_extremum(function: Callable[[Any], Any]) -> Callable[..., Any]:
    """Return `min` or `max` for several scalars. Numba orders NaN differently."""

    def find_extremum(*values: Any) -> Any:
        if len(values) < 2 or any(map(math.isnan, values)):
            raise NotImplementedError(f"{function.__name__} of a sequence or of NaN")
        return function(values)

    return find_extremum


def _call_math(function: Callable[[float], float], value: Any) -> float:
    return function(float(_reject_float32(value)))


def _sum_elements(array: NDArray[Any]) -> Any:
    """Add the elements of the one-dimensional `array` in order. NumPy adds floats pairwise."""
    if array.ndim != 1 or array.dtype == np.float32:
        raise NotImplementedError(f"the sum of a {array.ndim}-dimensional {array.dtype} array")
    return array.cumsum()[-1] if len(array) else array.sum()


# Numba's results differ from CPython's in the last digits. These compile in a fraction of a second.
_compiled_lgamma: Any = numba.njit(lambda x: math.lgamma(x))
_compiled_power: Any = numba.njit(lambda base, exponent: base**exponent)

_EXACT_FUNCTIONS = (
    *(abs, bool, divmod, float, int, len, range, math.ceil, math.floor, math.isinf, math.isnan),
    *(heapq.heapify, heapq.heappop, heapq.heappush, heapq.heappushpop, list.append),
    *(np.arange, np.empty, np.full, np.ones, np.zeros, np.float64, np.int32, np.uint32),
    *(np.argmax, np.array, np.flatnonzero, np.isnan, np.searchsorted),
    *(np.ndarray.astype, np.ndarray.copy, np.ndarray.ravel, np.ndarray.reshape, np.ndarray.view),
)
_LIBM_FUNCTIONS = (math.exp, math.log, math.log1p, math.log2, math.sqrt)

REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **{function: function for function in _EXACT_FUNCTIONS},
    **{function: partial(_call_math, function) for function in _LIBM_FUNCTIONS},
    math.lgamma: partial(_call_math, _compiled_lgamma),
    min: _create_extremum(min),
    max: _create_extremum(max),
    np.int64: int,
    np.uint64: _convert_to_unsigned,
    np.ndarray.sum: _sum_elements,
}
"""The functions and methods that a kernel may call, each with one that gives Numba's result."""
