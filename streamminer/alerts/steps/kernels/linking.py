"""Decorators for kernels that call kernels of other files in this package."""

import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, cast

import numba

from streamminer.core.arrays import kernel

_SOURCES = sorted(
    path.read_bytes() for path in files(__package__).iterdir() if path.name.endswith(".py")
)
_DIGEST = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:12]


def entry_point[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that Python calls, and cache it under a digest of the whole package.

    Numba invalidates a cached kernel only when its own file changes, and names it by `__qualname__`.
    """
    function.__qualname__ += f"_{_DIGEST}"
    return kernel(function)


def _compile_subroutine[F: Callable[..., Any]](function: F, *, count_references: bool) -> F:
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options |= {"error_model": "numpy", "_nrt": count_references}
    return cast(F, numba.njit(**options)(function))


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that only kernels call. It is cached as a part of its entry points."""
    return _compile_subroutine(function, count_references=True)


def borrowing_subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a subroutine that neither allocates nor returns an array, without reference counts.

    Numba otherwise updates an atomic count for every array that it passes or reads from a tuple.
    """
    return _compile_subroutine(function, count_references=False)
