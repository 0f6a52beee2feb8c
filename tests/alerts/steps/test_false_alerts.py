"""Ordinary changes in the traffic open no incident."""

import numpy as np
import polars as pl
import pytest

from tests.alerts.steps.support import (
    DAY,
    FIELDS,
    HOUR,
    MINUTE_US,
    SITE,
    START_US,
    between,
    break_step,
    delay_clicks,
    generate_clicks,
    get_minute,
    merge_clicks,
    replay_clicks,
    summarize_breaks,
)


@pytest.fixture(scope="module")
def clicks():
    return generate_clicks(10 * HOUR)


@pytest.mark.parametrize("visits_per_minute", [1, 20, 400])
def test_end_of_a_log_is_no_silence(visits_per_minute):
    for seed in range(3):
        assert (
            replay_clicks(generate_clicks(3 * HOUR, visits_per_minute, seed=seed, complete=True))
            == []
        )


@pytest.mark.parametrize(("duration", "visits_per_minute"), [(10, 500), (90, 30), (280, 6)])
@pytest.mark.parametrize("browser", ["chrome", "bot"])
def test_bots_on_a_source_page_break_no_step(clicks, duration, visits_per_minute, browser):
    bots = generate_clicks(duration, visits_per_minute, seed=1, site={}, start=300, entry="/cart")
    assert replay_clicks(merge_clicks(clicks, bots.with_columns(browser=pl.lit(browser)))) == []


def test_mailing_of_idle_visitors_breaks_no_step(clicks):
    site = {
        source: {page: rate / 3 for page, rate in targets.items()}
        for source, targets in SITE.items()
    }
    waves = [
        generate_clicks(20 * n, 40 / n, seed=n, site=site, start=300, complete=True)
        for n in range(1, 6)
    ]
    assert replay_clicks(merge_clicks(clicks, *waves)) == []


def test_step_that_fails_during_a_flood_is_reported(clicks):
    bots = generate_clicks(60, 200, seed=1, site={}, start=290, entry="/cart")
    alerts = replay_clicks(merge_clicks(break_step(clicks, "/cart", "/pay", 300, 400), bots))
    assert summarize_breaks(alerts) == ["weakened /cart >/pay", "resolved /cart >/pay"]
    assert get_minute(alerts[0].time) < 320


