"""Runs a kernel in Python, so that a small input needs no compilation.

The kernel's syntax tree is rewritten to compute with `semantics`, to count its loop iterations and
to log every write. A call that fails or takes too long can thus be undone, and repeated in machine
code.
"""

import ast
from collections.abc import Callable, Iterable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from streamminer.core.arrays import semantics
from streamminer.core.arrays.rewriting import SEMANTICS, rewrite_function
from streamminer.core.arrays.semantics import (
    REPLACEMENTS,
    SimdVector,
    widen_nested,
    widen_scalar,
)

_CALL_STEPS = 2
"""The steps that a call of a kernel costs. A loop iteration costs one."""

_INTRINSIC_MODULES = {f"{__package__}.intrinsics", f"{__package__}.simd"}
_STORE_WIDTH = 8
"""The number of elements that `store_vector` and `store_word` write."""


class StepLimitError(Exception):
    """An interpreted call needs more steps than it was given."""


class _LoggedTarget:
    """Stands for `container` on the left of an assignment, and logs the overwritten values."""

    __slots__ = ("_container", "_undo_log")

    def __init__(self, container: Any, undo_log: list[tuple[Any, Any, Any]]) -> None:
        self._container, self._undo_log = container, undo_log

    def __getitem__(self, index: Any) -> Any:
        value = self._container[index]
        # An augmented assignment would modify a view before `__setitem__` has logged it.
        return value.copy() if isinstance(value, np.ndarray) else widen_scalar(value)

    def __setitem__(self, index: Any, value: Any) -> None:
        previous = self._container[index]
        if isinstance(previous, np.ndarray | np.void):  # These are views.
            previous = previous.copy()
        self._container[index] = value
        self._undo_log.append((self._container, index, previous))


class Interpreter:
    """Runs one call of a kernel, and the kernels that it calls, for at most `max_steps`."""

    def __init__(self, max_steps: int) -> None:
        self.step_count, self._max_steps = 0, max_steps
        self._undo_log: list[tuple[Any, Any, Any]] = []

    def run_kernel(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Return the result of the undecorated kernel `function`.

        After any exception, such as `StepLimitError`, the arguments have their original contents.
        """
        try:
            self.count_steps(_CALL_STEPS)
            keywords = {name: widen_nested(value) for name, value in keywords.items()}
            with np.errstate(all="ignore"):
                result = _translate_kernel(function)(self, *widen_nested(arguments), **keywords)
            return widen_nested(result)
        except BaseException:
            for container, index, previous in reversed(self._undo_log):
                container[index] = previous
            raise

    def count_steps(self, count: int) -> None:
        """Add `count` steps, or raise `StepLimitError` if that exceeds the limit."""
        self.step_count += count
        if self.step_count > self._max_steps:
            raise StepLimitError

    def iterate_values(self, values: Any) -> Iterable[Any]:
        """Return the `values` of a loop. Its steps count in advance, so a long loop fails early."""
        if isinstance(values, enumerate | zip):  # `call_function` has counted their arguments.
            return values
        self.count_steps(len(values))
        return values if type(values) is range else map(widen_scalar, values)

    def log_writes(self, container: Any) -> _LoggedTarget:
        """Return a proxy of `container` whose writes can be undone."""
        return _LoggedTarget(container, self._undo_log)

    def assign_augmented(self, variable: Any, result: Any) -> Any:
        """Return the new value of `variable`. An array is overwritten with `result` in place."""
        if type(variable) is not np.ndarray:
            return result
        self.log_writes(variable)[...] = result
        return variable

    def call_function(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Call `function` from a kernel, or raise `NotImplementedError` if it is not supported."""
        if replacement := REPLACEMENTS.get(function):
            return widen_scalar(replacement(*arguments, **keywords))
        if hasattr(function, "py_func"):
            self.count_steps(_CALL_STEPS)
            return _translate_kernel(function.py_func)(self, *arguments, **keywords)
        if function is enumerate:
            return enumerate(self.iterate_values(arguments[0]), *arguments[1:])
        if function is zip:
            return zip(*map(self.iterate_values, arguments), strict=False)
        if getattr(function, "__module__", None) in _INTRINSIC_MODULES:
            return self._call_intrinsic(function, *arguments)
        if _is_local_function(function) or hasattr(function, "_fields"):  # Or a named tuple.
            return function(*arguments, **keywords)
        if isinstance(owner := getattr(function, "__self__", None), np.ndarray | list):
            method = getattr(type(owner), function.__name__)
            return self.call_function(method, owner, *arguments, **keywords)
        if function is np.ndarray.fill:
            self.log_writes(arguments[0])[...] = arguments[1]
            return None
        raise NotImplementedError(f"a call of {function!r}")

    def _call_intrinsic(self, function: FunctionType, *arguments: Any) -> Any:
        self.count_steps(1)
        if function.__name__ in ("store_vector", "store_word"):
            array, index = arguments[0], slice(arguments[1], arguments[1] + _STORE_WIDTH)
            self.log_writes(array)[index] = array[index]
        result = function(*arguments)
        return result.view(SimdVector) if isinstance(result, np.ndarray) else result


def _is_local_function(function: Any) -> bool:
    """Return whether `function` is defined inside a kernel, and was thus rewritten with it."""
    return isinstance(function, FunctionType) and SEMANTICS in function.__globals__


@cache
def _translate_kernel(function: Callable[..., Any]) -> Any:
    """Return the rewritten `function`, which takes an `Interpreter` as its first argument."""
    if function.__closure__:
        raise NotImplementedError("a closure")
    module = ast.Module([rewrite_function(function)], [])
    namespace = function.__globals__ | {SEMANTICS: semantics}
    definitions: dict[str, Any] = {}
    exec(compile(module, function.__code__.co_filename, "exec"), namespace, definitions)
    return definitions[function.__name__]
