"""Vectorized parsing of times. A value's result never depends on the other values in its column."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Literal

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core.arrays import build_series
from streamminer.errors import OptionError

_MIN_TIME_US, _MAX_TIME_US = (
    -62_135_596_800 * 10**6,
    253_402_300_800 * 10**6,
)  # The years 1 and 10000.
_YEAR_1000_US = -30_610_224_000 * 10**6
_UNIT_LIMITS = np.array([10**11, 10**14, 10**17])
"""An epoch number below these is in seconds, milliseconds and microseconds."""

_MIN_ARROW_ROWS = 20_000
"""Arrow parses ISO 8601 three times as fast as Polars, but starts slowly and fails on any error."""

_LOCAL_ISO = (
    r"^([0-9]{4})[-/]?([0-9]{2})[-/]?([0-9]{2})"
    r"(?:[Tt ]?([0-9]{2})(?::?([0-9]{2})(?::?([0-9]{2})(?:[.,]([0-9]+))?)?)?"
)
_ISO = _LOCAL_ISO + r" ?(?:[Zz]|UTC|GMT|([-+][0-9]{2}):?([0-9]{2})?)?)?$"
_ISO_WITHOUT_OFFSET = _LOCAL_ISO + ")?$"
_OFFSET_CODE = re.compile(r"%(:*z|#z|[Zs+])")
_COMPACT_DATE = r"^(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]([0-9]{4}|[0-9]{6})?$"
_AMBIGUOUS_RANGES = np.array(
    [0, *(century * 10**exponent for exponent in (6, 10, 12) for century in (19, 21))]
)
_EPOCH = r"^[-+]?[0-9]+(\.[0-9]*)?$"
_SECONDS = r"^(?:[0-9]{9,11}|[0-9]{1,11}\.[0-9]+)$"
_FULL_ISO = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9:]{4,5})?$"
)
_DAY_US = 86_400 * 10**6
_SPREADSHEET_EPOCH_DAY = 25_569
"""The spreadsheet day number of 1 January 1970."""
_LOG_FORMAT = "%d/%b/%Y:%H:%M:%S %z"
_POLARS_DIRECTIVES = {".%f": ["%.f"], "%f": ["%3f", "%6f", "%9f"], "%Z": ["UTC", "GMT", "Z"]}
_DAY_AND_MONTH = re.compile(r"\s*([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})\b(.*)", re.S)


class TimeParser:
    """Parses columns to microseconds since the Unix epoch. Invalid values become null."""

    def __init__(self, time_format: str | None, time_zone: str = "UTC") -> None:
        self._parsed_count, self.time_zone = 0, time_zone
        try:
            pl.Series(dtype=pl.Datetime("us")).dt.replace_time_zone(time_zone)
        except pl.exceptions.PolarsError:
            raise OptionError(f"time_zone must be an IANA time zone, got {time_zone!r}") from None
        self._format = None if time_format == "epoch" else time_format
        self._allow_compact_dates = time_format != "epoch"
        if self._format is None or self._format == "spreadsheet":
            return
        self._polars_formats = _translate_format(self._format)
        try:
            example = pl.Series([datetime(2024, 11, 23, tzinfo=UTC)])
            if (
                "%" not in self._format
                or self.parse_column(example.dt.to_string(self._polars_formats[0]))[0] is None
            ):
                raise OptionError(
                    f"time_format {time_format!r} must give a whole date, as '%d/%m/%Y' does"
                )
        except pl.exceptions.PolarsError as error:
            raise OptionError(
                f"time_format {time_format!r}: {str(error).splitlines()[0]}"
            ) from None

    def parse_column(self, column: pl.Series) -> pl.Series:
        """Return the times in `column`, which holds strings or datetimes."""
        if column.dtype != pl.String:
            times = column.dt.epoch("us")
        elif self._format == "spreadsheet":
            days = column.str.strip_chars().cast(pl.Float64, strict=False) - _SPREADSHEET_EPOCH_DAY
            milliseconds = (days.clip(-(10**7), 10**7) * (_DAY_US // 1000)).round()
            times = milliseconds.cast(pl.Int64, strict=False) * 1000
        elif self._format:
            times = _parse_with_formats(column.str.strip_chars(), self._polars_formats)
        else:
            self._parsed_count += len(column) + 1_000
            times = _parse_uniform(column, use_arrow=self._parsed_count >= _MIN_ARROW_ROWS)
            if times.null_count() > column.null_count():
                unparsed_rows = (times.is_null() & column.is_not_null()).arg_true()
                times = times.scatter(
                    unparsed_rows,
                    _parse_mixed(column.gather(unparsed_rows), self._allow_compact_dates),
                )
        non_null = _drop_nulls(times).to_numpy()
        if len(non_null) and not _MIN_TIME_US <= non_null.min() <= non_null.max() < _MAX_TIME_US:
            times = times.set(~times.is_between(_MIN_TIME_US, _MAX_TIME_US, "left"), None)
        return times

    def localize_times(self, column: pl.Series, times: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Apply `time_zone` to the parsed `times` of those values of `column` that have no offset.

        Return the times, and the `fold_us` of each: an ambiguous time is given as its first
        occurrence, and the second is `fold_us` later. A skipped time keeps the previous offset.
        """
        naive, utc = pl.col("time"), pl.col("utc")

        def convert_to_utc(time: pl.Expr, ambiguous: Literal["earliest", "latest"]) -> pl.Expr:
            return (
                time.cast(pl.Datetime("us"))
                .dt.replace_time_zone(self.time_zone, ambiguous=ambiguous, non_existent="null")
                .dt.epoch("us")
            )

        is_local = self._build_local_test(column.dtype)
        earliest, previous_day = (
            convert_to_utc(time, "earliest") for time in (naive, naive - _DAY_US)
        )
        localized = pl.when(is_local).then(earliest.fill_null(previous_day + _DAY_US))
        frame = pl.DataFrame({"value": column, "time": times}).with_columns(utc=localized)
        times, folds_us = frame.select(
            utc.fill_null(naive), (convert_to_utc(naive, "latest") - utc).fill_null(0)
        )
        return times, folds_us

    def _build_local_test(self, dtype: pl.DataType) -> pl.Expr:
        """Return an expression that is true where the column `value` has no offset."""
        if dtype != pl.String:
            return pl.lit(getattr(dtype, "time_zone", None) is None)
        if self._format:
            return pl.lit(not _OFFSET_CODE.search(self._format.replace("%%", "")))
        text = pl.col("value").str.strip_chars(" \t[]")
        return text.str.contains(_ISO_WITHOUT_OFFSET) & ~_is_epoch(text, self._allow_compact_dates)

    def describe_error(self, value: object, *, quote_value: bool = True) -> str:
        """Return why `value` is not a valid time. The text includes it only with `quote_value`."""
        subject = f"the time {value!r:.60}" if quote_value else "the time"
        if self._format:
            zones = ", in which %Z is UTC or GMT" * ("%Z" in self._format)
            return f"{subject} does not fit --time-format {self._format!r}{zones}"
        if not (match := _DAY_AND_MONTH.fullmatch(str(value))):
            return (
                f"{subject} is not ISO 8601 or an epoch number: give its format with --time-format"
            )
        _, separator, _, year, clock = match.groups()
        tail = "%Y" if len(year) == 4 else "%y"
        tail += ("", " %H:%M", " %H:%M:%S")[min(clock.count(":"), 2)]
        if clock.upper().endswith("M"):
            tail = tail.replace("%H", "%I") + " %p"
        return (
            f"{subject} has an ambiguous day and month: give --time-format "
            f"'%d{separator}%m{separator}{tail}' or '%m{separator}%d{separator}{tail}'"
        )


