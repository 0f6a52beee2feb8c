"""Options for alerts."""

import csv
import re
from dataclasses import dataclass
from typing import Any

from streamminer.options.declaration import OptionGroup, Repeated, declare_option
from streamminer.options.parsers import (
    Ratio,
    make_integer_parser,
    make_ratio_parser,
    make_text_parser,
    parse_text,
)

_ARROW = re.compile(r'"[^"]*"|(->|→)')  # Matching quoted text skips the arrows in it.


def parse_rule(value: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Parse `value` into an antecedent and a consequent. Double quotes escape commas and arrows.

    >>> parse_rule('cart, "age=[30,60)" -> pay')
    (('age=[30,60)', 'cart'), ('pay',))
    """
    marked = _ARROW.sub(lambda match: "\0" if match[1] else match[0], parse_text(value))
    side_texts = [side.strip() for side in marked.split("\0")]
    try:
        rows = [next(csv.reader([side], skipinitialspace=True)) for side in side_texts]
    except csv.Error:
        rows = []
    sides = [tuple(sorted({item.strip() for item in row})) for row in rows]
    if len(sides) != 2 or not all(side and all(side) for side in sides):
        raise ValueError("must be a rule such as 'cart -> pay' or 'cart, login -> pay'")
    if set(sides[0]) & set(sides[1]):
        raise ValueError("must have different items on its two sides")
    return sides[0], sides[1]


def _parse_destination(value: Any) -> str | bool:
    """Parse `value` as `true`, `false` or a file name."""
    word = str(value).lower()
    return word == "true" if word in ("true", "false") else parse_text(value)


@dataclass(kw_only=True, eq=False)
class ChangeOptions(OptionGroup):
    """The size and significance at which a change in a rule is reported."""

    title = "changes in rules"

    min_change: Ratio = declare_option(
        0.1,
        make_ratio_parser(1),
        "minimum change in a rule's confidence that is reported",
        "RATIO",
    )
    false_alarms: Ratio = declare_option(
        0.001,
        make_ratio_parser(1, zero=False),
        "accepted probability that a comparison reports a change where there is none",
        "RATIO",
    )


@dataclass(kw_only=True, eq=False)
class AlertOptions(OptionGroup):
    """The destination of alerts, and the rules that are watched."""

    title = "alerts"

    alerts: str | bool = declare_option(
        False,
        _parse_destination,
        "write a JSON line per incident to this file; true raises alerts without a file",
        "FILE",
    )
    watch: Repeated[str] = declare_option(
        (),
        make_text_parser(parse_rule),
        "test a rule such as 'cart -> pay' after every transaction, even if it is infrequent; "
        "may be repeated",
        "RULE",
        repeated=True,
    )
    settle: int = declare_option(
        40,
        make_integer_parser(0),
        "once an incident's rule has been stable for this many checkpoints, "
        "any change but a recovery is a new incident",
        "N",
    )
    max_related: int = declare_option(
        20, make_integer_parser(1, 1_000), "maximum number of related rules listed in an alert", "N"
    )

    @property
    def has_alerts(self) -> bool:
        """Whether alerts are on."""
        return bool(self.alerts or self.watch)
