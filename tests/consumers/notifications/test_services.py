"""The requests that each service receives. The transport is replaced, so none leaves the process."""

import email
import email.policy
import io
import json
import smtplib
import socket
from unittest.mock import MagicMock

import pytest
import requests

from streamminer_consumers.notifications import create_targets, sanitize_text
from streamminer_consumers.options.notifications import NotificationOptions
from tests.consumers.notifications.support import make_alert

INCIDENT_ID = "0123456789abcdef0123"
KEY, UUID = "a" * 32, "12345678-1234-4234-8234-123456789012"
SLACK = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
TELEGRAM = "tgram://123456789:abcdefg_hijklmnop/100"
MARKUP = (
    "<!channel> <@U1> @everyone <at>Bob</at> [x](https://evil.example/a) www.evil.example "
    "<b>x</b> &lt;i&gt; **bold** __under__ `code` ~~gone~~ ||spoiler|| :smile: 10.0.0.1 "
    "=?utf-8?q?=40?=\r\nBcc: x@evil.example \u202e"
)
FORBIDDEN = (
    *(
        "<!",
        "<@",
        "@everyone",
        "<at>",
        "[x]",
        "https://evil",
        "evil.example",
        "<b>x",
        "&lt;",
        "**b",
    ),
    *("__under", "`code", "~~", "||", ":smile:", "10.0.0.1", "=?utf-8?q?=40", "\nBcc", "\u202e"),
)


@pytest.fixture(autouse=True)
def sent_requests(monkeypatch):
    """The prepared requests, which a fake transport accepts. Any name lookup fails the test."""
    sent, lookups = [], MagicMock(side_effect=OSError)

    def send_request(adapter, request, **_):
        sent.append(request)
        response = requests.Response()
        body = b"ok" if "slack" in request.url else b'{"ok": true, "requestId": "request"}'
        response.status_code, response.raw, response.request = 200, io.BytesIO(body), request
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_request)
    monkeypatch.setattr(socket, "getaddrinfo", lookups)
    yield sent
    lookups.assert_not_called()


def create_target(url):
    [target] = create_targets(NotificationOptions(notify=url))
    return target


def send_incident(url):
    """Open and resolve an incident with separate targets, as across a restart."""
    for resolved in (False, True):
        create_target(url).send_alert(make_alert(INCIDENT_ID, resolved=resolved))


def make_markup_alert():
    fields = {"antecedent": (MARKUP,), "segment": {"browser": MARKUP}, "group": MARKUP}
    return make_alert(INCIDENT_ID, summary=f"The step {MARKUP} is failing.", **fields)


def join_strings(value):
    if isinstance(value, dict | list):
        return " ".join(map(join_strings, value.values() if isinstance(value, dict) else value))
    return str(value)


@pytest.mark.parametrize(
    ("url", "key_field", "status_field", "expected_statuses"),
    [
        (f"pagerduty://{KEY}@{KEY}", "dedup_key", "event_action", ["trigger", "resolve"]),
        (
            f"pagerduty://{KEY}@{KEY}?action=trigger&dedup=x",
            "dedup_key",
            "event_action",
            ["trigger", "resolve"],
        ),
        (f"splunk://route@{KEY}", "entity_id", "message_type", ["CRITICAL", "RECOVERY"]),
        (f"ilert://{KEY}", "alertKey", "eventType", ["ALERT", "RESOLVE"]),
        (f"squadcast://{KEY}", "event_id", "status", ["trigger", "resolve"]),
        (f"firehydrant://{KEY}", "idempotency_key", "status", ["OPEN", "CLOSED"]),
        (
            f"https://api.incident.io/v2/alert_events/http/ABC?token={KEY}",
            "deduplication_key",
            "status",
            ["firing", "resolved"],
        ),
        (f"signl4://{KEY}?external_id=x", "X-S4-ExternalID", "X-S4-Status", [None, "resolved"]),
        ("pagertree://int_abcdefghijk", "id", "event_type", ["create", "resolve"]),
        ("jsons://hooks.example/path", "incident_id", "status", ["firing", "resolved"]),
        ("https://hooks.example/path", "incident_id", "status", ["firing", "resolved"]),
    ],
)
def test_incident_id_opens_and_resolves_one_incident(
    sent_requests, url, key_field, status_field, expected_statuses
):
    send_incident(url)
    payloads = [json.loads(request.body) for request in sent_requests]
    assert [payload[key_field] for payload in payloads] == [INCIDENT_ID] * 2
    assert [payload.get(status_field) for payload in payloads] == expected_statuses


