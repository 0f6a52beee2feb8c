"""The report as a download, without JavaScript, and with more groups than it can hold."""

import pytest

from streamminer_consumers.dashboard.report import MAX_GROUPS, render_report
from tests.consumers.dashboard.support import (
    MARKUP,
    ROWS,
    make_break,
    make_change,
    make_group_snapshots,
    make_shop_snapshots,
)
from tests.dependencies import require_module

expect = require_module("playwright.sync_api").expect


@pytest.mark.parametrize(
    ("alerts", "expected_text", "chart_title"),
    [
        (
            [make_break(summary=MARKUP[1])],
            f"Open, began 2026-01-05 14:00 UTC. {MARKUP[1]}",
            "Clicks",
        ),
        (
            [make_change()],
            "cart → pay weakened: confidence 90.0% before, 30.0% at detection",
            "Confidence of cart → pay",
        ),
        ([], "Incidents: none", "Confidence of"),
    ],
)
def test_report_has_summary_and_chart_without_javascript(
    browser, serve, tmp_path, alerts, expected_text, chart_title
):
    snapshots = make_shop_snapshots(9, 3, extra=MARKUP, funnel="cart -> pay")
    path = tmp_path / "report.html"
    path.write_text(render_report(serve(snapshots, alerts, title=MARKUP[0]).state), "utf-8")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        text = page.inner_text("body")
        assert all(part in text for part in (MARKUP[0], expected_text, "pay: 3 (7 drop off)"))
        assert page.text_content("#summary svg text").startswith(chart_title)
        assert page.locator("#summary svg path").last.bounding_box()["width"] > 500
        assert page.locator("#summary :is(script, img)").count() == 0
        assert not page.is_visible("#app")


def test_downloaded_report_opens_on_the_group_with_an_incident(page, serve, tmp_path):
    groups = {f"g{n:02}": 9 for n in range(MAX_GROUPS + 1)} | {"last": 6}
    page.goto(serve(make_group_snapshots(groups), [make_break(group="last")]).url)
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.suggested_filename == "report.html"
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#state")).to_have_text("Report")
    expect(page.locator("#group")).to_have_value("last")
    expect(page.locator(ROWS, has_text="cart → pay")).to_contain_text("60.0%")
    expect(page.locator("#incidents .plot")).to_be_visible()
    expect(page.locator("#notices")).to_contain_text("This report has 20 of 22 groups")
