from contextlib import ExitStack

import pytest

from streamminer_consumers.dashboard import DashboardSink
from streamminer_consumers.options.config import Config
from tests.consumers.dashboard import chromium
from tests.dependencies import require_program


@pytest.fixture
def serve():
    """Yield a function that serves a dashboard on a free port and publishes snapshots to it."""
    with ExitStack() as stack:

        def start_dashboard(snapshots=(), alerts=(), title="a test", **options):
            dashboard = stack.enter_context(DashboardSink(Config(**{"serve": 0} | options), title))
            for snapshot in snapshots:
                dashboard.publish_snapshot(snapshot)
            for alert in alerts:
                dashboard.publish_alert(alert)
            return dashboard

        yield start_dashboard


@pytest.fixture(scope="package")
def browser():
    require_program(*chromium.PROGRAM_NAMES)
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with chromium.launch_chromium() as instance:
        yield instance


DEVICES = {
    "desktop": {"viewport": {"width": 1360, "height": 900}},
    "phone": {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture
def device():
    """The key of `DEVICES` that `page` emulates. A test overrides it with `parametrize`."""
    return "desktop"


@pytest.fixture
def page(browser, device):
    """Yield a tab, and fail on a script error, a CSP violation or an external request."""
    tab, errors = browser.new_page(**DEVICES[device]), []
    local_prefixes = ("http://127.0.0.1:", "file:", "data:", "blob:")
    tab.on("pageerror", lambda error: errors.append(error.stack))
    tab.on("console", lambda line: "Failed to load" in line.text or errors.append(line.text))
    tab.on(
        "request",
        lambda request: request.url.startswith(local_prefixes) or errors.append(request.url),
    )
    yield tab
    tab.close()
    assert not errors


@pytest.fixture(params=["live", "report"])
def show_snapshots(request, page, serve, tmp_path):
    """Return a function that opens a finished stream as the live page, or as a report file."""

    def open_page(snapshots, alerts=(), **options):
        report_path = tmp_path / "report.html"
        dashboard = serve(snapshots, alerts, report=report_path, **options)
        dashboard.finish_stream("ended")
        page.goto(dashboard.url if open_page.is_live else report_path.as_uri())
        page.wait_for_selector("#state:text('Ended')")
        return dashboard

    open_page.is_live = request.param == "live"
    return open_page
