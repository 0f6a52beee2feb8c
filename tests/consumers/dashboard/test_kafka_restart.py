"""A Kafka stage that is killed and restarted under an open page."""

import re

from tests.consumers.dashboard.support import get_json
from tests.consumers.kafka.brokers import find_free_port
from tests.consumers.kafka.conftest import broker, new_stage  # noqa: F401
from tests.consumers.kafka.stages import QUICK_TAKEOVER
from tests.dependencies import require_module

expect = require_module("playwright.sync_api").expect
OPTIONS = [
    *("--session", "visitor", "--item", "page", "--time", "time", "--session-gap", "2m"),
    *("--window", "30m", "--every", "10m", "--warmup", "0", "--grace", "0s", "--ordered"),
    *("--idle-timeout", "1h", *QUICK_TAKEOVER),
]
STARTUP_TIMEOUT_MS = 240_000


def generate_checkout_clicks(minutes):
    """Return ten visits to `/cart` for each of `minutes`. Nobody pays after two hours."""
    return [
        {"visitor": f"v{n}", "page": page, "time": 1_700_000_040 + 6 * n + delay_s}
        for n in range(10 * minutes.start, 10 * minutes.stop)
        for page, delay_s in [("/cart", 0), ("/pay", 3)]
        if page == "/cart" or n < 1_200
    ]


def test_open_page_shows_restored_incident_and_lag_after_restart(page, new_stage):  # noqa: F811
    port = find_free_port()
    stage, url = new_stage([*OPTIONS, "--serve", str(port)]), f"http://127.0.0.1:{port}/"
    clicks = generate_checkout_clicks(range(135))
    stage.produce_values(clicks)
    process = stage.start()
    process.wait_for_commit(len(clicks))
    page.goto(url)
    title, lost_count = page.locator("#incidents h3"), page.locator("#incidents .value").first
    lag_tile = page.locator("#tiles > :last-child")
    expect(title).to_have_text("/cart → /pay is failing for all visitors")
    expect(lag_tile).to_contain_text("0 unread")
    expect(lost_count).to_have_text("137")

    process.kill()
    process.wait()
    expect(page.locator("#state")).to_have_text("Disconnected")
    stage.produce_values([clicks[-1]] * 70)  # A backlog within the last, still open, minute.
    process = stage.start()
    notice = re.compile("The server restarted at .* and restored its open incidents")
    expect(page.locator("#notices")).to_contain_text(notice, timeout=STARTUP_TIMEOUT_MS)
    expect(page).to_have_title(re.compile("^🔴 1 open incident"))
    expect(lost_count).to_have_text("137")
    expect(lag_tile).to_contain_text("0 unread")
    expect(lag_tile.locator("title")).to_contain_text("from 0 to 70")
    assert len(get_json(url, "recommend", item="/cart")["recommendations"]) == 2

    stage.produce_values(generate_checkout_clicks(range(135, 145)))
    expect(lost_count).to_have_text("235")
    expect(page.locator("#state")).to_have_text("Live")
