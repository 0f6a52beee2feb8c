"""Flat arrays, their Arrow conversions, and the support code of the Numba kernels."""

from streamminer.core.arrays.arrow import ItemNames, StringArray, build_series
from streamminer.core.arrays.distinct import find_distinct_rows
from streamminer.core.arrays.growth import ensure_capacity, shift_to_front
from streamminer.core.arrays.intrinsics import (
    count_common_bits,
    count_trailing_zeros,
    load_word,
    prefetch,
    wrapping_add,
    wrapping_multiply,
)
from streamminer.core.arrays.jit import (
    BoolArray,
    ByteArray,
    FloatArray,
    Int32Array,
    Int64Array,
    disable_interpreter,
    get_row_range,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
)
from streamminer.core.arrays.parallel import run_parallel
from streamminer.core.arrays.ragged import (
    RaggedArray,
    compute_compacted_indices,
    compute_offsets,
    has_unmapped_id,
    split_by_size,
)
from streamminer.core.arrays.simd import (
    LANE_COUNT,
    has_nonzero_lane,
    load_vector,
    min_lanes,
    popcount_lanes,
    store_vector,
    sum_lanes,
)
from streamminer.core.arrays.sorting import argsort_rows
from streamminer.core.arrays.subsets import count_subsets, iter_subsets

__all__ = [
    "LANE_COUNT",
    "BoolArray",
    "ByteArray",
    "FloatArray",
    "Int32Array",
    "Int64Array",
    "ItemNames",
    "RaggedArray",
    "StringArray",
    "argsort_rows",
    "build_series",
    "compute_compacted_indices",
    "compute_offsets",
    "count_common_bits",
    "count_subsets",
    "count_trailing_zeros",
    "disable_interpreter",
    "ensure_capacity",
    "find_distinct_rows",
    "get_row_range",
    "has_nonzero_lane",
    "has_unmapped_id",
    "inline_kernel",
    "iter_subsets",
    "kernel",
    "load_vector",
    "load_word",
    "min_lanes",
    "popcount_lanes",
    "prefetch",
    "run_parallel",
    "shift_to_front",
    "split_by_size",
    "store_vector",
    "sum_lanes",
    "to_int64",
    "to_uint64",
    "wrapping_add",
    "wrapping_multiply",
]
