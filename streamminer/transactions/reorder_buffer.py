"""Merging a live stream's partitions by time, partition and offset."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import repeat
from typing import cast

import numpy as np
import polars as pl
from sortedcontainers import SortedDict

from streamminer.core import Rejection, compute_outlier_distance
from streamminer.core.arrays import Int64Array
from streamminer.core.baskets import Baskets, to_datetime
from streamminer.core.state import StateEntries, pack_frame, pack_json, unpack_frame, unpack_json
from streamminer.options import format_duration, parse_duration_us
from streamminer.text import format_iso_time
from streamminer.transactions.sessions.table import NEVER
from streamminer.transactions.watermark import (
    ACCEPTED,
    END,
    IDLE,
    LATE,
    OUTLIER,
    WAIT,
    ClockContext,
    PartitionWatermark,
    WatermarkPolicy,
)

_UNKNOWN_TIME = NEVER // 2
_MAX_JUMP_US = parse_duration_us("365d")
_PREVIOUS_SOURCE = -1
"""The partition of the buffered events that a previous source delivered."""


@dataclass
class _Partition:
    watermark: PartitionWatermark = field(default_factory=PartitionWatermark)
    held: pl.DataFrame | None = None
    """The first events, until they determine the partition's starting time."""
    active_at_us: int | None = None
    """The wall clock at the first tick after its watermark last advanced."""
    is_idle: bool = False


@dataclass
class _BufferedBatch:
    """One partition's batch, in time order, whose first `released_count` events have been released."""

    events: pl.DataFrame
    times: Int64Array
    partition: int
    released_count: int = 0


