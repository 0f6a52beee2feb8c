"""Run benchmarks, and put their tables in docs/performance.md.

`python -m tests.benchmarks [MODULE...]`. Each module runs in a process of its own.
"""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import DATA, IS_SMOKE_TEST

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
MODULES = (
    "engine",
    "limits",
    "reading",
    "interfaces",
    "patterns",
    "findings",
    "prediction",
    "alerts",
    "alert_quality",
    "step_monitor",
    "localisation",
    "dashboard",
    "kafka",
    "whole_log",
    "cluster",
    "endurance",
)


def write_table(table):
    markers = f"<!-- {table.name} -->\n", "<!-- end -->"
    section = re.compile(f"{re.escape(markers[0])}.*?{markers[1]}", re.DOTALL)
    text, found = section.subn(
        lambda _: f"{markers[0]}{table.to_markdown()}\n{markers[1]}", PAGE.read_text()
    )
    if not found:
        sys.exit(f"{PAGE.name} has no marker for the table {table.name!r}:\n{table.to_markdown()}")
    if not IS_SMOKE_TEST:
        PAGE.write_text(text)


def main(names):
    if not DATA.is_dir():
        sys.exit(f"The public data is not in {DATA}: see docs/performance.md.")
    os.environ["STREAMMINER_INTERPRETER_STEPS"] = "0"  # A warm-up must compile the kernels.
    if len(names) == 1:
        for table in import_module(f"tests.benchmarks.{names[0]}").run():
            write_table(table)
        return
    for name in names or MODULES:
        print(name, flush=True)
        subprocess.run([sys.executable, "-m", "tests.benchmarks", name], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
