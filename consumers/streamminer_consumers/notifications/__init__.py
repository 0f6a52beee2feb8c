"""The delivery of breaks and their resolutions to chat, e-mail, on-call services and webhooks."""

from streamminer_consumers.notifications.backlog import OUTCOMES
from streamminer_consumers.notifications.message import (
    format_segment,
    format_step,
    sanitize_text,
)
from streamminer_consumers.notifications.notifier import STOP_TIMEOUT_S, Notifier
from streamminer_consumers.notifications.sink import NotificationSink, open_notifier
from streamminer_consumers.notifications.targets import create_targets, warn_if_unmonitored

__all__ = [
    "OUTCOMES",
    "STOP_TIMEOUT_S",
    "NotificationSink",
    "Notifier",
    "create_targets",
    "format_segment",
    "format_step",
    "open_notifier",
    "sanitize_text",
    "warn_if_unmonitored",
]
