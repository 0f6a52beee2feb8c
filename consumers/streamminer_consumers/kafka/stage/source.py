"""The input topic: the position and the end offset of each partition."""

import logging
import time
from collections.abc import Callable
from datetime import datetime

from streamminer.errors import StateError
from streamminer_consumers.kafka.admin import ClusterAdmin, Offsets
from streamminer_consumers.kafka.errors import RESET_HINT, OffsetOutOfRangeError
from streamminer_consumers.kafka.stage.runtime import InputBatch, Runtime

_log = logging.getLogger("streamminer")


def resolve_start_offsets(cluster: ClusterAdmin, topic: str, start: str) -> Offsets:
    """Return the offsets for the option `start`: `earliest`, `latest` or an ISO 8601 time."""
    if start in ("earliest", "latest"):
        return cluster.get_offset_ranges(topic)[start == "latest"]
    time_ms = int(datetime.fromisoformat(start).timestamp() * 1e3)
    return cluster.get_offsets_for_time(topic, cluster.get_topic(topic).partitions, time_ms)


class TopicSource:
    """Reads all partitions of `topic` from `offsets`, including partitions that are added later.

    Offsets that retention deleted unread raise `StateError`. If `on_lost` is given, they are
    skipped instead, and it receives their count.
    """

    def __init__(
        self,
        cluster: ClusterAdmin,
        topic: str,
        offsets: Offsets,
        runtime: Runtime,
        on_lost: Callable[[int], None] | None,
    ) -> None:
        self._cluster, self._topic, self._runtime, self._on_lost = cluster, topic, runtime, on_lost
        self.offsets = dict(offsets)
        """The next offset to read in each partition."""
        self._assigned_partitions: list[int] = []
        self.refresh_end_offsets()
        self._skip_lost_offsets()

    def refresh_end_offsets(self) -> None:
        """Update `end_offsets` and its monotonic time `refreshed_at`. Raises in an outage."""
        self.refreshed_at = time.monotonic()
        partitions = self._cluster.get_topic(self._topic).partitions
        # High watermarks, so that a partition with an open transaction does not look idle.
        self.end_offsets = self._cluster.get_end_offsets(self._topic, partitions, stable=False)
        if added := [partition for partition in partitions if partition not in self.offsets]:
            _log.info("%s has grown to %d partitions.", self._topic, len(partitions))
            self.offsets |= dict.fromkeys(added, 0)
            self._assign_partitions([])  # A new connection sees the new partitions at once.

    def get_caught_up_partitions(self, end_offsets: Offsets) -> list[int]:
        """Return the partitions that have been read up to `end_offsets`."""
        return [p for p, end_offset in end_offsets.items() if self.offsets[p] >= end_offset]

    def get_lag(self) -> int:
        """Return the number of unread offsets below `end_offsets`."""
        return sum(max(end - self.offsets[p], 0) for p, end in self.end_offsets.items())

    def read_batch(
        self, max_count: int, timeout_s: float, only_partition: int | None
    ) -> InputBatch | None:
        """Return up to `max_count` messages, from all partitions or from `only_partition`."""
        self._assign_partitions(list(self.offsets) if only_partition is None else [only_partition])
        try:
            batch, offsets = self._runtime.read_batch(max_count, timeout_s)
        except OffsetOutOfRangeError:
            self._assign_partitions([])
            self.refresh_end_offsets()
            if not self._skip_lost_offsets():
                raise
            return None
        self.offsets |= offsets
        return batch

    def _assign_partitions(self, partitions: list[int]) -> None:
        if partitions != self._assigned_partitions:
            self._runtime.assign_offsets({p: self.offsets[p] for p in partitions})
            self._assigned_partitions = partitions

    def _skip_lost_offsets(self) -> bool:
        """Check that every offset is in its partition's range. Return whether any was skipped."""
        start_offsets = self._cluster.get_start_offsets(self._topic, self.end_offsets)
        previous_offsets = dict(self.offsets)
        for partition, offset in self.offsets.items():
            name = f"partition {partition} of {self._topic}"
            if offset > self.end_offsets.get(partition, -1):
                raise StateError(
                    f"{name} ends before the stored offset {offset:,}: the topic was truncated or "
                    f"recreated. {RESET_HINT}"
                )
            if (start := start_offsets[partition]) > offset:
                message = f"offsets {offset:,} to {start - 1:,} of {name} were deleted unread"
                if self._on_lost is None:
                    raise StateError(f"{message}. To continue without them, run with --skip-lost.")
                _log.warning("The %s, and are skipped.", message)
                self._on_lost(start - offset)
                self.offsets[partition] = start
        return self.offsets != previous_offsets
