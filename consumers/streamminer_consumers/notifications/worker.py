"""The thread that delivers one target's backlog, with retries."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from streamminer_consumers.notifications.backlog import Backlog, Notification
from streamminer_consumers.notifications.targets import DeliveryError, Target

_log = logging.getLogger("streamminer")
MIN_BACKOFF_S, MAX_BACKOFF_S = 1.0, 300.0
_WARNING_INTERVAL_S = 60

OutcomeCallback = Callable[[str, str], object]
"""Receives a target's name and one of `OUTCOMES`, on any thread."""


class DeliveryWorker:
    """Sends the committed notifications of `backlog` to `target`, one at a time.

    `condition` guards all attributes, and is never held during a request. Each notification has
    its own backoff, so one that the target always refuses delays no other incident.
    """

    def __init__(
        self, target: Target, condition: threading.Condition, on_outcome: OutcomeCallback | None
    ) -> None:
        self.target, self._condition, self._on_outcome = target, condition, on_outcome
        self.backlog = Backlog(target.max_age_s, self.record_outcome)
        self.outcome_counts = Counter[str]()
        self.committed_sequence = 0
        self.is_stopped = False
        self.last_failure: str | None = None
        self._paused_until, self._next_warning_at = 0.0, 0.0
        # A daemon, so that a request that hangs does not prevent the exit.
        threading.Thread(target=self._run_deliveries, name="notifications", daemon=True).start()

    def record_outcome(self, outcome: str) -> None:
        """Count one notification with `outcome`."""
        self.outcome_counts[outcome] += 1
        if self._on_outcome is not None:
            self._on_outcome(self.target.name, outcome)
        if outcome == "dropped" and self.outcome_counts[outcome] == 1:
            _log.warning("The backlog of target %s is full: dropping its oldest.", self.target.name)

    def _run_deliveries(self) -> None:
        while notification := self._wait_for_notification():
            failure = None
            try:
                self.target.send_alert(notification.alert)
            except DeliveryError as error:
                failure = str(error)
            except Exception as error:
                failure = type(error).__name__  # Its message may contain the URL.
            with self._condition:
                if failure is None:
                    self._record_delivery(notification)
                else:
                    self._record_failure(notification, failure)
                self._condition.notify_all()

    def _wait_for_notification(self) -> Notification | None:
        """Block until a notification is due, and return it. Return None once stopped."""
        with self._condition:
            while not self.is_stopped:
                sendable = self.backlog.iter_sendable(self.committed_sequence)
                notification = min(sendable, key=lambda n: n.retry_at, default=None)
                delay_s = None
                if notification is not None:
                    delay_s = max(notification.retry_at, self._paused_until) - time.monotonic()
                    if delay_s <= 0:
                        return notification
                self._condition.wait(delay_s)
        return None

    def _record_delivery(self, notification: Notification) -> None:
        if notification in self.backlog.notifications:  # It may have been dropped meanwhile.
            self.backlog.notifications.remove(notification)
        self.record_outcome("delivered")
        if self.last_failure is not None:
            _log.info("Target %s accepts notifications again.", self.target.name)
            self.last_failure, now = None, time.monotonic()
            for pending in self.backlog.notifications:
                pending.retry_at = min(pending.retry_at, now)

    def _record_failure(self, notification: Notification, failure: str) -> None:
        now = time.monotonic()
        backoff_s = MIN_BACKOFF_S * 2 ** min(notification.failure_count, 20)
        notification.retry_at = now + min(backoff_s, MAX_BACKOFF_S)
        notification.failure_count += 1
        self._paused_until, self.last_failure = now + MIN_BACKOFF_S, failure
        self.record_outcome("failed")
        if now >= self._next_warning_at and not self.is_stopped:
            self._next_warning_at = now + _WARNING_INTERVAL_S
            _log.warning(
                "A notification to target %s failed (%s). Retrying.", self.target.name, failure
            )
