"""The JSON API's responses. They do not depend on HTTP, so the report is built from them too."""

from collections.abc import Sequence
from typing import Any

from streamminer.errors import InputError
from streamminer.snapshot import Rules, Snapshot, to_csv
from streamminer.text import format_iso_time
from streamminer_consumers.dashboard import flow, table
from streamminer_consumers.dashboard.history import (
    HistoryPoint,
    RuleLocator,
    Sides,
    build_axis,
    build_series,
)
from streamminer_consumers.dashboard.search import search_rules
from streamminer_consumers.dashboard.state import DashboardState

Json = dict[str, Any]

LISTINGS = ("rules", "next_steps")
MAX_COMPARED_GROUPS = 20
MAX_DETAILED_INCIDENTS = 20
_MAX_CACHED_HISTORIES = 8
_MAX_PINNED_SNAPSHOTS = 3
_OPTION_BY_FIELD = {"next_steps": "paths", "funnels": "funnel"}


class NotFoundError(InputError):
    """A request names a path, a group or a result that does not exist."""


class DashboardApi:
    """Read-only queries on a `DashboardState`. Calls must not overlap, since they share caches.

    `group` defaults to the first group with an open break, or else to the first that published.
    `sequence` selects an earlier snapshot than the latest.
    """

    def __init__(self, state: DashboardState) -> None:
        self.state = state
        self._history_cache: dict[tuple[str | None, str, Sides], dict[int, HistoryPoint]] = {}
        # The snapshots that live and paused pages display must outlast the archive's downsampling.
        self._live_pins: dict[tuple[str | None, int], Snapshot] = {}
        self._paused_pins: dict[tuple[str | None, int], Snapshot] = {}

    def get_status(self, group: str | None = None, sequence: int | None = None) -> Json:
        """Return the stream's progress, and a summary of a snapshot, which is then pinned."""
        state, options = self.state, self.state.options
        phase, groups = state.phase, state.archive.get_groups()
        snapshot = self.get_snapshot(group, sequence) if groups or sequence else None
        if snapshot:
            pins = self._live_pins if sequence is None else self._paused_pins
            _store_bounded(
                pins, (snapshot.group, snapshot.sequence), snapshot, _MAX_PINNED_SNAPSHOTS
            )
        return {
            "title": state.title,
            "state": phase,
            "health": state.get_health(),
            "started_at": format_iso_time(state.started_at),
            "resumed": state.is_resumed,
            "window": options.window,
            "rules": options.rules,
            "rank_by": options.rank_by,
            "groups": len(groups) - (None in groups),
            "alerts": state.alert_count,
            "revision": state.incidents.revision,
            "open_incidents": state.incidents.count_open_incidents(),
            "snapshot": snapshot and summarize_snapshot(snapshot),
            **state.progress.to_dict(),
        }

    def get_groups(self) -> Json:
        """Return a summary of each group's latest snapshot, by descending transaction count."""
        breaks = self.state.incidents.count_open_breaks_by_group()
        summaries = [
            summarize_snapshot(snapshot) | {"open_breaks": breaks[snapshot.group]}
            for snapshot in self._get_latest_by_size()
        ]
        return {"groups": summaries}

    def get_snapshot(self, group: str | None = None, sequence: int | None = None) -> Snapshot:
        """Return a snapshot of `group`."""
        archive = self.state.archive
        if not (groups := archive.get_groups()):
            raise NotFoundError("there is no snapshot yet")
        if group is None:
            broken_groups = self.state.incidents.count_open_breaks_by_group()
            group = next((name for name in broken_groups if name in groups), groups[0])
        elif group not in groups:
            raise NotFoundError(f"there is no snapshot of the group {group!r}")
        if sequence is None:
            return archive.get_latest(group)
        archived = {
            (group, snapshot.sequence): snapshot for snapshot in archive.get_snapshots(group)
        }
        if snapshot := (self._live_pins | self._paused_pins | archived).get((group, sequence)):
            return snapshot
        raise NotFoundError(f"the server does not hold the snapshot with sequence {sequence}")

    def get_rules(
        self,
        group: str | None = None,
        listing: str = "rules",
        search: str = "",
        sort: str = "rank",
        order: str | None = None,
        offset: int = 0,
        limit: int = 100,
        sequence: int | None = None,
    ) -> Json:
        """Return a page of the rules that match `search`."""
        snapshot = self.get_snapshot(group, sequence)
        rules: Rules = _get_field(snapshot, listing)
        matches = search_rules(rules, search)
        indices = table.sort_rules(rules, matches, sort, offset + limit, order)
        return {
            "sequence": snapshot.sequence,
            "total": len(rules),
            "matches": len(matches),
            "columns": table.list_columns(rules),
            "rules": table.to_records(rules.take(indices[offset:])),
        }

    def export_rules(
        self,
        group: str | None = None,
        listing: str = "rules",
        search: str = "",
        sort: str = "rank",
        order: str | None = None,
        sequence: int | None = None,
    ) -> str:
        """Return all the rules that match `search` as CSV. Excel needs the BOM to read UTF-8."""
        rules: Rules = _get_field(self.get_snapshot(group, sequence), listing)
        indices = table.sort_rules(rules, search_rules(rules, search), sort, len(rules), order)
        return "\ufeff" + to_csv(rules.take(indices).to_polars())

    def get_history(
        self,
        antecedent: Sequence[str] = (),
        consequent: Sequence[str] = (),
        group: str | None = None,
        listing: str = "rules",
        sequence: int | None = None,
    ) -> Json:
        """Return a rule's measures in each archived snapshot. Points are cached between calls."""
        sides, last = (
            _get_sides(antecedent, consequent, listing),
            self.get_snapshot(group, sequence),
        )
        _get_field(last, listing)
        snapshots, key = self.state.archive.get_snapshots_until(last), (last.group, listing, sides)
        cached, locator = self._history_cache.get(key, {}), RuleLocator([sides])
        points = {
            snapshot.sequence: cached.get(snapshot.sequence)
            or locator.find_points(snapshot, listing)[0]
            for snapshot in snapshots
        }
        _store_bounded(self._history_cache, key, points, _MAX_CACHED_HISTORIES)
        return build_axis(snapshots) | build_series(list(points.values()))

    def get_comparison(
        self, antecedent: Sequence[str] = (), consequent: Sequence[str] = (), listing: str = "rules"
    ) -> Json:
        """Return a rule's measures in the latest snapshot of each of the largest groups."""
        locator = RuleLocator([_get_sides(antecedent, consequent, listing)])
        _get_field(self.get_snapshot(), listing)
        rows = [
            snapshot.get_header() | locator.find_points(snapshot, listing)[0]._asdict()
            for snapshot in self._get_latest_by_size()[:MAX_COMPARED_GROUPS]
        ]
        return {"groups": rows}

    def get_paths(
        self, group: str | None = None, start: str | None = None, sequence: int | None = None
    ) -> Json:
        """Return the most frequent paths from the item `start`, by default from the top item."""
        return flow.build_flow(_get_field(self.get_snapshot(group, sequence), "paths"), start)

    def get_findings(self, group: str | None = None, sequence: int | None = None) -> Json:
        """Return a snapshot's findings."""
        findings = _get_field(self.get_snapshot(group, sequence), "findings")
        return {"findings": [finding.to_dict() for finding in findings]}

    def get_funnels(self, group: str | None = None, sequence: int | None = None) -> Json:
        """Return a snapshot's funnels."""
        funnels = _get_field(self.get_snapshot(group, sequence), "funnels")
        return {"funnels": [funnel.to_dict() for funnel in funnels]}

    def get_alerts(self, group: str | None = None, limit: int = 100) -> Json:
        """Return the latest `limit` alerts of `group`, or of all groups, newest first."""
        alerts = [alert for alert in self.state.alerts.copy() if group in (None, alert.group)]
        return {"alerts": [alert.to_dict() for alert in alerts[::-1][:limit]]}

    def get_incidents(self, group: str | None = None, limit: int = 100) -> Json:
        """Return the first `limit` incidents of `group`, or of all groups, open breaks first."""
        incidents = self.state.incidents.get_incidents()
        incidents = [incident for incident in incidents if group in (None, incident.latest.group)]
        records = [
            incident.to_dict(with_details=index < MAX_DETAILED_INCIDENTS)
            for index, incident in enumerate(incidents[:limit])
        ]
        self._add_latest_confidences(records[:MAX_DETAILED_INCIDENTS])
        return {"total": len(incidents), "incidents": records}

    def _add_latest_confidences(self, incidents: list[Json]) -> None:
        """Give each open rule change among `incidents` its confidence in the latest snapshot."""
        archive = self.state.archive
        changes = [i for i in incidents if (i["severity"], i["state"]) == ("change", "open")]
        for group in {change.get("group") for change in changes} & set(archive.get_groups()):
            members = [change for change in changes if change.get("group") == group]
            locator = RuleLocator(
                [(tuple(c["antecedent"]), tuple(c["consequent"])) for c in members]
            )
            points = locator.find_points(archive.get_latest(group), "rules")
            for change, point in zip(members, points, strict=True):
                change["latest_confidence"] = point.confidence

    def _get_latest_by_size(self) -> list[Snapshot]:
        archive = self.state.archive
        latest = [archive.get_latest(group) for group in archive.get_groups() if group is not None]
        return sorted(latest, key=lambda snapshot: (-snapshot.transactions, snapshot.group))


def summarize_snapshot(snapshot: Snapshot) -> Json:
    """Return the scalar fields of `snapshot`, and the lengths of its lists."""
    lengths = {name: len(values) for name, values in snapshot.get_sequences().items()}
    return snapshot.get_header() | lengths


def _get_field(snapshot: Snapshot, name: str) -> Any:
    if (value := getattr(snapshot, name)) is None:
        raise NotFoundError(f"{name} are mined only with --{_OPTION_BY_FIELD.get(name, name)}")
    return value


def _get_sides(antecedent: Sequence[str], consequent: Sequence[str], listing: str) -> Sides:
    if not (antecedent and consequent):
        raise InputError("antecedent and consequent are required, once for each item")
    left = antecedent if listing == "next_steps" else sorted(set(antecedent))
    return tuple(left), tuple(sorted(set(consequent)))


def _store_bounded[K, V](cache: dict[K, V], key: K, value: V, max_size: int) -> None:
    """Store `value` as the newest entry of `cache`, and evict the oldest beyond `max_size`."""
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > max_size:
        del cache[next(iter(cache))]
