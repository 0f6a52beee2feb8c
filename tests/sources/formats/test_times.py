"""Parsing columns of times."""

import random
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest

from streamminer.errors import OptionError
from streamminer.sources.formats import times
from streamminer.sources.formats.times import TimeParser
from tests.fuzzing import SEEDS, mutate_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
INVALID_TIMES = [
    "",
    "soon",
    "01/02/2024",
    "01-02-24 10:00:00",
    "2024-13-01",
    "2024-02-30T00:00:00Z",
]
INVALID_TIMES += [
    "9" * 30,
    "9" * 50,
    "1e400",
    "2024-01-01T25:00:00",
    "12:30",
    "true",
    "-" + "9" * 11,
]


def to_microseconds(instant):
    return (instant - EPOCH) // timedelta(microseconds=1)


def list_representations(instant):
    """Return textual forms of `instant`, each with its precision in microseconds."""
    local, time_us = (
        instant.astimezone(timezone(timedelta(hours=5, minutes=30))),
        to_microseconds(instant),
    )
    return [
        (instant.isoformat(timespec="microseconds"), 1),
        (local.isoformat(timespec="milliseconds"), 1000),
        (f"{instant:%Y-%m-%dT%H:%M:%S.%f}789Z", 1),
        (f"{instant:%Y-%m-%d %H:%M:%S}", 10**6),
        (f"{instant:%Y-%m-%dT%H:%M:%S.%f}", 1),
        (f"{instant:%Y-%m-%d %H:%M:%S.%f} UTC", 1),
        (f"{local:%Y-%m-%d %H:%M:%S %z}", 10**6),
        (f"{local:%Y-%m-%dT%H:%M:%S%z}", 10**6),
        (f"{instant:%Y-%m-%d %H:%M:%S}+00", 10**6),
        (f" {instant:%Y/%m/%d %H:%M} ", 60 * 10**6),
        (f"{instant:%Y%m%dT%H%M%SZ}", 10**6),
        (f"{instant:%Y%m%d%H%M%S}", 10**6),
        (f"{instant:%Y-%m-%d}", 86_400 * 10**6),
        (f"{instant:%Y%m%d}", 86_400 * 10**6),
        (f"{local:%d/%b/%Y:%H:%M:%S %z}", 10**6),
        (str(time_us // 10**6), 10**6),
        (f"{time_us // 10**6}.{time_us % 10**6:06}", 1),
        (str(time_us // 1000), 1000),
        (f"{time_us // 1000}.0", 1000),
        (str(time_us), 1),
        (f"{time_us}999", 1),
    ]


@pytest.mark.parametrize("min_arrow_rows", [1, 10**9])
@pytest.mark.parametrize("dominant", range(len(list_representations(EPOCH))))
def test_parsed_time_is_independent_of_other_values(dominant, min_arrow_rows, monkeypatch):
    monkeypatch.setattr(times, "_MIN_ARROW_ROWS", min_arrow_rows)
    rng, parser = random.Random(dominant), TimeParser(None)
    for noise_rate in (0, 0.3):
        texts, expected = [], []
        for _ in range(200):
            instant = EPOCH + timedelta(microseconds=rng.randrange(2 * 10**14, 4 * 10**15))
            representations = list_representations(instant)
            text, precision_us = (
                rng.choice(representations)
                if rng.random() < noise_rate
                else representations[dominant]
            )
            is_invalid = rng.random() < noise_rate / 2
            texts.append(rng.choice([*INVALID_TIMES, None]) if is_invalid else text)
            expected.append(
                None if is_invalid else to_microseconds(instant) // precision_us * precision_us
            )
        assert parser.parse_column(pl.Series(texts)).to_list() == expected


def test_small_numbers_are_seconds():
    parsed = TimeParser(None).parse_column(pl.Series(["0", "90", "1.5", "-1", "1.7e9"]))
    assert parsed.to_list() == [0, 90 * 10**6, 1_500_000, -(10**6), 17 * 10**14]


@pytest.mark.parametrize(
    ("time_format", "text", "expected"),
    [
        ("%d/%m/%Y %H:%M", "01/02/2024 10:30", "2024-02-01T10:30Z"),
        ("%m/%d/%Y", "1/2/2024", "2024-01-02T00:00Z"),
        ("%m/%d/%Y %I:%M:%S %p", "01/02/2024 01:00:00 PM", "2024-01-02T13:00Z"),
        ("%d %b %Y %H:%M:%S.%f %z", "4 Mar 2024 09:00:05.25 +0100", "2024-03-04T08:00:05.25Z"),
        ("spreadsheet", "45355.3750578704", "2024-03-04T09:00:05Z"),
        ("spreadsheet", " 45355.5", "2024-03-04T12:00Z"),
        ("%Y-%m-%d %H:%M:%S,%f", "2024-03-04 09:00:05,250", "2024-03-04T09:00:05.25Z"),
        ("%Y%m%d %H%M%S%f", "20240304 090005250001", "2024-03-04T09:00:05.250001Z"),
        ("%d %b %Y %H:%M %Z", "4 Mar 2024 09:00 GMT", "2024-03-04T09:00Z"),
        ("epoch", "20240304", "1970-08-23T06:18:24Z"),
        (None, "202403040930", "2024-03-04T09:30Z"),
        ("epoch", "45355", "1970-01-01T12:35:55Z"),
    ],
)
def test_explicit_time_format(time_format, text, expected):
    parsed = TimeParser(time_format).parse_column(pl.Series([text, "soon", "nan", "inf"]))
    assert parsed.to_list() == [to_microseconds(datetime.fromisoformat(expected)), None, None, None]


@pytest.mark.parametrize(
    ("time_format", "text"),
    [
        ("%d/%m/%Y", "01/02/24"),
        ("%Y-%m-%d %H:%M %Z", "2024-03-04 09:00 PST"),
        (None, "01/Feb/24:10:00:00 +0000"),
    ],
)
def test_two_digit_year_or_named_zone_is_invalid(time_format, text):
    assert TimeParser(time_format).parse_column(pl.Series([text])).to_list() == [None]


def parse_time_naively(text):
    """Parse `text` with the standard library, which supports fewer formats, or return None."""
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]{1,6})?", text):
        return int(Decimal(text) * 10**6)
    with suppress(ValueError):
        if re.fullmatch(r"../.../[1-9]...:..:..:.. [-+]....", text) and text.isascii():
            return to_microseconds(datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z"))
        if re.fullmatch(r"[1-8]...-..-..([T ]..:..:..(\.[0-9]+)?(Z|[-+]..:[0-5].)?)?", text):
            instant = datetime.fromisoformat(text)
            return to_microseconds(instant if instant.tzinfo else instant.replace(tzinfo=UTC))
    return None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_times_match_the_standard_library(seed):
    rng = random.Random(seed)
    instants = [EPOCH + timedelta(microseconds=rng.randrange(4 * 10**15)) for _ in range(600)]
    texts = [
        mutate_text(rng, rng.choice(list_representations(instant))[0], "01234567896-+:./, TZe٣")
        for instant in instants
    ]
    results = [
        TimeParser(None).parse_column(pl.Series(texts + [dominant] * 601)).to_list()[:600]
        for dominant, _ in list_representations(instants[0])
    ]
    assert all(result == results[0] for result in results)
    expected = {text: time for text in texts if (time := parse_time_naively(text)) is not None}
    assert len(expected) > 30
    assert expected.items() <= dict(zip(texts, results[0], strict=True)).items()


@pytest.mark.parametrize("time_format", ["%Q", "%Y-%m-%d %H", "DD/MM/YYYY", "%H:%M"])
def test_invalid_time_format_is_refused(time_format):
    with pytest.raises(OptionError, match="time_format"):
        TimeParser(time_format)


def test_ambiguous_date_error_suggests_both_formats():
    message = TimeParser(None).describe_error("01/02/2024 10:30")
    assert "ambiguous" in message
    assert "'%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'" in message
