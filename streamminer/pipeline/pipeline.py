"""The pipeline: events → ordering → transactions → window → counters → snapshots and alerts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from streamminer.alerts import AlertCoverage, AlertMonitors
from streamminer.core import EventBatch, RecordCounts, StreamProperties
from streamminer.core.baskets import to_timestamp_us
from streamminer.core.state import (
    StateChangelog,
    add_prefix,
    pack_json,
    select_prefix,
    translate_state_errors,
)
from streamminer.errors import OptionError
from streamminer.mining import Backend, CounterStats
from streamminer.options import PipelineOptions
from streamminer.pipeline.groups import GroupedMiners
from streamminer.pipeline.schedule import Schedule, StreamPosition
from streamminer.pipeline.state_compatibility import check_state_options, extract_state_options
from streamminer.pipeline.window_miner import WindowMiner
from streamminer.rules import Predictor
from streamminer.snapshot import Alert, Snapshot
from streamminer.transactions import (
    NEVER,
    EventOrderer,
    OrderedStep,
    RejectionCallback,
    Retirement,
    Sessioniser,
    SessioniserFactory,
    TransactionBuilder,
)

PipelineOutput = Snapshot | Alert
"""A snapshot, with the alerts of its checkpoint, or an alert raised between checkpoints."""


@dataclass(frozen=True)
class PipelineStatus:
    """A pipeline's progress, for a progress bar, the dashboard and metrics."""

    tally: RecordCounts
    """The record counts since this process started."""
    transactions: int
    """The number of transactions mined, over all groups."""
    clock: int | None
    """The event time reached, in microseconds since the Unix epoch."""
    waiting: int
    """The number of events in the reorder buffer."""
    open_sessions: int
    groups: int
    counters: CounterStats
    get_predictors: Callable[[], dict[str | None, Predictor]] = field(default=dict, compare=False)
    """Returns each group's predictor. Call it on the pipeline's thread; use them on any thread."""
    incidents: tuple[Alert, ...] = ()
    """An alert with the current counts for each open incident, of every group and severity."""
    is_restored: bool = False
    """Whether the pipeline continues from stored state."""


