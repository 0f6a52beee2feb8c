"""Compiling the step monitor's kernels before they are needed."""

import numpy as np
import polars as pl

from streamminer.alerts.steps.monitor import StepMonitor


def warm_up_step_monitor() -> None:
    """Monitor synthetic clicks with a broken step, and discard the alerts.

    A sample of real input would not do: some kernels run only once an incident opens.
    """
    visits = pl.DataFrame({"visitor": np.arange(3_000)}).with_columns(
        time_us=pl.col("visitor") * 3_000_000, browser=(pl.col("visitor") % 2).cast(pl.String)
    )
    completed = visits.remove(pl.col("visitor") > 2_400, browser="1")
    clicks = pl.concat(
        [visits.with_columns(page=pl.lit("a")), completed.with_columns(page=pl.lit("b"))]
    ).sort("time_us", "page")
    StepMonitor(["browser"]).add_events(
        clicks["visitor"].cast(pl.String), clicks["page"], clicks["time_us"], [clicks["browser"]]
    )
