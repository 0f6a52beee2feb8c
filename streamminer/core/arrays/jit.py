"""Decorators and array types for Numba kernels.

Numba invalidates a cached kernel only when the kernel's own file changes. A kernel may therefore
call only kernels in the same file, and the functions in `jit`, `intrinsics` and `simd`.
"""

import logging
import os
import pickle
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any, Self, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import typeof_impl
from numpy.typing import NDArray

from streamminer.core.arrays.interpreter import Interpreter, StepLimitError
from streamminer.errors import OptionError

ByteArray = NDArray[np.uint8]
BoolArray = NDArray[np.bool_]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
FloatArray = NDArray[np.float64]

to_int64 = cast(Callable[[Any], int], np.int64)
"""Cast to int64 in a kernel. The type checker sees an `int`."""

to_uint64 = cast(Callable[[Any], int], np.uint64)
"""Cast an index to uint64, so that Numba omits its check for negative indices."""

MAX_INTERPRETED_STEPS = 1_000_000
"""The loop iterations that a process interprets before it compiles: about two seconds."""

_STEPS_VARIABLE = "STREAMMINER_INTERPRETER_STEPS"

_log = logging.getLogger("streamminer")

_PICKLE_TRAILER = pickle.MEMOIZE + pickle.STOP
"""The last bytes of a pickled tuple, and therefore of every complete Numba cache file."""

_MIN_FREE_BYTES = 2**24


@cache
def _prepare_cache_directory(directory: str) -> bool:
    """Delete incomplete cache files in `directory`, and return whether it has space for new ones.

    A power failure can leave a file empty, truncated or zeroed. Numba raises on such a file, and
    on a failed write, but recompiles if a file is missing.
    """
    for path in Path(directory).glob("*.nb[ic]"):
        with path.open("rb", buffering=0) as file:
            file.seek(max(path.stat().st_size - len(_PICKLE_TRAILER), 0))
            trailer = file.read()
        if trailer != _PICKLE_TRAILER:
            path.unlink(missing_ok=True)
    return shutil.disk_usage(directory).free >= _MIN_FREE_BYTES


class _InterpreterBudget:
    """The steps that this process has interpreted, summed over all kernels."""

    def __init__(self) -> None:
        value = os.environ.get(_STEPS_VARIABLE) or str(MAX_INTERPRETED_STEPS)
        if not value.isdecimal():
            raise OptionError(f"{_STEPS_VARIABLE} must be a non-negative integer, got {value!r}")
        self.max_steps = int(value)
        self.step_count = 0


_budget = _InterpreterBudget()


def disable_interpreter() -> None:
    """Make every kernel run as machine code from now on, compiling it if it is not cached."""
    _budget.max_steps = 0


class Kernel(partial[Any]):
    """A kernel that, unless it is cached, is interpreted until the process reaches its step limit.

    It is a `partial` of `_interpret_call` at first, and then of the Numba dispatcher, so that no
    Python frame stands between a caller and the machine code.
    """

    py_func: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any]) -> Self:
        self = super().__new__(cls, function)
        update_wrapper(self, function)
        self.py_func = function
        self._set_target(self._interpret_call)
        return self

    @cached_property
    def dispatcher(self) -> Any:
        """The Numba dispatcher, with a disk cache if a cache directory is usable."""
        compile_function = partial(numba.njit, self.py_func, nogil=True, error_model="numpy")
        with suppress(RuntimeError, OSError):  # RuntimeError means that no directory is writable.
            dispatcher: Any = compile_function(cache=True)
            if _prepare_cache_directory(dispatcher.stats.cache_path):
                return dispatcher
        return compile_function()

    @cached_property
    def _is_cached(self) -> bool:
        """Whether the cache has an index file for this kernel. A stale file only costs time."""
        directory, pattern = (
            self.dispatcher.stats.cache_path,
            f"*.{self.py_func.__qualname__}-*.nbi",
        )
        return directory is not None and any(Path(directory).glob(pattern))

    def _set_target(self, function: Callable[..., Any]) -> None:
        self.__setstate__((function, (), {}, self.__dict__))  # type: ignore[attr-defined]

    def _interpret_call(self, *arguments: Any, **keywords: Any) -> Any:
        if _budget.max_steps and not self._is_cached:
            interpreter = Interpreter(_budget.max_steps - _budget.step_count)
            try:
                return interpreter.run_kernel(self.py_func, *arguments, **keywords)
            except StepLimitError:
                disable_interpreter()
            except (
                Exception
            ) as error:  # If the error is the kernel's own, it is raised again below.
                _log.debug("Cannot interpret %s: %r", self.py_func.__qualname__, error)
            finally:
                _budget.step_count += interpreter.step_count
        self._set_target(self.dispatcher)
        return self.dispatcher(*arguments, **keywords)


@typeof_impl.register(Kernel)
def _get_kernel_type(value: Kernel, _context: Any) -> Any:
    """Let a compiled kernel call `value`."""
    return numba.typeof(value.dispatcher)  # type: ignore[no-untyped-call]


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Make `function` a `Kernel`. Its machine code runs without the GIL and bounds checks."""
    return function if numba.config.DISABLE_JIT else cast(F, Kernel(function))  # type: ignore[attr-defined]


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark `function` to be inlined into the kernels that call it."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@inline_kernel
def get_row_range(offsets: Int64Array, row: int) -> range:
    """Return the unsigned indices from `offsets[row]` to `offsets[row + 1]`."""
    return range(
        to_uint64(offsets[to_uint64(row)]), to_uint64(offsets[to_uint64(to_int64(row) + 1)])
    )


class _CompileListener(event.Listener):
    """Logs one message when the first kernel is compiled, to explain the delay."""

    is_logged = False

    def on_start(self, event: event.Event) -> None:
        if not self.is_logged and event.data["dispatcher"].__module__.startswith("streamminer"):
            self.is_logged = True
            _log.info(
                "Compiling the mining kernels. This takes some seconds, and the result is cached."
            )

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())  # type: ignore[no-untyped-call]
