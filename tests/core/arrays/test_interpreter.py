"""The interpreter gives the results of the machine code, or fails without side effects."""

import math

import numba
import numpy as np
import pytest

from streamminer.core.arrays import jit, load_vector, store_vector
from streamminer.core.arrays.interpreter import Interpreter, StepLimitError


def compute_with_narrow_integers(words, octets, flags):
    total = 0
    for index, word in enumerate(words):
        total += (word * word >> 3) + (word << 33 >> 7) + (octets[index] + octets[0])
        total ^= flags[index] + flags[0] + ~flags[index] + (word > 0) + (word % 7 - word // 5)
        total &= 2**61 - 1
        total <<= 1
    return total


def compute_with_floats(counts, singles):
    result = np.empty(len(counts))
    for index, count in enumerate(counts):
        ratio = count / (count % 3)
        result[index] = math.lgamma(count) + math.log(count) * math.exp(singles[index] * 1.1)
        result[index] += math.sqrt(count) + math.log1p(count) ** 2 + 1 / ratio
        result[index] += (1 / count) ** 0.3 + 0.99 ** (count % 50) + result[: index + 1].sum() % 1
    return result


def overwrite_values(values, records, repetitions):
    store_vector(values, 0, load_vector(values, 8) + 1)
    values[13:] += 2
    counts = records["count"]
    counts += np.ones(2, np.int64)
    values[2:12] = 7
    values[10:].fill(3)
    record = records[0]
    record["count"] = 5
    records[1] = record
    while values[0] < repetitions:
        values[0] += 1


def add_arrays(values):
    return values + values


def multiply_float32(values):
    return values[0] * values[1]


def sort_values(values):
    return values.argsort()


def unpack_row(values):
    first, second = values
    return first + second


def find_maximum(values):
    return max(values[0], values[1])


def increment_values(values):
    for index in range(len(values)):
        values[index] += 1


def interpret_call(function, *arguments, max_steps=10**6):
    return Interpreter(max_steps).run_kernel(function, *arguments)


def test_integer_results_equal_compiled_results():
    random, compiled = np.random.default_rng(0), numba.njit(compute_with_narrow_integers)
    for _ in range(50):
        words = random.integers(-(2**31), 2**31, 20, np.int32)
        arguments = words, random.integers(0, 256, 20, np.uint8), random.random(20) < 0.5
        assert interpret_call(compute_with_narrow_integers, *arguments) == compiled(*arguments)


def test_float_results_equal_compiled_results_bit_for_bit():
    random = np.random.default_rng(0)
    arguments = random.integers(1, 10**6, 2_000), random.random(2_000, np.float32)
    expected = numba.njit(compute_with_floats, error_model="numpy")(*arguments)
    assert interpret_call(compute_with_floats, *arguments).tobytes() == expected.tobytes()


def test_step_limit_restores_the_arguments():
    values, records = np.arange(16, dtype=np.int32), np.ones(2, [("count", np.int32)])
    with pytest.raises(StepLimitError):
        interpret_call(overwrite_values, values, records, 1_000, max_steps=100)
    assert values.tolist() == [*range(16)] and records["count"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (add_arrays, np.ones(2, np.int32)),
        (multiply_float32, np.ones(2, np.float32)),
        (sort_values, np.ones(2)),
        (unpack_row, np.ones(2, np.int32)),
        (find_maximum, np.array([1, np.nan])),
        (find_maximum, np.array([1, 2**63], np.uint64)),
    ],
)
def test_operation_that_could_differ_from_numba_is_refused(function, values):
    with pytest.raises(NotImplementedError):
        interpret_call(function, values)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="the JIT is disabled")
class TestKernel:
    @pytest.fixture(autouse=True)
    def use_empty_cache(self, tmp_path, monkeypatch):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
        monkeypatch.setenv("STREAMMINER_INTERPRETER_STEPS", "100")
        monkeypatch.setattr(jit, "_budget", jit._InterpreterBudget())

    def test_kernel_is_compiled_at_the_step_limit(self):
        kernel, values = jit.kernel(increment_values), np.zeros(40, np.int64)
        for call_count, signature_count in [(1, 0), (2, 0), (3, 1), (4, 1)]:
            kernel(values)
            assert len(kernel.dispatcher.signatures) == signature_count
            assert (values == call_count).all()

    def test_cached_kernel_is_not_interpreted(self):
        jit.kernel(increment_values).dispatcher(np.zeros(1))
        kernel = jit.kernel(increment_values)
        kernel(np.zeros(1))
        assert kernel.dispatcher.stats.cache_hits.total() == 1

    def test_failed_call_is_repeated_in_machine_code(self):
        values = np.array([1, 255], np.uint8)
        jit.kernel(increment_values)(values)
        assert values.tolist() == [2, 0]
