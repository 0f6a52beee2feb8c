"""Faults are reported once, with their step, segment, start and counts."""

import polars as pl
import pytest

from streamminer.alerts.steps.kernels import layout
from streamminer.alerts.steps.monitor import StepMonitor
from tests.alerts.steps.support import (
    DAY,
    FIELDS,
    HOUR,
    MINUTE_US,
    SITE,
    START_US,
    between,
    break_step,
    feed_clicks,
    generate_clicks,
    get_minute,
    get_time,
    merge_clicks,
    replay_clicks,
    summarize_breaks,
)


@pytest.fixture(scope="module")
def clicks():
    return generate_clicks(10 * HOUR)


@pytest.mark.parametrize(
    ("share", "segment"),
    [(1, {}), (0.5, {}), (1, {"browser": "firefox"}), (1, {"browser": "safari", "country": "de"})],
)
def test_broken_step_is_one_incident_with_its_segment_and_totals(clicks, share, segment):
    broken = break_step(clicks, "/cart", "/pay", 300, 420, share=share, **segment)
    opened, resolved = replay_clicks(broken)
    assert (opened.kind, opened.antecedent, opened.consequent) == (
        "weakened",
        ("/cart",),
        ("/pay",),
    )
    assert opened.segment == resolved.segment == segment
    assert 300 < get_minute(opened.time) < 345
    assert get_minute(opened.started_at) == pytest.approx(300, abs=8)
    assert (resolved.kind, resolved.incident_id) == ("resolved", opened.incident_id)
    assert get_minute(resolved.ended_at) == pytest.approx(420, abs=10)
    lost_count = (clicks["page"] == "/pay").sum() - (broken["page"] == "/pay").sum()
    assert resolved.lost_count == pytest.approx(lost_count, rel=0.2)


def test_summary_names_the_step_the_segment_the_counts_and_the_detour(clicks):
    broken = break_step(clicks, "/pay", "/thanks", 300, 600, detour="/oops\x1b", browser="safari")
    [alert] = replay_clicks(broken)
    assert alert.summary.startswith("The step /pay → /thanks is failing for browser=safari: ")
    assert f"{alert.observed_count} of {alert.expected_count} expected clicks" in alert.summary
    assert alert.summary.endswith("visitors go to /oops\\x1b instead.")
    assert alert.to_dict()["severity"] == "break"


@pytest.mark.parametrize("detour", [None, "/404"])
def test_page_that_fails_from_every_source_has_no_antecedent(clicks, detour):
    broken = break_step(clicks, None, "/sale", 300, 450, detour=detour)
    assert summarize_breaks(replay_clicks(broken)) == ["weakened >/sale", "resolved >/sale"]


def test_page_with_many_rare_targets_is_reported_when_nobody_continues():
    site = {"/": {"/search": 0.5, "/help": 0.3}, "/search": {f"/p/{n}": 0.004 for n in range(200)}}
    clicks = generate_clicks(6 * HOUR, site=site).remove(between(300, 360), source="/search")
    assert summarize_breaks(replay_clicks(clicks)) == ["weakened /search"]


@pytest.mark.parametrize(
    "faults",
    [
        [("/cart", "/pay", {}), ("/login", "/account", {})],
        [("/cart", "/pay", {"country": "us"}), ("/pay", "/thanks", {"browser": "safari"})],
        [("/cart", "/pay", {"country": "us"}), ("/cart", "/pay", {"browser": "firefox"})],
    ],
)
def test_simultaneous_faults_are_separate_incidents(clicks, faults):
    expected = []
    for source, target, segment in faults:
        clicks = break_step(clicks, source, target, 300, 420, **segment)
        expected += [
            " ".join([kind, source, f">{target}", *segment.values()])
            for kind in ("weakened", "resolved")
        ]
    assert sorted(summarize_breaks(replay_clicks(clicks))) == sorted(expected)


@pytest.mark.parametrize("seed", [3, 16, 17])
def test_fault_for_everyone_is_not_attributed_to_the_dominant_release(seed):
    is_old = pl.col("draw").first().over("visitor") < 0.15
    version = pl.when(is_old).then(pl.lit("v1")).otherwise(pl.lit("v2"))
    clicks = generate_clicks(200, 5, seed=seed).with_columns(version=version)
    broken = break_step(clicks, "/cart", "/pay", 160, 200, share=0.8)
    assert summarize_breaks(replay_clicks(broken, ("version",))) == ["weakened /cart >/pay"]


