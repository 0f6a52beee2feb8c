"""The rules table, its URL and its exports, on the live page and in the report."""

import csv
import io
from dataclasses import replace

import pytest

from streamminer.snapshot.alert import Change
from tests.consumers.dashboard.support import (
    MARKUP,
    ROWS,
    get_json,
    make_break,
    make_change,
    make_group_snapshots,
    make_large_snapshot,
    make_shop_snapshots,
)
from tests.dependencies import require_module

expect = require_module("playwright.sync_api").expect
RULES = "#rules tbody .rule"


def format_rules(rules):
    return [f"{', '.join(rule['antecedent'])} → {', '.join(rule['consequent'])}" for rule in rules]


def press_tab_until(page, selector):
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"the Tab key does not reach {selector}")


def test_rule_is_found_opened_and_read_by_keyboard_only(page, show_snapshots):
    show_snapshots(make_shop_snapshots(9, 8, 0, 3, 7))
    readout = page.locator("#history .readout")
    page.keyboard.press("/")
    page.keyboard.type("PAY")
    expect(page.locator(RULES)).to_have_text(["cart → pay", "pay → cart"])
    press_tab_until(page, ROWS)
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#open-rule")).to_have_text("cart → pay")
    expect(readout).to_have_text("Snapshot 5: confidence 70.0%")
    expect(page.locator("#history .line:not(.reference)")).to_have_count(2)
    expect(page.locator("#history .plot .band")).to_have_count(1)
    explanations = ["70.0% of transactions with the left", "4.00× the 17.5% of all", "17.5% of all"]
    expect(page.locator("#explanation dd")).to_contain_text(explanations)
    press_tab_until(page, "#history .plot")
    page.keyboard.press("ArrowLeft")
    expect(readout).to_have_text("Snapshot 4: confidence 30.0%, not published")
    page.keyboard.press("ArrowLeft")
    expect(readout).to_have_text("Snapshot 3: not published")
    page.keyboard.press("/")
    page.keyboard.type("nothing")
    expect(page.locator("#rules-empty")).to_contain_text("No rule matches")


def test_table_agrees_with_api(page, show_snapshots):
    extra = ["Éa", "home page", 'a, "b"']
    url = show_snapshots(
        make_shop_snapshots(7, extra=extra, rules="all", measures="conviction")
    ).url
    for search in ["éA, home", "search -> home", '"home" -page', '-"Éa" → "a, ""b"""', "-> home p"]:
        page.fill("#search", search)
        rules = get_json(url, "rules", search=search, limit=50)["rules"]
        expect(page.locator(RULES)).to_have_text(format_rules(rules))
        assert rules
    for sort, order in [("confidence", "desc"), ("confidence", "asc"), ("length", "asc")]:
        page.click(f"th.{sort} button")
        rules = get_json(url, "rules", search=search, sort=sort, order=order, limit=50)["rules"]
        expect(page.locator(f"th.{sort}")).to_have_attribute("aria-sort", f"{order}ending")
        expect(page.locator(RULES)).to_have_text(format_rules(rules))


def test_view_survives_reload_and_change_of_group(page, show_snapshots):
    show_snapshots(make_group_snapshots({"1": 9, "10": 8, "2": 7}))
    expect(page.locator("#group option")).to_have_text(["1 (40)", "2 (40)", "10 (40)"])
    page.fill("#search", "pay")
    page.click("th.confidence button")
    page.click(f"{ROWS}:has-text('cart → pay')")
    page.select_option("#group", "10")
    expect(page.locator("#history .readout")).to_contain_text("80.0%")
    page.reload()
    expect(page.locator("#search")).to_have_value("pay")
    expect(page.locator("#group")).to_have_value("10")
    expect(page.locator(RULES)).to_have_text(["pay → cart", "cart → pay"])
    expect(page.locator("#open-rule")).to_have_text("cart → pay")
    expect(page.locator("#comparison tbody tr")).to_contain_text(["90.0%", "80.0%", "70.0%"])
    page.go_back()
    expect(page.locator("#history .readout")).to_contain_text("90.0%")


def test_invalid_link_falls_back_or_names_the_problem(page, serve):
    url = serve(make_group_snapshots({"de": 9})).url
    page.goto(f"{url}#sort=nothing&offset=900&listing=next_steps&measure=x&if=a")
    expect(page.locator("#range")).to_have_text("1–6 of 6")
    page.goto(f"{url}#group=it")
    expect(page.locator("#notices")).to_contain_text("The group it has no snapshot")
    page.select_option("#group", "de")
    page.fill("#search", "a," * 40)
    expect(page.locator("#rules-empty")).to_contain_text("at most 32 terms")


