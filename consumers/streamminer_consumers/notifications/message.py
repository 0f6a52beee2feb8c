"""The text of a notification, in which items and segment values are never markup.

Each service has its own markup, most cannot escape a mention or an automatic link, and a webhook's
receiver is unknown. So the significant characters are replaced with similar ones, not escaped.
"""

import re
from typing import NamedTuple

from streamminer.snapshot import Alert
from streamminer.text import escape_controls

_MAX_TITLE_LENGTH, _MAX_SUMMARY_LENGTH, _MAX_WORD_LENGTH = 120, 700, 100

_DOT = "\N{ONE DOT LEADER}"
_REPLACEMENTS = {
    **dict.fromkeys("@\N{FULLWIDTH COMMERCIAL AT}", "(at)"),
    **dict.fromkeys("#\N{FULLWIDTH NUMBER SIGN}", "\N{MUSIC SHARP SIGN}"),
    # Domain names may also use these dots.
    **dict.fromkeys("\u3002\uff0e\uff61", _DOT),
    "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
    "[": "\N{MATHEMATICAL LEFT WHITE SQUARE BRACKET}",
    "]": "\N{MATHEMATICAL RIGHT WHITE SQUARE BRACKET}",
    "{": "\N{MEDIUM LEFT CURLY BRACKET ORNAMENT}",
    "}": "\N{MEDIUM RIGHT CURLY BRACKET ORNAMENT}",
    "*": "\N{ASTERISK OPERATOR}",
    "`": "\N{MODIFIER LETTER GRAVE ACCENT}",
    "~": "\N{TILDE OPERATOR}",
    "|": "\N{BROKEN BAR}",
    "\\": "\N{REVERSE SOLIDUS OPERATOR}",
    "&": "\N{FULLWIDTH AMPERSAND}",
    "$": "\N{FULLWIDTH DOLLAR SIGN}",
}
_TRANSLATION = str.maketrans(_REPLACEMENTS)
_CONTEXT_REPLACEMENTS = (
    (re.compile(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"), "\N{MODIFIER LETTER LOW MACRON}"),
    (re.compile(r":(?=\S)(?!(?<=\d:)\d)"), "\N{RATIO}"),  # A URL scheme or an emoji, not 12:30.
    (re.compile(r"\.(?=[^\W\d]|\d+\.\d)"), _DOT),  # A domain name or an IP address, not 0.5.
    (re.compile(r"(?<==)\?"), "\N{FULLWIDTH QUESTION MARK}"),  # An encoded word in a mail header.
)
_LONG_WORD = re.compile(rf"(\S{{{_MAX_WORD_LENGTH}}})\S+")


class Message(NamedTuple):
    """A one-line title and a body, as plain text."""

    title: str
    body: str


def sanitize_text(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters, without markup or links.

    >>> sanitize_text("/order_complete at 12:30 for @channel, 0.5%", 100)
    '/order_complete at 12:30 for (at)channel, 0.5%'
    """
    text = _LONG_WORD.sub(r"\1…", escape_controls(text)).translate(_TRANSLATION)
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    for pattern, replacement in _CONTEXT_REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text


def format_step(alert: Alert) -> str:
    """Return the step or rule of `alert`, or `traffic` for a silence. It is not sanitized."""
    if not alert.antecedent and not alert.consequent:
        return "traffic"
    return " → ".join(
        ", ".join(side) or "any page" for side in (alert.antecedent, alert.consequent)
    )


def format_segment(alert: Alert) -> str:
    """Return the segment of `alert`, or `all visitors`. It is not sanitized."""
    conditions = (f"{field}={value}" for field, value in alert.segment.items())
    return " and ".join(conditions) or "all visitors"


def build_message(alert: Alert) -> Message:
    """Return the message for `alert`. No line starts with text from the input."""
    status = "Resolved" if alert.kind == "resolved" else "Break"
    group = "" if alert.group is None else f" in group {alert.group}"
    title = f"{status}: {format_step(alert)} for {format_segment(alert)}{group}"
    time = "" if alert.time is None else f", as of {alert.time:%Y-%m-%d %H:%M} UTC"
    lines = alert.summary, f"Incident {alert.incident_id}{group}{time}."
    return Message(
        sanitize_text(title, _MAX_TITLE_LENGTH),
        "\n".join(sanitize_text(line, _MAX_SUMMARY_LENGTH) for line in lines),
    )
