"""The miner of one window, which turns transactions into snapshots."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from streamminer.alerts import RuleChangeMonitor
from streamminer.core.arrays import Int64Array, ItemNames, RaggedArray
from streamminer.core.baskets import Baskets, to_datetime
from streamminer.core.state import (
    StateEntries,
    add_prefix,
    iter_segments,
    pack_frame,
    pack_json,
    select_prefix,
    unpack_frame,
    unpack_json,
)
from streamminer.errors import InputError
from streamminer.mining import Backend, CounterStats
from streamminer.options import MAX_TRANSACTIONS, MinerOptions
from streamminer.pipeline.schedule import Schedule, StreamPosition
from streamminer.pipeline.window_state import WindowState
from streamminer.snapshot import Alert, Snapshot

_log = logging.getLogger("streamminer")
_BLOCK_SIZE = 2**16  # Large batches are split, so memory is bounded by the window.


class WindowMiner:
    """A deterministic state machine, whose output depends only on the transactions.

    Generator methods do their work as they are iterated.
    """

    def __init__(
        self,
        options: MinerOptions,
        group: str | None = None,
        backend: Backend | None = None,
        watcher: RuleChangeMonitor | None = None,
        segment_fields: Sequence[str] = (),
    ) -> None:
        self.group, self.position = group, StreamPosition()
        self.latest: Snapshot | None = None
        self.window_state = WindowState(options, backend, segment_fields)
        self.schedule = Schedule(
            options, self.position, has_checkpoints=self.window_state.backend.window is not None
        )
        self._options, self._watcher = options, watcher
        self._pending_alerts: tuple[Alert, ...] = ()

    @property
    def counters(self) -> CounterStats:
        """The state of the DIC counters."""
        window = self.window_state.backend.window
        return CounterStats(0, 0, 0, 0) if window is None else window.stats

    def validate_baskets(self, baskets: Baskets) -> None:
        """Raise `InputError` if `feed_baskets` cannot accept all of `baskets`."""
        schedule, times = self.schedule, baskets.times
        if schedule.window_count is None and schedule.size + len(baskets) > MAX_TRANSACTIONS:
            raise InputError(
                f"a window holds at most {MAX_TRANSACTIONS:,} transactions, "
                f"got {schedule.size + len(baskets):,}"
            )
        if not schedule.needs_times or not len(baskets):
            return
        if times is None:
            raise InputError("window or every is a duration, so each transaction needs a time")
        if (is_decreasing := times[1:] < times[:-1]).any():
            index = int(is_decreasing.argmax())
            raise InputError(
                f"times must be non-decreasing, got times[{index + 1}]="
                f"{to_datetime(int(times[index + 1]))} after {to_datetime(int(times[index]))}"
            )
        if times[0] < (earliest_us := schedule.get_earliest_time()):
            raise InputError(
                f"times must be non-decreasing, got {to_datetime(int(times[0]))} after a "
                f"transaction or checkpoint at {to_datetime(earliest_us)}"
            )

    def feed_baskets(self, baskets: Baskets) -> Iterator[Snapshot]:
        """Add `baskets` to the window, and yield the snapshots of the checkpoints among them."""
        self.validate_baskets(baskets)
        start, size = 0, len(baskets)
        while start < size:
            times = None if baskets.times is None else baskets.times[start:]
            block_size = min(self.schedule.count_until_checkpoint(size - start, times), _BLOCK_SIZE)
            if block_size == 0 and times is not None:
                yield from self.advance_clock(int(times[0]))
                continue
            block, start = baskets.slice(start, start + block_size), start + block_size
            enriched = self.window_state.append(block)
            if self._watcher is not None:
                self._watcher.observe_baskets(enriched, block.times)
            self.window_state.evict_oldest(self.schedule.record_arrivals(block_size, block.times))
            if self.schedule.is_due():
                yield from self._run_checkpoint()

    def advance_clock(self, clock_us: int) -> Iterator[Snapshot]:
        """Yield the snapshots that are due, given that no transaction precedes `clock_us`."""
        schedule = self.schedule
        while (end := schedule.get_next_checkpoint_time()) is not None and end <= clock_us:
            self.window_state.evict_oldest(schedule.move_to(end))
            is_idle = schedule.is_idle()
            if is_idle and self.position.idle:
                self.position.seen_at_checkpoint = self.position.seen
                schedule.move_to(clock_us - clock_us % (schedule.every_duration_us or 1))
            else:
                self.position.idle = is_idle
                yield from self._run_checkpoint()

    def finish(self) -> Iterator[Snapshot]:
        """Yield the final snapshot, unless the last one already holds every transaction."""
        if self.position.seen_at_publication != self.position.seen:
            if (end := self.schedule.get_next_checkpoint_time()) is not None:
                self.window_state.evict_oldest(self.schedule.move_to(end))
                self.position.idle = self.schedule.is_idle()
            yield from self._run_checkpoint(final=True)
        elif self.latest is not None and self.latest.transactions == self.schedule.size:
            self._add_hint(self.latest)

    def stop_alerts(self) -> None:
        """Test the transactions so far, and none after them. The next snapshot has the alerts."""
        watcher, self._watcher, position = self._watcher, None, self.position
        has_untested = position.seen > max(position.seen_at_publication, 0)
        if watcher is not None and has_untested and self.schedule.is_warm():
            snapshot = replace(self.build_snapshot(), sequence=position.sequence + 1)
            self._pending_alerts = tuple(watcher.review_snapshot(snapshot))

    def build_snapshot(self) -> Snapshot:
        """Return a snapshot of the current window, without affecting later output."""
        if not self.window_state.bins.is_learning:
            return self._add_hint(self._mine_window(is_checkpoint=False))
        # Only a checkpoint may fix the bins' edges.
        segment_fields = self.window_state.context.segment_fields
        copy = WindowMiner(self._options, self.group, segment_fields=segment_fields)
        copy.restore_state(
            {key: entry() if callable(entry) else entry for key, entry in self.save_state().items()}
        )
        return copy._add_hint(copy._mine_window(is_checkpoint=False))

    def _add_hint(self, snapshot: Snapshot) -> Snapshot:
        """Set `hint` if `snapshot`, which is of the current window, lacks the requested rules."""
        lacks_rules = self._options.rules != "none" and not len(snapshot.rules)
        if lacks_rules and snapshot.transactions and not (snapshot.limited or snapshot.hint):
            snapshot.rules.hint = self.window_state.suggest_thresholds()
        return snapshot

    def _mine_window(self, *, is_checkpoint: bool) -> Snapshot:
        fields = self.window_state.mine_fields(self.schedule.size, is_checkpoint=is_checkpoint)
        start, end = map(to_datetime, self.schedule.get_bounds())
        return Snapshot(
            sequence=self.position.sequence,
            seen=self.position.seen,
            transactions=self.schedule.size,
            start=start,
            end=end,
            group=self.group,
            **fields,
        )

    def count_sets(self, names: ItemNames, sets: RaggedArray) -> Int64Array:
        """Return the support count of each of the non-empty `sets`, frequent or not."""
        return self.window_state.window.count_sets(names.string_array, sets)

    def save_state(self) -> StateEntries:
        """Return the stream position and the window's segments. Counters are not stored."""
        seen, size = self.position.seen, self.schedule.size
        position = {**self.position.to_dict(), "transactions": size}
        entries: StateEntries = {
            "progress": pack_json(position),
            "bins": pack_json(self.window_state.bins.edges),
            **self.window_state.save_state(),
        }
        for start, stop in iter_segments(seen - size, seen):
            bounds = max(start - seen + size, 0), stop - seen + size
            entries[f"window/{start:015}-{stop}"] = partial(self._pack_segment, *bounds)
        return entries | add_prefix("alerts", self._watcher.save_state() if self._watcher else {})

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries of `save_state` from `stored`. The miner must be new."""
        position = unpack_json(stored["progress"])
        size = position["transactions"]
        self.position.load_dict(position)
        self.window_state.bins.edges |= unpack_json(stored["bins"])
        self.window_state.restore_state(stored)
        restored_count = 0
        for segment in select_prefix("window", stored).values():
            baskets = Baskets.from_frame(unpack_frame(segment))
            restored_count += (
                0 if baskets.times is None and self.schedule.window_duration_us else len(baskets)
            )
            self.window_state.append(baskets)
            self.window_state.evict_oldest(self.schedule.extend_window(len(baskets), baskets.times))
        if restored_count < size:
            raise ValueError(f"the window must have {size} transactions, found {restored_count}")
        self.window_state.evict_oldest(self.schedule.keep_last(size))
        if self._watcher is not None:
            self._watcher.restore_state(select_prefix("alerts", stored))

    def _pack_segment(self, start: int, stop: int) -> bytes:
        times = self.schedule.times
        baskets = self.window_state.get_baskets(start, stop)
        return pack_frame(
            replace(baskets, times=times if times is None else times[start:stop]).to_frame()
        )

    def _run_checkpoint(self, *, final: bool = False) -> Iterator[Snapshot]:
        position = self.position
        position.seen_at_checkpoint = position.seen
        if not (final or self.schedule.is_warm()):
            return
        position.sequence, position.seen_at_publication = position.sequence + 1, position.seen
        snapshot, previous = self._mine_window(is_checkpoint=True), self.latest
        if final or position.sequence.bit_count() == 1:  # A hint takes a pass over the window.
            self._add_hint(snapshot)
        if snapshot.limited and not (previous and previous.limited):
            _log.warning(
                "The window has more patterns, or items in patterns, than max_patterns allows. "
                "Snapshots are limited until it fits: this one has min_count %d. "
                "A higher min_support avoids it.",
                snapshot.min_count,
            )
        if self._watcher is not None:
            snapshot = replace(snapshot, alerts=tuple(self._watcher.review_snapshot(snapshot)))
        elif self._pending_alerts:
            snapshot, self._pending_alerts = replace(snapshot, alerts=self._pending_alerts), ()
        self.latest = snapshot
        yield snapshot
