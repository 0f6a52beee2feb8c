"""What the benchmarks share. Each module has a `run()` that yields tables."""

import os
import time
from dataclasses import dataclass, field

from tests.streams import SHARED

DATA = SHARED / "data"
IS_SMOKE_TEST = bool(os.environ.get("STREAMMINER_TEST_SMOKE"))
"""Set by tests/test_benchmarks.py, which runs each benchmark at a tiny size on generated data."""


def choose_value(full, smoke):
    """Return `full` in a measurement, and `smoke` in a smoke test."""
    return smoke if IS_SMOKE_TEST else full


def scale_size(size):
    """Return `size`, or a hundredth of it in a smoke test."""
    return choose_value(size, size // 100)


def select_cases(cases):
    """Return `cases`, or only the first in a smoke test."""
    return choose_value(cases, cases[:1])


@dataclass
class Table:
    """Figures for the section of the performance page that is marked with `name`."""

    name: str
    columns: list[str]
    rows: list[list[object]] = field(default_factory=list)

    def add_row(self, *cells):
        self.rows.append(list(cells))
        print(f"  {self.name}:", *map(_format_cell, cells), sep="  ", flush=True)

    def to_markdown(self):
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        return "\n".join(f"| {' | '.join(map(_format_cell, line))} |" for line in lines)


def _format_cell(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def time_call(function, *arguments, **keywords):
    """Return the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result
