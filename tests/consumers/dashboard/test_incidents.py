from dataclasses import replace

from streamminer.snapshot import SeriesPoint
from streamminer_consumers.dashboard import incidents
from tests.consumers.dashboard.support import (
    make_api,
    make_break,
    make_change,
    make_group_snapshots,
    make_resolution,
    make_shop_snapshots,
    make_status,
)


def test_incident_has_current_figures_and_then_its_totals():
    api = make_api([])
    api.state.publish_alert(make_break(5, after=0.276))
    for minutes in (100, 200, 300):
        api.state.report_status(make_status(incidents=[make_break(minutes, after=0.13)]))
    [incident] = api.get_incidents()["incidents"]
    assert (incident["state"], incident["after"], incident["expected_count"]) == (
        "open",
        0.13,
        3000,
    )
    assert (incident["time"][11:16], incident["updated_at"][11:16]) == ("14:05", "19:00")
    assert incident["series"]["observed_count"] == [10] * 60 + [1] * 300

    api.state.publish_alert(make_resolution(make_break(301, after=0.12)))
    api.state.report_status(make_status())
    [incident] = api.get_incidents()["incidents"]
    fields = [incident[name] for name in ("state", "kind", "before", "after", "latest_confidence")]
    assert fields == ["resolved", "weakened", 0.9, 0.12, 0.88]
    assert api.get_status()["open_incidents"] == {"breaks": 0, "regressions": 0, "changes": 0}


def test_restored_incidents_are_open_until_the_status_omits_them():
    api = make_api([])
    restored = [make_change(1, kind="appeared"), make_break(), make_change(2)]
    api.state.report_status(make_status(incidents=restored, is_restored=True))
    status = api.get_status()
    assert status["open_incidents"] == {"breaks": 1, "regressions": 1, "changes": 1}
    assert (status["resumed"], status["alerts"]) == (True, 0)
    api.state.report_status(make_status(incidents=restored[:1]))
    states = [(entry["severity"], entry["state"]) for entry in api.get_incidents()["incidents"]]
    assert states == [("break", "closed"), ("change", "open"), ("change", "closed")]


def test_alert_that_is_committed_after_the_status_keeps_the_newer_figures():
    api = make_api([])
    api.state.report_status(make_status(incidents=[make_break(9)]))
    api.state.publish_alert(make_break(5))
    [incident] = api.get_incidents()["incidents"]
    assert (incident["time"][11:16], incident["expected_count"]) == ("14:05", 90)


def test_open_change_has_the_confidence_of_the_latest_snapshot():
    api = make_api(make_shop_snapshots(9, 4, 2))
    api.state.publish_alert(make_change(2, after=0.4))
    [incident] = api.get_incidents()["incidents"]
    assert (incident["after"], incident["latest_confidence"]) == (0.4, 0.2)


def test_sparse_series_is_summed_over_several_minutes():
    points = [SeriesPoint(point.time, 2.5, n % 3) for n, point in enumerate(make_break().series)]
    api = make_api([])
    api.state.publish_alert(make_break(series=tuple(points)))
    series = api.get_incidents()["incidents"][0]["series"]
    assert (series["minutes"], set(series["expected_count"])) == (5, {12.5})
    assert series["observed_count"] == [sum(n % 3 for n in range(m, m + 5)) for m in range(61)]
    assert series["time"][-1] == "2026-01-05T14:04:00Z"


def test_default_group_is_one_with_an_open_break():
    api = make_api(make_group_snapshots({"north": 9, "south": 1}))
    api.state.publish_alert(make_break(group="south"))
    assert api.get_status()["snapshot"]["group"] == "south"
    assert [summary["open_breaks"] for summary in api.get_groups()["groups"]] == [0, 1]


def test_eviction_spares_open_incidents_and_prefers_breaks(monkeypatch):
    monkeypatch.setattr(incidents, "MAX_CLOSED_INCIDENTS", 3)
    api = make_api([])
    api.state.publish_alert(make_change(1))
    api.state.publish_alert(make_resolution(make_break()))
    for sequence in range(2, 10):
        api.state.publish_alert(replace(make_change(sequence), kind="resolved"))
    identifiers = [entry["incident_id"] for entry in api.get_incidents()["incidents"]]
    assert identifiers == ["break-None", "change-None-1", "change-None-9", "change-None-8"]
