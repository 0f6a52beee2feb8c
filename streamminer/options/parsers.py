"""Parsers for the values that options take.

A parser accepts text as well as Python and TOML values, accepts its own result, and raises
`ValueError` with the rest of a sentence that starts with the option's name.
"""

import os
import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from numbers import Integral
from typing import Any

from streamminer.errors import format_suggestion

Ratio = float | str | Fraction | Decimal
"""A number that is compared exactly: `0.002`, `"0.2%"` or `Fraction(1, 500)`."""

Span = int | str | timedelta
"""A number of transactions, or a duration such as `"15m"`."""

SECOND_US = 1_000_000
"""Times and durations are whole microseconds."""

_MICROSECONDS_BY_UNIT = {
    "us": 1,
    "ms": 1_000,
    "s": SECOND_US,
    "m": 60 * SECOND_US,
    "h": 3_600 * SECOND_US,
    "d": 86_400 * SECOND_US,
    "w": 604_800 * SECOND_US,
}
_TERM = re.compile(
    rf"([0-9]{{1,18}}(?:\.[0-9]{{1,9}})?) ?({'|'.join(['ms', *_MICROSECONDS_BY_UNIT])})"
)
_DURATION = re.compile(rf"(?:{_TERM.pattern} ?)+")
_INTEGER = re.compile(r"[0-9]{1,18}|[1-9][0-9]{0,2}(?:[,_][0-9]{3}){1,5}")
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")
_HOST = re.compile(r"\[[0-9a-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?", re.ASCII | re.IGNORECASE)
_MAX_DURATION_US = 36_500 * _MICROSECONDS_BY_UNIT["d"]
MAX_TRANSACTIONS = 1_000_000_000
"""The largest window, since counters have 32 bits."""


def parse_text(value: Any) -> str:
    """Parse non-empty text. An integer or a path is converted to its text."""
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or value == "":
        raise ValueError("must be non-empty text")
    if _INVALID_CHARACTER.search(str(value)):
        raise ValueError("must be valid UTF-8 with no null character")
    return str(value)


def make_text_parser(validate: Callable[[Any], object]) -> Callable[[Any], str]:
    """Return a parser that checks a value with `validate`, and keeps its original text."""

    def parse_value(value: Any) -> str:
        validate(value)
        return str(value)

    return parse_value


def is_address(word: str) -> bool:
    """Return whether `word` has the form `HOST:PORT`."""
    host, _, port = word.rpartition(":")
    return bool(_HOST.fullmatch(host) and re.fullmatch("[0-9]{1,5}", port)) and int(port) < 2**16


def parse_boolean(value: Any) -> bool:
    """Parse a boolean, such as `true`, `no` or `1`."""
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("must be true or false")
    return word in ("true", "yes", "on", "1")


def make_choice_parser(*words: str) -> Callable[[Any], str]:
    """Return a parser that accepts one of `words`."""

    def parse_value(value: Any) -> str:
        if value not in words:
            hint = format_suggestion(str(value), words).strip()
            raise ValueError(f"must be one of {', '.join(words)}" + (hint and f" ({hint})"))
        return str(value)

    return parse_value


def make_integer_parser(minimum: int, maximum: int = MAX_TRANSACTIONS) -> Callable[[Any], int]:
    """Return a parser of integers from `minimum` to `maximum`. It also accepts `50,000`."""

    def parse_value(value: Any) -> int:
        if isinstance(value, str) and _INTEGER.fullmatch(value.strip()):
            value = int(value.replace(",", ""))
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
        # A NumPy timedelta is an Integral, but its text is not a decimal number.
        if not isinstance(value, Integral) or not str(value).lstrip("-").isdecimal():
            raise ValueError("must be an integer")
        if not minimum <= int(value) <= maximum:
            raise ValueError(f"must be from {minimum:,} to {maximum:,}")
        return int(value)

    return parse_value


def to_fraction(value: Ratio) -> Fraction:
    """Return the decimal value of `value` exactly, without binary rounding.

    >>> to_fraction(0.14), to_fraction("0.2%")
    (Fraction(7, 50), Fraction(1, 500))
    """
    if isinstance(value, Fraction):
        return value
    text = str(value).strip()
    try:
        number = Decimal(text.removesuffix("%"))
    except InvalidOperation:
        raise ValueError("must be a number") from None
    if not number.is_finite() or abs(number.adjusted()) > 100:
        raise ValueError("must be a finite number with an exponent from -100 to 100")
    return Fraction(number) / (100 if text.endswith("%") else 1)


def make_ratio_parser(maximum: int, *, zero: bool = True) -> Callable[[Any], Ratio]:
    """Return a parser of numbers from 0 to `maximum`. It rejects 0 unless `zero` is true."""

    def parse_value(value: Any) -> Ratio:
        number = to_fraction(value)
        if not 0 <= number <= maximum or (number == 0 and not zero):
            percent = " (write 5% or 0.05)" if maximum == 1 else ""
            raise ValueError(
                f"must be {'from' if zero else 'above'} 0 and at most {maximum:,}{percent}"
            )
        return float(number) if to_fraction(float(number)) == number else number

    return parse_value


def parse_duration_us(value: str | timedelta) -> int:
    """Return the duration `value` in microseconds.

    >>> parse_duration_us("1m30s")
    90000000
    """
    if isinstance(value, timedelta):
        duration_us = Fraction(value // timedelta(microseconds=1))
    elif isinstance(value, str) and _DURATION.fullmatch(value.strip()):
        terms = _TERM.findall(value)
        duration_us = sum(
            (Fraction(number) * _MICROSECONDS_BY_UNIT[unit] for number, unit in terms), Fraction()
        )
    elif str(value) == "0":
        duration_us = Fraction()
    else:
        raise ValueError("must be a duration such as 90s, 15m, 2h or 7d")
    if duration_us.denominator != 1 or not 0 <= duration_us <= _MAX_DURATION_US:
        raise ValueError("must be whole microseconds, up to 100 years")
    return int(duration_us)


def format_duration(duration_us: int) -> str:
    """Format `duration_us` in the largest unit that divides it.

    >>> format_duration(90 * SECOND_US)
    '90s'
    """
    unit = next(
        unit
        for unit in reversed(_MICROSECONDS_BY_UNIT)
        if duration_us % _MICROSECONDS_BY_UNIT[unit] == 0
    )
    return f"{duration_us // _MICROSECONDS_BY_UNIT[unit]}{unit}" if duration_us else "0s"


def make_duration_parser(*, zero: bool = False) -> Callable[[Any], str]:
    """Return a parser that normalizes a duration's text. It rejects 0 unless `zero` is true."""

    def parse_value(value: Any) -> str:
        duration_us = parse_duration_us(value)
        if duration_us == 0 and not zero:
            raise ValueError("must be longer than zero")
        return format_duration(duration_us)

    return parse_value


def make_span_parser(*words: str) -> Callable[[Any], int | str]:
    """Return a parser that accepts a transaction count, a duration, or one of `words`."""

    def parse_value(value: Any) -> int | str:
        if value in words:
            return str(value)
        if isinstance(value, timedelta) or _DURATION.fullmatch(str(value).strip()):
            return make_duration_parser()(value)
        if isinstance(value, str) and not _INTEGER.fullmatch(value.strip()):
            others = "".join(f" or {word}" for word in words)
            raise ValueError(f"must be a count such as 50000 or a duration such as 15m{others}")
        return make_integer_parser(1)(value)

    return parse_value
