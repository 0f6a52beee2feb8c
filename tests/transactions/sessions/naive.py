"""A naive sessioniser and a naive checkpoint schedule."""

from datetime import UTC, datetime, timedelta


def build_sessions(events, gap_us, max_duration_us=10**15, max_sessions=10**9):
    """Return `(close time, key, items)` for the `(time, key, items)` `events`, in time order."""
    open_sessions, closed = {}, []  # Open sessions are ordered by their last event.

    def close_due(now):
        due = [
            (min(last + gap_us, first + max_duration_us), key)
            for key, (first, last, _) in open_sessions.items()
        ]
        closed.extend(
            (time, key, open_sessions.pop(key)[2]) for time, key in sorted(due) if time <= now
        )

    for time, key, items in events:
        close_due(time)
        if key not in open_sessions and len(open_sessions) == max_sessions:
            oldest_key = next(iter(open_sessions))
            closed.append((time, oldest_key, open_sessions.pop(oldest_key)[2]))
        first, _, before = open_sessions.pop(key, (time, time, []))
        open_sessions[key] = first, time, before + items
    close_due(float("inf"))
    return closed


def list_checkpoints(transactions, window, every):
    """Return `(seen, start, end, baskets)` for each snapshot of `(time, items)` `transactions`.

    A duration is passed as `("time", microseconds)`. There is no warm-up.
    """
    window_us = window[1] if isinstance(window, tuple) else None

    def build_checkpoint(seen, end):
        if window_us:
            baskets = [items for time, items in transactions[:seen] if time >= end - window_us]
            return seen, end - window_us, end, baskets
        return seen, None, end, [items for _, items in transactions[:seen]][-window:]

    total = len(transactions)
    if not total:
        return [(0, None, None, [])]
    if not isinstance(every, tuple):
        due = sorted({*range(every, total + 1, every), total})
        return [
            build_checkpoint(seen, transactions[seen - 1][0] + 1 if window_us else None)
            for seen in due
        ]

    every_us, checkpoints, was_idle, before = every[1], [], False, 0
    first, last = transactions[0][0] // every_us + 1, transactions[-1][0] // every_us + 1
    for end in range(first * every_us, last * every_us + 1, every_us):
        seen = sum(time < end for time, _ in transactions)
        idle = not build_checkpoint(seen, end)[3] if window_us else seen == before
        if not (idle and was_idle) or end == last * every_us:
            checkpoints.append(build_checkpoint(seen, end))
        was_idle, before = idle, seen
    return checkpoints


def as_datetime(time):
    return None if time is None else datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time)
