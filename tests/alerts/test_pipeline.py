"""Breaks and rule changes together, through the pipeline and its interfaces."""

import json
import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from streamminer import Alert, EventMiner
from streamminer.alerts import warm_up_step_monitor
from streamminer.alerts.steps.monitor import StepMonitor
from streamminer.options import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.sources import MemoryDecoder
from streamminer.testing import replay
from streamminer_consumers.cli import main
from tests.alerts.steps.support import (
    DAY,
    HOUR,
    SITE,
    between,
    break_step,
    generate_clicks,
    get_minute,
    merge_clicks,
    summarize_breaks,
    to_events,
)

OPTIONS = {
    "session": "visitor",
    "item": "page",
    "time": "time",
    "segment": ["browser", "country"],
    "session_gap": "10m",
    "window": 2_000,
    "every": 200,
    "alerts": True,
}


class PipelineHarness:
    """Feeds frames to a pipeline that can be replaced by one restored from its state."""

    def __init__(self, *, is_live=False, **options):
        self.is_live, self.records, self.outputs = is_live, {}, []
        self.create_pipeline(OPTIONS | options)

    def create_pipeline(self, options):
        self.options = options
        self.decoder = MemoryDecoder(PipelineOptions(**options))
        properties = self.decoder.layout.get_properties(is_live=self.is_live)
        self.pipeline = Pipeline(PipelineOptions(**options), properties)

    def push_clicks(self, clicks):
        self.outputs += self.pipeline.push_batch(self.decoder.decode_records(to_events(clicks)))
        return self

    def restart_pipeline(self, **options):
        records = self.records | self.pipeline.collect_state_changes()
        self.records = {key: value for key, value in records.items() if value is not None}
        self.create_pipeline(self.options | options)
        self.pipeline.restore_state(self.records)

    def get_alerts(self):
        return [
            alert
            for output in self.outputs
            for alert in ([output] if isinstance(output, Alert) else output.alerts)
        ]


@pytest.fixture(scope="module")
def clicks():
    """Checkout fails in Safari from 05:00 to 07:00. A campaign starts at 06:00."""
    campaign = generate_clicks(
        4 * HOUR, 2, seed=1, site={"/promo": {"/offer": 0.8}}, start=6 * HOUR, entry="/promo"
    )
    shop = break_step(generate_clicks(10 * HOUR), "/cart", "/pay", 300, 420, browser="safari")
    return merge_clicks(shop, campaign)


def test_break_absorbs_its_rule_changes_and_shares_numbers_with_other_changes(clicks):
    opened, campaign, resolved = PipelineHarness().push_clicks(clicks).get_alerts()
    assert summarize_breaks([opened, resolved]) == [
        "weakened /cart >/pay safari",
        "resolved /cart >/pay safari",
    ]
    assert [(alert.severity, alert.incident) for alert in (opened, campaign, resolved)] == [
        ("break", 1),
        ("change", 2),
        ("break", 1),
    ]
    assert opened.incident_id == resolved.incident_id != campaign.incident_id
    assert any(change.support_before and "/pay" in change.consequent for change in resolved.related)
    assert resolved.series and resolved.breakdown[0].value == "safari"
    assert get_minute(campaign.started_at) == pytest.approx(360, abs=20)
    assert 360 < get_minute(campaign.time) < 420
    assert campaign.summary.startswith("The rule /promo → /offer appeared: its support rose")
    for alert in (opened, campaign, resolved):
        assert Alert.from_dict(json.loads(alert.to_json())) == alert


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"group_by": "country", "window": "2h", "every": "20m"},
        {"is_live": True, "watch": "/cart -> /pay"},
    ],
    ids=["count window", "groups", "live"],
)
def test_output_does_not_depend_on_batches_or_restarts(clicks, options, monkeypatch):
    monkeypatch.setattr("streamminer.alerts.monitors.CHUNK_SIZE", 1_500)
    clicks = clicks.remove(between(500, 530))
    expected, actual = PipelineHarness(**options).push_clicks(clicks), PipelineHarness(**options)
    assert {"silence", "weakened", "resolved"} <= {alert.kind for alert in expected.get_alerts()}
    rng = np.random.default_rng(0)
    cuts = np.unique([0, *rng.integers(len(clicks), size=30), len(clicks)]).tolist()
    for start, stop in pairwise(cuts):
        actual.push_clicks(clicks[start:stop])
        if rng.random() < 0.3:
            incidents = actual.pipeline.get_status().incidents
            actual.restart_pipeline()
            assert actual.pipeline.get_status().incidents == incidents
    assert [output.to_json() for output in actual.outputs] == [
        output.to_json() for output in expected.outputs
    ]
    assert actual.get_alerts() == expected.get_alerts()


