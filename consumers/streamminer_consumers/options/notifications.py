"""Options for the delivery of incidents to people."""

import re
from dataclasses import dataclass
from typing import Any

from streamminer.options import (
    OptionGroup,
    Repeated,
    declare_option,
    make_duration_parser,
    parse_text,
)


def _parse_url(value: Any) -> str:
    url = parse_text(value).strip()
    if not re.match(r"[A-Za-z0-9]+://.*", url) or re.search(r"(\s|,)\w+://", url):
        raise ValueError("must be one URL, such as https://HOST/PATH or slack://TOKENS")
    return url


def _parse_max_age(value: Any) -> str:
    return "off" if value == "off" else make_duration_parser()(value)


@dataclass(kw_only=True, eq=False)
class NotificationOptions(OptionGroup):
    """The targets of notifications, and the limits on their age and on the final wait."""

    title = "notifications"

    notify: Repeated[str] = declare_option(
        (),
        _parse_url,
        "send each break and its resolution to this webhook or apprise URL; may be repeated; "
        "give it in the environment",
        "URL",
        repeated=True,
        secret=True,
    )
    notify_max_age: str | None = declare_option(
        None,
        _parse_max_age,
        "skip incidents that were resolved longer ago than this, or off "
        "(default: 1d for on-call services such as PagerDuty, otherwise off)",
        "TIME",
    )
    notify_timeout: str = declare_option(
        "30s",
        make_duration_parser(zero=True),
        "at the end of the input, wait this long for pending notifications",
        "TIME",
    )
