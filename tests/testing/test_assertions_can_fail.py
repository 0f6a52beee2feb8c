"""Negative assertions fail when they could not have detected anything."""

import pandas as pd
import polars as pl
import pytest

from streamminer import InputError, OptionError
from streamminer.testing import replay
from tests.alerts.steps.support import HOUR, between, break_step, generate_clicks, to_events

FIELDS = {"session": "visitor", "item": "page", "time": "time", "segment": ["browser", "country"]}


@pytest.fixture(scope="module")
def clicks():
    return generate_clicks(4 * HOUR, 10)


@pytest.fixture(scope="module")
def healthy_run(clicks):
    return replay(to_events(clicks), **FIELDS)


@pytest.fixture(scope="module")
def broken_run(clicks):
    broken = break_step(clicks, "/cart", "/pay", 180, 240, browser="safari")
    return replay(to_events(broken), **FIELDS)


def test_break_fails_assert_no_alert_before_the_window_is_full(healthy_run, broken_run):
    healthy_run.assert_no_alert()
    with pytest.raises(AssertionError, match="/cart → /pay is failing for browser=safari"):
        broken_run.assert_no_alert()


def test_alerts_are_filtered_by_severity_and_segment(broken_run):
    alert = broken_run.assert_alert(
        "/cart -> /pay", severity="break", segment={"browser": "safari"}
    )
    assert alert.lost_count > 0
    broken_run.assert_no_alert(segment={"browser": "chrome"})
    broken_run.assert_no_alert(segment={})
    with pytest.raises(
        AssertionError, match=r"no alert fired in segment \{'country': 'de'\}\. These"
    ):
        broken_run.assert_alert(segment={"country": "de"})


def test_page_that_fails_from_every_source_matches_its_steps():
    clicks = break_step(generate_clicks(4 * HOUR), None, "/sale", 180, 240)
    assert replay(to_events(clicks), **FIELDS).assert_alert("/help -> /sale").antecedent == ()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"rule": "/paymnet -> /thnks"}, r"none of the items .* Did you mean '/thanks'"),
        ({"segment": {"browser": "safary"}}, "no event in the log has .* Did you mean 'safari'"),
        ({"segment": {"os": "ios"}}, "the option segment names .*, but not 'os'"),
        ({"severity": "change"}, "nothing was evaluated in .* no rule was tested"),
    ],
)
def test_assert_no_alert_fails_if_no_such_alert_could_fire(healthy_run, arguments, reason):
    with pytest.raises(AssertionError, match=reason):
        healthy_run.assert_no_alert(**arguments)


def test_assert_no_alert_fails_without_a_baseline(clicks):
    with pytest.raises(AssertionError, match="no step had enough clicks"):
        replay(to_events(clicks.filter(between(0, 10))), **FIELDS).assert_no_alert()
    with pytest.raises(AssertionError, match="breaks need the options session and time"):
        replay(to_events(clicks), session="visitor", item="page").assert_no_alert(severity="break")
    with pytest.raises(AssertionError, match="alerts is off"):
        replay(to_events(clicks), alerts=False, **FIELDS).assert_no_alert()


def test_assert_no_rule_needs_one_item_in_the_log(healthy_run):
    healthy_run.assert_no_rule("/pay -> /error")
    with pytest.raises(AssertionError, match=r"none of the items .* occurs in the log"):
        healthy_run.assert_no_rule("/paymnet -> /eror")


def test_assert_no_rule_accepts_items_outside_the_window_and_derived_items():
    records = [{"items": ["/old/a"], "size": 1}] + [{"items": ["/new/b"], "size": 9}] * 9
    run = replay(records, items="items", window=5, taxonomy="url", bin="size=0,5,10")
    for item in ("/old/a", "size=[5,10)"):
        run.assert_no_rule(f'"{item}" -> absent')


def test_assert_no_rule_fails_on_an_empty_window():
    run = replay([{"items": ["a", "b"], "env": "test"}], items="items", where="env=production")
    with pytest.raises(AssertionError, match="the final window is empty"):
        run.assert_no_rule("a -> b")


@pytest.mark.parametrize("arguments", [{"severity": "brake"}, {"kind": "x"}, {"segment": "safari"}])
def test_invalid_filter_is_rejected(healthy_run, arguments):
    with pytest.raises(OptionError, match=f"{next(iter(arguments))} must be"):
        healthy_run.assert_no_alert(**arguments)


def test_frames_and_dicts_in_any_order_equal_a_file(clicks, tmp_path):
    events = to_events(clicks.head(500))
    events.write_parquet(tmp_path / "log.parquet")
    expected = replay(tmp_path / "log.parquet", **FIELDS).last.to_json()
    reversed_events = events.reverse()
    for logs in (
        [reversed_events],
        [reversed_events.to_dicts()],
        [pd.DataFrame(events.to_dicts())],
        [events[200:], pl.LazyFrame(events[:200])],
    ):
        assert replay(*logs, **FIELDS).last.to_json() == expected
    with pytest.raises(InputError, match="all paths or all in memory"):
        replay(events, tmp_path / "log.parquet", **FIELDS)
