"""Options for sessions, and for the time of a live stream."""

from dataclasses import dataclass
from datetime import timedelta

from streamminer.options.declaration import OptionGroup, declare_option
from streamminer.options.parsers import (
    format_duration,
    make_duration_parser,
    make_integer_parser,
    parse_duration_us,
)


@dataclass(kw_only=True, eq=False)
class StreamOptions(OptionGroup):
    """When a session closes, and how long to wait for events that are out of order."""

    title = "sessions and time"

    session_gap: str | timedelta = declare_option(
        "30m",
        make_duration_parser(),
        "a session closes this long after its last event, and is mined only then",
        "TIME",
    )
    max_session_duration: str | timedelta | None = declare_option(
        None,
        make_duration_parser(),
        "a session closes this long after its first event at the latest "
        "(default: 1d, or 24 gaps if that is longer)",
        "TIME",
    )
    max_sessions: int = declare_option(
        5_000_000,
        make_integer_parser(1, 100_000_000),
        "with more sessions open, the one that has been quiet longest closes early",
        "N",
    )
    grace: str | timedelta = declare_option(
        "1m",
        make_duration_parser(zero=True),
        "on a live stream, how long events wait so that they are processed in time order",
        "TIME",
    )
    max_lateness: str | timedelta = declare_option(
        "1d",
        make_duration_parser(zero=True),
        "a live event behind the watermark is used, unless it is further behind than this",
        "TIME",
    )
    idle_timeout: str | timedelta = declare_option(
        "10s",
        make_duration_parser(),
        "a partition that is read to its end and has not advanced for this long no longer "
        "holds the watermark back",
        "TIME",
    )
    max_groups: int = declare_option(
        1_000,
        make_integer_parser(1, 1_000_000),
        "a further group_by value replaces a group that has been idle for session_gap; "
        "if there is none, its records are rejected",
        "N",
    )

    @property
    def effective_max_session_duration(self) -> str | timedelta:
        """`max_session_duration`, or its default, which depends on `session_gap`."""
        default_us = max(parse_duration_us("1d"), 24 * parse_duration_us(self.session_gap))
        default_us = min(default_us, parse_duration_us("36500d"))
        return self.max_session_duration or format_duration(default_us)