def test_slow_fault_does_not_raise_the_dispersion_that_it_is_tested_with():
    clicks = generate_clicks(12 * HOUR, 0.6, site={"/": {"/account": 0.5}})
    clicks = break_step(clicks, "/", "/account", 8 * HOUR, 12 * HOUR)
    monitor, alerts, dispersions = StepMonitor(), [], []
    for start in range(0, 12 * HOUR, 10):
        alerts += feed_clicks(monitor, clicks.filter(between(start, start + 10)), ())
        rows = monitor._counters.state.rows
        if start >= 8 * HOUR + 10 and not alerts:
            [step] = rows[rows["kind"] == layout.STEP][["residual_sum", "reference_dispersion"]]
            dispersions.append(step.item())
    assert summarize_breaks(alerts) == ["weakened / >/account"]
    (first_residual, first_reference), (last_residual, last_reference) = (
        dispersions[0],
        dispersions[-1],
    )
    assert last_residual > first_residual
    assert last_reference == first_reference


def test_step_is_reported_in_the_first_hour():
    [alert] = replay_clicks(break_step(generate_clicks(HOUR), "/cart", "/pay", 45, 60))
    assert alert.consequent == ("/pay",)


def test_fault_that_returns_is_a_new_incident(clicks):
    clicks = break_step(break_step(clicks, "/cart", "/pay", 200, 260), "/cart", "/pay", 320, 380)
    alerts = replay_clicks(clicks)
    assert [(alert.kind, alert.incident) for alert in alerts] == [
        ("weakened", 1),
        ("resolved", 1),
        ("weakened", 2),
        ("resolved", 2),
    ]
    assert alerts[0].incident_id != alerts[2].incident_id


def test_long_fault_stays_open_and_out_of_the_next_days_baseline():
    clicks = generate_clicks(3 * DAY, 8)
    broken = break_step(clicks, "/cart", "/pay", DAY + 300, DAY + 900)
    alerts = replay_clicks(break_step(broken, "/cart", "/pay", 2 * DAY + 400, 2 * DAY + 500))
    assert [alert.kind for alert in alerts] == ["weakened", "resolved"] * 2
    lost_count = (clicks["page"] == "/pay").sum() - (broken["page"] == "/pay").sum()
    assert alerts[1].lost_count == pytest.approx(lost_count, rel=0.1)


def test_permanent_change_becomes_the_baseline_after_a_week():
    alerts = replay_clicks(break_step(generate_clicks(10 * DAY, 3), "/cart", "/pay", DAY, 10 * DAY))
    assert [alert.kind for alert in alerts] == ["weakened", "resolved"]
    assert "has not recovered" in alerts[1].summary


def test_release_that_is_broken_from_its_first_visitor_is_compared_with_the_others(clicks):
    is_new = (pl.col("time").min().over("visitor") > START_US + 300 * MINUTE_US) & (
        pl.col("draw").first().over("visitor") < 0.15
    )
    clicks = clicks.with_columns(version=pl.when(is_new).then(pl.lit("v2")).otherwise(pl.lit("v1")))
    alerts = replay_clicks(
        break_step(clicks, "/pay", "/thanks", 0, 600, version="v2"), (*FIELDS, "version")
    )
    assert summarize_breaks(alerts) == ["weakened /pay >/thanks v2"]


def test_watched_step_is_reported_although_it_is_rare():
    site = SITE | {"/account": {"/export": 0.02}, "/export": {"/download": 0.9}}
    clicks = break_step(
        generate_clicks(3 * DAY, 8, site=site), "/export", "/download", 2 * DAY, 3 * DAY
    )
    assert replay_clicks(clicks) == []
    [alert] = replay_clicks(clicks, watched_steps=[("/export", "/download")])
    assert (alert.consequent, alert.watched, alert.observed_count) == (("/download",), True, 0)
    assert get_minute(alert.started_at) == pytest.approx(2 * DAY, abs=3 * HOUR)


@pytest.mark.parametrize("arrivals_per_day", [5, 13])
def test_watched_step_with_few_arrivals_per_day_accumulates_its_baseline(arrivals_per_day):
    site = {"/refund": {"/done": 0.9}}
    refunds = generate_clicks(24 * DAY, arrivals_per_day / DAY, seed=1, site=site, entry="/refund")
    clicks = merge_clicks(generate_clicks(24 * DAY, 0.5), refunds)
    clicks = break_step(clicks, "/refund", "/done", 12 * DAY, 17 * DAY)
    opened, resolved = replay_clicks(clicks, (), watched_steps=[("/refund", "/done")])
    assert summarize_breaks([opened]) == ["weakened /refund >/done"]
    assert 12 * DAY < get_minute(opened.time) < 17 * DAY and opened.lost_count < 20
    assert "recovered" in resolved.summary


@pytest.mark.parametrize("detour", ["/sale", "/", "/error"])
def test_step_that_diverts_its_visitors_on_the_first_day_is_reported(clicks, detour):
    broken = break_step(clicks, "/cart", "/pay", 300, 600, detour=detour)
    assert summarize_breaks(replay_clicks(broken)) == ["weakened /cart >/pay"]


