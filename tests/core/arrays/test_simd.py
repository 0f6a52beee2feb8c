"""SIMD operations, compiled and interpreted, compared with Python integers."""

import numba
import numpy as np
import pytest

from streamminer.core.arrays.simd import (
    LANE_COUNT,
    has_nonzero_lane,
    load_vector,
    popcount_lanes,
    sum_lanes,
)


def apply_vector_operations(words, start):
    first, second = load_vector(words, start), load_vector(words, start + LANE_COUNT)
    common = first & second
    return (
        has_nonzero_lane(common),
        sum_lanes(popcount_lanes(common)),
        sum_lanes(first * second + (first >> 32)),
    )


@pytest.mark.parametrize(
    "function",
    [apply_vector_operations, numba.njit(apply_vector_operations)],
    ids=["python", "compiled"],
)
def test_vector_operations_match_python_integers(function):
    rng = np.random.default_rng(0)
    for _ in range(200):
        words = rng.integers(-(2**63), 2**63, 3 * LANE_COUNT) * (
            rng.random(3 * LANE_COUNT) < rng.random()
        )
        start = int(rng.integers(LANE_COUNT))
        pairs = [
            (int(words[index]), int(words[index + LANE_COUNT]))
            for index in range(start, start + LANE_COUNT)
        ]
        expected_bit_count = sum((a & b & (2**64 - 1)).bit_count() for a, b in pairs)
        expected_sum = (sum(a * b + (a >> 32) for a, b in pairs) + 2**63) % 2**64 - 2**63
        assert function(words, start) == (expected_bit_count > 0, expected_bit_count, expected_sum)
