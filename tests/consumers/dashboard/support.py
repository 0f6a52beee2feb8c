"""Test snapshots, an API client, and helpers to run a command that serves the dashboard."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from streamminer import RuleMiner
from streamminer.core import StreamProperties
from streamminer.core.events import RecordCounts
from streamminer.options import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.snapshot import Alert, SegmentCounts, SeriesPoint
from streamminer_consumers.dashboard.api import DashboardApi
from streamminer_consumers.dashboard.state import DashboardState
from streamminer_consumers.options.config import Config

ROWS = "#rules tbody tr"
BREAK_START = datetime(2026, 1, 5, 14, tzinfo=UTC)
MARKUP = [
    "<script>window.ran=1</script>",
    "</script><img src=x onerror=window.ran=1>",
    "<!--<script> $script",
]


def make_shop_snapshots(*paid_counts, extra=(), **options):
    """Return a snapshot for each of `paid_counts`: the number of its ten carts that are paid."""
    miner = RuleMiner(window=40, every=40, min_count=2, warmup=0, **options)
    others = [["home", "search", *extra]] * 12 + [["home"]] * 8 + [["blog", "news"]] * 10
    windows = ([["cart", "pay"]] * paid + [["cart"]] * (10 - paid) + others for paid in paid_counts)
    return [miner.update(window)[0] for window in windows]


def make_group_snapshots(paid_count_by_group, **options):
    snapshots = make_shop_snapshots(*paid_count_by_group.values(), **options)
    pairs = zip(paid_count_by_group, snapshots, strict=True)
    return [replace(snapshot, group=group, sequence=1) for group, snapshot in pairs]


@cache
def make_large_snapshot():
    """Return a snapshot with over 100,000 rules."""
    miner = RuleMiner(window="all", min_count=2, rules="all")
    bundle = [f"/page/{letter}" for letter in "abcdefghijk"]
    miner.update([bundle] * 5 + [["cart", "pay"]] * 30 + [["cart"]] * 10 + [["home"]] * 55)
    return replace(miner.snapshot(), sequence=1)


def make_change(sequence=1, antecedent=("cart",), consequent=("pay",), **fields):
    """Return the opening alert of a rule change."""
    defaults = {"kind": "weakened", "before": 0.9, "after": 0.3, "p_value": 1e-9}
    defaults["incident_id"] = f"change-{fields.get('group')}-{sequence}"
    return Alert(
        sequence=sequence, antecedent=antecedent, consequent=consequent, **defaults | fields
    )


def make_break(minutes=5, **fields):
    """Return the alert of `cart → pay`, which has had 1 of 10 clicks a minute for `minutes`."""
    series = tuple(
        SeriesPoint(BREAK_START + timedelta(minutes=minute), 10.0, 10 if minute < 0 else 1)
        for minute in range(-60, minutes)
    )
    breakdown = (
        SegmentCounts("browser", "safari", 10.0 * minutes, minutes),
        SegmentCounts("browser", "chrome", 30.0 * minutes, 30 * minutes),
    )
    defaults = {
        "severity": "break",
        "incident_id": f"break-{fields.get('group')}",
        "time": BREAK_START + timedelta(minutes=minutes),
        "started_at": BREAK_START,
        "segment": {"browser": "safari"},
        "after": 0.09,
        "expected_count": 10 * minutes,
        "observed_count": minutes,
        "summary": "The step cart → pay is failing.",
        "series": series[-220:],
        "breakdown": breakdown,
    }
    return make_change(**defaults | fields)


def make_resolution(alert, after=0.88):
    return replace(alert, kind="resolved", ended_at=alert.time, before=alert.after, after=after)


def make_status(transactions=0, incidents=(), is_restored=False, **counts):
    status = Pipeline(PipelineOptions(), StreamProperties(False, False, False)).get_status()
    fields = {"incidents": tuple(incidents), "is_restored": is_restored}
    return replace(status, tally=RecordCounts(**counts), transactions=transactions, **fields)


def make_api(snapshots, **options):
    state = DashboardState(Config(**options), "a test")
    for snapshot in snapshots:
        state.publish_snapshot(snapshot)
    return DashboardApi(state)


def send_request(url, path, method="GET", headers=None, **parameters):
    """Send a request to the test server at `url`, and return the response with a `text` body."""
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, f"{path}?{urlencode(parameters, doseq=True)}", headers=headers or {})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def get_json(url, name, **parameters):
    response = send_request(url, f"/api/{name}", **parameters)
    assert response.status == 200, response.text
    return json.loads(response.text)


@contextmanager
def start_command(*arguments):
    command = [sys.executable, "-m", "streamminer_consumers", *map(str, arguments)]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_logged_url(process, marker):
    line = next(line for line in process.stderr if marker in line)
    return re.search(r"http://\S+", line)[0]


def wait_for_update(page):
    """Wait until the page has fetched the status again, and has drawn everything."""
    page.wait_for_event("response", lambda response: "api/status" in response.url)
    page.wait_for_selector("body[aria-busy=false]")
