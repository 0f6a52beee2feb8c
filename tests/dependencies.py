"""Optional test dependencies. A missing one skips the test, except in CI, where it fails it."""

import os
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest

requires_ray = pytest.mark.skipif(
    sys.version_info >= (3, 15) and find_spec("ray") is None,
    reason="needs Ray, which has no build for Python 3.15 or later",
)


def require_module(name):
    """Import and return the module `name`."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        _skip_or_fail(f"needs the module {name}: install the extra bench")


def require_program(*names):
    """Return the path of the first of `names` that is on PATH."""
    path = next(filter(None, map(shutil.which, names)), None)
    return path or _skip_or_fail(f"needs {' or '.join(names)} on PATH")


def _skip_or_fail(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
