"""Converting between Python times and microseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from streamminer.core.arrays.jit import Int64Array
from streamminer.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_SECONDS = 2**36  # The year 4147. A larger number must be in a smaller unit.


def to_timestamp_us(time: Any) -> int:
    """Convert `time`, a datetime (UTC if naive) or seconds since the epoch, to microseconds."""
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[us]").item()
    if isinstance(time, datetime) and time == time:
        aware = time if time.tzinfo else time.replace(tzinfo=UTC)
        return (aware - EPOCH) // timedelta(microseconds=1)
    if isinstance(time, Real) and abs(float(time)) < _MAX_SECONDS:
        return round(float(time) * 1_000_000)
    raise InputError(f"time must be a datetime or seconds since 1970, got {time!r:.60}")


def to_timestamps_us(times: Any) -> Int64Array:
    """Apply `to_timestamp_us` to each element of `times`, an iterable or a column."""
    if isinstance(times, pl.Series) and times.dtype == pl.Datetime and not times.has_nulls():
        return times.dt.epoch("us").to_numpy(writable=True)
    return np.fromiter(map(to_timestamp_us, times), np.int64)


def to_datetime(time: int | None) -> datetime | None:
    """Convert `time` in microseconds to a UTC datetime."""
    return None if time is None else EPOCH + timedelta(microseconds=time)
