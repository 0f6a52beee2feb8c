"""The timers of a leader task: when to commit, and when a partition is idle."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamminer.pipeline import Pipeline, PipelineOutput
from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.stage.source import TopicSource

_MAX_SAVE_RATIO, _MAX_INTERVAL_S = 0.1, 30


@dataclass
class CommitTimer:
    """Commits every `interval_s`, and at once if there is output and the stage has caught up.

    During catch-up the interval grows, up to 30 s, so that saving takes a tenth of the time.
    """

    interval_s: float
    save_duration_s: float = 0.0
    """The time that the last collection of state changes took."""
    committed_at: float = field(default_factory=time.monotonic)

    def is_due(self, *, is_caught_up: bool, has_output: bool) -> bool:
        """Return whether uncommitted changes should be committed now."""
        elapsed_s = time.monotonic() - self.committed_at
        if is_caught_up:
            return has_output or elapsed_s >= self.interval_s
        catch_up_interval_s = min(self.save_duration_s / _MAX_SAVE_RATIO, _MAX_INTERVAL_S)
        return elapsed_s >= max(self.interval_s, catch_up_interval_s)


class IdleTimer:
    """Tells `pipeline` the time, and which partitions of `source` have been read to their end."""

    def __init__(self, pipeline: Pipeline, source: TopicSource, idle_timeout_us: int) -> None:
        self._pipeline, self._source, self._idle_timeout_us = pipeline, source, idle_timeout_us
        self._previous_end_offsets, self._simulated_time_us = source.end_offsets, 0

    def tick_live(self) -> Iterable[PipelineOutput]:
        """Tick at the time of the last end offset refresh, so that an outage never looks idle."""
        # A partition with steady traffic is rarely at the end that was fetched just now.
        caught_up = self._source.get_caught_up_partitions(self._previous_end_offsets)
        self._previous_end_offsets = self._source.end_offsets
        return self._pipeline.tick(int(self._source.refreshed_at * 1e6), caught_up)

    def tick_bounded(self, stop_offsets: Offsets) -> Iterable[PipelineOutput]:
        """Make partitions at `stop_offsets` idle at once: a bounded run ignores the wall clock."""
        self._simulated_time_us += self._idle_timeout_us
        caught_up = self._source.get_caught_up_partitions(self._source.end_offsets | stop_offsets)
        return self._pipeline.tick(self._simulated_time_us, caught_up)
