"""Open incidents as labelled gauges, with a bounded number of series and length of labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from streamminer.snapshot import Alert
from streamminer_consumers.notifications import format_segment, format_step, sanitize_text

MAX_INCIDENTS_PER_SEVERITY = 50
MAX_LABEL_LENGTH = 120


class IncidentCollector(Collector):
    """Exports the incidents of the last `update_incidents`. Another thread may collect them."""

    def __init__(self) -> None:
        self._incidents: list[Alert] = []

    def update_incidents(self, incidents: Sequence[Alert]) -> None:
        """Replace the open `incidents`.

        Known ones keep their order and their labels. A series that was displaced or relabelled
        would appear to be resolved.
        """
        current = {alert.incident_id: alert for alert in incidents}
        known = [
            replace(
                first,
                expected_count=latest.expected_count,
                observed_count=latest.observed_count,
                started_at=latest.started_at,
            )
            for first in self._incidents
            if (latest := current.pop(first.incident_id, None))
        ]
        self._incidents = [*known, *current.values()]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the totals, and the series of the first incidents of each severity."""
        totals = _create_family("open_incidents", "Incidents that are open.", "severity")
        details = _create_family(
            "incident_open",
            "1 for an open incident.",
            *("incident_id", "severity", "kind", "group", "step", "segment"),
        )
        losses = _create_family(
            "incident_lost_clicks", "The clicks that an open incident has cost.", "incident_id"
        )
        start_times = _create_family(
            "incident_start_timestamp_seconds", "The start of an open incident.", "incident_id"
        )
        incidents = self._incidents
        for severity in ("break", "change"):
            alerts = [alert for alert in incidents if alert.severity == severity]
            totals.add_metric([severity], len(alerts))
            for alert in alerts[:MAX_INCIDENTS_PER_SEVERITY]:
                texts = alert.group or "", format_step(alert), format_segment(alert)
                labels = [sanitize_text(text, MAX_LABEL_LENGTH) for text in texts]
                details.add_metric([alert.incident_id, severity, alert.kind, *labels], 1)
                losses.add_metric([alert.incident_id], alert.lost_count)
                start_s = alert.started_at.timestamp() if alert.started_at else math.nan
                start_times.add_metric([alert.incident_id], start_s)
        yield from (totals, details, losses, start_times)


def _create_family(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"streamminer_{name}", description, labels=labels)
