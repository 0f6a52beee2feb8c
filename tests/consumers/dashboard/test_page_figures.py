"""Findings, funnels, paths and the graph, on the live page and in the report."""

import pytest

from streamminer import RuleMiner
from tests.consumers.dashboard.support import ROWS, make_shop_snapshots
from tests.dependencies import require_module

expect = require_module("playwright.sync_api").expect
CHECKOUT = ["/cart", "/checkout", "/pay"]


def mine_visits(visits, **options):
    return RuleMiner(window=len(visits), every=len(visits), warmup=0, **options).update(visits)


def test_funnel_and_flow_show_true_counts_and_exits(page, show_snapshots):
    visits = [CHECKOUT] * 850 + [CHECKOUT[:2]] * 140 + [CHECKOUT[:1]] * 290 + [["/"]] * 720
    show_snapshots(mine_visits(visits, paths=True, funnel=" -> ".join(CHECKOUT)))
    steps = ["/cart1,280", "/checkout290 drop off (22.7%)990", "/pay140 drop off (14.1%)850"]
    expect(page.locator("#funnels li")).to_have_text(steps)
    expect(page.locator("#funnels .largest")).to_have_text("290 drop off (22.7%)")
    expect(page.locator("#funnels .conversion")).to_contain_text("66.4%")

    figures = ["1,280", "990 · 77.3%", "850 · 85.9%", "290 · 22.7%", "140 · 14.1%"]
    expect(page.locator("#flow .figures")).to_have_text(figures)
    heights = [float(rect.get_attribute("height")) for rect in page.locator("#flow rect").all()]
    assert [1280 * height / heights[0] for height in heights] == pytest.approx(
        [1280, 990, 850, 290, 140]
    )
    page.click("#flow text:text('/checkout')")
    expect(page.locator("#start")).to_have_value("/checkout")
    expect(page.locator("#flow .figures")).to_have_text(["990", "850 · 85.9%", "140 · 14.1%"])
    page.click("#listings [value=next_steps]")
    page.click(f"{ROWS}:has-text('/cart › /checkout → /pay')")
    expect(page.locator("#history .readout")).to_have_text("Snapshot 1: confidence 85.9%")


def test_finding_is_a_sentence_that_leads_to_its_rules(page, show_snapshots):
    visits = [["flour", "sugar"]] * 60 + [[item, "tea"] for item in ("flour", "sugar")] * 20
    visits += [[f"a{n % 7}", f"b{n % 11}"] for n in range(900)]
    show_snapshots(mine_visits(visits, findings=1))
    finding = page.locator(".finding")
    expect(finding).to_contain_text("9.38×as likely75.0% of transactions with")
    expect(finding).to_contain_text("against 8.00% of all · 60 transactions")
    finding.press("Enter")
    expect(page.locator(ROWS)).to_have_count(2)
    expect(page.locator("#history .readout")).to_contain_text("confidence 75.0%")


def test_long_names_keep_the_part_that_distinguishes_them(page, serve):
    steps = ["basket", "delivery", "payment"]
    pages = [f"/shop/en-gb/secure/order-process/{step}/default/view/index.html" for step in steps]
    pages += [f"{'x' * 50}{middle}{'y' * 50}" for middle in ("one", "two")]
    page.goto(serve(mine_visits([pages] * 9 + [["/"]] * 9, paths=True, rules="all")).url)
    labels = page.locator("#flow .step text:not(.figures)")
    expect(labels).to_contain_text([*steps, "one", "two"])
    assert max(map(len, labels.all_text_contents())) < 30
    expect(page.locator("#graph .node")).to_have_count(5)
    assert len(set(page.locator("#graph .node text").all_text_contents())) == 5


def test_arrowheads_join_their_lines_and_touch_a_node(page, serve):
    page.goto(serve(make_shop_snapshots(9, extra=["/a/rather/long/name", "b"], rules="all")).url)
    page.wait_for_selector("#graph .edge")
    gaps = page.evaluate("""() => [...document.querySelectorAll("#graph path.head")].map((head) => {
      const [box, line] = [head.getBBox(), head.previousSibling.getBBox()];
      const tip = new DOMPoint(box.x + box.width, box.y + box.height / 2).matrixTransform(head.getCTM());
      const distances = [...document.querySelectorAll("#graph .node rect")].map((node) => {
        const { x, y, width, height } = node.getBBox();
        return Math.abs(Math.max(x - tip.x, tip.x - x - width, y - tip.y, tip.y - y - height));
      });
      return Math.max(box.x - line.x - line.width, Math.min(...distances));
    })""")
    assert len(gaps) > 10 and max(gaps) < 0.5
