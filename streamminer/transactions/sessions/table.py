"""The open sessions in flat arrays, and the kernels that open and close them.

Events arrive in time order, so their log is also the queue of sessions by deadline. The gap
cursor finds the oldest last event of a session, and the duration cursor the oldest first event.
"""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, inline_kernel, kernel

NONE = -1
NEVER = 2**62

CURSORS = np.dtype(
    [(name, np.int64) for name in ("end", "gap_cursor", "duration_cursor", "open", "closed")],
    align=True,
)
"""The log's row count, its two cursors, and the counts of open and newly closed sessions."""


class EventLog(NamedTuple):
    """One row per item of an event, in time order."""

    times: Int64Array
    lateness_us: Int64Array
    """How far the event's own timestamp is before `times`."""
    keys: Int32Array
    """The session's key; `NONE` once it has closed."""
    items: Int32Array
    next_rows: Int32Array
    """The session's next row, or `NONE`."""

    def take(self, rows: Int64Array) -> EventLog:
        """Return a copy of `rows`."""
        return EventLog._make(column[rows] for column in self)


class OpenSessionRows(NamedTuple):
    """For each key, its session's first and last row; `NONE` without a session."""

    first_rows: Int32Array
    last_rows: Int32Array


class ClosedSessionRows(NamedTuple):
    """Parallel arrays with one element per newly closed session."""

    times: Int64Array
    keys: Int32Array
    first_rows: Int32Array
    early: Int64Array
    """Zero if the session was due; otherwise its rank among those that `max_sessions` closed."""

    @classmethod
    def allocate(cls, size: int) -> ClosedSessionRows:
        """Return uninitialized arrays for `size` sessions."""
        return cls._make(
            np.empty(size, dtype) for dtype in (np.int64, np.int32, np.int32, np.int64)
        )


class SessionLimits(NamedTuple):
    """The limits at which a session closes."""

    gap_us: int
    max_duration_us: int
    max_sessions: int


@kernel
def advance_sessions(
    events: EventLog,
    stop: int,
    clock: int,
    sessions: OpenSessionRows,
    limits: SessionLimits,
    cursors: np.ndarray,
    output: ClosedSessionRows,
) -> None:
    """Link the rows before `stop` to their sessions, and close those that are due by `clock`.

    Closed sessions are written to `output`. Invariant: no open session has its last row before
    the gap cursor, or any row before the duration cursor.
    """
    times, keys, next_rows = events.times, events.keys, events.next_rows
    first_rows, last_rows = sessions
    end, open_count = cursors[0]["end"], cursors[0]["open"]
    gap_cursor, duration_cursor = cursors[0]["gap_cursor"], cursors[0]["duration_cursor"]
    closed_count, next_deadline = 0, -NEVER
    while True:
        now = times[end] if end < stop else clock
        is_full = end < stop and open_count >= limits.max_sessions and last_rows[keys[end]] == NONE
        if open_count and (now >= next_deadline or is_full):
            while keys[gap_cursor] == NONE or next_rows[gap_cursor] != NONE:
                gap_cursor += 1
            while keys[duration_cursor] == NONE:
                duration_cursor += 1
            gap_deadline, duration_deadline = (
                times[gap_cursor] + limits.gap_us,
                times[duration_cursor] + limits.max_duration_us,
            )
            next_deadline = min(gap_deadline, duration_deadline)
            if now >= next_deadline or is_full:
                key = keys[
                    duration_cursor if duration_deadline <= min(gap_deadline, now) else gap_cursor
                ]
                output.times[closed_count], output.keys[closed_count] = min(next_deadline, now), key
                output.first_rows[closed_count] = first_rows[key]
                output.early[closed_count] = (closed_count + 1) * (now < next_deadline)
                _release_rows(first_rows[key], keys, next_rows)
                first_rows[key] = last_rows[key] = NONE
                closed_count, open_count, next_deadline = closed_count + 1, open_count - 1, -NEVER
                continue
        if end == stop:
            break
        key, next_rows[end] = keys[end], NONE
        if last_rows[key] == NONE:
            first_rows[key], open_count = end, open_count + 1
        else:
            next_rows[last_rows[key]] = end
        last_rows[key], end = end, end + 1
    cursors[0]["end"], cursors[0]["gap_cursor"], cursors[0]["duration_cursor"] = (
        end,
        gap_cursor,
        duration_cursor,
    )
    cursors[0]["open"], cursors[0]["closed"] = open_count, closed_count


@inline_kernel
def _release_rows(first_row: int, keys: Int32Array, next_rows: Int32Array) -> None:
    """Mark the linked rows from `first_row` as closed."""
    row = first_row
    while row != NONE:
        keys[row] = NONE
        row = next_rows[row]


@kernel
def gather_items(events: EventLog, first_rows: Int32Array, max_rows: int) -> RaggedArray:
    """Return the row indexes of the sessions at `first_rows`, at most `max_rows` in total."""
    offsets, rows, end = np.zeros(len(first_rows) + 1, np.int64), np.empty(max_rows, np.int32), 0
    for index, first_row in enumerate(first_rows):
        row = first_row
        while row != NONE:
            rows[end], end, row = row, end + 1, events.next_rows[row]
        offsets[index + 1] = end
    return RaggedArray(offsets, rows[:end])


@kernel
def find_session_starts(
    owners: Int64Array, event_times: Int64Array, limits: SessionLimits
) -> Int64Array:
    """Return the indexes at which a session starts, in rows sorted by owner and event time."""
    starts, count = np.empty(len(owners), np.int64), 0
    for row, time in enumerate(event_times):
        if (
            row == 0
            or owners[row] != owners[row - 1]
            or time - event_times[row - 1] >= limits.gap_us
            or time - event_times[starts[count - 1]] >= limits.max_duration_us
        ):
            starts[count], count = row, count + 1
    return starts[:count]