def test_export_and_copy_have_one_rule_per_line_and_no_formulas(page, show_snapshots):
    extra = ["=1+1", 'é, "b"', "x;@y", "z"]
    url = show_snapshots(make_shop_snapshots(9, extra=extra, rules="all")).url
    page.fill("#search", "-cart")
    total = get_json(url, "rules", search="-cart")["matches"]
    expect(page.locator("#range")).to_contain_text(f"1–50 of {total}")
    with page.expect_download() as download:
        page.click("#export")
    text = download.value.path().read_text("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["antecedent", "consequent", "count", "support", "confidence", "lift"]
    assert len(rows) == total > 50
    assert {"'=1+1", 'é, "b"', "x;'@y"} <= {row[0] for row in rows}
    assert not any(cell.startswith("=") for row in rows for cell in row)

    copied = page.evaluate("""() => {
      const { rows } = document.querySelector("#rules tbody");
      getSelection().setBaseAndExtent(rows[0].firstChild, 0, rows[2].lastChild, 1);
      const clipboardData = new DataTransfer();
      document.body.dispatchEvent(new ClipboardEvent("copy", { clipboardData, bubbles: true }));
      return clipboardData.getData("text/plain");
    }""")
    _, *copied_rows = csv.reader(io.StringIO(copied), delimiter="\t")
    assert [row[:3] for row in copied_rows] == [row[:3] for row in rows[:3]]


def test_markup_in_any_name_stays_text(page, show_snapshots):
    first, second, third = MARKUP
    options = {"rules": "all", "paths": True, "findings": 5, "funnel": f"home -> {first}"}
    snapshot = replace(make_shop_snapshots(9, extra=MARKUP, **options)[0], group=second)
    sides = {"antecedent": (third,), "consequent": (first,)}
    related = Change(kind="vanished", before=1.0, after=None, p_value=0.0, **sides)
    alerts = [
        make_change(1, (first,), (third,), related=(related,), group=second),
        make_break(group=second, segment={first: second}, summary=second, **sides),
    ]
    show_snapshots([snapshot], alerts, title=first)
    expect(page.locator("#title")).to_have_text(first)
    expect(page.locator("#group")).to_have_value(second)
    expect(page.locator("#incidents")).to_contain_text(f"{first}={second}")
    expect(page.locator("#funnels")).to_contain_text(first)
    page.fill("#search", f"{first} -> {third}")
    expect(page.locator(RULES).first).to_have_text(f"{first} → {third}")
    page.click("#changes summary")
    page.click("#changes .related button")
    expect(page.locator("#open-rule")).to_have_text(f"{third} → {first}")
    expect(page.locator("#graph .node title")).to_contain_text([first])
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [
        None,
        2,
        0,
    ]


def test_only_a_page_of_over_100_000_rules_reaches_the_browser(page, show_snapshots, tmp_path):
    show_snapshots([make_large_snapshot()])
    total = len(make_large_snapshot().rules)
    assert total > 100_000
    expect(page.locator(ROWS)).to_have_count(50)
    page.click("#next")
    extent = (
        f"{total:,}" if show_snapshots.is_live else f"1,000 · This report has 1,000 of {total:,}"
    )
    expect(page.locator("#range")).to_contain_text(f"51–100 of {extent}")
    page.fill("#search", "cart -> pay")
    page.click(f"{ROWS}:has-text('cart')")
    expect(page.locator("#history .readout")).to_contain_text("confidence 75.0%")
    sizes = "performance.getEntriesByType('resource').map((entry) => entry.decodedBodySize)"
    assert max(page.evaluate(sizes), default=0) < 100_000
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


def test_huge_rule_is_truncated(page, serve):
    items = tuple(f"/product/{n}" for n in range(5_000))
    page.goto(serve(make_shop_snapshots(9), [make_change(consequent=items)]).url)
    expect(page.locator("#open-rule")).to_contain_text("/product/19 and 4,980 more")
    expect(page.locator("#history")).to_contain_text("too long")
    expect(page.locator("#state")).to_have_text("Live")


def test_stream_without_snapshots_shows_empty_state(page, show_snapshots):
    show_snapshots([])
    expect(page.locator("#rules-empty")).to_contain_text("No snapshot")


@pytest.mark.parametrize("device", ["phone"])
def test_dark_page_fits_a_phone_and_works_by_touch(page, show_snapshots):
    page.emulate_media(color_scheme="dark")
    options = {"paths": True, "findings": 5, "funnel": "home -> /long*"}
    snapshots = make_shop_snapshots(9, 7, extra=["/long" * 200], **options)
    show_snapshots(snapshots, [make_change(), make_break()], title="clicks" * 30)
    page.tap(f"{ROWS}:has-text('pay → cart')")
    page.tap("#measures [value=support]")
    expect(page.locator("#history .readout")).to_have_text("Snapshot 2: support 17.5%")
    page.tap("#history .plot", position={"x": 50, "y": 50})
    expect(page.locator("#history .readout")).to_have_text("Snapshot 1: support 22.5%")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("header")).to_have_css("background-color", "rgb(23, 30, 37)")
    page.tap("#theme")
    expect(page.locator("header")).to_have_css("background-color", "rgb(255, 255, 255)")
