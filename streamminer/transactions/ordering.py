"""Accounting for decoded records, and putting the usable events in processing order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from streamminer.core import (
    CONSUMED,
    EventBatch,
    FoldResolver,
    RecordCounts,
    Rejection,
    StreamProperties,
    get_field_column,
)
from streamminer.core.state import StateEntries, add_prefix, pack_json, select_prefix, unpack_json
from streamminer.options import PipelineOptions, parse_duration_us
from streamminer.transactions.event_history import EventHistory, OverlapFilter
from streamminer.transactions.group_limit import GroupLimit, Retirement
from streamminer.transactions.reorder_buffer import ReorderBuffer
from streamminer.transactions.sessions.table import NEVER
from streamminer.transactions.watermark import WatermarkPolicy

OrderedStep = pl.DataFrame | Retirement | int
"""The next events in order of `time`, the end of a group, or the new value of the event clock."""

RejectionCallback = Callable[[Rejection], None]

_MIN_STEP_US = parse_duration_us("1s")
_ORDERING_ONLY = WatermarkPolicy(0, parse_duration_us("7d"), NEVER // 2, clamp=True)
_MIN_TIME_US, _MAX_TIME_US = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
"""The range of `datetime`: the years 1 to 9999."""


class EventOrderer:
    """Counts every record, rejects the unusable ones, and yields the others in time order."""

    def __init__(
        self,
        options: PipelineOptions,
        properties: StreamProperties,
        on_reject: RejectionCallback | None,
    ) -> None:
        self.tally = RecordCounts()
        self.clock = -NEVER
        """No event with an earlier `time` will be yielded."""
        self.reorder_buffer: ReorderBuffer | None = None
        """Present for a live or resumable source with times. Any other is already sorted."""
        self._properties, self._on_reject = properties, on_reject
        self._max_lateness_us = parse_duration_us(options.max_lateness)
        self._history = EventHistory()
        self._overlap_filter: OverlapFilter | None = None
        # After `session_gap` without an event, a group has no open session.
        self._group_limit = GroupLimit(options.max_groups, parse_duration_us(options.session_gap))
        self._folds = FoldResolver()
        self._segment_columns = list(map(get_field_column, properties.segment_fields))
        uses_times = bool(properties.has_sessions or options.time or _is_duration(options.window))
        self.uses_event_times = uses_times or _is_duration(options.every)
        """False if the times are only Kafka's timestamps, which merge the partitions."""
        if (properties.is_live or properties.is_resumable) and properties.has_times:
            grace_us, idle_timeout_us = map(
                parse_duration_us, (options.grace, options.idle_timeout)
            )
            max_step_us = max(grace_us, _MIN_STEP_US)
            policy = WatermarkPolicy(grace_us, max_step_us, self._max_lateness_us, clamp=False)
            columns = ["partition", "offset", "time", "items"]
            columns += ["session"] * properties.has_sessions
            columns += ["group"] * (options.group_by is not None)
            self.reorder_buffer = ReorderBuffer(
                policy if uses_times else _ORDERING_ONLY, idle_timeout_us, columns
            )

    def push_batch(self, batch: EventBatch, now_us: int | None = None) -> Iterator[OrderedStep]:
        """Count the records of `batch`, and yield the steps that it releases."""
        self._reject_records(batch.rejected)  # If `on_reject` raises, nothing has been counted.
        self.tally.read += len(batch.events) + len(batch.rejected) + batch.filtered.total()
        self.tally.filtered += batch.filtered
        events = self._folds.resolve_times(batch.events)
        if (buffer := self.reorder_buffer) is None:
            yield from self._admit_events(events)
        elif len(events := self._drop_consumed_events(self._reject_invalid_times(events))):
            is_live = self._properties.is_live
            if self._properties.is_resumable:
                self._history.record_events(events, buffer.clock, is_live=is_live)
            add_events = buffer.add_events if is_live else buffer.add_sorted_events
            self._reject_records(add_events(events, now_us))
            yield from self._release_events(buffer)

    def tick(self, now_us: int, caught_up: Collection[int]) -> Iterator[OrderedStep]:
        """Yield the steps that idle partitions release. See `Pipeline.tick`."""
        if self.reorder_buffer is not None:
            self._reject_records(self.reorder_buffer.tick(now_us, caught_up))
            yield from self._release_events(self.reorder_buffer)

    def end_input(self) -> Iterator[OrderedStep]:
        """Yield all buffered events, because no further input will arrive."""
        if self.reorder_buffer is not None:
            self._reject_records(self.reorder_buffer.end_input())
            yield from self._admit_events(self.reorder_buffer.release_events(everything=True))

    def save_state(self) -> StateEntries:
        """Return the state entries."""
        entries = self._group_limit.save_state()
        if self._folds.latest_times:
            entries["folds"] = pack_json(sorted(self._folds.latest_times.items()))
        if self.reorder_buffer is not None:
            entries |= add_prefix("merger", self.reorder_buffer.save_state())
        if self._properties.is_resumable:
            entries |= add_prefix("history", self._history.save_state())
        elif self._overlap_filter is not None:  # A resumable source builds a new one each time.
            entries |= add_prefix("overlap", self._overlap_filter.save_state())
        return entries

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries that `save_state` returned."""
        buffer = self.reorder_buffer
        if buffer is not None and (entries := select_prefix("merger", stored)):
            buffer.restore_state(entries)
        self._history.restore_state(select_prefix("history", stored))
        if entries := select_prefix("overlap", stored):
            self._overlap_filter = OverlapFilter.from_state(entries)
        self._group_limit.restore_state(stored, buffer.clock if buffer else 0)
        self._folds.latest_times = dict(unpack_json(stored.get("folds", b"[]")))

    def switch_source(self) -> None:
        """Prepare the restored state for a new source, which may repeat consumed events."""
        is_live, has_sessions = self._properties.is_live, self._properties.has_sessions
        self._overlap_filter = self._history.create_filter(
            is_live=is_live, has_sessions=has_sessions
        )
        if not self._properties.is_resumable:
            self._history = EventHistory()
        self._folds = FoldResolver()
        if self.reorder_buffer is not None:
            self.reorder_buffer.detach_source()

    def _drop_consumed_events(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return `events` without those that the state had before `switch_source`."""
        overlap_filter = self._overlap_filter
        if overlap_filter is None or not len(events):
            return events
        if not self._properties.is_resumable:
            overlap_filter.warn_of_gap(events)
        is_consumed = overlap_filter.find_consumed_events(events)
        if consumed_count := int(is_consumed.sum()):
            self.tally.filtered[CONSUMED] += consumed_count
            return events.filter(~is_consumed)
        if self._properties.is_live and self.clock - self._max_lateness_us > overlap_filter.end_us:
            self._overlap_filter = None  # From now on, a repeated event is rejected as late.
        return events

    def _release_events(self, buffer: ReorderBuffer) -> Iterator[OrderedStep]:
        yield from self._admit_events(buffer.release_events())
        yield from self._advance_clock(buffer.clock)

    def _admit_events(self, events: pl.DataFrame | None) -> Iterator[OrderedStep]:
        """Apply `max_groups` to the ordered `events`, and yield those that it admits."""
        if events is None or not len(events):
            return
        start = 0
        if "group" in events.columns:
            rejected_rows, retirements = self._group_limit.admit_events(events)
            if rejected_rows:
                limit = self._group_limit.max_groups
                reason = f"its group would exceed max_groups ({limit:,}), and no group is idle"
                mask = pl.repeat(False, len(events), eager=True).scatter(rejected_rows, True)
                events = self._reject_rows(events, mask, "too_many_groups", reason)
            for row, retirement in retirements:
                yield from self._emit_events(events[start:row])
                yield from self._advance_clock(events["time"][row])
                self.tally.groups_retired += 1
                yield retirement
                start = row
        yield from self._emit_events(events[start:] if start else events)

    def _emit_events(self, events: pl.DataFrame) -> Iterator[OrderedStep]:
        if not len(events):
            return
        if "lateness_us" in events.columns:
            late_count = int(np.count_nonzero(events["lateness_us"].to_numpy()))
            self.tally.late_events += late_count
            events = events if late_count else events.drop("lateness_us")
        # Restored events may predate a change of `segment`.
        if missing := [name for name in self._segment_columns if name not in events.columns]:
            events = events.with_columns(pl.lit(None, pl.String).alias(name) for name in missing)
        yield events
        if self._properties.has_times:
            yield from self._advance_clock(events["time"][-1])

    def _advance_clock(self, clock: int) -> Iterator[int]:
        if clock > self.clock:
            self.clock = clock
            yield clock

    def _reject_invalid_times(self, events: pl.DataFrame) -> pl.DataFrame:
        """Reject times outside the range of `datetime`, as when a producer uses the wrong unit."""
        times = events["time"].to_numpy()
        is_invalid = (times < _MIN_TIME_US) | (times > _MAX_TIME_US)
        if not (self.uses_event_times and is_invalid.any()):
            return events
        reason = "its timestamp is outside the years 1 to 9999: it must be in milliseconds"
        return self._reject_rows(events, pl.Series(is_invalid), "malformed", reason)

    def _reject_rows(
        self, events: pl.DataFrame, mask: pl.Series, kind: str, reason: str
    ) -> pl.DataFrame:
        """Reject the rows of `events` that `mask` selects, and return the others."""
        origins = events.filter(mask).select("partition", "offset").iter_rows()
        self._reject_records(
            [Rejection(partition, offset, kind, reason) for partition, offset in origins]
        )
        return events.filter(~mask)

    def _reject_records(self, rejections: Sequence[Rejection]) -> None:
        if self._on_reject is not None:
            for rejection in rejections:
                self._on_reject(rejection)
        self.tally.rejected.update(rejection.kind for rejection in rejections)


def _is_duration(span: object) -> bool:
    return not (span is None or isinstance(span, int) or span == "all")