def test_opening_hours_and_weekends_of_a_page_are_no_fault():
    clicks = generate_clicks(9 * DAY, 8)
    minute = (pl.col("time") - START_US) // MINUTE_US
    is_open = (minute % DAY // HOUR).is_between(8, 16) & (minute // DAY % 7 < 5)
    assert replay_clicks(clicks.remove(~is_open, page="/chat")) == []


@pytest.mark.parametrize(("visits_per_minute", "night_share"), [(1, 0.02), (10, 0)])
def test_gradual_decline_into_the_first_night_is_no_silence(visits_per_minute, night_share):
    hour = (pl.col("time").min().over("visitor") - START_US) / (HOUR * MINUTE_US) % 24
    share = ((hour - 6) / 18 * np.pi).sin().clip(night_share)
    for seed in range(4):
        clicks = generate_clicks(2 * DAY, visits_per_minute, seed=seed)
        assert replay_clicks(clicks.filter(pl.col("draw").first().over("visitor") < share)) == []


@pytest.mark.parametrize("seed", range(12))
def test_bursts_and_first_night_of_a_small_site_are_no_silence(seed):
    rng, log_levels = np.random.default_rng(seed), [0.0]
    for noise in rng.normal(0, 0.26, 20 * HOUR):
        log_levels.append(0.9 * log_levels[-1] + noise)
    hours = (12 + np.arange(len(log_levels)) / HOUR) % 24
    shares = np.sin((hours - 6) / 18 * np.pi).clip(0.015) * np.exp(log_levels) / 4
    minute = (pl.col("time").min().over("visitor") - START_US) // MINUTE_US
    is_kept = pl.col("draw").first().over("visitor") < pl.lit(pl.Series(shares)).gather(minute)
    assert replay_clicks(generate_clicks(20 * HOUR, 10, seed=seed).filter(is_kept)) == []


@pytest.mark.parametrize("visits_per_minute", [3, 60])
@pytest.mark.parametrize(
    "faulty_targets",
    [
        {"/pay": 0.1, "/sale": 0.5},
        {"/pay": 0.45, "/sale": 0.3},
        {"/error": 0.75},
        {"/home": 0.77, "/pay": 0.15, "/sale": 0.05},
    ],
    ids=["alternative", "partial", "error", "return"],
)
def test_end_of_a_fault_that_the_baseline_includes_is_no_break(faulty_targets, visits_per_minute):
    # "/home" is renamed to "/" afterwards, because the walks must not have cycles.
    during, after = (
        generate_clicks(
            4 * HOUR,
            visits_per_minute,
            seed=index,
            site=SITE | {"/cart": cart},
            start=4 * HOUR * index,
            complete=True,
        )
        for index, cart in enumerate([faulty_targets, {"/pay": 0.92, "/sale": 0.05}])
    )
    assert (
        replay_clicks(
            merge_clicks(during, after).with_columns(pl.col("page").replace("/home", "/"))
        )
        == []
    )


def test_nightly_closure_is_reported_once():
    clicks = generate_clicks(5 * DAY, 8, start=8 * HOUR)
    hour = (pl.col("time") - START_US) // MINUTE_US % DAY // HOUR
    assert summarize_breaks(replay_clicks(clicks.filter(hour.is_between(8, 19)))) == [
        "silence",
        "resolved",
    ]


@pytest.mark.parametrize("rollout_minutes", [0, 20, 120])
def test_release_and_its_rollback_are_no_silence(rollout_minutes):
    clicks = generate_clicks(2 * DAY)
    start = (
        pl.col("time").min().over("visitor")
        - pl.col("draw").first().over("visitor") * rollout_minutes * MINUTE_US
    )
    is_new = start.is_between(START_US + 300 * MINUTE_US, START_US + (DAY + 600) * MINUTE_US)
    clicks = clicks.with_columns(version=pl.when(is_new).then(pl.lit("v2")).otherwise(pl.lit("v1")))
    assert replay_clicks(clicks, (*FIELDS, "version")) == []


@pytest.mark.parametrize("page", ["/pay", "/sale"])
def test_renamed_page_is_no_broken_step(clicks, page):
    is_renamed = between(300, 600) & (pl.col("page") == page)
    assert (
        replay_clicks(
            clicks.with_columns(page=pl.when(is_renamed).then(pl.lit("/v2")).otherwise("page"))
        )
        == []
    )


def test_catalogue_that_changes_daily_is_no_fault():
    products = {f"/p/{n}": 0.15 / (n + 1) for n in range(30)}
    site = {"/": products} | {page: {"/cart": 0.5} for page in products}
    clicks = generate_clicks(4 * DAY, site=site)
    rank = pl.col("page").str.strip_prefix("/p/").cast(int, strict=False)
    product = (rank + 11 * ((pl.col("time") - START_US) // (30 * HOUR * MINUTE_US))) % 40
    assert (
        replay_clicks(clicks.with_columns(page=pl.coalesce("/p/" + product.cast(str), "page")))
        == []
    )


def test_rate_that_varies_in_bursts_raises_the_threshold():
    clicks = generate_clicks(2 * DAY, 60)
    shares = np.random.default_rng(0).uniform(0, 0.7, 2 * DAY // 10)
    share = pl.lit(pl.Series(shares)).gather((pl.col("time") - START_US) // (10 * MINUTE_US))
    bursty = clicks.remove(pl.col("draw") < share, page="/account")
    assert [
        alert for alert in replay_clicks(bursty) if get_minute(alert.started_at) > 3 * HOUR
    ] == []
    alerts = replay_clicks(break_step(bursty, "/login", "/account", DAY + 600, DAY + 700))
    assert DAY + 600 < get_minute(alerts[-2].time) < DAY + 660


@pytest.mark.parametrize("start", [300.1, 300.5, 300.9])
@pytest.mark.parametrize("segment", [{}, {"country": "de"}])
def test_stalled_producer_is_a_silence_that_resolves_with_its_backlog(start, segment):
    is_held = pl.all_horizontal(between(start, 345), *(pl.col(k) == v for k, v in segment.items()))
    arrival = pl.when(is_held).then(START_US + 345 * MINUTE_US).otherwise("time")
    opened, resolved = replay_clicks(delay_clicks(generate_clicks(7 * HOUR, 200), arrival))
    assert (opened.kind, opened.segment, resolved.kind) == ("silence", segment, "resolved")
    assert resolved.lost_count < 0.1 * resolved.expected_count


def test_stall_of_one_of_several_producers_breaks_no_step():
    is_held = between(300.3, 330) & (pl.col("draw").first().over("visitor") < 0.5)
    arrival = pl.when(is_held).then(START_US + 330 * MINUTE_US).otherwise("time")
    assert replay_clicks(delay_clicks(generate_clicks(7 * HOUR, 400), arrival)) == []


def test_producer_that_always_lags_breaks_no_step_and_hides_no_fault():
    clicks = break_step(generate_clicks(8 * HOUR, 100), "/cart", "/pay", 400, 480, browser="safari")
    arrival = pl.col("time") + (pl.col("browser") == "safari") * 4 * MINUTE_US
    [alert] = replay_clicks(delay_clicks(clicks, arrival))
    assert summarize_breaks([alert]) == ["weakened /cart >/pay safari"]
    assert 400 < get_minute(alert.time) < 415