@pytest.mark.parametrize("segment", [{}, {"browser": "safari"}])
def test_silence_is_one_incident_and_no_broken_step(clicks, segment):
    opened, resolved = replay_clicks(clicks.remove(between(300.4, 340), **segment))
    assert (opened.kind, opened.antecedent, opened.consequent) == ("silence", (), ())
    assert opened.segment == segment
    assert get_minute(opened.time) < 312
    assert resolved.kind == "resolved"
    assert get_minute(resolved.time) < 345
    assert resolved.lost_count == pytest.approx(
        len(clicks.filter(between(300, 340), **segment)), rel=0.2
    )


def test_outage_of_bursty_traffic_is_reported_within_minutes():
    shares = pl.lit(pl.Series([0.25, 1.0] * 40))
    share = shares.gather((pl.col("time").min().over("visitor") - START_US) // (5 * MINUTE_US))
    clicks = generate_clicks(6 * HOUR, 60).filter(pl.col("draw").first().over("visitor") < share)
    opened, _ = replay_clicks(clicks.remove(between(300, 340)))
    assert opened.kind == "silence"
    assert get_minute(opened.time) < 305


def test_outage_during_the_first_evening_is_reported():
    clicks = generate_clicks(10 * HOUR, 100)
    is_evening = pl.col("time").min().over("visitor") > START_US + 7 * HOUR * MINUTE_US
    clicks = clicks.remove(is_evening, pl.col("draw").first().over("visitor") > 0.3)
    records = replay_clicks(clicks.remove(between(540, 570)))
    assert summarize_breaks(records) == ["silence", "resolved"]


def test_silence_of_a_segment_is_reported_during_a_mailing(clicks):
    clicks = merge_clicks(clicks, generate_clicks(40, seed=1, start=300, complete=True))
    alerts = replay_clicks(clicks.remove(between(300, 330), browser="safari"))
    assert summarize_breaks(alerts) == ["silence safari", "resolved safari"]


def test_silence_of_a_dominant_value_expects_its_own_level(clicks):
    is_rare = pl.col("draw").first().over("visitor") < 0.15
    clicks = clicks.with_columns(app=pl.when(is_rare).then(pl.lit("ios")).otherwise(pl.lit("web")))
    _, resolved = replay_clicks(clicks.remove(between(300, 340), app="web"), ["app"])
    lost_count = len(clicks.filter(between(300, 340), app="web"))
    assert resolved.lost_count == pytest.approx(lost_count, rel=0.2)


def test_silence_is_reported_without_an_event(clicks):
    monitor = StepMonitor(FIELDS)
    assert feed_clicks(monitor, clicks) == []
    [alert] = monitor.advance_watermark(START_US + 610 * MINUTE_US)
    assert (alert.kind, alert.started_at) == ("silence", get_time(600))


def test_silence_is_reported_when_only_new_visits_stop():
    monitor = StepMonitor(FIELDS)
    assert feed_clicks(monitor, generate_clicks(5 * HOUR, complete=True)) == []
    assert summarize_breaks(monitor.advance_watermark(START_US + 7 * HOUR * MINUTE_US)) == [
        "silence"
    ]


def test_open_incident_has_current_counts_a_series_and_a_breakdown(clicks):
    monitor = StepMonitor(FIELDS)
    broken = break_step(clicks, "/cart", "/pay", 540, 600, browser="safari")
    [opened] = feed_clicks(monitor, broken)
    [current] = monitor.get_open_incidents()
    assert (current.incident_id, current.time) == (opened.incident_id, get_time(599))
    assert current.lost_count > 2 * opened.lost_count
    series = current.series
    before, during = series[:HOUR], series[HOUR:]
    assert during[0].time == opened.started_at
    assert sum(point.observed_count for point in during) == current.observed_count
    assert sum(point.observed_count for point in before) == pytest.approx(
        sum(point.expected_count for point in before), rel=0.2
    )
    breakdown = current.breakdown
    assert breakdown[0][:2] == ("browser", "safari")
    assert {counts.value for counts in breakdown} == {*clicks["browser"], *clicks["country"]}


def test_status_says_whether_a_step_could_be_evaluated(clicks):
    monitor = StepMonitor(FIELDS)
    assert monitor.get_status()[:3] == (0, 0, ())
    feed_clicks(monitor, clicks.filter(between(0, 10)))
    assert monitor.get_status()[:3] == (9, 0, ())
    feed_clicks(monitor, clicks.filter(between(10, 120)))
    status = monitor.get_status()
    assert (status.baseline_minutes, status.evaluated_minutes > 60) == (119, True)
    assert ("/pay", "/thanks") in status.testable_steps
