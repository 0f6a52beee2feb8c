"""Resolving local times in the hour that repeats at the end of daylight saving time."""

import numpy as np
import polars as pl

from streamminer.core.arrays.jit import Int64Array, kernel

_NO_TIME_US = -(2**62)


class FoldResolver:
    """Assigns each ambiguous local time to its first or second occurrence, by input order.

    A time is in the second occurrence if the first would be more than half the repeated interval
    before the latest ambiguous time of its partition.
    """

    def __init__(self) -> None:
        self.latest_times: dict[int, int] = {}
        """The latest resolved ambiguous time of each partition."""

    def resolve_times(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return `events` with final times and without the column `fold_us`."""
        if "fold_us" not in events.columns:
            return events
        folds_us, events = events["fold_us"].to_numpy(), events.drop("fold_us")
        if not len(ambiguous_rows := np.flatnonzero(folds_us)):
            return events
        times = events["time"].to_numpy(writable=True)
        partitions = events["partition"].to_numpy()[ambiguous_rows]
        for partition in np.unique(partitions).tolist():
            rows = ambiguous_rows[partitions == partition]
            resolved, latest_us = times[rows], self.latest_times.get(partition, _NO_TIME_US)
            self.latest_times[partition] = int(_resolve_folds(resolved, folds_us[rows], latest_us))
            times[rows] = resolved
        return events.with_columns(pl.Series("time", times))


@kernel
def _resolve_folds(times: Int64Array, folds_us: Int64Array, latest_us: int) -> int:
    """Add `folds_us` to the `times` of the second occurrence, and return the latest time."""
    for row, fold_us in enumerate(folds_us):
        if latest_us - times[row] > 2 * fold_us:  # `latest_us` belongs to a later year.
            latest_us = times[row]
        if latest_us - times[row] > fold_us // 2:
            times[row] += fold_us
        latest_us = max(latest_us, times[row])
    return latest_us
