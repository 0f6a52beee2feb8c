"""Tracks the pipeline's throughput, lag and liveness from its status reports."""

import time
from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple

from streamminer.core import RecordCounts
from streamminer.core.baskets import to_datetime
from streamminer.pipeline import PipelineStatus
from streamminer.text import format_iso_time

IDLE_TIMEOUT_S = 60
"""The time without a record after which a stream is `silent` or `stalled`."""
_MAX_SAMPLES = 300


class _Sample(NamedTuple):
    elapsed_s: float
    record_count: int
    lag: int | None


class ProgressTracker:
    """The mining thread writes. Readers take a field or copy a deque atomically, with no lock."""

    def __init__(self) -> None:
        self._started_at_s = time.monotonic()
        self._latest = _Sample(0.0, 0, None)
        self._samples = deque([self._latest], maxlen=_MAX_SAMPLES)
        self._last_record_s = 0.0
        self._final_elapsed_s: float | None = None
        self._counts = _copy_counts(RecordCounts())
        self._status: PipelineStatus | None = None

    def record_status(self, status: PipelineStatus, lag: int | None) -> None:
        """Store the figures of `status`, and at most one sample per second."""
        sample = _Sample(self._get_elapsed_s(), status.tally.read, lag)
        if sample.record_count != self._latest.record_count:
            self._last_record_s = sample.elapsed_s
        self._latest, self._status, self._counts = sample, status, _copy_counts(status.tally)
        if sample.elapsed_s >= self._samples[-1].elapsed_s + 1:
            self._samples.append(sample)

    def stop_clock(self) -> None:
        """Freeze the elapsed time."""
        self._final_elapsed_s = self._get_elapsed_s()

    def get_health(self) -> str:
        """Return `silent` if no records arrive, `stalled` if the miner hangs, or else `ok`."""
        elapsed_s, latest = self._get_elapsed_s(), self._latest
        if self._final_elapsed_s is not None or elapsed_s - self._last_record_s < IDLE_TIMEOUT_S:
            return "ok"
        has_heartbeat = elapsed_s - latest.elapsed_s < IDLE_TIMEOUT_S / 2
        return "silent" if has_heartbeat and not latest.lag else "stalled"

    def to_dict(self) -> dict[str, Any]:
        """Return the progress fields of `/api/status`."""
        status, samples = self._status, list(self._samples)
        # Extending the samples to the present shows a stall as a rate of zero.
        latest = self._latest._replace(elapsed_s=self._get_elapsed_s())
        if len(samples) > 1 and latest.elapsed_s < samples[-1].elapsed_s + 1:
            samples.pop()  # A rate over less than a second would be noisy.
        clock = to_datetime(status.clock if status else None)
        return {
            "seconds": latest.elapsed_s,
            "idle_seconds": max(latest.elapsed_s - self._last_record_s, 0),
            "records": self._counts,
            "transactions": status.transactions if status else 0,
            "open_sessions": status.open_sessions if status else 0,
            "clock": clock and format_iso_time(clock),
            "lag": latest.lag,
            "throughput": [_compute_rate(*pair) for pair in pairwise([*samples, latest])],
        }

    def _get_elapsed_s(self) -> float:
        if self._final_elapsed_s is not None:
            return self._final_elapsed_s
        return time.monotonic() - self._started_at_s


def _copy_counts(counts: RecordCounts) -> dict[str, Any]:
    """Return `counts` as JSON. The pipeline continues to mutate the original."""
    return {**counts.to_dict(), "used": counts.used}


def _compute_rate(previous: _Sample, current: _Sample) -> dict[str, Any]:
    # A new pipeline's record count restarts at 0.
    record_count = max(current.record_count - previous.record_count, 0)
    rate = record_count / max(current.elapsed_s - previous.elapsed_s, 1e-6)
    return {"seconds": current.elapsed_s, "records_per_second": rate, "lag": current.lag}
