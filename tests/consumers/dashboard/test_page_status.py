"""Incidents, outages, restarts and pausing on the live page, in headless Chromium."""

import threading
from collections import Counter
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from streamminer_consumers.dashboard import DashboardSink, progress
from streamminer_consumers.dashboard.server import TokenBucket
from streamminer_consumers.options.config import Config
from tests.consumers.dashboard.support import (
    ROWS,
    make_break,
    make_change,
    make_group_snapshots,
    make_resolution,
    make_shop_snapshots,
    make_status,
    wait_for_update,
)
from tests.dependencies import require_module

expect = require_module("playwright.sync_api").expect


def test_page_updates_from_warmup_through_restart(page, serve):
    first, second = make_shop_snapshots(9, 6)
    with DashboardSink(Config(serve=0), "a test") as dashboard:
        dashboard.report_status(make_status(25, read=30, rejected=Counter(late=5)), lag=1_200)
        page.goto(dashboard.url)
        expect(page.locator("#state")).to_have_text("Warming up")
        expect(page.locator("#rules-empty")).to_contain_text("25 transactions so far")
        expect(page.locator("#tiles > *")).to_contain_text(["5 late", "1.2K unread"])

        dashboard.publish_snapshot(first)
        row = page.locator(ROWS, has_text="cart → pay")
        expect(row).to_contain_text("90.0%")
        row.focus()
        dashboard.publish_snapshot(replace(second, limited=True))
        dashboard.publish_alert(make_change(2))
        expect(row).to_contain_text("60.0%")
        expect(row).to_be_focused()
        expect(page.locator("#changes")).to_contain_text("Weakenedcart → pay")
        expect(page.locator("#incident-badge")).to_have_text("1 rule down")
        expect(page.locator("#open-rule")).to_have_text("cart → pay")
        expect(page.locator("#notices")).to_contain_text("limited")
    expect(page.locator("#state")).to_have_text("Disconnected")
    serve(make_shop_snapshots(10, 10), serve=urlsplit(dashboard.url).port)
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#notices")).to_contain_text("The server restarted")
    expect(row).to_contain_text("100%")


@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_open_incident_leads_the_page_with_current_figures(page, serve, device):
    dashboard = serve(make_shop_snapshots(9), [make_break(5, after=0.276)])
    page.goto(dashboard.url)
    card = page.locator("#incidents .incident")
    expect(card.locator("h3")).to_have_text("cart → pay is failing for browser=safari")
    expect(card.locator("h3")).to_be_in_viewport()
    expect(page).to_have_title("🔴 1 open incident · a test · streamminer")
    expect(page.locator("#state")).not_to_contain_class("good")
    expect(card.locator(".value")).to_have_text(["45", "27.6%", "14:00 UTC", "5 min"])

    current = make_break(70, after=0.13)
    dashboard.report_status(make_status(incidents=[current]))
    expect(card.locator(".value")).to_have_text(["630", "13.0%", "14:00 UTC", "1 h 10 min"])
    expect(card.locator("tbody tr")).to_have_text(["browser=safari10.0%630", "browser=chrome100%0"])
    expect(card.locator(".readout")).to_have_text("2026-01-05 15:09 UTC: 1 click, 10 expected")
    read_chart = card.locator(".plot").tap if device == "phone" else card.locator(".plot").hover
    read_chart(position={"x": 20, "y": 50})
    wait_for_update(page)
    expect(card.locator(".readout")).to_have_text("2026-01-05 13:00 UTC: 10 clicks, 10 expected")
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

    dashboard.publish_alert(make_resolution(current))
    expect(page.locator("#changes")).to_contain_text("Resolvedcart → pay failed")
    expect(card).to_have_count(0)
    expect(page).to_have_title("a test · streamminer")
    expect(page.locator("#state")).to_contain_class("good")


