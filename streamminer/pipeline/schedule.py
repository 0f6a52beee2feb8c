"""The bounds of the window, and the schedule of its checkpoints."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamminer.core.arrays import Int64Array, ensure_capacity
from streamminer.core.patterns import Thresholds
from streamminer.options import MinerOptions, Span, parse_duration_us

_DEFAULT_EVERY_FOR_UNBOUNDED_WINDOW = 5_000
_CHECKPOINTS_PER_WINDOW = 20


@dataclass
class StreamPosition:
    """A stream's counters and times. With the window's transactions, it is a miner's state."""

    seen: int = 0
    sequence: int = 0
    seen_at_checkpoint: int = 0
    seen_at_publication: int = -1
    idle: bool = False
    """Whether the last checkpoint was idle. A second idle one in a row is not published."""
    first_time: int | None = None
    now: int | None = None
    """The end of the window: the last checkpoint's time, or just after the last transaction."""

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "seen": self.seen,
            "sequence": self.sequence,
            "seen_at_checkpoint": self.seen_at_checkpoint,
            "seen_at_publication": self.seen_at_publication,
            "idle": self.idle,
            "first_time": self.first_time,
            "now": self.now,
        }

    def load_dict(self, stored: Mapping[str, Any]) -> None:
        """Set every field from the result of `to_dict`."""
        self.seen, self.sequence = stored["seen"], stored["sequence"]
        self.seen_at_checkpoint = stored["seen_at_checkpoint"]
        self.seen_at_publication = stored["seen_at_publication"]
        self.idle, self.first_time, self.now = stored["idle"], stored["first_time"], stored["now"]


def _split_span(span: Span) -> tuple[int | None, int | None]:
    """Return `span` as a count and a duration in microseconds, of which at most one is set."""
    if isinstance(span, int):
        return span, None
    return None, None if span == "all" else parse_duration_us(span)


class Schedule:
    """Implements `window` and `every`, each a count or a duration. It stores only times."""

    def __init__(
        self, options: MinerOptions, position: StreamPosition, *, has_checkpoints: bool = True
    ) -> None:
        self.position = position
        self.window_count, self.window_duration_us = _split_span(options.window)
        self.every_count: int | None = None
        self.every_duration_us: int | None = None
        if options.every is not None:
            self.every_count, self.every_duration_us = _split_span(options.every)
        elif self.window_duration_us:
            self.every_duration_us = max(self.window_duration_us // _CHECKPOINTS_PER_WINDOW, 1)
        elif self.window_count:
            self.every_count = max(self.window_count // _CHECKPOINTS_PER_WINDOW, 1)
        elif has_checkpoints:
            self.every_count = _DEFAULT_EVERY_FOR_UNBOUNDED_WINDOW
        self.needs_times = bool(self.window_duration_us or self.every_duration_us)
        self._warmup = options.warmup
        self._default_warmup = Thresholds.from_options(options).get_warmup_count()
        self.size = 0
        """The number of transactions in the window."""
        self._times: Int64Array = np.zeros(0, np.int64)  # Only the first `size` are valid.

    @property
    def times(self) -> Int64Array | None:
        """The times of the transactions in a time window, or None for a count window."""
        return self._times[: self.size] if self.window_duration_us else None

    def get_earliest_time(self) -> int:
        """Return the earliest time that the next transaction may have."""
        position = self.position
        if position.now is None:
            return -(2**62)
        at_checkpoint = self.every_duration_us and position.seen == position.seen_at_checkpoint
        return position.now if at_checkpoint else position.now - 1

    def get_next_checkpoint_time(self) -> int | None:
        """Return the time of the next checkpoint, or None if it is not scheduled by time yet."""
        if self.every_duration_us is None or self.position.now is None:
            return None
        return (self.get_earliest_time() // self.every_duration_us + 1) * self.every_duration_us

    def count_until_checkpoint(self, size: int, times: Int64Array | None) -> int:
        """Return how many of the next `size` transactions, at `times`, precede the checkpoint."""
        if self.every_count:
            return min(size, self.every_count - self.position.seen % self.every_count)
        if times is None or self.every_duration_us is None:
            return size
        end = self.get_next_checkpoint_time()
        if end is None:
            end = (int(times[0]) // self.every_duration_us + 1) * self.every_duration_us
        return int(times.searchsorted(end))

    def is_due(self) -> bool:
        """Return whether the transaction count has reached a multiple of `every`."""
        return self.every_count is not None and self.position.seen % self.every_count == 0

    def record_arrivals(self, size: int, times: Int64Array | None) -> int:
        """Add `size` new transactions at `times`, and return the number to evict."""
        self.position.seen += size
        if times is not None and self.needs_times:
            self.position.now = int(times[-1]) + 1
            if self.position.first_time is None:
                self.position.first_time = int(times[0])
        return self.extend_window(size, times)

    def extend_window(self, size: int, times: Int64Array | None) -> int:
        """Add `size` transactions without counting them as seen; return the number to evict."""
        if self.window_duration_us and times is not None:
            self._times = ensure_capacity(self._times, self.size + size)
            self._times[self.size : self.size + size] = times
        self.size += size
        return self._trim_window()

    def keep_last(self, size: int) -> int:
        """Truncate the window to its last `size` transactions, and return the number to evict."""
        evicted_count = max(self.size - size, 0)
        self._times, self.size = self._times[evicted_count:], self.size - evicted_count
        return evicted_count

    def move_to(self, end: int) -> int:
        """Move the window's end to the checkpoint time `end`, and return the number to evict."""
        self.position.now = end
        return self._trim_window()

    def is_idle(self) -> bool:
        """Return whether a time window is empty, or another is unchanged since the checkpoint."""
        if self.window_duration_us:
            return self.size == 0
        return self.position.seen == self.position.seen_at_checkpoint

    def is_warm(self) -> bool:
        """Return whether the warm-up is over, so that a checkpoint publishes a snapshot."""
        seen, now, first_time = self.position.seen, self.position.now, self.position.first_time
        if self._warmup is not None:
            return seen >= self._warmup
        if self.window_duration_us and now is not None and first_time is not None:
            return seen >= self._default_warmup or now - first_time >= self.window_duration_us
        return seen >= min(self._default_warmup, self.window_count or self._default_warmup)

    def get_bounds(self) -> tuple[int | None, int | None]:
        """Return the window's start and end times; None for a bound that is not a time."""
        now = self.position.now if self.needs_times else None
        return (
            now - self.window_duration_us if now is not None and self.window_duration_us else None,
            now,
        )

    def _trim_window(self) -> int:
        start, _ = self.get_bounds()
        if start is None:
            return self.keep_last(self.window_count or self.size)
        return self.keep_last(self.size - int(self._times[: self.size].searchsorted(start)))
