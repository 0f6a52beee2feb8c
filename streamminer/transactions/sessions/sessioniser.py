"""Grouping a visitor's events into a session, and closing it after a gap."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from streamminer.core import Vocabulary
from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    StringArray,
    compute_offsets,
    ensure_capacity,
)
from streamminer.core.baskets import Baskets
from streamminer.transactions.sessions import table
from streamminer.transactions.sessions.table import (
    NONE,
    ClosedSessionRows,
    EventLog,
    OpenSessionRows,
    SessionLimits,
)

COMPACTION_SLACK_ROWS = 2**16
"""The log is compacted when its closed rows outnumber its open rows by this many."""


class ClosedSessions(NamedTuple):
    """Closed sessions, in order of closing time and then of key."""

    baskets: Baskets
    keys: StringArray
    early: BoolArray
    """Whether each session was closed by `max_sessions` before it was due."""


class OpenSessions(Protocol):
    """The interface of `Sessioniser` and of its sharded equivalent."""

    row_count: int

    def __len__(self) -> int: ...
    def push_events(self, keys: StringArray, events: Baskets, clock: int) -> ClosedSessions: ...
    def get_open_events(self) -> tuple[StringArray, Baskets]: ...


SessioniserFactory = Callable[[SessionLimits], OpenSessions]


class Sessioniser:
    """Groups ordered events into sessions. A call is linear in its events and closed sessions.

    The time of a late event is the watermark at its arrival, which sets the deadline of its
    visitor's open events. At the deadline they are sorted and split into sessions by their own
    timestamps.

    An item is stored as its id, a context item as `-2 - id`, and an empty event as `NONE`.
    """

    def __init__(self, limits: SessionLimits) -> None:
        self._limits = limits
        self._keys, self._items = Vocabulary(), Vocabulary()
        self._events = EventLog(*np.zeros((2, 0), np.int64), *np.zeros((3, 0), np.int32))
        self._open_rows = OpenSessionRows(*np.zeros((2, 0), np.int32))
        self._cursors = np.zeros(1, table.CURSORS)
        self.row_count = 0
        """The number of items, repeats included, that the open sessions hold."""

    def __len__(self) -> int:
        """Return the number of open sessions."""
        return int(self._cursors[0]["open"])

    def push_events(self, keys: StringArray, events: Baskets, clock: int) -> ClosedSessions:
        """Add `events` to the sessions of `keys`, and return those that are due by `clock`."""
        self._compact_log()
        stop = self._append_events(keys, events) if len(events) else int(self._cursors[0]["end"])
        output = ClosedSessionRows.allocate(len(self) + len(events))
        table.advance_sessions(
            self._events, stop, clock, self._open_rows, self._limits, self._cursors, output
        )
        return self._build_sessions(
            ClosedSessionRows._make(column[: self._cursors[0]["closed"]] for column in output)
        )

    def get_open_events(self) -> tuple[StringArray, Baskets]:
        """Return keys and events from which `push_events` rebuilds the open sessions."""
        rows = self._find_live_rows()
        times, lateness_us, keys, items, _ = self._events.take(rows)
        baskets = self._build_baskets(RaggedArray(np.arange(len(rows) + 1), items), times)
        baskets = replace(baskets, lateness_us=lateness_us if lateness_us.any() else None)
        return self._keys.get_names(keys.astype(np.int64)), baskets

    def _append_events(self, keys: StringArray, events: Baskets) -> int:
        """Append one log row per item of `events`, and return the new row count of the log."""
        items = RaggedArray(
            events.offsets - events.offsets[0], self._items.intern_names(events.get_items())
        )
        if (context := events.context) is not None:
            ids = np.int32(-2) - self._items.intern_names(context.get_items())
            items = items.concatenate_rowwise(
                RaggedArray(context.offsets - context.offsets[0], ids)
            )
        key_ids, times, lengths = self._keys.intern_names(keys), events.times, items.get_lengths()
        assert times is not None
        values = items.values
        lateness_us = np.zeros_like(times) if events.lateness_us is None else events.lateness_us
        if not (lengths == 1).all():
            values = np.insert(values, items.offsets[:-1][lengths == 0], NONE)
            lengths = np.maximum(lengths, 1)
            key_ids, times = key_ids.repeat(lengths), times.repeat(lengths)
            lateness_us = lateness_us.repeat(lengths)
        return self._write_rows(int(self._cursors[0]["end"]), times, lateness_us, key_ids, values)

    def _write_rows(
        self,
        start: int,
        times: Int64Array,
        lateness_us: Int64Array,
        keys: Int32Array,
        items: Int32Array,
    ) -> int:
        stop = start + len(keys)
        self._open_rows = OpenSessionRows._make(
            ensure_capacity(rows, self._keys.capacity, NONE) for rows in self._open_rows
        )
        self._events = events = EventLog._make(
            ensure_capacity(column, stop) for column in self._events
        )
        new_rows = slice(start, stop)
        events.times[new_rows], events.keys[new_rows], events.items[new_rows] = times, keys, items
        events.lateness_us[new_rows] = lateness_us
        self.row_count += len(keys)
        return stop

    def _build_sessions(self, closed: ClosedSessionRows) -> ClosedSessions:
        if (closed.times[1:] == closed.times[:-1]).any():
            keys = self._keys.get_names(closed.keys.astype(np.int64)).to_polars()
            frame = pl.DataFrame({"time": closed.times, "early": closed.early, "key": keys})
            order = frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()
            closed = ClosedSessionRows._make(column[order] for column in closed)
        rows = table.gather_items(self._events, closed.first_rows, self.row_count)
        self.row_count -= len(rows.values)
        if self._events.lateness_us[rows.values].any():
            rows, closed = self._split_by_event_time(rows, closed)
        items = RaggedArray(rows.offsets, self._events.items[rows.values])
        names = self._keys.get_names(closed.keys.astype(np.int64))
        return ClosedSessions(self._build_baskets(items, closed.times), names, closed.early > 0)

    def _split_by_event_time(
        self, rows: RaggedArray, closed: ClosedSessionRows
    ) -> tuple[RaggedArray, ClosedSessionRows]:
        """Sort each closed session's `rows` by their own timestamps, and split them at gaps."""
        owners = np.arange(len(closed.keys)).repeat(rows.get_lengths())
        event_times = self._events.times[rows.values] - self._events.lateness_us[rows.values]
        order = np.lexsort((event_times, owners))
        starts = table.find_session_starts(owners, event_times[order], self._limits)
        sessions = RaggedArray(np.append(starts, len(order)), rows.values[order])
        return sessions, ClosedSessionRows._make(column[owners[starts]] for column in closed)

    def _build_baskets(self, rows: RaggedArray, times: Int64Array) -> Baskets:
        def select_items(mask: BoolArray, ids: Int32Array) -> tuple[Int64Array, StringArray]:
            return compute_offsets(mask)[rows.offsets], self._items.get_names(
                ids[mask].astype(np.int64)
            )

        values = rows.values
        if values.min(initial=0) > NONE:
            return Baskets(rows.offsets, self._items.get_names(values.astype(np.int64)), times)
        context = (
            Baskets(*select_items(values < NONE, -2 - values)) if values.min() < NONE else None
        )
        return Baskets(*select_items(values > NONE, values), times, context)

    def _find_live_rows(self) -> Int64Array:
        return np.flatnonzero(self._events.keys[: self._cursors[0]["end"]] != NONE)

    def _compact_log(self) -> None:
        """Drop the rows and names of closed sessions, if they are the majority."""
        if self._cursors[0]["end"] <= 2 * self.row_count + COMPACTION_SLACK_ROWS:
            return
        rows = self._find_live_rows()
        times, lateness_us, keys, items, _ = self._events.take(rows)
        self._keys.keep_only(self._open_rows.last_rows[: self._keys.capacity] != NONE)
        is_used = np.zeros(self._items.capacity, np.bool_)
        is_used[items[items > NONE]] = is_used[-2 - items[items < NONE]] = True
        self._items.keep_only(is_used)
        self._open_rows.last_rows[keys], self._cursors[0], self.row_count = NONE, 0, 0
        stop = self._write_rows(0, times, lateness_us, keys, items)
        # Every one of these sessions is open, so nothing closes while they are linked again.
        empty_output = ClosedSessionRows.allocate(0)
        table.advance_sessions(
            self._events,
            stop,
            -table.NEVER,
            self._open_rows,
            self._limits,
            self._cursors,
            empty_output,
        )
