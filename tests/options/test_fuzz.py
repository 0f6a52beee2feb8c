"""Fuzzing the option parsers with valid and invalid values."""

import random
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from streamminer import OptionError
from streamminer.options.alerts import parse_rule
from streamminer.options.input import parse_field_condition
from streamminer.options.items import parse_bin_spec
from streamminer.options.parsers import parse_duration_us, to_fraction
from streamminer_consumers.options.config import LOADER, Config
from tests.fuzzing import SEEDS, mutate_text

UNITS = dict(
    zip(
        ["ms", "s", "m", "h", "d", "w"],
        ["milliseconds", "seconds", "minutes", "hours", "days", "weeks"],
        strict=True,
    )
)
SAMPLES = ["50,000", "1h 30m", "0.2%", "1.5GB", "a[k=v].b!~c", "a=>b", "p=0,30", "p=q4", "60x"]
SAMPLES += ['a, "b,c" -> d', "lift>=1.2", "localhost:80", "2026-03-01T12:00Z", "cp1252", "true"]
UNUSUAL_VALUES = [
    [[]],
    [None],
    {},
    {"a": None},
    {"a"},
    b"5",
    float("inf"),
    float("nan"),
    -1,
    1j,
    "1" * 5_000,
]
UNUSUAL_VALUES += [
    np.float32(0.1),
    np.timedelta64(5, "m"),
    timedelta.max,
    date.min,
    Decimal("sNaN"),
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_durations_ratios_and_rules_parse_to_their_values(seed):
    rng = random.Random(seed)
    for _ in range(300):
        terms = {unit: rng.randrange(1, 4_000) / 4 for unit in rng.sample(list(UNITS), 2)}
        text = rng.choice(["", " "]).join(f"{n:g}{unit}" for unit, n in terms.items())
        length = timedelta(**{UNITS[unit]: n for unit, n in terms.items()})
        assert (
            timedelta(
                microseconds=parse_duration_us(LOADER.options_by_name["window"].parse_value(text))
            )
            == length
        )

        digits = rng.randint(1, 25)
        n = rng.randrange(1, 10**digits)
        text = rng.choice([f"0.{n:0{digits}}", f"{n}e-{digits}", f"{n}e{2 - digits}%"])
        assert to_fraction(LOADER.options_by_name["min_support"].parse_value(text)) == Fraction(
            n, 10**digits
        )

        items = rng.sample(["a", "b c", "x->y", "[0,30)", '5" tv', "→", "é"], 4)
        quoted = ['"' + item.replace('"', '""') + '"' for item in items]
        text = f"{quoted[0]}, {quoted[1]} {rng.choice(['->', '→'])} {quoted[2]},{quoted[3]}"
        assert parse_rule(text) == (tuple(sorted(items[:2])), tuple(sorted(items[2:])))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_value_parses_idempotently_or_raises_with_option_name(seed):
    rng = random.Random(seed)
    values = [
        mutate_text(rng, rng.choice(SAMPLES), '019.,%-=<>e_ []"\\:\0\n٣\udc80') for _ in range(100)
    ]
    for option in LOADER.options_by_name.values():
        for raw_value in values + UNUSUAL_VALUES:
            try:
                value = option.parse_value(raw_value)
            except OptionError as error:
                assert option.external_name in str(error)
            else:
                assert option.parse_value(value) == value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_count", "0,005"),
        ("window", np.timedelta64(5, "ns")),
        ("where", "status>=high"),
        ("where", "!=page"),
        ("include", "caf\udce9"),
        ("rejects", "a\0"),
        ("serve", "a..b:80"),
        ("cluster", "a..b:80"),
    ],
    ids=ascii,
)
def test_ambiguous_values_are_rejected(name, value):
    with pytest.raises(OptionError, match=f"^{name} must"):
        Config(**{name: value})


def test_spaces_around_field_name_are_stripped():
    assert (parse_field_condition(" type != page").field, parse_bin_spec("price = q4").field) == (
        "type",
        "price",
    )
