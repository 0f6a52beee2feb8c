"""SIMD operations on vectors of `LANE_COUNT` integers, for use in kernels.

LLVM vectorizes only long loops, whereas an itemset has few items and a slide few bitmap words.
Vectors also support `&`, `+`, `*` and `>>`. With the JIT disabled, a vector is a NumPy array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANE_COUNT = 8

Vector = NDArray[Any]

_intrinsic: Callable[[Any], Any] = intrinsic


class _VectorType(numba.types.Type):
    def __init__(self, element_type: Any) -> None:
        self.element_type = element_type
        super().__init__(name=f"vector({element_type})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        llvm_type = ir.VectorType(ir.IntType(numba_type.element_type.bitwidth), LANE_COUNT)
        super().__init__(manager, numba_type, llvm_type)  # type: ignore[no-untyped-call]


def load_vector(array: NDArray[Any], start: int) -> Vector:
    """Return `array[start:start + LANE_COUNT]`, which must be within bounds."""
    return array[np.arange(LANE_COUNT) + int(start)]


def store_vector(array: NDArray[Any], start: int, vector: Vector) -> None:
    """Write `vector` to `array[start:start + LANE_COUNT]`, which must be within bounds."""
    array[np.arange(LANE_COUNT) + int(start)] = vector


def min_lanes(a: Vector, b: Vector) -> Vector:
    """Return the lane-wise minimum of `a` and `b`."""
    return np.minimum(a, b)


def has_nonzero_lane(vector: Vector) -> bool:
    """Return whether any lane of `vector` is nonzero."""
    return bool(vector.any())


def popcount_lanes(vector: Vector) -> Vector:
    """Return the number of set bits in each 64-bit lane of `vector`."""
    return np.bitwise_count(vector.view(np.uint64)).astype(np.int64)


def sum_lanes(vector: Vector) -> int:
    """Return the sum of the 64-bit lanes of `vector`, modulo 2^64."""
    return int(vector.sum())


def _emit_address(context: Any, builder: Any, numba_type: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(numba_type)(context, builder, array).data, [start])
    return builder.bitcast(
        first, context.get_value_type(_VectorType(numba_type.dtype)).as_pointer()
    )


@_intrinsic
def _emit_load(_typing_context: Any, array: Any, _start: Any) -> Any:
    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, array, *arguments), align=1)

    return _VectorType(array.dtype)(array, numba.int64), generate_code


@_intrinsic
def _emit_store(_typing_context: Any, array: Any, _start: Any, _vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_address(context, builder, array, *arguments[:2]), align=1)

    return numba.void(array, numba.int64, _VectorType(array.dtype)), generate_code


overload(load_vector, strict=False)(
    lambda array, start: lambda array, start: _emit_load(array, start)
)
overload(store_vector, strict=False)(
    lambda a, start, b: lambda a, start, b: _emit_store(a, start, b)
)


def _register_unary(function: Any, result_type: Any, emit_body: Callable[[Any, Any], Any]) -> None:
    """Compile `function(vector)` with `emit_body`. A `result_type` of None means a vector."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return emit_body(builder, *arguments)

    lowered = _intrinsic(
        lambda _typing_context, vector: ((result_type or vector)(vector), generate_code)
    )
    overload(function, strict=False)(lambda vector: lambda vector: lowered(vector))


def _emit_intrinsic(builder: Any, name: str, result_type: Any, vector: Any) -> Any:
    name = f"llvm.{name}.v{LANE_COUNT}{vector.type.element}"
    function_type = ir.FunctionType(result_type, [vector.type])
    return builder.call(builder.module.declare_intrinsic(name, fnty=function_type), [vector])


def _emit_any(builder: Any, vector: Any) -> Any:
    flags = builder.icmp_signed("!=", vector, vector.type(None))
    return _emit_intrinsic(builder, "vector.reduce.or", flags.type.element, flags)


_register_unary(has_nonzero_lane, numba.boolean, _emit_any)
_register_unary(
    popcount_lanes, None, lambda builder, a: _emit_intrinsic(builder, "ctpop", a.type, a)
)
_register_unary(
    sum_lanes,
    numba.int64,
    lambda builder, a: _emit_intrinsic(builder, "vector.reduce.add", a.type.element, a),
)


def _register_binary(function: Any, emit_body: Callable[[Any, Any, Any], Any]) -> None:
    """Compile `function(a, b)` with `emit_body`, for a vector `a` and a vector or scalar `b`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        a, b = arguments
        if b.type != a.type:  # Broadcast the scalar.
            first = builder.insert_element(a.type(None), b, ir.IntType(32)(0))
            b = builder.shuffle_vector(
                first, first, ir.VectorType(ir.IntType(32), LANE_COUNT)(None)
            )
        return emit_body(builder, a, b)

    lowered = _intrinsic(
        lambda _typing_context, a, b: (a(a, a if b == a else a.element_type), generate_code)
    )
    overload(function, strict=False)(
        lambda a, b: (lambda a, b: lowered(a, b)) if isinstance(a, _VectorType) else None
    )


_register_binary(operator.and_, lambda builder, a, b: builder.and_(a, b))
_register_binary(operator.add, lambda builder, a, b: builder.add(a, b))
_register_binary(
    min_lanes, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b)
)
_register_binary(operator.mul, lambda builder, a, b: builder.mul(a, b))
_register_binary(operator.rshift, lambda builder, a, b: builder.ashr(a, b))
