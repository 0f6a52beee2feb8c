"""Notifications for `replay` and `demo`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamminer.options import parse_duration_us
from streamminer.pipeline import PipelineStatus
from streamminer.snapshot import Alert
from streamminer_consumers.notifications.notifier import STOP_TIMEOUT_S, Notifier
from streamminer_consumers.notifications.targets import create_targets
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.sinks import Sink


@contextmanager
def open_notifier(
    options: NotificationOptions, store_backlogs: Callable[[], object] | None = None
) -> Iterator[Notifier]:
    """Yield a notifier. On exit, wait for it, call `store_backlogs`, and log what remains."""
    notifier = Notifier(create_targets(options))
    timeout_s = parse_duration_us(options.notify_timeout) / 1e6
    try:
        try:
            yield notifier
        except BaseException:
            notifier.wait_for_delivery(min(timeout_s, STOP_TIMEOUT_S))
            raise
        notifier.wait_for_delivery(timeout_s)
    finally:
        notifier.close()
        if store_backlogs is not None:
            store_backlogs()
        notifier.log_summary(is_stored=store_backlogs is not None)


class NotificationSink(Sink):
    """Passes each break to `notifier` for immediate delivery, in a run that stores no state."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier

    def publish_alert(self, alert: Alert) -> None:
        self._notifier.add_alerts([alert])
        self._notifier.commit_sequence(self._notifier.sequence)

    def report_status(self, status: PipelineStatus, lag: int | None = None) -> None:
        self._notifier.release_held(status.clock)
        self._notifier.commit_sequence(self._notifier.sequence)
