"""Options for findings, funnels and the order of clicks."""

import re
from dataclasses import dataclass
from typing import Any

from streamminer.options.declaration import OptionGroup, Repeated, declare_option
from streamminer.options.parsers import (
    make_integer_parser,
    make_text_parser,
    parse_boolean,
    parse_text,
)


def parse_funnel(value: Any) -> tuple[str, ...]:
    """Split a funnel at `->` or `→`, and return the item pattern of each step.

    >>> parse_funnel("/product/* -> /cart -> /pay")
    ('/product/*', '/cart', '/pay')
    """
    steps = tuple(step.strip() for step in re.split("->|→", parse_text(value)))
    if len(steps) < 2 or not all(steps):
        raise ValueError("must be two or more non-empty steps separated by ->")
    return steps


@dataclass(kw_only=True, eq=False)
class AnswerOptions(OptionGroup):
    """Results that do not depend on the thresholds."""

    title = "findings, funnels and prediction"

    findings: int | None = declare_option(
        None,
        make_integer_parser(1, 1_000),
        "add the K strongest distinct associations to each snapshot; with consequent, "
        "the conditions that most raise or lower its rate",
        "K",
    )
    funnel: Repeated[str] = declare_option(
        (),
        make_text_parser(parse_funnel),
        "count the transactions that reach each step of a funnel such as "
        "'/product/* -> /cart -> /pay'; may be repeated",
        "STEPS",
        repeated=True,
    )
    ordered: bool = declare_option(
        False,
        parse_boolean,
        "the items of a transaction are in click order, which recommendations then use; "
        "implied by paths and funnel",
    )
