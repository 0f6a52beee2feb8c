"""Replaying a log at a multiple of its original rate."""

import time
from collections.abc import Iterator
from dataclasses import replace

from streamminer.core import EventBatch
from streamminer.errors import OptionError
from streamminer.options import SECOND_US
from streamminer_consumers.driver import EventSource
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.output import ReplayOptions

_BATCH_INTERVAL_S = 0.05
_MAX_BATCH_DELAY_S = 1.0  # A longer delay, such as JIT compilation, shifts the schedule.


def apply_pacing(source: EventSource, config: Config) -> EventSource:
    """Return `source`, limited to the rate that the option `speed` sets."""
    speed = config[ReplayOptions].speed
    return source if speed is None else _PacedSource(source, speed)


class _PacedSource:
    """Yields each event when it is due, with event time running `speed` times as fast."""

    def __init__(self, source: EventSource, speed: float) -> None:
        if source.properties.is_live:
            raise OptionError("--speed is for files: standard input has a pace of its own")
        if not source.properties.has_times:
            raise OptionError("--speed goes by event time, so name the field of times with --time")
        self.properties, self.names = source.properties, source.names
        self._source, self._speed = source, speed
        self._sent_ratio, self._previous_progress = 0.0, 0

    def get_progress(self) -> tuple[int, int | None]:
        """Return the source's progress, less the unsent part of its last batch."""
        progress, total = self._source.get_progress()
        return self._previous_progress + int(
            (progress - self._previous_progress) * self._sent_ratio
        ), total

    def __iter__(self) -> Iterator[EventBatch]:
        origin: tuple[float, int] | None = None
        for batch in self._source:
            events, sent_count = batch.events, 0
            yield replace(batch, events=events[:0])
            times = events["time"].to_numpy()
            while sent_count < len(events):
                start_s, first_time_us = origin = origin or (time.monotonic(), int(times[0]))
                event_time_us = (
                    first_time_us + (time.monotonic() - start_s) * self._speed * SECOND_US
                )
                due_count = int(
                    times.searchsorted(int(min(event_time_us, times[-1])), side="right")
                )
                yielded_at_s = time.monotonic()
                yield EventBatch(events[sent_count : max(due_count, sent_count)])
                if (delay_s := time.monotonic() - yielded_at_s) > _MAX_BATCH_DELAY_S:
                    origin = start_s + delay_s, first_time_us
                sent_count = max(due_count, sent_count)
                self._sent_ratio = sent_count / len(events)
                time.sleep(_BATCH_INTERVAL_S if sent_count < len(events) else 0)
            self._sent_ratio, self._previous_progress = 0.0, self._source.get_progress()[0]
