"""Options for the window, the checkpoints and the thresholds."""

from dataclasses import dataclass
from typing import Any

from streamminer.options.declaration import OptionGroup, declare_option
from streamminer.options.parsers import (
    Ratio,
    Span,
    make_choice_parser,
    make_integer_parser,
    make_ratio_parser,
    make_span_parser,
)

DEFAULT_LIVE_EVERY = "1m"
"""The default of `every` for a live stage."""

MAX_AUTO_ITEMSETS = 10_000
"""The number of closed itemsets that `min_support="auto"` admits."""


def _parse_min_support(value: Any) -> Ratio:
    return "auto" if str(value).strip() == "auto" else make_ratio_parser(1, zero=False)(value)


@dataclass(kw_only=True, eq=False)
class MiningOptions(OptionGroup):
    """The window, the checkpoints and the thresholds."""

    title = "mining"

    window: Span = declare_option(
        100_000,
        make_span_parser("all"),
        "the last N transactions, a duration such as 15m, or all",
        "SPAN",
    )
    every: Span | None = declare_option(
        None,
        make_span_parser(),
        "distance between checkpoints, a count or a duration "
        f"(default: a twentieth of the window; 5000 for all; {DEFAULT_LIVE_EVERY} on run)",
        "SPAN",
    )
    min_support: Ratio | None = declare_option(
        None,
        _parse_min_support,
        "fraction of the window that makes an itemset frequent, such as 0.002 or 0.2%, or auto "
        f"for the lowest with at most {MAX_AUTO_ITEMSETS:,} closed itemsets "
        "(default: 0.01 unless min_count is given)",
        "RATIO",
    )
    min_count: int | None = declare_option(
        None,
        make_integer_parser(1),
        "minimum count of a frequent itemset "
        "(default: 5, or 1 if min_support is given and the window is not a duration)",
        "N",
    )
    min_confidence: Ratio = declare_option(
        0.5, make_ratio_parser(1), "minimum confidence of a rule", "RATIO"
    )
    min_lift: Ratio = declare_option(
        1.0, make_ratio_parser(1_000_000_000), "a rule's lift must exceed this", "X"
    )
    rules: str = declare_option(
        "minimal",
        make_choice_parser("minimal", "all", "none"),
        "which rules: minimal, all or none",
        "KIND",
    )
    itemsets: str = declare_option(
        "closed",
        make_choice_parser("closed", "maximal", "generators", "all"),
        "which itemsets: closed, maximal, generators or all",
        "KIND",
    )
    warmup: int | None = declare_option(
        None,
        make_integer_parser(0),
        "publish nothing before this many transactions "
        "(default: until min_support equals a count of 10, or the window has filled)",
        "N",
    )
    max_patterns: int = declare_option(
        1_000_000,
        make_integer_parser(1, 100_000_000),
        "with more generators, itemsets, rules or paths than this, or too many items in them, "
        "a snapshot's min_count rises to the lowest that fits",
        "N",
    )
