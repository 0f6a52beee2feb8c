"""A generated click log, and the command that reads it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.engine import load_dataset
from tests.benchmarks.harness import time_call

COMMAND = [sys.executable, "-m", "streamminer_consumers"]
FIELDS = {"session": "visitor", "item": "page", "time": "time"}


def generate_clicks(count):
    """Generate `count` clicks from random retail baskets, with ten new visits per second."""
    baskets, rng = pl.Series(load_dataset("retail")), np.random.default_rng(0)
    visits = pl.DataFrame({"page": baskets.gather(rng.integers(len(baskets), size=count // 8 + 9))})
    events = visits.with_row_index("visit").explode("page")[:count]
    step, visit = pl.int_range(pl.len()).over("visit"), pl.col("visit").cast(pl.Int64)
    return events.select(
        visitor="v" + visit.cast(pl.String),
        page="/p/" + (pl.col("page").cast(pl.Int64) % 40).cast(pl.String) + "/" + pl.col("page"),
        time=1_750_000_000_000 + 100 * visit + 20_000 * step,
        site="s" + (visit % 1_000).cast(pl.String),
        device=pl.when(visit % 3 == 0).then(pl.lit("laptop")).otherwise(pl.lit("phone")),
    ).sort("time", maintain_order=True)


def run_command(*arguments, output=os.devnull, **environment):
    with Path(output).open("wb") as file:
        pipes = {"stdout": file, "stderr": subprocess.DEVNULL, "env": os.environ | environment}
        return time_call(subprocess.run, [*COMMAND, *map(str, arguments)], check=True, **pipes)[0]


def to_flags(options):
    """Convert keyword options to command-line flags."""
    names = (f"--{name.strip('_').replace('_', '-')}" for name in options)
    pairs = zip(names, options.values(), strict=True)
    return [name if value is True else f"{name}={value}" for name, value in pairs]