def resembles_spreadsheet_days(times: pl.Series) -> bool:
    """Return whether all `times`, parsed as seconds, are also day numbers from 1990 to 2050."""
    return len(times) > 0 and times.is_between(32_874 * 10**6, 55_153 * 10**6).all()


def _drop_nulls(column: pl.Series) -> pl.Series:
    return column.drop_nulls() if column.has_nulls() else column


def _parse_with_format[Column: (pl.Series, pl.Expr)](column: Column, time_format: str) -> Column:
    return column.str.to_datetime(time_format, time_unit="us", strict=False).dt.epoch("us")


def _translate_format(time_format: str) -> list[str]:
    """Return the Polars formats that together match what `strptime` does for `time_format`.

    In Polars a bare `%f` counts nanoseconds, and `%Z` accepts any zone as if it were UTC.
    """
    codes = re.findall(r"%%|\.%f|%[fZ]|.", time_format, re.DOTALL)
    translations = {code: _POLARS_DIRECTIVES[code] for code in codes if code in _POLARS_DIRECTIVES}
    choices = (
        dict(zip(translations, combination, strict=True))
        for combination in product(*translations.values())
    )
    return ["".join(choice.get(code, code) for code in codes) for choice in choices]


def _parse_with_formats(column: pl.Series, formats: list[str]) -> pl.Series:
    """Parse `column` with the first of `formats` that fits each value.

    Years before 1000 become null: Polars lets `%Y` match the two digits in 01/02/24.
    """
    times = _parse_with_format(column, formats[0])
    for time_format in formats[1:]:
        if times.null_count() > column.null_count():
            times = times.zip_with(times.is_not_null(), _parse_with_format(column, time_format))
    is_too_early = times < _YEAR_1000_US
    return times.set(is_too_early, None) if is_too_early.any() else times


