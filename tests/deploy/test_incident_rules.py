"""The alerting rules for incidents and notifications, and Alertmanager's routes."""

import subprocess

import pytest

from streamminer_consumers.monitoring.incidents import MAX_INCIDENTS_PER_SEVERITY
from tests.dependencies import require_program
from tests.deploy.test_deploy import DEPLOY, run_rule_test

LABELS = {"incident_id": "x", "kind": "weakened", "step": "/a → /b", "segment": "browser=safari"}
INCIDENT = ",".join(f'{name}="{value}"' for name, value in LABELS.items())
BREAK, CHANGE = (f'incident_open{{severity="{s}",{INCIDENT},' for s in ("break", "change"))
LEADING, LAG, DELAY = 'phase{phase="leading",', "lag_records{", "watermark_delay_seconds{"
OPEN_BREAKS = 'open_incidents{severity="break",'
PENDING = 'pending_notifications{target="slack",'
DROPPED, FAILED = (f'notifications_total{{outcome="{o}",' for o in ("dropped", "failed"))


def build_series(values_by_prefix):
    """Return two hours of a leader's series. Each key is a name with an unclosed label list."""
    series = {f"streamminer_{k}": v for k, v in ({LEADING: "1x120"} | values_by_prefix).items()}
    return [
        {"series": prefix + 'job="streamminer",instance="a"}', "values": values}
        for prefix, values in (series | {"up{": "1x120"}).items()
    ]


@pytest.mark.parametrize(
    ("alert", "series", "expected_count"),
    [
        pytest.param("Break", {BREAK: "1x120"}, 1, id="open"),
        pytest.param("Break", {CHANGE: "1x120"}, 0, id="change"),
        pytest.param("Break", {BREAK: "1x113 stale"}, 0, id="resolved"),
        pytest.param("Break", {BREAK: "1x100 stale", LEADING: "1x100 0x20"}, 1, id="takeover"),
        pytest.param(
            "Break", {BREAK: "1x110 stale", LEADING: "1x112 0x8"}, 0, id="resolved, then takeover"
        ),
        pytest.param(
            "Break",
            {BREAK: "1x100 stale", LEADING: "1x100 0x5 1x15"},
            0,
            id="resolved by the new leader",
        ),
        pytest.param(
            "Break", {BREAK: "1x120", DELAY: "600000x120", LAG: "9x120"}, 0, id="backfill"
        ),
        pytest.param(
            "Break", {BREAK: "1x120", DELAY: "600000x120", LAG: "0x120"}, 1, id="caught up"
        ),
        ("TooManyBreaks", {OPEN_BREAKS: f"{MAX_INCIDENTS_PER_SEVERITY}x120"}, 0),
        ("TooManyBreaks", {OPEN_BREAKS: f"{MAX_INCIDENTS_PER_SEVERITY + 1}x120"}, 1),
        ("NotificationsStuck", {PENDING: "0x100 1x20"}, 1),
        ("NotificationsStuck", {PENDING: "0x113 1x7"}, 0),
        ("NotificationsDropped", {DROPPED: "0x100 2x20"}, 1),
        ("NotificationsDropped", {DROPPED: "_x100 2x20"}, 1),
        ("NotificationsDropped", {DROPPED: "2x120", FAILED: "0+1x120"}, 0),
    ],
)
def test_alert_fires_only_when_expected(tmp_path, alert, series, expected_count):
    query = f'count(ALERTS{{alertname="Streamminer{alert}",alertstate="firing"}}) or vector(0)'
    expected = [{"labels": "{}", "value": expected_count}]
    cases = [{"expr": query, "eval_time": "115m", "exp_samples": expected}]
    test = {"interval": "1m", "input_series": build_series(series), "promql_expr_test": cases}
    run_rule_test(tmp_path, test)


def test_break_alert_names_the_step_the_segment_and_the_loss(tmp_path):
    series = {BREAK + 'group="eu",': "1x9", 'incident_lost_clicks{incident_id="x",': "35x9"}
    expected = {
        "exp_labels": LABELS | {"job": "streamminer", "group": "eu", "severity": "page"},
        "exp_annotations": {
            "summary": "Break: /a → /b for browser=safari in group eu",
            "description": "35 clicks lost so far.",
        },
    }
    cases = [{"alertname": "StreamminerBreak", "eval_time": "5m", "exp_alerts": [expected]}]
    test = {"interval": "1m", "input_series": build_series(series), "alert_rule_test": cases}
    run_rule_test(tmp_path, test)


@pytest.mark.parametrize(
    ("label", "expected_receiver"),
    [
        ("alertname=StreamminerBreak", "on-call"),
        ("severity=page", "on-call"),
        ("severity=ticket", "tickets"),
    ],
)
def test_alertmanager_routes_by_severity(label, expected_receiver):
    config = f"--config.file={DEPLOY / 'alertmanager/alertmanager.yml'}"
    command = [require_program("amtool"), "config", "routes", "test", config, label]
    assert subprocess.check_output(command, text=True).strip() == expected_receiver
