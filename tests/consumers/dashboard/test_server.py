import asyncio
import json
import threading
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from prometheus_client import CollectorRegistry, Gauge

from streamminer.errors import OptionError
from streamminer_consumers.dashboard import open_sinks
from streamminer_consumers.dashboard.server import TokenBucket
from streamminer_consumers.http_server import serve_http
from streamminer_consumers.monitoring import Health, serve_metrics
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.dashboard import DashboardOptions
from tests.consumers.dashboard.support import get_json, make_shop_snapshots, send_request


@pytest.mark.parametrize(
    ("value", "address"),
    [
        (True, "127.0.0.1:8765"),
        ("true", "127.0.0.1:8765"),
        (9000, "127.0.0.1:9000"),
        (":9000", "127.0.0.1:9000"),
        ("0.0.0.0:80", "0.0.0.0:80"),
        ("[::1]:0", "[::1]:0"),
        (False, None),
    ],
)
def test_serve_host_defaults_to_loopback(value, address):
    assert Config(serve=value)[DashboardOptions].serve == address


@pytest.mark.parametrize(
    "options", [{"serve": "clicks.csv"}, {"serve": 70_000}, {"report": "clicks.csv"}]
)
def test_input_file_as_option_value_is_rejected(options):
    with pytest.raises(OptionError, match="must be"):
        Config(**options)


def test_no_sink_is_opened_without_serve_or_report():
    assert open_sinks(Config(serve=False), "a test") == []


def test_the_api_serves_what_was_published(serve):
    snapshots = make_shop_snapshots(9, 8)
    url = serve(snapshots).url
    assert send_request(url, "/api/snapshot").text == snapshots[-1].to_json()
    assert get_json(url, "rules")["rules"] == json.loads(snapshots[-1].to_json())["rules"]
    assert get_json(url, "history", antecedent="cart", consequent="pay")["confidence"] == [0.9, 0.8]
    assert get_json(url, "status")["snapshot"]["rules"] == len(snapshots[-1].rules)


@pytest.mark.parametrize(
    ("path", "parameters", "status", "message"),
    [
        ("/api/rules", {"limit": 5_000}, 400, "limit must be from 1 to 1,000"),
        ("/api/rules", {"offset": "x"}, 400, "offset must be an integer"),
        ("/api/rules", {"sort": "names"}, 400, "sort must be one of rank, length, count"),
        ("/api/rules", {"serch": "a"}, 400, "Did you mean 'search'?"),
        ("/api/rules", {"search": "a" * 2_001}, 400, "at most 2,000 characters"),
        ("/api/rules", {"search": "a," * 33}, 400, "at most 32 terms, got 33"),
        ("/api/rules", {"sequence": 7}, 404, "sequence 7"),
        ("/api/findings", {}, 404, "--findings"),
        ("/api/funnels", {}, 404, "--funnel"),
        ("/api/recommend", {"k": 0}, 400, "k must be"),
        ("/api/recommend", {"items": "a"}, 400, "Did you mean 'item'?"),
        ("/api/rules", {"listing": "header"}, 400, "listing must be one of"),
        ("/api/rules", {"listing": "next_steps"}, 404, "--paths"),
        ("/api/history", {"antecedent": "cart"}, 400, "consequent"),
        ("/api/paths", {}, 404, "--paths"),
        ("/api/status", {"group": "west"}, 404, "'west'"),
        ("/static/app.js", {}, 404, "/api/rules"),
    ],
)
def test_bad_request_returns_status_and_error_message(serve, path, parameters, status, message):
    response = send_request(serve(make_shop_snapshots(9)).url, path, **parameters)
    assert response.status == status
    assert message in json.loads(response.text)["error"]


def test_server_is_read_only_and_checks_host_header(serve):
    url = serve(make_shop_snapshots(9), allow_host="Rules.Example").url
    assert [send_request(url, "/api/rules", method).status for method in ("POST", "DELETE")] == [
        501,
        501,
    ]
    allowed = ["localhost:1", "127.0.0.1", "[::1]:8765", "rules.example:443"]
    refused = ["other.example", "127.0.0.1.other.example", "localhost.other.example:80", ""]
    for path in ("/", "/api/rules", "/report.html"):
        statuses = [send_request(url, path, headers={"Host": h}).status for h in allowed + refused]
        assert statuses == [200] * len(allowed) + [403] * len(refused)
    headers = send_request(url, "/", "HEAD").headers
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    assert "Access-Control-Allow-Origin" not in headers


def test_busy_port_raises_option_error(serve):
    port = urlsplit(serve().url).port
    with pytest.raises(OptionError, match=f"cannot serve on 127.0.0.1:{port}: "):
        serve(serve=port)


@pytest.mark.parametrize("cost_s", [0.002, 0.1])
def test_token_bucket_limits_continuous_requests_to_cpu_share(cost_s):
    token_bucket, now, cpu_time_s = TokenBucket(0), 0.0, 0.0
    while now < 600:
        now += token_bucket.get_delay_s(now)
        token_bucket.consume_time(cost_s, now + cost_s)
        now, cpu_time_s = now + cost_s, cpu_time_s + cost_s
    assert cpu_time_s / now == pytest.approx(TokenBucket.CPU_SHARE, rel=0.1)


def test_token_bucket_does_not_delay_light_load():
    token_bucket = TokenBucket(0)
    for second in range(100):
        assert token_bucket.get_delay_s(second) == 0
        token_bucket.consume_time(0.3 if second == 50 else 0.02, second)


def test_metrics_port_does_not_expose_dashboard_data(serve):
    dashboard_url = serve(make_shop_snapshots(9)).url
    metrics = SimpleNamespace(registry=CollectorRegistry())
    Gauge("example", "A test gauge.", registry=metrics.registry).set(7)
    with serve_metrics(("127.0.0.1", 0), metrics, Health()) as url:
        paths = ["/healthz", "/readyz", "/", "/api/rules", "/api/snapshot"]
        assert [send_request(url, path).status for path in paths] == [200, 503, 404, 404, 404]
        assert "example 7.0" in send_request(url, "/metrics", headers={"Host": "stage"}).text
    assert send_request(dashboard_url, "/metrics").status == 404


def test_shutdown_cancels_the_handler_of_a_disconnected_client():
    entered, cancelled = threading.Event(), threading.Event()

    async def handle_request(request):
        entered.set()
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            cancelled.set()
            raise

    with serve_http("127.0.0.1", 0, handle_request, "--serve") as url:
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("GET", "/")
            assert entered.wait(60)
        send_request(url, "/", "POST")  # By its response, the server has seen the disconnection.
    assert cancelled.is_set()