def test_silent_stream_and_hung_server_are_not_shown_as_live(page, serve, monkeypatch):
    dashboard = serve(make_shop_snapshots(9))
    page.goto(dashboard.url)
    expect(page.locator("#state")).to_have_text("Live")
    monkeypatch.setattr(progress.ProgressTracker, "get_health", lambda _: "silent")
    expect(page).to_have_title("⚠ No records · a test · streamminer")
    expect(page.locator("#notices")).to_contain_text("No record has arrived for")

    released = threading.Event()
    monkeypatch.setattr(TokenBucket, "consume_time", lambda *_: released.wait(60))
    expect(page.locator("#state")).to_have_text("Not responding")
    released.set()
    expect(page.locator("#state")).to_have_text("No records")


def test_pause_holds_through_clicks_and_resizes_but_announces_incidents(page, serve):
    first, second = make_shop_snapshots(9, 6, paths=True)
    dashboard = serve([first])
    page.goto(f"{dashboard.url}#start=cart")
    page.click("#pause")
    expect(page.locator("#state")).to_have_text("Paused")
    dashboard.publish_snapshot(second)
    dashboard.publish_alert(make_break())
    expect(page.locator("#incident-badge")).to_have_text("1 open incident")
    page.click("th.count button")
    page.set_viewport_size({"width": 1200, "height": 800})
    page.fill("#search", "cart -> pay")
    page.click(f"{ROWS}:has-text('cart → pay')")
    wait_for_update(page)
    expect(page.locator(ROWS)).to_contain_text(["90.0%"])
    expect(page.locator("#history .readout")).to_have_text("Snapshot 1: confidence 90.0%")
    expect(page.locator("#flow")).to_contain_text("9 · 90.0%")
    expect(page.locator("#position")).to_have_text("Snapshot 1")
    page.click("#pause")
    expect(page.locator(ROWS)).to_contain_text(["60.0%"])
    expect(page.locator("#incidents .incident")).to_have_count(1)


def test_rows_do_not_move_under_the_pointer(page, serve):
    first, second = make_shop_snapshots(9, 0)
    dashboard = serve([first])
    page.goto(dashboard.url)
    page.hover(f"{ROWS}:has-text('cart → pay')")
    rows_before = page.locator(ROWS).all_text_contents()
    dashboard.publish_snapshot(second)
    expect(page.locator("#held")).to_be_visible()
    assert page.locator(ROWS).all_text_contents() == rows_before
    page.mouse.move(0, 0)
    expect(page.locator(ROWS)).to_have_count(len(rows_before) - 2)


def test_click_is_not_lost_when_its_list_is_updated(page, serve):
    dashboard = serve(make_shop_snapshots(9), [make_change(1, ("search",), ("home",))])
    page.goto(f"{dashboard.url}#if=blog&then=news")
    page.hover("#changes button")
    page.mouse.down()
    dashboard.publish_alert(make_change(2))
    expect(page.locator("#incident-badge")).to_have_text("2 rules down")
    page.mouse.up()
    expect(page.locator("#open-rule")).to_have_text("search → home")
    expect(page.locator("#changes .change")).to_have_count(2)


def test_disconnected_selectors_keep_the_labels_of_the_figures(page):
    with DashboardSink(Config(serve=0), "a test") as dashboard:
        for snapshot in make_group_snapshots({"de": 9, "fr": 6}, paths=True):
            dashboard.publish_snapshot(snapshot)
        page.goto(dashboard.url)
        expect(page.locator("#start")).to_have_value("home")
    page.select_option("#group", "fr")
    page.select_option("#start", "cart")
    expect(page.locator("#state")).to_have_text("Disconnected")
    expect(page.locator("#group")).to_have_value("de")
    expect(page.locator("#start")).to_have_value("home")
    expect(page.locator(ROWS, has_text="cart → pay")).to_contain_text("90.0%")


def test_previous_chart_is_replaced_by_loading_indicator(page, serve):
    page.goto(serve(make_shop_snapshots(9)).url)
    expect(page.locator("#history .plot")).to_be_visible()
    held_routes = []
    page.route("**/api/history*", lambda route: held_routes.append(route))
    page.click(f"{ROWS}:has-text('search → home')")
    expect(page.locator("#history")).to_have_text("Loading…")
    while not held_routes:
        page.wait_for_timeout(20)
    held_routes[0].continue_()
    expect(page.locator("#history .readout")).to_have_text("Snapshot 1: confidence 100%")