class ReorderBuffer:
    """Buffers events until no partition can still deliver an earlier one.

    The stream's `clock` is the minimum watermark of the partitions that are not idle. An event
    that arrives behind the watermark is released with the watermark as its `time`, and the
    difference from its own timestamp as its `lateness_us`. So released times never decrease.
    """

    def __init__(
        self, policy: WatermarkPolicy, idle_timeout_us: int, columns: Collection[str]
    ) -> None:
        self._policy, self._idle_timeout_us, self._columns = policy, idle_timeout_us, columns
        self.clock = -NEVER
        """No event before this time will be released any more."""
        self.waiting = 0
        """The number of buffered events."""
        self._partitions: dict[int, _Partition] = {}
        self._batches = SortedDict()  # `_BufferedBatch` by its next time and its serial number.
        self._serial = 0
        self._arrival_time_us: int = _UNKNOWN_TIME  # The wall clock when the last batch arrived.
        self._silent_since_us: int | None = None  # The first tick after the last event.
        self._last_idle_tick_us: int | None = None  # The last tick, if all were idle at it.

    def expect_partitions(self, partitions: Iterable[int]) -> None:
        """Register `partitions`, so that they block the clock before their first event."""
        for number in partitions:
            self._partitions.setdefault(number, _Partition())

    def get_slowest_partition(self) -> int | None:
        """Return the active partition with the lowest watermark."""
        return min(self._get_watermarks(), default=(0, None))[1]

    def add_events(self, events: pl.DataFrame, now_us: int | None) -> list[Rejection]:
        """Buffer `events`, which are in offset order per partition, and return the rejections."""
        rejected: list[Rejection] = []
        self._arrival_time_us = self._arrival_time_us if now_us is None else now_us
        self._silent_since_us = None
        numbers = events["partition"].to_numpy()
        is_single_partition = len(numbers) and numbers.min() == numbers.max()
        for batch in [events] if is_single_partition else events.partition_by("partition"):
            number = int(batch["partition"][0])
            partition = self._partitions.setdefault(number, _Partition())
            if partition.held is not None:  # Restored events may have other segment columns.
                batch = pl.concat([partition.held, batch], how="diagonal")
            partition.held = batch
            previous_time = partition.watermark.max_time
            rejected += self._classify_held_events(number, IDLE if partition.is_idle else WAIT)
            max_time = partition.watermark.max_time
            if max_time is not None and max_time != previous_time and max_time >= self.clock:
                partition.active_at_us, partition.is_idle = None, False
                self._last_idle_tick_us = None
        return rejected

    def add_sorted_events(self, events: pl.DataFrame, now_us: int | None) -> list[Rejection]:
        """Buffer the next `events` of a sorted source, and return the rejections.

        The clock stays `grace` behind them, because the next source may start slightly earlier.
        """
        times = events["time"].to_numpy()
        min_time, max_time = self.clock - self._policy.max_lateness_us, NEVER
        if now_us is not None and self.clock > -NEVER:  # One such time would make all others late.
            max_time = max(self.clock, now_us) + _MAX_JUMP_US
        start, stop = times.searchsorted([min_time, max_time]).tolist()
        if start < stop:
            self._buffer_sorted_events(events[start:stop])
            self.clock = max(self.clock, int(times[stop - 1]) - self._policy.grace_us)
        late = self._build_rejections(events[:start], repeat(LATE))
        return late + self._build_rejections(events[stop:], repeat(OUTLIER))

    def detach_source(self) -> None:
        """Delete the partitions, because another source continues. Keep their events in order."""
        frames = [batch.events[batch.released_count :] for batch in self._batches.values()]
        frames += [part.held for part in self._partitions.values() if part.held is not None]
        self._partitions, self._batches, self.waiting = {}, SortedDict(), 0
        if frames:
            self._buffer_sorted_events(
                _merge_frames(frames).with_columns(
                    partition=pl.lit(_PREVIOUS_SOURCE, pl.Int32),
                    offset=pl.int_range(pl.len(), dtype=pl.Int64),
                )
            )

    def tick(self, now_us: int, caught_up: Collection[int]) -> list[Rejection]:
        """Mark the partitions in `caught_up` idle after `idle_timeout`; return the rejections."""
        self._silent_since_us = now_us if self._silent_since_us is None else self._silent_since_us
        for number, partition in self._partitions.items():
            if partition.active_at_us is None or number not in caught_up:
                partition.active_at_us = now_us
            partition.is_idle = now_us - partition.active_at_us >= self._idle_timeout_us
        idle_numbers = [
            number for number, partition in self._partitions.items() if partition.is_idle
        ]
        rejected = self._classify_partitions(idle_numbers, IDLE)
        partitions = self._partitions.values()
        idle_times = [
            partition.watermark.estimate_idle_time(self._arrival_time_us)
            for partition in partitions
        ]
        max_time = max((time for time in idle_times if time is not None), default=None)
        if max_time is None and self.clock > -NEVER:  # A new source has had no event yet.
            max_time = self.clock + self._policy.grace_us
        if max_time is None or len(idle_numbers) < len(partitions):
            self._last_idle_tick_us = None
            return rejected
        # All partitions are idle, so event time advances at the rate of the wall clock.
        watermark = max_time - self._policy.grace_us
        if self._last_idle_tick_us is None:
            silence_us = min(now_us - self._silent_since_us, self._idle_timeout_us)
            self.clock = max(self.clock, watermark) + silence_us
        else:
            self.clock = max(self.clock + max(now_us - self._last_idle_tick_us, 0), watermark)
        self._last_idle_tick_us = now_us
        return rejected

    def end_input(self) -> list[Rejection]:
        """Classify the remaining events at the end of the input, and return the rejections."""
        rejected = self._classify_partitions(self._partitions, END)
        return rejected if self._policy.clamp else rejected + self._reject_future_outliers()

    def release_events(self, *, everything: bool = False) -> pl.DataFrame | None:
        """Remove and return, in order, the events that the clock has passed, or `everything`."""
        time, last_partition = min(self._get_watermarks(), default=(self.clock, NEVER))
        self.clock = max(self.clock, time)
        if everything or time < self.clock:
            time, last_partition = (NEVER if everything else self.clock), -1
        frames: list[pl.DataFrame] = []
        for key in list(self._batches.irange(maximum=(time, NEVER))):
            batch: _BufferedBatch = self._batches.pop(key)
            stop = int(batch.times.searchsorted(time + (batch.partition <= last_partition)))
            if stop > batch.released_count:
                frames.append(batch.events[batch.released_count : stop])
                self.waiting -= stop - batch.released_count
                batch.released_count = stop
            self._enqueue_batch(batch, key[1])
        if len(frames) < 2:
            return frames[0] if frames else None
        return _merge_frames(frames)

    def save_state(self) -> StateEntries:
        """Return the state entries. Each buffered batch is stored once."""
        waiting = {serial: batch for (_, serial), batch in self._batches.items()}
        summary = {
            "clock": self.clock,
            "serial": self._serial,
            "released": {serial: batch.released_count for serial, batch in waiting.items()},
            "partitions": {
                n: partition.watermark.to_dict() for n, partition in self._partitions.items()
            },
        }
        entries: StateEntries = {"summary": pack_json(summary)}
        for serial, batch in waiting.items():
            entries[f"waiting/{serial}"] = partial(pack_frame, batch.events)
        for number, partition in self._partitions.items():
            if partition.held is not None:
                entries[f"held/{number}"] = pack_frame(partition.held)
        return entries

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries that `save_state` returned."""
        summary = unpack_json(stored["summary"])
        self.clock, self._serial = summary["clock"], summary["serial"]
        for number, fields in summary["partitions"].items():
            held = (
                None
                if (packed := stored.get(f"held/{number}")) is None
                else self._unpack_events(packed)
            )
            self._partitions[int(number)] = _Partition(PartitionWatermark.from_dict(fields), held)
        for serial, released_count in summary["released"].items():
            events = self._unpack_events(stored[f"waiting/{serial}"])
            if "lateness_us" not in events.columns:  # Release 0.2.0 kept no late events.
                events = events.with_columns(lateness_us=pl.lit(0, pl.Int64))
            batch = _BufferedBatch(
                events, events["time"].to_numpy(), events["partition"][0], released_count
            )
            self.waiting += len(events) - released_count
            self._enqueue_batch(batch, int(serial))

    def _unpack_events(self, packed: bytes) -> pl.DataFrame:
        events = unpack_frame(packed)
        if missing := set(self._columns) - set(events.columns):
            raise ValueError(f"the buffered events lack the columns {sorted(missing)}")
        return events

    def _get_watermarks(self) -> list[tuple[int, int]]:
        """Return the watermark and the number of each active partition."""
        return [
            (
                -NEVER
                if partition.watermark.max_time is None
                else partition.watermark.max_time - self._policy.grace_us,
                number,
            )
            for number, partition in self._partitions.items()
            if not partition.is_idle
        ]

    def _buffer_sorted_events(self, events: pl.DataFrame) -> None:
        """Buffer `events`, which are in time order. Those behind the clock become late events."""
        time = pl.col("time").clip(lower_bound=self.clock)
        lateness_us = pl.col("lateness_us").fill_null(0) if "lateness_us" in events.columns else 0
        events = events.with_columns(time, lateness_us=time - pl.col("time") + lateness_us)
        self._serial, self.waiting = self._serial + 1, self.waiting + len(events)
        batch = _BufferedBatch(events, events["time"].to_numpy(), _PREVIOUS_SOURCE)
        self._enqueue_batch(batch, self._serial)

    def _enqueue_batch(self, batch: _BufferedBatch, serial: int) -> None:
        if batch.released_count < len(batch.times):
            self._batches[int(batch.times[batch.released_count]), serial] = batch

    def _reject_future_outliers(self) -> list[Rejection]:
        """Remove the waiting events that follow a gap too long to be part of the stream."""
        watermarks = [partition.watermark for partition in self._partitions.values()]
        bounds = [
            t for mark in watermarks for t in (mark.start_time, mark.max_time) if t is not None
        ]
        if not (self._batches and bounds):
            return []
        current_time = max(self.clock, *bounds)
        waiting_times = [batch.times[batch.released_count :] for batch in self._batches.values()]
        times = np.sort(np.concatenate([[current_time], *waiting_times]).clip(current_time))
        gaps = np.flatnonzero(np.diff(times) > compute_outlier_distance(current_time - min(bounds)))
        rejected: list[Rejection] = []
        for key in list(self._batches) if len(gaps) else []:
            batch: _BufferedBatch = self._batches.pop(key)
            stop = int(batch.times.searchsorted(times[gaps[0]], "right"))
            rejected += self._build_rejections(batch.events[stop:], repeat(OUTLIER))
            batch.times = batch.times[:stop]
            self._enqueue_batch(batch, key[1])
        self.waiting -= len(rejected)
        return sorted(rejected)

    def _classify_partitions(self, numbers: Iterable[int], input_state: int) -> list[Rejection]:
        return [
            row for number in numbers for row in self._classify_held_events(number, input_state)
        ]

    def _classify_held_events(self, number: int, input_state: int) -> list[Rejection]:
        """Buffer the accepted events of the partition `number`, and return the rejections."""
        partition = self._partitions[number]
        if (events := partition.held) is None:
            return []
        watermark, event_times = partition.watermark, events["time"].to_numpy()
        if watermark.max_time is None and self.clock > -NEVER:
            watermark.start_time = watermark.max_time = self.clock + self._policy.grace_us
        times, context = (
            event_times.copy(),
            ClockContext(self.clock, self._arrival_time_us, input_state),
        )
        verdicts = watermark.classify_events(times, _hash_visitors(events), self._policy, context)
        if verdicts is None:
            return []
        partition.held = None
        accepted_rows = np.flatnonzero(verdicts == ACCEPTED)
        if len(accepted_rows):
            accepted_rows = accepted_rows[np.argsort(times[accepted_rows], kind="stable")]
            is_sorted = (
                len(accepted_rows) == len(events) and (accepted_rows[1:] > accepted_rows[:-1]).all()
            )
            lateness_us = (times - (times if self._policy.clamp else event_times))[accepted_rows]
            batch = (events if is_sorted else events[accepted_rows]).with_columns(
                pl.Series("time", times[accepted_rows]), pl.Series("lateness_us", lateness_us)
            )
            self._serial, self.waiting = self._serial + 1, self.waiting + len(accepted_rows)
            self._enqueue_batch(_BufferedBatch(batch, times[accepted_rows], number), self._serial)
        rows = np.flatnonzero(verdicts != ACCEPTED)
        return self._build_rejections(events[rows], verdicts[rows]) if len(rows) else []

    def _build_rejections(self, events: pl.DataFrame, verdicts: Iterable[int]) -> list[Rejection]:
        limit = format_duration(self._policy.max_lateness_us)
        causes = {
            LATE: ("late", f"is more than max_lateness ({limit}) behind the watermark"),
            OUTLIER: ("stray", "is far from those of its neighbours"),
        }
        rows, rejections = events.select("partition", "offset", "time").iter_rows(), []
        for (partition, offset, time), verdict in zip(rows, verdicts, strict=False):
            kind, cause = causes[verdict]
            timestamp = format_iso_time(cast(datetime, to_datetime(time)), "seconds")
            rejections.append(Rejection(partition, offset, kind, f"its time, {timestamp}, {cause}"))
        return rejections


def _merge_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Join `frames` in processing order. Those of different sources may differ in their columns."""
    if len({frame.schema["items"] for frame in frames}) > 1:
        frames = [
            frame.with_columns(Baskets.from_polars(frame["items"]).to_polars()) for frame in frames
        ]
    return pl.concat(frames, how="diagonal").sort(
        "time", "partition", "offset", maintain_order=True
    )


def _hash_visitors(events: pl.DataFrame) -> Int64Array:
    """Return an identifier of each event's visitor. Each basket is its own visitor.

    The identifiers are stored. If an upgrade of Polars changes its hash, a sampled visitor only
    counts twice until its old slot expires.
    """
    if "session" not in events.columns:
        return events["offset"].to_numpy(writable=True)
    return events["session"].hash().to_numpy(writable=True).view(np.int64)
