"""Kernels check their bounds under test, and are cached apart from those that users run.

They always run as machine code. test_kernel_modes.py repeats some tests without the checks, and
with the kernels interpreted.
"""

import os
from pathlib import Path

if not os.environ.get("NUMBA_DISABLE_JIT"):
    os.environ.setdefault("STREAMMINER_INTERPRETER_STEPS", "0")
    os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
    os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".numba_cache"))


def pytest_report_header():
    import numba  # It reads the environment on import.

    return f"kernel bounds checks: {'on' if numba.config.BOUNDSCHECK else 'off'}"
