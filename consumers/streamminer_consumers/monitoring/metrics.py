"""Prometheus metrics. Counters count only what is committed."""

import math
import time
from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from streamminer.core import RecordCounts
from streamminer.pipeline import PipelineStatus
from streamminer.snapshot import Snapshot
from streamminer_consumers.monitoring.health import PHASES, Health
from streamminer_consumers.monitoring.incidents import IncidentCollector
from streamminer_consumers.notifications import OUTCOMES

_REJECTION_KINDS = ("malformed", "oversized", "late", "stray", "too_many_groups")
_LATENCY_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class SnapshotMetrics(NamedTuple):
    """The sizes of a snapshot, kept until its commit."""

    read_at: float
    """The monotonic time at which the records that made it due were read."""
    limited: bool
    transactions: int
    itemsets: int
    rules: int
    alerts: int

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, read_at: float) -> SnapshotMetrics:
        """Summarize `snapshot`, whose input was read at the monotonic time `read_at`."""
        sizes = len(snapshot.itemsets), len(snapshot.rules), len(snapshot.alerts)
        return cls(read_at, snapshot.limited, snapshot.transactions, *sizes)


class Metrics:
    """The metrics of one process, whose notifications go to the targets `target_names`."""

    def __init__(self, health: Health, target_names: Iterable[str] = ()) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"streamminer_{name}", description, labels, registry=registry)

        def create_gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"streamminer_{name}", description, labels, registry=registry)

        self.lost_offsets = create_counter(
            "lost_offsets", "Offsets skipped because they were deleted unread."
        )
        self.interruptions = create_counter("interruptions", "Restarts from the last commit.")
        self._records = create_counter("records", "Input records.", "outcome", "cause")
        self._sessions_cut = create_counter(
            "sessions_cut", "Sessions closed early or dropped.", "cause"
        )
        self._late_events = create_counter(
            "late_events", "Events behind the watermark that were used."
        )
        self._groups_retired = create_counter("groups_retired", "Idle groups replaced by new ones.")
        self._snapshots = create_counter("snapshots", "Snapshots published.")
        self._limited = create_counter("limited_snapshots", "Snapshots whose min_count was raised.")
        self._alerts = create_counter("alerts", "Alerts raised.")
        self._lag = create_gauge("lag_records", "Input offsets that are not yet read.")
        self._delay = create_gauge("watermark_delay_seconds", "The wall clock minus the watermark.")
        self._waiting = create_gauge("waiting_events", "Events that wait for the watermark.")
        self._sessions = create_gauge("open_sessions", "Sessions that are open.")
        self._groups = create_gauge("groups", "Groups that have a window.")
        self._counters = create_gauge(
            "counters", "DIC counters: frequent boxes, other circles.", "kind"
        )
        self._snapshot_size = create_gauge(
            "snapshot_size", "The sizes of the latest snapshot.", "of"
        )
        self._last_snapshot_time = create_gauge(
            "last_snapshot_timestamp_seconds", "The commit time of the latest snapshot."
        )
        self._state_bytes = create_gauge(
            "state_bytes", "The size of the stored state, once compacted."
        )
        self._publication_latency = Histogram(
            "streamminer_publication_seconds",
            "From reading a checkpoint's last record to the commit of its snapshot.",
            buckets=_LATENCY_BUCKETS_S,
            registry=registry,
        )
        self._notifications = create_counter(
            "notifications", "Delivery attempts and discarded notifications.", "target", "outcome"
        )
        self._pending_notifications = create_gauge(
            "pending_notifications", "Notifications that await delivery.", "target"
        )
        self._incidents = IncidentCollector()
        registry.register(self._incidents)
        phases = create_gauge("phase", "1 for the current phase.", "phase")
        for phase in PHASES:
            phases.labels(phase).set_function(lambda phase=phase: health.phase == phase)  # type: ignore[misc]
        # A series must start at 0 for its first increase to show.
        for labels in [("used", ""), *(("rejected", kind) for kind in _REJECTION_KINDS)]:
            self._records.labels(*labels)
        for labels in product(target_names, OUTCOMES):
            self._notifications.labels(*labels)
        self.record_restore({})

    def record_restore(self, records: Mapping[str, bytes]) -> None:
        """Reset the totals for a new pipeline that is restored from `records`."""
        self._totals: dict[Counter, int] = {}
        self._record_sizes = {key: len(record) for key, record in records.items()}
        self._state_bytes.set(sum(self._record_sizes.values()))

    def report_status(self, status: PipelineStatus, lag: int) -> None:
        """Set the gauges from the pipeline's `status` and the input `lag`."""
        self._lag.set(lag)
        self._delay.set(math.nan if status.clock is None else time.time() - status.clock / 1e6)
        self._waiting.set(status.waiting)
        self._sessions.set(status.open_sessions)
        self._groups.set(status.groups)
        self._counters.labels("box").set(status.counters.boxes)
        self._counters.labels("circle").set(status.counters.circles)
        self._incidents.update_incidents(status.incidents)

    def report_backlogs(self, pending_counts: Mapping[str, int]) -> None:
        """Set the number of pending notifications of each target name."""
        for target_name, count in pending_counts.items():
            self._pending_notifications.labels(target_name).set(count)

    def record_notification(self, target_name: str, outcome: str) -> None:
        """Count one notification for `target_name` with `outcome`, one of `OUTCOMES`."""
        self._notifications.labels(target_name, outcome).inc()

    def clear_gauges(self) -> None:
        """Zero the gauges after a leader task, so that a standby shows no stale values."""
        for gauge in (
            self._lag,
            self._delay,
            self._waiting,
            self._sessions,
            self._groups,
            self._state_bytes,
        ):
            gauge.set(0)
        self._counters.clear()
        self._pending_notifications.clear()
        self._incidents.update_incidents(())

    def record_commit(
        self,
        record_counts: RecordCounts,
        snapshots: Iterable[SnapshotMetrics],
        changes: Mapping[str, bytes | None],
    ) -> None:
        """Count a commit. `record_counts` has the totals since the pipeline was restored."""
        self._advance_counter(self._records.labels("used", ""), record_counts.used)
        for outcome, causes in (
            ("filtered", record_counts.filtered),
            ("rejected", record_counts.rejected),
        ):
            for cause, count in causes.items():
                self._advance_counter(self._records.labels(outcome, cause), count)
        self._advance_counter(
            self._sessions_cut.labels("max_sessions"), record_counts.sessions_closed_early
        )
        self._advance_counter(
            self._sessions_cut.labels("oversized"), record_counts.sessions_oversized
        )
        self._advance_counter(self._late_events, record_counts.late_events)
        self._advance_counter(self._groups_retired, record_counts.groups_retired)
        for snapshot in snapshots:
            self._publication_latency.observe(time.monotonic() - snapshot.read_at)
            self._snapshots.inc()
            self._limited.inc(snapshot.limited)
            self._alerts.inc(snapshot.alerts)
            self._last_snapshot_time.set_to_current_time()
            self._snapshot_size.labels("transactions").set(snapshot.transactions)
            self._snapshot_size.labels("itemsets").set(snapshot.itemsets)
            self._snapshot_size.labels("rules").set(snapshot.rules)
        for key, record in changes.items():
            self._state_bytes.inc(len(record or b"") - self._record_sizes.pop(key, 0))
            if record is not None:
                self._record_sizes[key] = len(record)

    def record_alerts(self, alert_count: int) -> None:
        """Count committed alerts that were raised between checkpoints."""
        self._alerts.inc(alert_count)

    def _advance_counter(self, counter: Counter, total: int) -> None:
        """Increase `counter` to `total`. A used event that is rejected later stays counted."""
        if (increase := total - self._totals.get(counter, 0)) > 0:
            counter.inc(increase)
            self._totals[counter] = total