def test_status_lists_open_incidents_with_current_counts(clicks):
    harness = PipelineHarness().push_clicks(clicks.filter(between(0, 415)))
    opened = harness.get_alerts()
    harness.restart_pipeline()
    step, campaign = harness.pipeline.get_status().incidents
    assert [step.incident_id, campaign.incident_id] == [alert.incident_id for alert in opened]
    assert step.lost_count > 5 * opened[0].lost_count
    assert sum(point.observed_count for point in step.series[:HOUR]) > 0
    assert campaign.observed_count > opened[1].observed_count


def test_restart_with_other_segments_closes_open_breaks(clicks):
    harness = PipelineHarness().push_clicks(clicks.filter(between(0, 330)))
    harness.restart_pipeline(segment="country")
    harness.push_clicks(clicks.filter(between(330, 335))).restart_pipeline()
    opened, closed = harness.push_clicks(clicks.filter(between(335, 340))).get_alerts()
    assert (closed.kind, closed.incident_id) == ("resolved", opened.incident_id)
    assert "other segment fields" in closed.summary
    assert harness.pipeline.get_status().incidents == ()


def test_retired_group_resolves_its_silence():
    first, second = generate_clicks(3 * HOUR), generate_clicks(HOUR, seed=1, start=5 * HOUR)
    clicks = merge_clicks(
        first.with_columns(site=pl.lit("a")), second.with_columns(site=pl.lit("b"))
    )
    alerts = PipelineHarness(group_by="site", max_groups=1).push_clicks(clicks).get_alerts()
    assert [(alert.group, alert.kind) for alert in alerts] == [("a", "silence"), ("a", "resolved")]
    assert "max_groups" in alerts[1].summary


def test_ticks_report_silence_and_late_events_resolve_it():
    clicks, miner = generate_clicks(4 * HOUR), EventMiner(**OPTIONS | {"every": "10m"})
    snapshots = miner.update(to_events(clicks.filter(between(0, 180))))
    for second in range(0, 1_800, 30):
        snapshots += miner.tick(second)
    assert summarize_breaks(a for snapshot in snapshots for a in snapshot.alerts) == ["silence"]
    miner = pickle.loads(pickle.dumps(miner))
    snapshots += miner.update(to_events(clicks.filter(between(180, 240)))) + miner.finish()
    assert miner.tally.late_events > 0
    silence, resolved = (alert for snapshot in snapshots for alert in snapshot.alerts)
    assert (resolved.kind, resolved.incident_id) == ("resolved", silence.incident_id)
    assert resolved.lost_count < 0.2 * resolved.expected_count


