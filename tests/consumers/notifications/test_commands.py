"""`--notify` in `replay` and `demo`, against a webhook on the loopback interface."""

import json
import logging
from datetime import timedelta

import pytest

from streamminer_consumers.cli import main
from tests.consumers.kafka.brokers import find_free_port
from tests.consumers.kafka.stages import write_log
from tests.consumers.notifications.support import OPTIONS, SECRET, generate_fault_log


@pytest.fixture(scope="module")
def replay_arguments(tmp_path_factory):
    during, after = generate_fault_log(timedelta(days=7))
    return [
        "replay",
        write_log(tmp_path_factory.mktemp("log") / "a.jsonl", during + after),
        *OPTIONS,
    ]


def test_webhook_receives_the_json_of_each_break(replay_arguments, webhook, tmp_path):
    path = tmp_path / "alerts.jsonl"
    assert main([*replay_arguments, "--notify", webhook.url, "--alerts", str(path)]) == 0
    alerts = map(json.loads, path.read_text().splitlines())
    breaks = [alert for alert in alerts if alert["severity"] == "break"]
    assert webhook.get_statuses() == ["firing", "resolved"]
    for alert, payload in zip(breaks, webhook.payloads, strict=True):
        assert alert.items() <= payload.items() and alert["summary"] in payload["text"]


def test_state_directory_keeps_notifications_until_they_are_delivered(
    replay_arguments, webhook, tmp_path, capfd
):
    arguments = [*replay_arguments, "--notify", webhook.url, "--state-dir", str(tmp_path)]
    webhook.status_code = 503
    assert main([*arguments, "--notify-timeout", "1s"]) == 0
    assert "stored for the next run" in capfd.readouterr().err
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"notifications/alerts/" in stored and SECRET.encode() not in stored
    webhook.status_code = 200
    for _ in range(2):
        assert main(arguments) == 0
        assert webhook.get_statuses() == ["firing", "resolved"]


def test_demo_sends_its_fault(webhook):
    assert main(["demo", "--notify", webhook.url]) == 0
    assert webhook.get_statuses() == ["firing", "resolved"]


def test_old_incidents_are_skipped_and_reported(replay_arguments, webhook, capfd):
    assert main([*replay_arguments, "--notify", webhook.url, "--notify-max-age", "1d"]) == 0
    assert webhook.paths == []
    assert "Did not send 2 notifications of old incidents" in capfd.readouterr().err


@pytest.mark.parametrize("status_code", [301, 500])
def test_failures_are_reported_without_the_url(
    replay_arguments, webhook, capfd, caplog, status_code
):
    caplog.set_level(logging.DEBUG)
    webhook.status_code = status_code
    closed_url = f"http://127.0.0.1:{find_free_port()}/{SECRET}"
    urls = [webhook.url, webhook.url.replace("http", "json"), closed_url]
    options = [word for url in urls for word in ("--notify", url)]
    assert main([*replay_arguments, *options, "--notify-timeout", "2s"]) == 0
    log = capfd.readouterr().err
    status = f"HTTP status {status_code}"
    for name, cause in (("webhook", status), ("json", status), ("webhook-2", "ConnectionError")):
        assert f"2 notifications were not delivered to target {name} ({cause})" in log
    assert SECRET not in log + caplog.text


@pytest.mark.parametrize(
    "values",
    [
        [SECRET],
        [f"unknown://{SECRET}"],
        [f"pagerduty://{SECRET}"],
        [f"http://127.0.0.1:port/{SECRET}"],
        [f"http://127.0.0.1/a, http://127.0.0.1/{SECRET}"],
        ["http://127.0.0.1/a", f"json://127.0.0.1/{SECRET}"],
    ],
)
def test_invalid_url_is_refused_without_showing_it(replay_arguments, capfd, caplog, values):
    caplog.set_level(logging.DEBUG)
    assert main([*replay_arguments, "--notify", *values]) == 2
    output, log = capfd.readouterr()
    assert not output and "notify" in log and SECRET not in log + caplog.text


def test_input_without_sessions_gets_a_warning(tmp_path, webhook, capfd):
    path = write_log(tmp_path / "baskets.jsonl", [["a", "b"]])
    assert main(["replay", path, "--notify", webhook.url]) == 0
    assert "--notify will send nothing" in capfd.readouterr().err