@pytest.mark.parametrize("url", ["opsgenie://{}", "opsgenie://{}?region=eu", "jira://{}"])
def test_opsgenie_alert_is_closed_by_alias_after_a_restart(sent_requests, url):
    send_incident(url.format(UUID))
    opening, closing = sent_requests
    assert json.loads(opening.body)["alias"] == INCIDENT_ID
    assert closing.url == f"{opening.url}/{INCIDENT_ID}/close?identifierType=alias"
    assert closing.headers["Authorization"] == opening.headers["Authorization"]


def test_webhook_url_is_used_unchanged(sent_requests):
    url = "https://hooks.example:8443/a%2Fb//c/?user=x&verify=no&sig=a%2Bb%3D"
    send_incident(url)
    assert [request.url for request in sent_requests] == [url, url]
    keys = [request.headers["Idempotency-Key"] for request in sent_requests]
    assert keys == [f"{INCIDENT_ID}-firing", f"{INCIDENT_ID}-resolved"]


@pytest.mark.parametrize(
    "url",
    [
        SLACK,
        f"{SLACK}?format=markdown&blocks=yes",
        DISCORD,
        f"{DISCORD}?format=markdown",
        f"workflows://teams.example/{KEY}/{KEY}",
        TELEGRAM,
        f"{TELEGRAM}?format=markdown",
        f"mmosts://chat.example/{KEY}",
    ],
)
def test_chat_message_has_no_markup_from_the_input(sent_requests, url):
    create_target(url).send_alert(make_markup_alert())
    [request] = sent_requests
    text = join_strings(json.loads(request.body))
    assert "everyone" in text and INCIDENT_ID in text
    assert [markup for markup in FORBIDDEN if markup in text] == []


def test_mail_has_no_markup_or_header_from_the_input(monkeypatch):
    monkeypatch.setattr(smtplib, "SMTP", connect := MagicMock())
    connect.return_value.sendmail.return_value = {}
    url = "mailto://mail.example?from=a@mail.example&to=b@mail.example"
    create_target(url).send_alert(make_markup_alert())
    _, recipients, source = connect.return_value.sendmail.call_args.args
    message = email.message_from_string(source, policy=email.policy.default)
    assert recipients == ["b@mail.example"] and "Bcc" not in message
    text = message["Subject"] + message.get_body().get_content()
    assert message["Subject"].startswith("Break: ") and "everyone" in text
    assert [markup for markup in FORBIDDEN if markup in text] == []


def test_long_items_fit_pagerduty_and_leave_the_counts(sent_requests):
    page = "/" + "x" * 100_000
    alert = make_alert(antecedent=(page,), summary=f"The step {page} → {page} lost 35 clicks.")
    create_target(f"pagerduty://{KEY}@{KEY}").send_alert(alert)
    summary = json.loads(sent_requests[0].body)["payload"]["summary"]
    assert len(summary) <= 1024 and "lost 35 clicks" in summary


def test_ordinary_summary_is_unchanged():
    summary = (
        "The step /check_out/2 → /thanks is failing for browser=safari: 3 of 1,041 expected "
        "clicks since 2026-01-05 13:00 UTC (a rate of 0.3% instead of 85.0%)."
    )
    assert sanitize_text(summary, 700) == summary


def test_targets_are_named_by_service_and_only_on_call_services_skip_old_incidents():
    urls = [SLACK, "https://a.example/", "https://b.example/", SLACK, f"pagerduty://{KEY}@{KEY}"]
    targets = create_targets(NotificationOptions(notify=urls))
    assert [target.name for target in targets] == ["slack", "webhook", "webhook-2", "pagerduty"]
    assert [target.max_age_s for target in targets] == [float("inf")] * 3 + [86_400]
    assert KEY not in repr([targets, NotificationOptions(notify=urls)])
