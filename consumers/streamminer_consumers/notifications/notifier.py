"""The backlogs of all targets, and their stored form."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from streamminer.core.state import StateEntries, hash_json, pack_json, unpack_json
from streamminer.snapshot import Alert
from streamminer_consumers.notifications.backlog import Notification
from streamminer_consumers.notifications.targets import Target, get_service_name
from streamminer_consumers.notifications.worker import DeliveryWorker, OutcomeCallback

_log = logging.getLogger("streamminer")
_BACKLOGS_KEY, _ALERT_PREFIX = "notifications/backlogs", "notifications/alerts/"
_MAX_LOGGED_IDS = 10

STOP_TIMEOUT_S = 2.0
"""The wait for pending notifications after a stop signal."""

_StoredBacklogs = dict[str, list[dict[str, Any]]]


class Notifier:
    """Delivers breaks and their resolutions to `targets`, at least once. No call waits for a target.

    The caller adds alerts, stores `save_state` together with the state that raised them, and then
    passes the `sequence` of that moment to `commit_sequence`. Nothing is sent before that.
    """

    def __init__(
        self, targets: Sequence[Target], on_outcome: OutcomeCallback | None = None
    ) -> None:
        self._condition, self._on_outcome = threading.Condition(), on_outcome
        self._workers = [DeliveryWorker(target, self._condition, on_outcome) for target in targets]
        self.sequence = 0
        """The number of changes that must be committed before they take effect."""
        self._saved_sequence = 0
        self._saved_backlogs: _StoredBacklogs = {}

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        """Append those of `alerts` that have the severity `break` to each backlog."""
        with self._condition:
            for alert in alerts:
                if alert.severity == "break":
                    self._add_alert(alert, self._workers)

    def release_held(self, clock_us: int | None, *, is_caught_up: bool = False) -> None:
        """Release the old incidents that are still open at a recent `clock_us`, or when caught up.

        A release must be committed, or a restart could skip the resolution of a sent incident.
        """
        clock_s, now_s = (clock_us or 0) / 1e6, time.time()
        with self._condition:
            for worker in self._workers:
                if is_caught_up or not worker.backlog.is_old(clock_s, now_s):
                    for notification in worker.backlog.notifications:
                        if notification.is_held:
                            self.sequence += 1
                            notification.is_held, notification.sequence = False, self.sequence

    def commit_sequence(self, sequence: int) -> None:
        """Allow the delivery of the notifications up to `sequence`. Any thread may call it."""
        with self._condition:
            for worker in self._workers:
                if worker.committed_sequence < sequence:
                    worker.committed_sequence = sequence
                    self._condition.notify_all()

    def get_pending_counts(self) -> dict[str, int]:
        """Return the number of notifications that await delivery, by target name."""
        with self._condition:
            return {worker.target.name: len(_list_pending(worker)) for worker in self._workers}

    def wait_for_delivery(self, timeout_s: float) -> bool:
        """Wait at most `timeout_s` until nothing is pending, and return whether that is so."""
        with self._condition:
            return self._condition.wait_for(
                lambda: not any(map(_list_pending, self._workers)), timeout_s
            )

    def log_summary(self, *, is_stored: bool) -> None:
        """Log each target's totals, and what it has not received. `is_stored`: in saved state."""
        with self._condition:
            for worker in self._workers:
                _log_worker_summary(worker, is_stored)

    def close(self) -> None:
        """Start no further request. One that is in progress may still complete."""
        with self._condition:
            for worker in self._workers:
                worker.is_stopped = True
            self._condition.notify_all()

    @property
    def has_unsaved_alerts(self) -> bool:
        """Whether a notification cannot be sent until the state is saved and committed."""
        return self.sequence > self._saved_sequence

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether a backlog has changed, also by a delivery, since it was saved or restored."""
        return self._describe_backlogs() != self._saved_backlogs

    def save_state(self) -> StateEntries:
        """Return the backlogs by target name, and each of their alerts once. No URL is stored."""
        with self._condition:
            self._saved_backlogs, self._saved_sequence = self._describe_backlogs(), self.sequence
            entries: StateEntries = {
                _ALERT_PREFIX + notification.key: partial(_pack_alert, notification.alert)
                for worker in self._workers
                for notification in worker.backlog.notifications
            }
        if self._workers:
            entries[_BACKLOGS_KEY] = pack_json(self._saved_backlogs)
        return entries

    def restore_state(self, entries: Mapping[str, bytes], open_incidents: Sequence[Alert]) -> None:
        """Restore the `entries` of `save_state`. A new target receives the `open_incidents`."""
        stored: _StoredBacklogs = unpack_json(entries.get(_BACKLOGS_KEY, b"{}"))
        names = [worker.target.name for worker in self._workers]
        with self._condition:
            self._saved_backlogs = stored
            for worker in self._workers:
                rows = _select_rows(worker.target.name, names, stored)
                notifications = [_unpack_notification(row, entries) for row in rows]
                worker.backlog.notifications = notifications
                pending_ids = {notification.alert.incident_id for notification in notifications}
                for alert in () if worker.target.name in stored else open_incidents:
                    if alert.severity == "break" and alert.incident_id not in pending_ids:
                        self._add_alert(alert, [worker])
            self._condition.notify_all()
        for name, rows in stored.items():
            if rows and get_service_name(name) not in names:
                _log.warning("Dropped %d notifications of the removed target %s.", len(rows), name)
                for _ in rows:
                    if self._on_outcome is not None:
                        self._on_outcome(name, "dropped")

    def _add_alert(self, alert: Alert, workers: Sequence[DeliveryWorker]) -> None:
        self.sequence += 1
        key = hash_json(alert.to_dict())
        for worker in workers:
            worker.backlog.add_notification(Notification(alert, key, self.sequence), time.time())

    def _describe_backlogs(self) -> _StoredBacklogs:
        with self._condition:
            return {
                worker.target.name: [
                    {"alert": notification.key, "held": notification.is_held}
                    for notification in worker.backlog.notifications
                ]
                for worker in self._workers
            }


def _list_pending(worker: DeliveryWorker) -> list[Notification]:
    return [n for n in worker.backlog.notifications if not n.is_held]


def _pack_alert(alert: Alert) -> bytes:
    return pack_json(alert.to_dict())


def _unpack_notification(row: Mapping[str, Any], entries: Mapping[str, bytes]) -> Notification:
    alert = Alert.from_dict(unpack_json(entries[_ALERT_PREFIX + row["alert"]]))
    return Notification(alert, row["alert"], sequence=0, is_held=row["held"])


def _select_rows(name: str, names: Sequence[str], stored: _StoredBacklogs) -> list[dict[str, Any]]:
    """Return the stored backlog of the target `name`, one of the current `names`.

    If the number of its service's URLs has changed, the names may have shifted. It then receives
    all of that service's backlogs in turn, which may repeat a notification but loses none.
    """
    service = get_service_name(name)
    stored_names = [other for other in stored if get_service_name(other) == service]
    if set(stored_names) == {other for other in names if get_service_name(other) == service}:
        return stored[name]
    return [row for other in stored_names for row in stored[other]]


def _log_worker_summary(worker: DeliveryWorker, is_stored: bool) -> None:
    name, counts, pending = worker.target.name, worker.outcome_counts, _list_pending(worker)
    _log.info("Delivered %d notifications to target %s.", counts["delivered"], name)
    if old_count := counts["skipped"] + len(worker.backlog.notifications) - len(pending):
        _log.warning(
            "Did not send %d notifications of old incidents to target %s. "
            "To send such notifications, pass --notify-max-age off.",
            *(old_count, name),
        )
    if counts["dropped"]:
        _log.warning("Dropped %d notifications for target %s.", counts["dropped"], name)
    if pending:
        incident_ids = [*dict.fromkeys(n.alert.incident_id for n in pending)]
        _log.warning(
            "%d notifications were not delivered to target %s (%s), of the incidents %s%s.%s",
            *(len(pending), name, worker.last_failure or "timeout"),
            ", ".join(incident_ids[:_MAX_LOGGED_IDS]),
            " and others" * (len(incident_ids) > _MAX_LOGGED_IDS),
            " They are stored for the next run." * is_stored,
        )