def _parse_uniform(column: pl.Series, *, use_arrow: bool) -> pl.Series:
    """Parse the values of `column` that have the format of its middle value; others become null."""
    non_null = _drop_nulls(column)
    sample = non_null[len(non_null) // 2] if len(non_null) else "0"
    if sample.isdecimal():
        return _parse_integer_epochs(column)
    if re.fullmatch(_SECONDS, sample):
        text = pl.first()
        return (
            column.to_frame()
            .select(pl.when(text.str.contains(_SECONDS)).then(_scale_decimal(text, 10**6)))
            .to_series()
        )
    if sample[2:3] == "/":
        return _parse_with_formats(column, [_LOG_FORMAT])
    zone = "UTC" if re.search(r"(Z|:.*[-+][0-9:]+)$", sample) else None
    if use_arrow:
        with suppress(pa.ArrowInvalid):
            return build_series(
                "", column.to_arrow().cast(pa.timestamp("us", zone)).view(pa.int64())
            )
    if not (
        is_full_iso := column.str.contains(_FULL_ISO)
    ).all():  # Polars takes 01-02-24 for the year 1.
        column = column.set(~is_full_iso, None)
    return _parse_with_format(
        column, "%+" if zone else f"%Y-%m-%d{'T' if 'T' in sample else ' '}%T%.f"
    )


def _parse_integer_epochs(column: pl.Series) -> pl.Series:
    """Parse epoch integers. Negative numbers and possible compact dates become null."""
    integers = column.cast(pl.Int64, strict=False)
    numbers = (integers.fill_null(-1) if integers.has_nulls() else integers).to_numpy()
    unit = np.searchsorted(_UNIT_LIMITS, numbers, "right")
    times = pl.Series(np.where(unit == 3, numbers // 1000, numbers * 1000 ** (2 - unit.clip(0, 2))))
    is_ambiguous = np.searchsorted(_AMBIGUOUS_RANGES, numbers, "right") % 2 == 0
    return times.scatter(np.flatnonzero(is_ambiguous), None) if is_ambiguous.any() else times


def _scale_decimal(text: pl.Expr, factor: int) -> pl.Expr:
    """Return the decimal number in `text` times `factor`, without binary rounding."""
    number = text.cast(pl.Decimal(38, 9), strict=False)
    bounded = pl.when(number.abs() < 2**63 // factor).then(number)
    return (bounded * factor).floor().cast(pl.Int64, strict=False)


def _is_epoch(text: pl.Expr, allow_compact_dates: bool) -> pl.Expr:
    is_date = text.str.contains(_COMPACT_DATE) & allow_compact_dates
    return (text.str.contains(_EPOCH) & ~is_date) | text.str.contains(r"^[0-9.]+[eE]\+?[0-9]+$")


def _parse_mixed(column: pl.Series, allow_compact_dates: bool) -> pl.Series:
    """Parse `column`, whose values may each have any supported format. This is the slow path."""
    text = pl.first().str.strip_chars(" \t[]")
    is_epoch = _is_epoch(text, allow_compact_dates)
    magnitude = _scale_decimal(text, 1).abs()
    seconds, milliseconds, microseconds = (magnitude < int(limit) for limit in _UNIT_LIMITS)
    epoch = (
        pl.when(seconds)
        .then(_scale_decimal(text, 10**6))
        .when(milliseconds)
        .then(_scale_decimal(text, 10**3))
        .when(microseconds)
        .then(_scale_decimal(text, 1))
        .otherwise(_scale_decimal(text, 1) // 1000)
    )
    parts = [pl.col("iso").struct[index] for index in range(9)]
    defaults = [None, None, None, "00", "00", "00", "0", "+00", "00"]
    filled = [
        part.fill_null(default) if default else part
        for part, default in zip(parts, defaults, strict=True)
    ]
    iso = pl.format("{}-{}-{}T{}:{}:{}.{}{}:{}", *filled)
    log_time = _parse_with_format(text, _LOG_FORMAT)
    formatted = pl.coalesce(
        _parse_with_format(iso, "%+"), pl.when(log_time >= _YEAR_1000_US).then(log_time)
    )
    frame = column.alias("text").to_frame().with_columns(iso=text.str.extract_groups(_ISO))
    return frame.select(pl.when(is_epoch).then(epoch).otherwise(formatted)).to_series()
