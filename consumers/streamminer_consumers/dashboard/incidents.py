"""Joins an incident's opening alert, its current figures and its resolution into one record."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamminer.snapshot import Alert, SeriesPoint
from streamminer.text import format_iso_time

MAX_CLOSED_INCIDENTS = 500
MAX_SERIES_POINTS = 1_500
MAX_BREAKDOWN_SEGMENTS = 50
_MIN_EXPECTED_PER_POINT = 10
_DETECTION_FIELDS = (
    "before",
    "after",
    "support_before",
    "support_after",
    "related",
    "more_related",
)


@dataclass(frozen=True)
class Incident:
    """An incident's first and latest alert, and the series of all the alerts in between."""

    first: Alert
    latest: Alert
    series: tuple[SeriesPoint, ...]
    state: str
    """`open`, `resolved`, or `closed` if the pipeline ended it without a recovery."""

    @property
    def is_break(self) -> bool:
        """Whether a step or the traffic failed, as opposed to a rule changing."""
        return self.latest.severity == "break"

    @property
    def priority(self) -> int:
        """0 for an open break, 1 for a past break, 2 for an open change, 3 for a past change."""
        return 2 * (not self.is_break) + (self.state != "open")

    def to_dict(self, *, with_details: bool = True) -> dict[str, Any]:
        """Return the form in `/api/incidents`. The details are the series and the breakdown."""
        first, latest = self.first, self.latest
        is_resolved = latest.kind == "resolved"
        fields = latest.to_dict() | {
            "state": self.state,
            "kind": first.kind,
            "sequence": first.sequence,
            "time": first.time and format_iso_time(first.time),
            "updated_at": latest.time and format_iso_time(latest.time),
            "latest_confidence": latest.after if is_resolved else None,
        }
        if not self.is_break and first.kind != "resolved":
            opening = first.to_dict()
            fields |= {name: opening[name] for name in _DETECTION_FIELDS}
        elif is_resolved:  # A resolution's `before` is the level during the incident.
            fields |= {"before": first.before, "after": latest.before}
        if with_details and self.is_break:
            fields["series"] = _smooth_series(self.series)
            segments = latest.breakdown[:MAX_BREAKDOWN_SEGMENTS]
            fields["breakdown"] = [counts._asdict() for counts in segments]
        return fields


class IncidentLog:
    """The open incidents and the latest closed ones. One thread writes, and others may read."""

    def __init__(self) -> None:
        self.revision = 0
        """Increases with every change."""
        self._incidents: dict[str, Incident] = {}
        self._open_alerts: tuple[Alert, ...] = ()

    def add_alert(self, alert: Alert) -> None:
        """Open or resolve the incident of `alert`."""
        known = self._incidents.get(alert.incident_id)
        if alert.kind == "resolved":
            has_recovered = alert.after is not None or not (alert.antecedent or alert.consequent)
            self._update_incident(alert, "resolved" if has_recovered else "closed")
        elif (
            known and known.latest.kind != "resolved"
        ):  # The status listed it before it was committed.
            self._incidents[alert.incident_id] = replace(known, first=alert)
        else:
            self._update_incident(alert, "open")
        self._finish_update()

    def set_open_incidents(self, alerts: tuple[Alert, ...]) -> None:
        """Take `alerts`, from the pipeline's status, as the current state of every open incident."""
        if alerts == self._open_alerts:
            return
        for identifier in _get_ids(self._open_alerts) - _get_ids(alerts):
            if (incident := self._incidents.get(identifier)) and incident.state == "open":
                self._incidents[identifier] = replace(incident, state="closed")
        for alert in alerts:
            self._update_incident(alert, "open")
        self._open_alerts = alerts
        self._finish_update()

    def get_incidents(self) -> list[Incident]:
        """Return the incidents by `Incident.priority`, and then newest first."""
        newest_first = list(self._incidents.values())[::-1]
        return sorted(newest_first, key=lambda incident: incident.priority)

    def count_open_incidents(self) -> dict[str, int]:
        """Count the open `breaks`, the `regressions` of rules, and the other rule `changes`."""
        counts = dict.fromkeys(("breaks", "regressions", "changes"), 0)
        for incident in list(self._incidents.values()):
            is_regression = incident.first.kind in ("weakened", "vanished")
            name = "breaks" if incident.is_break else "regressions" if is_regression else "changes"
            counts[name] += incident.state == "open"
        return counts

    def count_open_breaks_by_group(self) -> Counter[str | None]:
        """Count each group's open breaks."""
        incidents = list(self._incidents.values())
        return Counter(incident.latest.group for incident in incidents if incident.priority == 0)

    def _update_incident(self, alert: Alert, state: str) -> None:
        known = self._incidents.get(alert.incident_id)
        series = tuple(alert.series)
        if known:  # An alert's series covers only the latest hours.
            earlier = (point for point in known.series if not series or point.time < series[0].time)
            series = (*earlier, *series)[-MAX_SERIES_POINTS:]
        first = known.first if known else alert
        self._incidents[alert.incident_id] = Incident(first, alert, series, state)

    def _finish_update(self) -> None:
        if len(self._incidents) > MAX_CLOSED_INCIDENTS:
            closed = [item for item in self._incidents.items() if item[1].state != "open"]
            closed.sort(key=lambda item: item[1].is_break)  # Changes are evicted before breaks.
            for identifier, _ in closed[:-MAX_CLOSED_INCIDENTS]:
                del self._incidents[identifier]
        self.revision += 1


def _smooth_series(series: Sequence[SeriesPoint]) -> dict[str, Any]:
    """Sum each point with those before it, over enough `minutes` that chance does not hide a drop."""
    expected = np.array([point.expected_count for point in series])
    observed = np.array([point.observed_count for point in series], np.int64)
    is_enough = (
        n for n in (1, 2, 5) if n * expected.sum() >= _MIN_EXPECTED_PER_POINT * len(series)
    )
    minutes = min(next(is_enough, 10), max(len(series) // 4, 1))

    def sum_trailing(values: np.ndarray) -> list[float]:
        totals = np.concatenate([[0], values.cumsum()])
        return list((totals[minutes:] - totals[:-minutes]).round(2).tolist())

    return {
        "minutes": minutes,
        "time": [format_iso_time(point.time) for point in series[minutes - 1 :]],
        "expected_count": sum_trailing(expected),
        "observed_count": sum_trailing(observed),
    }


def _get_ids(alerts: Iterable[Alert]) -> set[str]:
    return {alert.incident_id for alert in alerts}