class Pipeline:
    """A deterministic state machine that reads no clock and does no I/O.

    The methods that return iterators are lazy. Exhaust each iterator before the next call.
    """

    def __init__(
        self,
        options: PipelineOptions,
        properties: StreamProperties,
        on_reject: RejectionCallback | None = None,
        create_backend: Callable[[], Backend] | None = None,
        create_sessioniser: SessioniserFactory = Sessioniser,
    ) -> None:
        schedule = Schedule(options, StreamPosition())
        if schedule.needs_times and not properties.has_times:
            raise OptionError(
                "window or every is a duration, so name the field of times with --time"
            )

        def create_miner(group: str | None) -> WindowMiner:
            return WindowMiner(
                options,
                group,
                create_backend() if create_backend else None,
                self._monitors.create_change_monitor(group),
                self._builder.segment_fields,
            )

        self._orderer = EventOrderer(options, properties, on_reject)
        self.tally = self._orderer.tally
        """The outcomes of the records that this process has read."""
        self._builder = TransactionBuilder(options, properties, self.tally, create_sessioniser)
        self._monitors = AlertMonitors(options, properties, self._orderer.uses_event_times)
        self._groups = GroupedMiners(
            create_miner, schedule.every_duration_us, grouped=options.group_by is not None
        )
        self._state_options = extract_state_options(options, properties.has_sessions)
        self.on_retire: Callable[[str], None] = lambda group: None
        """Called with each retired group, after its final snapshot has been consumed."""
        self._changelog = StateChangelog()
        self._is_restored = False
        self._has_timed_sessions = properties.has_sessions and properties.has_times

    @property
    def miners(self) -> Mapping[str | None, WindowMiner]:
        """The miner of each group. Without `group_by`, the only key is None."""
        return self._groups.miners

    def push_batch(self, batch: EventBatch, now_us: int | None = None) -> Iterator[PipelineOutput]:
        """Process `batch`, and yield the output that becomes due.

        On a live stream, the wall clock `now_us` (since the Unix epoch) bounds the watermark.
        """
        return self._process_steps(self._orderer.push_batch(batch, now_us))

    def expect_partitions(self, partitions: Iterable[int]) -> None:
        """Register a live stream's `partitions`, so that the watermark waits for unread ones."""
        if self._orderer.reorder_buffer is not None:
            self._orderer.reorder_buffer.expect_partitions(partitions)

    def tick(self, now_us: int, caught_up: Collection[int]) -> Iterator[PipelineOutput]:
        """Report that the partitions `caught_up` are read to their end at the time `now_us`.

        `now_us` may have any origin. Call this often, because it measures `idle_timeout`.
        """
        return self._process_steps(self._orderer.tick(now_us, caught_up))

    def finish(self) -> Iterator[PipelineOutput]:
        """End the input: close every session and yield the final snapshots. Save state first."""
        yield from self._process_steps(self._orderer.end_input())
        if self._has_timed_sessions:  # The open ones are truncated, and would look like a change.
            self._groups.stop_alerts()
        yield from self._close_sessions(NEVER)
        yield from self._groups.finish()
        self._monitors.warn_of_unmatched_watches()

    def get_slowest_partition(self) -> int | None:
        """Return the partition with the lowest watermark. Reading only it drains the buffer."""
        buffer = self._orderer.reorder_buffer
        return None if buffer is None else buffer.get_slowest_partition()

    def get_status(self) -> PipelineStatus:
        """Return the current progress."""
        clock, buffer = self._orderer.clock, self._orderer.reorder_buffer
        return PipelineStatus(
            tally=self.tally,
            transactions=self._groups.transactions,
            clock=None if clock == -NEVER else clock,
            waiting=0 if buffer is None else buffer.waiting,
            open_sessions=self._builder.open_session_count,
            groups=len(self._groups),
            counters=self._groups.counters,
            get_predictors=self._groups.get_predictors,
            incidents=self._monitors.get_open_incidents(),
            is_restored=self._is_restored,
        )

    def get_alert_coverage(self) -> AlertCoverage:
        """Return how much of the stream was tested for alerts."""
        return self._monitors.get_coverage()

    def collect_state_changes(self) -> dict[str, bytes | None]:
        """Return the state records that changed since the last call; None deletes a record.

        The caller must store all of them atomically, or discard this pipeline.
        """
        entries = add_prefix("intake", self._orderer.save_state() | self._builder.save_state())
        entries |= add_prefix("windows", self._groups.save_state())
        entries |= add_prefix("monitors", self._monitors.save_state())
        entries["options"] = pack_json(self._state_options)
        return self._changelog.compute_changes(entries)

    def restore_state(self, records: Mapping[str, bytes], *, is_same_source: bool = True) -> None:
        """Restore a new pipeline from the latest value of each of the stored `records`.

        Raises `StateError` if they are corrupt, or were written with incompatible options.
        """
        with translate_state_errors():
            stored = self._changelog.load_records(records)
            check_state_options(
                stored["options"], self._state_options, is_same_source=is_same_source
            )
            self._orderer.restore_state(select_prefix("intake", stored))
            self._builder.restore_state(select_prefix("intake", stored))
            self._monitors.restore_state(select_prefix("monitors", stored))
            self._groups.restore_state(select_prefix("windows", stored))
        self._is_restored = True

    def resume_state(self, records: Mapping[str, bytes]) -> None:
        """Restore a new pipeline from the `records` of a resumable source, to read another source.

        The new source may have another format. Events that it repeats are counted as filtered.
        """
        self.restore_state(records, is_same_source=False)
        self._orderer.switch_source()

    def _process_steps(self, steps: Iterable[OrderedStep]) -> Iterator[PipelineOutput]:
        for step in steps:
            if isinstance(step, pl.DataFrame):
                yield from self._process_events(step)
            elif isinstance(step, Retirement):
                yield from self._retire_group(step.group)
                self.on_retire(step.group)
            else:
                yield from self._advance_clock(step)

    def _process_events(self, events: pl.DataFrame) -> Iterator[PipelineOutput]:
        """Mine `events`. Every used event passes here exactly once, in order of `time`.

        If there is a column `lateness_us`, an event's own timestamp is `time - lateness_us`.
        """
        for chunk, breaks in self._monitors.iter_chunks(events):
            start = 0
            for alert in breaks:
                stop = chunk["time"].search_sorted(to_timestamp_us(alert.time), "left")
                yield from self._mine_events(chunk[start:stop])
                yield from self._publish_break(alert)
                start = stop
            yield from self._mine_events(chunk[start:] if start else chunk)

    def _mine_events(self, events: pl.DataFrame) -> Iterator[Snapshot]:
        if len(events):
            yield from self._groups.feed_baskets(*self._builder.push_events(events))

    def _advance_clock(self, clock: int) -> Iterator[PipelineOutput]:
        """Yield the output that is due once no event before `clock` can arrive."""
        for alert in self._monitors.advance_clock(clock):
            yield from self._publish_break(alert)
        yield from self._advance_windows(clock)

    def _publish_break(self, alert: Alert) -> Iterator[PipelineOutput]:
        """Yield the snapshots due by the time of `alert`, and then `alert`.

        That order is independent of the batches, and so are the numbers of the incidents.
        """
        yield from self._advance_windows(to_timestamp_us(alert.time))
        yield self._monitors.register_break(alert, self._groups.get_next_sequence(alert.group))

    def _retire_group(self, group: str) -> Iterator[PipelineOutput]:
        for alert in self._monitors.close_group_breaks(group, self._orderer.clock):
            yield from self._publish_break(alert)
        yield from self._groups.retire_group(group)
        self._monitors.delete_group(group)

    def _advance_windows(self, clock: int) -> Iterator[Snapshot]:
        yield from self._close_sessions(clock)
        yield from self._groups.advance_clock(clock)

    def _close_sessions(self, clock: int) -> Iterator[Snapshot]:
        if (transactions := self._builder.close_sessions(clock)) is not None:
            yield from self._groups.feed_baskets(*transactions)
