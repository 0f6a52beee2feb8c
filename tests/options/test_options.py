"""Parsing option values, and the precedence of their sources."""

import inspect
import random
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from streamminer import EventMiner, OptionError, RuleMiner, mine, mine_groups
from streamminer.options.miner import MinerOptions
from streamminer.options.parsers import to_fraction
from streamminer_consumers.options.config import LOADER, Config


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("window", "50,000", 50_000),
        ("window", 1e5, 100_000),
        ("window", "1h 30m", "90m"),
        ("window", timedelta(days=7), "1w"),
        ("every", "1.5s", "1500ms"),
        ("min_support", "0.2%", 0.002),
        ("min_support", Decimal("0.14"), 0.14),
        ("min_support", "0.1400000000000000000001", Fraction("0.1400000000000000000001")),
        ("min_confidence", Fraction(2, 3), Fraction(2, 3)),
        ("paths", "Yes", True),
        ("consequent", "pay", ("pay",)),
    ],
)
def test_values_are_normalized(name, given, value):
    assert getattr(RuleMiner(**{name: given}), name) == value


def test_float_is_converted_to_its_exact_decimal():
    assert to_fraction(0.14) * 50 == 7


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("window", 0, "from 1"),
        ("window", "15 minutes", "a duration such as 15m"),
        ("window", True, "an integer"),
        ("every", "all", "a count such as"),
        ("every", "0s", "longer than zero"),
        ("min_support", 0, "above 0"),
        ("min_support", 5, "write 5%"),
        ("min_support", "nan", "number"),
        ("min_support", "1e-999999999", "exponent"),
        ("min_count", 1.5, "an integer"),
        ("itemsets", "closd", "Did you mean 'closed'"),
        ("require", "lfit>2", "Did you mean 'lift'"),
        ("bin", "price=3,1", "rising edges"),
        ("level_support", 0.1, "needs taxonomy"),
    ],
)
def test_bad_values_name_the_option_and_the_cause(name, value, cause):
    with pytest.raises(OptionError, match=f"^{name} .*{cause}"):
        RuleMiner(**{name: value})


def test_any_text_parses_idempotently_or_is_rejected():
    rng = random.Random(0)
    pieces = [
        *"0159.,%-+=<>e_ []\"'\\:/\0\n٣²",
        "ms",
        "m",
        "h",
        "all",
        "q4",
        "inf",
        "->",
        "lift",
        "9" * 30,
    ]
    for option in LOADER.options_by_name.values():
        for _ in range(300):
            try:
                value = option.parse_value("".join(rng.choices(pieces, k=rng.randint(0, 5))))
            except OptionError:
                continue
            assert option.parse_value(value) == value


def test_arguments_override_environment_which_overrides_file(tmp_path):
    (tmp_path / "c.toml").write_bytes(
        b'\xef\xbb\xbfwindow = 1\nevery = 1\nmin-count = 1\nwith = ["a"]\n'
    )
    environment = {
        "STREAMMINER_EVERY": "2",
        "STREAMMINER_WINDOW": "2",
        "STREAMMINER_SERVICE_HOST": "x",
    }
    options = Config.load(tmp_path / "c.toml", environment, window=3)[MinerOptions]
    assert (options.window, options.every, options.min_count, options.with_) == (3, 2, 1, ("a",))


@pytest.mark.parametrize(
    ("content", "environment", "cause"),
    [
        (
            "min_suport = 0.1",
            {},
            "c.toml: there is no option 'min_suport'. Did you mean 'min_support'",
        ),
        ("[mining]\nwindow = 5", {}, "top level"),
        ("[where]\npage.path = 1", {}, "needs quotes"),
        ("self = 1", {}, "no option 'self'"),
        ("min-count = 1\nmin_count = 2", {}, "min_count is set twice"),
        pytest.param("top = " + "[" * 5_000, {}, "not TOML", id="nested"),
        ("window =", {}, "not TOML"),
        ("", {"STREAMMINER_MIN_SUPORT": "1"}, "Did you mean 'min_support'"),
        ("", {"STREAMMINER_WINDOW": "x"}, "the environment: window"),
    ],
)
def test_invalid_configuration_is_rejected(content, environment, cause, tmp_path):
    (tmp_path / "c.toml").write_text(content)
    with pytest.raises(OptionError, match=cause):
        Config.load(tmp_path / "c.toml", environment)


def test_toml_tables_become_repeated_values(tmp_path):
    (tmp_path / "c.toml").write_text("[kafka-setting]\nlinger_ms = 5\n")
    assert Config.load(tmp_path / "c.toml").explicit_values == {"kafka_setting": ("linger_ms=5",)}
    (tmp_path / "c.toml").write_text('[where]\nok = true\n[rewrite]\n"id=[0-9]+" = "id=N"\n')
    assert Config.load(tmp_path / "c.toml").explicit_values == {
        "where": ("ok=true",),
        "rewrite": ("id=[0-9]+=>id=N",),
    }


def test_misspelled_keyword_gets_a_suggestion():
    with pytest.raises(OptionError, match="Did you mean 'min_support'"):
        RuleMiner(min_suport=0.1)


@pytest.mark.parametrize("name", ["cluster", "serve", "export"])
def test_library_rejects_options_of_consumers(name):
    with pytest.raises(OptionError, match=f"no option '{name}'"):
        EventMiner(**{name: "local"})


@pytest.mark.parametrize("function", [EventMiner, mine, mine_groups])
def test_signature_lists_the_options(function):
    parameters = inspect.signature(function).parameters
    assert parameters["window"].default == 100_000 and "session_gap" in parameters
