"""Renders the report: a static summary, and the page with a bounded subset of the data."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamminer.snapshot import Rules, Snapshot
from streamminer.text import format_iso_time
from streamminer_consumers.dashboard import flow, table
from streamminer_consumers.dashboard.api import LISTINGS, DashboardApi, Json, summarize_snapshot
from streamminer_consumers.dashboard.history import RuleLocator, Sides, build_axis, build_series
from streamminer_consumers.dashboard.page import build_page
from streamminer_consumers.dashboard.state import MAX_ALERTS, DashboardState
from streamminer_consumers.dashboard.summary import render_summary

MAX_RULES = 1_000
"""The limit for each listing, divided among the groups."""
MAX_GROUPS = 20
_MAX_RULES_PER_INCIDENT = 5  # The incident's own rule, then its first related rules.


def render_report(state: DashboardState) -> str:
    """Return the report's HTML, which states what it omits. Mining may continue meanwhile."""
    api = DashboardApi(state)
    incidents = api.get_incidents(limit=MAX_ALERTS)
    groups = _select_groups(api.get_groups()["groups"], incidents["incidents"])
    names = [summary["group"] for summary in groups] or state.archive.get_groups()[:1]
    windows = [
        _export_window(
            state.archive.get_snapshots(name), incidents["incidents"], MAX_RULES // len(names)
        )
        for name in names
    ]
    report = {
        "written": format_iso_time(datetime.now(UTC), "seconds"),
        "status": api.get_status(names[0] if names else None),
        "groups": groups,
        "incidents": incidents,
        "alerts": api.get_alerts(limit=MAX_ALERTS)["alerts"],
        "windows": windows,
    }
    return build_page(report, render_summary(report)).html


def _select_groups(groups: list[Json], incidents: list[Json]) -> list[Json]:
    """Return `MAX_GROUPS` of `groups`: those of `incidents` in their order, then the largest."""
    ranks = {incident.get("group"): rank for rank, incident in reversed([*enumerate(incidents)])}
    return sorted(groups, key=lambda summary: ranks.get(summary["group"], len(incidents)))[
        :MAX_GROUPS
    ]


def _export_window(snapshots: list[Snapshot], incidents: list[Json], max_rules: int) -> Json:
    latest = snapshots[-1]
    window: Json = {"snapshot": summarize_snapshot(latest), "axis": build_axis(snapshots)}
    for name in sorted(window["snapshot"].keys() & {"findings", "funnels"}):
        window[name] = {name: [element.to_dict() for element in getattr(latest, name)]}
    # The page links to these rules, so it needs their histories.
    linked_rules = [finding["rule"] for finding in window.get("findings", {}).get("findings", ())]
    for incident in reversed(incidents):
        if incident.get("group") == latest.group:
            linked_rules[:0] = [incident, *incident["related"]][:_MAX_RULES_PER_INCIDENT]
    for name in sorted(window["snapshot"].keys() & LISTINGS):
        linked = _list_sides(linked_rules)[: max_rules // 2] if name == "rules" else []
        window[name] = _export_rules(snapshots, name, max_rules, linked)
    paths = latest.paths
    starts = flow.find_start_items(paths) if paths else []
    return window | {"flows": [flow.build_flow(paths, start) for start in starts if paths]}


def _export_rules(
    snapshots: list[Snapshot], name: str, max_rules: int, linked: list[Sides]
) -> Json:
    rules: Rules = getattr(snapshots[-1], name)
    records = table.to_records(_sample_rules(rules, max_rules))
    targets = list(dict.fromkeys(_list_sides(records) + linked))
    locator = RuleLocator(targets)
    by_rule = zip(*(locator.find_points(snapshot, name) for snapshot in snapshots), strict=True)
    histories = [
        {"antecedent": left, "consequent": right, **_round_series(build_series(points))}
        for (left, right), points in zip(targets, by_rule, strict=True)
    ]
    columns = table.list_columns(rules)
    return {"total": len(rules), "columns": columns, "rules": records, "histories": histories}


def _list_sides(rules: list[Json]) -> list[Sides]:
    """Return the distinct sides of those `rules` that have both."""
    sides = ((tuple(rule["antecedent"]), tuple(rule["consequent"])) for rule in rules)
    return list(dict.fromkeys(filter(all, sides)))


def _sample_rules(rules: Rules, max_rules: int) -> Rules:
    """Select `max_rules` rules: half are the top-ranked, and half the shortest of the rest."""
    first, rest = np.split(np.arange(len(rules)), [max_rules // 2])
    shortest = table.sort_rules(rules, rest, "length", max_rules - len(first))
    return rules.take(np.concatenate([first, np.sort(shortest)]))


def _round_series(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Round the measures to four significant digits, and encode booleans as 0 or 1."""
    published = list(map(int, columns.pop("published")))
    measures = {
        name: [value and float(f"{value:.4g}") for value in values]
        for name, values in columns.items()
    }
    return {"published": published, **measures}
