"""Escaping, formatting and matching user-supplied text, and formatting times."""

import fnmatch
import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime


def escape_controls(text: str) -> str:
    """Escape the control characters in `text`, so that a terminal does not interpret them.

    >>> print(escape_controls("a\\x1b[2Jé"))
    a\\x1b[2Jé
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_items(items: Iterable[str]) -> str:
    """Join `items` with commas, with control characters escaped."""
    return ", ".join(map(escape_controls, items))


def format_count(count: int, plural_noun: str) -> str:
    """Return `count` followed by `plural_noun`, which loses its final s if `count` is 1.

    >>> format_count(1, "rules"), format_count(1_200, "rules")
    ('1 rule', '1,200 rules')
    """
    return f"{count:,} {plural_noun.removesuffix('s') if count == 1 else plural_noun}"


def format_percentage(ratio: float) -> str:
    """Format `ratio` as a percentage, with decimals only where they matter.

    >>> [format_percentage(ratio) for ratio in (0, 0.0004, 0.034, 0.52, 0.998, 1)]
    ['0%', '0.04%', '3.4%', '52%', '99.8%', '100%']
    """
    percent = 100 * ratio
    distance = min(percent, abs(100 - percent) * 10)  # Never round to 0% or to 100%.
    decimals = 1 - math.floor(math.log10(distance)) if 0 < distance < 10 else 0
    return f"{round(percent, decimals):.10f}".rstrip("0").removesuffix(".") + "%"


def format_iso_time(time: datetime, timespec: str = "auto") -> str:
    """Format the UTC datetime `time` in ISO 8601.

    >>> format_iso_time(datetime.fromisoformat("2026-01-05 08:40+00:00"))
    '2026-01-05T08:40:00Z'
    """
    return time.isoformat(timespec=timespec).replace("+00:00", "Z")


def compile_wildcards(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a predicate that matches any of `patterns`, in which only `*` and `?` are special.

    >>> matches = compile_wildcards(["/product/*", "price=[0,30)"])
    >>> matches("/product/7"), matches("price=[0,30)"), matches("/products")
    (True, True, False)
    """
    matcher = re.compile(
        "|".join(fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns)
    )
    return lambda text: matcher.match(text) is not None
