"""Replaying logs in tests."""

import random
import subprocess
import sys

import pytest

from streamminer import InputError, OptionError
from streamminer.testing import replay

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "visits.txt"
    path.write_text("cart pay\n" * 42 + "cart\n" * 58 + "home\n" * 100)
    return path


@pytest.mark.parametrize(
    ("rule", "thresholds", "cause"),
    [
        ("cart -> pay", {}, "cart -> pay does not hold: confidence is 0.42, below 0.5"),
        ("pay -> cart", {"min_lift": 2}, "lift is 2.0, not above 2"),
        ("pay -> cart", {"min_support": "25%"}, "count is 42 of 200, below 50"),
        ("cart, home -> pay", {}, "count is 0 of 200"),
        ("pay -> crat", {}, "'crat' is in no transaction. Did you mean 'cart'"),
    ],
)
def test_failed_rule_assertion_states_reason(log, rule, thresholds, cause):
    run = replay(log)
    run.assert_no_rule(rule, **thresholds)
    with pytest.raises(AssertionError, match=cause):
        run.assert_rule(rule, **thresholds)


def test_rule_assertion_uses_config_thresholds(log, tmp_path):
    (tmp_path / "production.toml").write_text('min_confidence = 0.42\ntopic = "clicks"\n')
    run = replay(log, config=tmp_path / "production.toml")
    assert run.assert_rule("cart -> pay").lift == 2
    with pytest.raises(AssertionError, match=r"holds: cart → pay \(count 42, confidence 0.42"):
        run.assert_no_rule("cart -> pay")
    with pytest.raises(OptionError, match="Did you mean 'min_confidence'"):
        run.assert_no_rule("cart -> pay", confidence=0.9)


def test_strict_raises_on_malformed_record(tmp_path):
    (tmp_path / "b.jsonl").write_text('["a"]\n["cut\n')
    assert replay(tmp_path / "b.jsonl").tally.rejected == {"malformed": 1}
    with pytest.raises(InputError, match="line 2"):
        replay(tmp_path / "b.jsonl", strict=True)


def test_alert_assertions_filter_by_rule_and_kind(tmp_path):
    rng = random.Random(0)
    visits = [
        "home"
        if rng.random() < 0.7
        else "cart" + " pay" * (rng.random() < (0.8 if index < 30_000 else 0.1))
        for index in range(34_000)
    ]
    (tmp_path / "visits.txt").write_text("\n".join(visits))
    run = replay(tmp_path / "visits.txt", window=10_000, every=1_000)
    assert run.assert_alert("cart -> pay").before == pytest.approx(0.8, abs=0.05)
    run.assert_no_alert(kind="resolved")
    with pytest.raises(
        AssertionError, match=r"these alerts fired:\n  snapshot 3.: The rule cart → pay"
    ):
        run.assert_no_alert()
    with pytest.raises(AssertionError, match=r"no alert fired for home -> pay\. These did"):
        run.assert_alert("home -> pay")


def test_plugin_writes_and_compares_golden_files(log, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nstreamminer_config = production.toml\n")
    (tmp_path / "production.toml").write_text("min_confidence = 0.4\n")
    (tmp_path / "test_shop.py").write_text(
        "import sys\n"
        "def test_nothing_is_loaded_early(): assert 'numba' not in sys.modules\n"
        "def test_shop(replay_log): replay_log('visits.txt').assert_golden('golden/shop.txt')\n"
    )

    def run_pytest(*arguments):
        return subprocess.run(
            [*PYTEST, *arguments], cwd=tmp_path, capture_output=True, text=True
        ).stdout

    assert "there is no golden file" in run_pytest("-k", "test_shop and not early")
    assert "1 passed" in run_pytest("--streamminer-update", "-k", "not early")
    assert "2 passed" in run_pytest()
    (tmp_path / "production.toml").write_text("min_confidence = 0.5\n")
    assert '-{"antecedent":["cart"],"consequent":["pay"],"count":42' in run_pytest()