def test_daily_change_is_reported_once():
    site = SITE | {"/promo": {"/offer": 0.8}}
    campaigns = [
        generate_clicks(
            6 * HOUR, 0.6, seed=day + 1, site=site, start=day * DAY + 14 * HOUR, entry="/promo"
        )
        for day in range(4)
    ]
    other = generate_clicks(
        6 * HOUR, 0.6, seed=9, site=site, start=4 * DAY + 3 * HOUR, entry="/promo"
    )
    clicks = merge_clicks(generate_clicks(4 * DAY + 8 * HOUR, 4), *campaigns, other)
    alerts = PipelineHarness(window="6h", every="30m").push_clicks(clicks).get_alerts()
    assert [(get_minute(alert.time) // DAY, alert.kind, alert.incident) for alert in alerts] == [
        (0, "appeared", 1),
        (0, "resolved", 1),
        (4, "appeared", 2),
    ]


def test_summary_names_the_support_if_the_confidence_rose():
    rng = np.random.default_rng(0)
    baskets = [
        ["a", "b"][: 1 + (rng.random() < confidence)] if rng.random() < support else ["c"]
        for support, confidence in [(0.2, 0.55)] * 6_000 + [(0.005, 0.8)] * 3_000
    ]
    options = {"items": "items", "window": 2_000, "every": 1_000, "min_support": "2%"}
    alert = replay([{"items": row} for row in baskets], antecedent="a", **options).alerts[0]
    assert (alert.kind, alert.time, alert.started_at) == ("vanished", None, None)
    assert alert.summary.startswith("The rule a → b vanished: its support fell from 1")
    assert alert.observed_count < 10 < 80 < alert.expected_count


@pytest.mark.parametrize("source", ["file", "standard input"])
def test_replay_command_writes_the_same_alerts_as_the_library(
    clicks, source, tmp_path, monkeypatch
):
    log_path, alerts_path = tmp_path / "clicks.jsonl", tmp_path / "alerts.jsonl"
    to_events(clicks).write_ndjson(log_path)
    arguments = [
        f"--{name.replace('_', '-')}={value}"
        for name, values in (OPTIONS | {"alerts": alerts_path}).items()
        for value in (values if isinstance(values, list) else [values])
    ]
    with log_path.open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert main(["replay", str(log_path) if source == "file" else "-", *arguments]) == 0
    expected = replay(to_events(clicks), **OPTIONS).alerts
    assert len(expected) == 3
    assert alerts_path.read_text().splitlines() == [alert.to_json() for alert in expected]


def test_category_prefixes_and_item_lists_form_steps(clicks):
    events = to_events(clicks).with_columns(pages=pl.concat_list("page"), area=pl.lit("shop"))
    options = OPTIONS | {"item": None, "items": "pages", "category": "area"}
    alert = replay(events, **options).assert_alert(severity="break")
    assert (alert.antecedent, alert.consequent) == (("shop//cart",), ("shop//pay",))


def test_warm_up_opens_and_localises_an_incident(monkeypatch):
    alerts, add_events = [], StepMonitor.add_events
    monkeypatch.setattr(
        StepMonitor, "add_events", lambda *arguments: alerts.extend(add_events(*arguments))
    )
    warm_up_step_monitor()
    assert summarize_breaks(alerts) == ["weakened a >b 1"]


def test_alert_pickled_by_release_0_2_0_gets_default_fields():
    alert = Alert.__new__(Alert)
    fields = {"antecedent": ("a",), "consequent": ("b",), "before": 0.9, "after": 0.1}
    alert.__setstate__({"kind": "vanished", "p_value": 0.0, "sequence": 3, **fields})
    assert (alert.severity, alert.to_dict()["segment"]) == ("change", {})
    assert str(alert) == "a → b vanished: confidence 0.90 to 0.10"
    assert alert in {alert}


def test_on_alert_gets_a_break_before_any_snapshot_and_may_raise(caplog):
    alerts = []

    def record_and_raise(alert):
        alerts.append(alert)
        raise ConnectionError

    miner = EventMiner(session="visitor", item="page", time="time", on_alert=record_and_raise)
    clicks = break_step(generate_clicks(3 * HOUR), "/cart", "/pay", 120, 180)
    assert miner.update(to_events(clicks)) == []
    assert [(alert.kind, alert.consequent) for alert in alerts] == [("weakened", ("/pay",))]
    assert "on_alert failed" in caplog.text
    [snapshot] = pickle.loads(pickle.dumps(miner)).finish()
    assert (snapshot.transactions, list(snapshot.alerts)) == (clicks["visitor"].n_unique(), alerts)
