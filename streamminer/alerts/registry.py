"""One group's incidents of both severities: their numbers, and which changes are not reported."""

from dataclasses import replace
from datetime import datetime, timedelta

from streamminer.alerts.recurrence import DailyPatterns
from streamminer.core.state import hash_json, pack_json, unpack_json
from streamminer.snapshot import Alert, Change

_MAX_RESOLVED_BREAKS = 20
"""Resolved breaks are retained, because the rule changes that they cause are detected later."""
_MIN_TOLERANCE = timedelta(hours=1)


class IncidentRegistry:
    """Sees a group's alerts in the order of their publication, so it does not depend on batches."""

    def __init__(self, group: str | None, max_related: int) -> None:
        self.group = group
        self.incident_count = 0
        self._max_related = max_related
        # By incident id, the latest alert. Its `related` includes the changes that have joined it.
        self._breaks: dict[str, Alert] = {}
        self._daily_patterns = DailyPatterns()
        self._packed_state: bytes | None = None

    def get_open_breaks(self) -> list[Alert]:
        """Return the opening alerts of the unresolved breaks, oldest first."""
        return [alert for alert in self._breaks.values() if alert.kind != "resolved"]

    def register_break(self, alert: Alert, sequence: int) -> Alert:
        """Record the step monitor's `alert`, and return it with its number and `sequence`."""
        if alert.incident_id not in self._breaks:
            self.incident_count += 1
        alert = replace(self.merge_break(alert), sequence=sequence)
        self._breaks.pop(alert.incident_id, None)
        self._breaks[alert.incident_id] = replace(alert, series=(), breakdown=())
        resolved_ids = [key for key, entry in self._breaks.items() if entry.kind == "resolved"]
        for incident_id in resolved_ids[:-_MAX_RESOLVED_BREAKS]:
            del self._breaks[incident_id]
        self._packed_state = None
        return alert

    def merge_break(self, alert: Alert) -> Alert:
        """Return the registered break's number and related changes with the figures of `alert`."""
        known = self._breaks.get(alert.incident_id)
        base = known or replace(alert, incident=self.incident_count, related=())
        # Steps have no support. They go first, so that `max_related` omits rules instead.
        steps = [change for change in alert.related if change.support_before is None]
        rules = [change for change in base.related if change.support_before is not None]
        alert = replace(alert, sequence=base.sequence, incident=base.incident, related=())
        return self._add_related(
            replace(alert, more_related=0), [*steps, *rules], known.more_related if known else 0
        )

    def register_change(self, alert: Alert, position: int) -> Alert | None:
        """Return the opening `alert` of a rule change with its number and id, or None to omit it.

        A change is omitted if it joins a break, or recurs daily. `position` is the number of
        transactions so far.
        """
        self._packed_state = None
        for cause in reversed(self._breaks.values()):
            if _is_explained(alert, cause):
                changes = [Change.from_dict(alert.to_dict()), *alert.related]
                self._breaks[cause.incident_id] = self._add_related(
                    cause, changes, alert.more_related
                )
                return None
        is_increase = alert.kind in ("appeared", "strengthened")
        if self._daily_patterns.record_change(alert, is_increase=is_increase):
            return None
        self.incident_count += 1
        return self.assign_id(replace(alert, incident=self.incident_count), position)

    def register_recovery(self, alert: Alert, *, is_increase: bool) -> None:
        """Record the `resolved` alert of a rule change."""
        self._packed_state = None
        self._daily_patterns.record_change(alert, is_increase=is_increase)

    def assign_id(self, alert: Alert, position: int) -> Alert:
        """Return `alert` with an id that depends on its content and the stream `position`."""
        return replace(alert, incident_id=hash_json([alert.to_dict(), position])[:20])

    def save_state(self) -> bytes:
        """Serialize the state."""
        self._packed_state = self._packed_state or pack_json(
            {
                "group": self.group,
                "incident_count": self.incident_count,
                "breaks": [alert.to_dict() for alert in self._breaks.values()],
                "daily_patterns": self._daily_patterns.patterns,
            }
        )
        return self._packed_state

    def restore_state(self, data: bytes) -> None:
        """Restore the `data` that `save_state` returned."""
        state = unpack_json(data)
        self.incident_count, self._packed_state = state["incident_count"], None
        self._breaks = {row["incident_id"]: Alert.from_dict(row) for row in state["breaks"]}
        self._daily_patterns = DailyPatterns(state["daily_patterns"])

    def _add_related(self, alert: Alert, changes: list[Change], more_related: int) -> Alert:
        related = [*alert.related, *changes]
        omitted_count = max(len(related) - self._max_related, 0)
        return replace(
            alert,
            related=tuple(related[: self._max_related]),
            more_related=alert.more_related + more_related + omitted_count,
        )


def _is_explained(change: Alert, cause: Alert) -> bool:
    """Return whether the break `cause` explains the rule change that `change` opens."""
    if change.time is None or cause.started_at is None:
        return False
    start = change.started_at or change.time
    tolerance = max(change.time - start, _MIN_TOLERANCE)

    def is_near(time: datetime | None) -> bool:
        return time is not None and abs(start - time) <= tolerance

    if cause.ended_at is not None and start - cause.ended_at > tolerance:
        return False
    if change.watched:  # A watched rule gets its own incident, unless the break is of that step.
        return (change.antecedent, change.consequent) == (cause.antecedent, cause.consequent)
    is_simultaneous = is_near(cause.started_at) or is_near(cause.ended_at)
    if not (cause.antecedent or cause.consequent):
        return is_simultaneous  # A silence truncates sessions, which can change any rule.
    pages = {*(cause.consequent or cause.antecedent)}
    pages.update(*(step.consequent for step in cause.related if step.support_before is None))
    if pages.intersection(change.antecedent + change.consequent):
        return True
    # The leader can be upstream or downstream of the step. Then it moves with the step's rules.
    return is_simultaneous and any(
        pages.intersection(rule.antecedent + rule.consequent)
        and _has_support_fallen(rule) == _has_support_fallen(change)
        and (_has_support_fallen(rule) or is_near(cause.ended_at))
        for rule in change.related
    )


def _has_support_fallen(change: Change) -> bool:
    return (change.support_after or 0) < (change.support_before or 0)
