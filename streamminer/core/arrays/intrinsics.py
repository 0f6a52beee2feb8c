"""CPU instructions that Numba does not expose. The Python bodies run if the JIT is disabled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from streamminer.core.arrays.jit import ByteArray, inline_kernel


def _register_intrinsic[F: Callable[..., Any]](
    emit_body: Callable[..., Any], result_type: Any
) -> Callable[[F], F]:
    """Return a decorator that compiles a two-argument function to the IR from `emit_body`."""

    def register_overload(function: F) -> F:
        lowered: Any = intrinsic(lambda _typing_context, a, b: (result_type(a, b), emit_body))

        overload(function, strict=False)(lambda a, b: lambda a, b: lowered(a, b))
        return function

    return register_overload


def _emit_popcount(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.ctpop(builder.and_(*arguments))


def _emit_wrapping_add(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.add(*arguments)


def _emit_wrapping_multiply(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.mul(*arguments)


def _emit_address(
    context: Any, builder: Any, signature: Any, arguments: Any, bit_width: int
) -> Any:
    """Emit a pointer to `array[index]`, where `arguments` starts with `array` and `index`."""
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(bit_width).as_pointer())


def _emit_load_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_emit_address(context, builder, signature, arguments, 64), align=1)


def _emit_store_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _emit_address(context, builder, signature, arguments, 64), align=1)
    return context.get_dummy_value()


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, int32 = _emit_address(context, builder, signature, arguments, 8), ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
    llvm_prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
    builder.call(
        llvm_prefetch, [address, int32(0), int32(3), int32(1)]
    )  # Read access, all cache levels, data.
    return context.get_dummy_value()


def _wrap_int64(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


@_register_intrinsic(_emit_popcount, numba.int64)
def count_common_bits(a: int, b: int) -> int:
    """Return the number of bits that are set in both 64-bit words `a` and `b`."""
    return (int(a) & int(b) & (2**64 - 1)).bit_count()


@_register_intrinsic(_emit_wrapping_add, numba.int64)
def wrapping_add(a: int, b: int) -> int:
    """Return `a + b` modulo 2^64, as a signed integer."""
    return _wrap_int64(int(a) + int(b))


@_register_intrinsic(_emit_wrapping_multiply, numba.int64)
def wrapping_multiply(a: int, b: int) -> int:
    """Return `a * b` modulo 2^64, as a signed integer."""
    return _wrap_int64(int(a) * int(b))


@_register_intrinsic(_emit_load_word, numba.int64)
def load_word(data: ByteArray, offset: int) -> int:
    """Return `data[offset:offset + 8]` as a little-endian signed integer."""
    return int.from_bytes(data[offset : offset + 8].tobytes(), "little", signed=True)


def store_word(data: ByteArray, offset: int, word: int) -> None:
    """Write `word` to `data[offset:offset + 8]` in little-endian order."""
    data[offset : offset + 8] = np.array([word], "<i8").view(np.uint8)


_store_word: Any = intrinsic(
    lambda _typing_context, a, b, c: (numba.void(a, b, c), _emit_store_word)
)
overload(store_word, strict=False)(lambda a, b, c: lambda a, b, c: _store_word(a, b, c))


@_register_intrinsic(_emit_prefetch, numba.void)
def prefetch(array: NDArray[Any], index: int) -> None:
    """Prefetch `array[index]` into the CPU cache. `index` may be out of bounds."""


@inline_kernel
def count_trailing_zeros(word: int) -> int:
    """Return the index of the lowest set bit of `word`, or 64 if `word` is 0."""
    return count_common_bits(wrapping_add(word, -1), ~word)
