"""Converting rule-change incidents to alerts: their times, counts and summaries."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from streamminer.alerts.changes.evidence import (
    AlertThresholds,
    ChangePoint,
    RuleCounts,
    describe_change,
)
from streamminer.alerts.changes.incident import ChangeIncident
from streamminer.alerts.changes.tracked_rules import TrackedRules
from streamminer.core.baskets import to_datetime
from streamminer.snapshot import Alert, Change, Snapshot
from streamminer.text import format_items


class ChangeReporter:
    """Builds the alerts of `group`. A transaction's time is `session_gap_us` after its last event."""

    def __init__(self, tracked_rules: TrackedRules, group: str | None, session_gap_us: int) -> None:
        self._rules, self._history = tracked_rules, tracked_rules.history
        self._group, self._session_gap_us = group, session_gap_us

    def get_detection_time(self, snapshot: Snapshot) -> datetime | None:
        """Return the event time of the checkpoint of `snapshot`, or None without times."""
        return snapshot.end or to_datetime(self._history.latest_time_us)

    def accumulate_totals(self, incidents: Sequence[ChangeIncident]) -> None:
        """Add the blocks that can no longer grow to the totals of `incidents`."""
        last_block = self._history.stop_block - 1
        if outdated := [incident for incident in incidents if incident.totals_block < last_block]:
            for incident, totals in zip(
                outdated, self._sum_totals(outdated, last_block), strict=True
            ):
                incident.totals, incident.totals_block = totals, last_block

    def build_opening_alert(
        self,
        incident: ChangeIncident,
        points: Sequence[ChangePoint],
        more_related: int,
        thresholds: AlertThresholds,
    ) -> Alert:
        """Return the alert for `points`, the leader's first, without its time, number or id."""
        sides = self._rules.get_sides(np.array([point.rule for point in points]))
        leader, *related = (
            describe_change(*pair, thresholds) for pair in zip(points, sides, strict=True)
        )
        alert = Alert(
            **vars(leader),
            sequence=incident.sequence,
            group=self._group,
            related=tuple(related),
            more_related=more_related,
            started_at=self._estimate_event_time(incident.block),
            summary=_summarize_change(leader, points[0], len(related) + more_related),
        )
        return _set_counts(alert, incident, incident.peak)

    def build_open_alerts(self, incidents: Sequence[ChangeIncident]) -> list[Alert]:
        """Return the opening alerts of the reported `incidents`, with their counts so far."""
        totals = self._sum_totals(incidents, self._history.stop_block) if incidents else []
        return [
            _set_counts(incident.alert, incident, counts)
            for incident, counts in zip(incidents, totals, strict=True)
            if incident.alert is not None
        ]

    def build_resolved_alert(
        self, incident: ChangeIncident, recovery: ChangePoint, snapshot: Snapshot
    ) -> Alert:
        """Return the alert for the `recovery` of `incident`, which was detected at `snapshot`."""
        (sides,) = self._rules.get_sides(np.array([incident.rule]))
        change = replace(
            describe_change(recovery, sides, AlertThresholds(0, 0, 0)), kind="resolved"
        )
        alert = Alert(
            **vars(change),
            sequence=snapshot.sequence,
            group=self._group,
            time=self.get_detection_time(snapshot),
            ended_at=self._estimate_event_time(recovery.block),
            summary=_summarize_change(change, recovery, 0),
        )
        if (opening := incident.alert) is not None:
            alert = replace(
                alert,
                incident=opening.incident,
                incident_id=opening.incident_id,
                started_at=opening.started_at,
            )
        return _set_counts(alert, incident, *self._sum_totals([incident], self._history.stop_block))

    def _sum_totals(self, incidents: Sequence[ChangeIncident], stop_block: int) -> list[RuleCounts]:
        """Return each leader's counts from its incident's start up to `stop_block`."""
        rules, starts = np.array([(i.rule, i.totals_block) for i in incidents]).T.copy()
        counts = self._rules.get_counts(rules, starts.clip(self._history.first_block), stop_block)
        totals = np.transpose(counts) + [incident.totals for incident in incidents]
        return list(map(RuleCounts._make, totals.tolist()))

    def _estimate_event_time(self, block: int) -> datetime | None:
        """Return the time of the last events of the transactions at the start of `block`."""
        time_us = self._history.get_block_time(block)
        return None if time_us is None else to_datetime(time_us - self._session_gap_us)


def _set_counts(alert: Alert, incident: ChangeIncident, counts: RuleCounts) -> Alert:
    rate = incident.baseline.compute_rate(incident.by_support)
    expected_count = round(rate * counts.get_trials(incident.by_support))
    return replace(alert, expected_count=expected_count, observed_count=counts.joint)


def _summarize_change(change: Change, point: ChangePoint, related_count: int) -> str:
    """Return a sentence that names the rule of `change`, and the measure that moved at `point`."""
    rule = f"{format_items(change.antecedent)} → {format_items(change.consequent)}"
    event = "has reverted" if change.kind == "resolved" else change.kind
    before, after = (
        counts.compute_rate(point.by_support) for counts in (point.before, point.after)
    )
    direction = "rose" if point.is_increase else "fell"
    movement = (
        f"its support {direction} from {before:.2%} to {after:.2%} of transactions"
        if point.by_support
        else f"its confidence {direction} from {before:.2f} to {after:.2f}"
    )
    noun = "rule" if related_count == 1 else "rules"
    related = f", and {related_count:,} related {noun} changed with it" if related_count else ""
    return f"The rule {rule} {event}: {movement}{related}."
