"""The notifications that one target has not yet accepted, and the order of their delivery."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from streamminer.snapshot import Alert

MAX_BACKLOG_SIZE = 1_000
OUTCOMES = ("delivered", "failed", "dropped", "skipped")
"""An attempt is `delivered` or `failed`. An old incident is `skipped`; other losses are `dropped`."""


@dataclass(eq=False)
class Notification:
    """One alert for one target."""

    alert: Alert
    key: str
    """The hash of `alert`, under which it is stored."""
    sequence: int
    """It may be sent once this sequence number is committed."""
    is_held: bool = False
    """It opens an incident that is older than `max_age_s`, and may turn out to be resolved."""
    failure_count: int = 0
    retry_at: float = 0.0
    """The monotonic time of the next attempt."""


class Backlog:
    """A bounded queue, in order for each incident. It is not thread-safe.

    `on_outcome` receives `dropped` or `skipped` for each notification that is discarded.
    """

    def __init__(self, max_age_s: float, on_outcome: Callable[[str], object]) -> None:
        self.notifications: list[Notification] = []
        self._max_age_s, self._on_outcome = max_age_s, on_outcome

    def add_notification(self, notification: Notification, now_s: float) -> None:
        """Append `notification` at the Unix time `now_s`, unless its incident is long resolved."""
        alert = notification.alert
        is_old = alert.time is not None and self.is_old(alert.time.timestamp(), now_s)
        if alert.kind != "resolved":
            notification.is_held = is_old
        elif held := [n for n in self._find_incident(alert.incident_id) if n.is_held]:
            if is_old:
                self._discard_notifications(held, "skipped")
                self._on_outcome("skipped")
                return
            for opening in held:
                opening.is_held, opening.sequence = False, notification.sequence
        self.notifications.append(notification)
        if len(self.notifications) > MAX_BACKLOG_SIZE:
            self._discard_notifications(self._select_overflow(), "dropped")

    def is_old(self, time_s: float, now_s: float) -> bool:
        """Return whether the Unix time `time_s` is more than `max_age_s` before `now_s`."""
        return now_s - time_s > self._max_age_s

    def iter_sendable(self, committed_sequence: int) -> Iterator[Notification]:
        """Yield each incident's first notification, if it is committed and not held."""
        incident_ids = set()
        for notification in self.notifications:
            if notification.alert.incident_id not in incident_ids:
                incident_ids.add(notification.alert.incident_id)
                if notification.sequence <= committed_sequence and not notification.is_held:
                    yield notification

    def _find_incident(self, incident_id: str) -> list[Notification]:
        return [n for n in self.notifications if n.alert.incident_id == incident_id]

    def _select_overflow(self) -> list[Notification]:
        """Return the incident that both opened and ended first, or else the oldest notification."""
        opened_ids = set()
        for notification in self.notifications:
            alert = notification.alert
            if alert.kind != "resolved":
                opened_ids.add(alert.incident_id)
            elif alert.incident_id in opened_ids:
                return self._find_incident(alert.incident_id)
        return self.notifications[:1]

    def _discard_notifications(self, notifications: list[Notification], outcome: str) -> None:
        for notification in notifications:
            self.notifications.remove(notification)
            self._on_outcome(outcome)
