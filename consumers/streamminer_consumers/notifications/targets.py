"""The targets that the option `notify` names."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from streamminer.core import StreamProperties
from streamminer.errors import OptionError
from streamminer.options import parse_duration_us
from streamminer.snapshot import Alert
from streamminer_consumers.options.notifications import NotificationOptions

_ON_CALL_MAX_AGE = "1d"


class DeliveryError(Exception):
    """A target did not accept a notification. The message never contains a part of its URL."""


@dataclass(frozen=True)
class Target:
    """A destination of notifications."""

    name: str
    """The service, such as `slack`, or `slack-2` for its second URL.

    It identifies the target in logs, metrics and stored state. It is not derived from the URL's
    secret, so a backlog outlives the replacement of an expired token.
    """
    send_alert: Callable[[Alert], None] = field(repr=False)
    """Blocks until the target has accepted the alert, or raises."""
    max_age_s: float = math.inf
    """Incidents that were resolved longer ago are skipped."""


def get_service_name(target_name: str) -> str:
    """Return `target_name` without its number."""
    return target_name.partition("-")[0]


def create_targets(options: NotificationOptions) -> list[Target]:
    """Return a target for each distinct URL in `options`, without connecting to any.

    Raises `OptionError`, with the URL's position but not its text, if one is invalid.
    """
    if not options.notify:
        return []
    from streamminer_consumers.notifications.services import create_service  # A slow import.

    targets, counts = [], Counter[str]()
    for url in dict.fromkeys(options.notify):
        if (service := create_service(url)) is None:
            raise OptionError(
                "notify must be an http(s) URL or a valid URL of an available apprise service, "
                f"but URL number {options.notify.index(url) + 1} is neither. "
                "Check it with: apprise --dry-run -vv -b test URL"
            )
        counts[service.name] += 1
        suffix = f"-{counts[service.name]}" if counts[service.name] > 1 else ""
        max_age = options.notify_max_age or (_ON_CALL_MAX_AGE if service.is_on_call else "off")
        max_age_s = math.inf if max_age == "off" else parse_duration_us(max_age) / 1e6
        targets.append(Target(service.name + suffix, service.send_alert, max_age_s))
    return targets


def warn_if_unmonitored(options: NotificationOptions, properties: StreamProperties) -> None:
    """Warn if `options` has targets, but a stream with `properties` cannot raise a break."""
    if options.notify and not (properties.has_sessions and properties.has_times):
        logging.getLogger("streamminer").warning(
            "--notify will send nothing: breaks are detected only in input with --session and times."
        )
