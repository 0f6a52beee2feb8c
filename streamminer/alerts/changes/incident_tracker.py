"""Opening, continuing and resolving the rule-change incidents of one window."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streamminer.alerts.changes.evidence import (
    AlertThresholds,
    ChangePoint,
    RuleCounts,
    compute_p_value,
)
from streamminer.alerts.changes.incident import ChangeIncident
from streamminer.alerts.changes.reporter import ChangeReporter
from streamminer.alerts.changes.scan import TESTS_PER_RULE, scan_rules
from streamminer.alerts.changes.tracked_rules import TrackedRules
from streamminer.alerts.changes.watch import RuleWatch
from streamminer.alerts.registry import IncidentRegistry
from streamminer.core.arrays import Int64Array
from streamminer.core.state import StateEntries, pack_json, unpack_json
from streamminer.snapshot import Alert, Snapshot

MAX_INCIDENTS = 100
"""Above this number, the oldest incident is dropped without being resolved."""


class IncidentTracker:
    """Holds a window's incidents. `alerts` collects the alerts since `begin_checkpoint`."""

    def __init__(
        self,
        tracked_rules: TrackedRules,
        registry: IncidentRegistry,
        false_alarms: float,
        settle: int,
        session_gap_us: int,
    ) -> None:
        self.tracked_rules, self._registry = tracked_rules, registry
        self.reporter = ChangeReporter(tracked_rules, registry.group, session_gap_us)
        self.watches: dict[int, RuleWatch] = {}
        """The watches by tracked rule id."""
        self.incidents: list[ChangeIncident] = []
        self.alerts: list[Alert] = []
        self.thresholds = AlertThresholds(0.0, 0.0, 0.0)
        self._alpha, self._settle = false_alarms / TESTS_PER_RULE, settle
        self._snapshot: Snapshot

    def begin_checkpoint(self, snapshot: Snapshot, thresholds: AlertThresholds) -> None:
        """Start the checkpoint of `snapshot`, and evict expired incidents and unused rules."""
        self.alerts, self.thresholds, self._snapshot = [], thresholds, snapshot
        first_block = self.tracked_rules.history.first_block
        self.incidents = [
            incident
            for incident in self.incidents
            if incident.is_open or incident.block >= first_block
        ][-MAX_INCIDENTS:]
        new_ids = self.tracked_rules.sweep_rules(
            [*self.watches, *(rule for incident in self.incidents for rule in incident.rules)]
        )
        if new_ids is not None:
            self.watches = {int(new_ids[rule]): watch for rule, watch in self.watches.items()}
            for incident in self.incidents:
                incident.rules = new_ids[incident.rules].tolist()
        self.reporter.accumulate_totals(self.get_open_incidents())

    def get_open_incidents(self) -> list[ChangeIncident]:
        """Return the unresolved incidents, oldest first."""
        return [incident for incident in self.incidents if incident.is_open]

    def get_leading_rules(self) -> set[int]:
        """Return the ids of the rules that lead open incidents."""
        return {incident.rule for incident in self.get_open_incidents()}

    def open_incident(
        self, leader: ChangePoint, related: Sequence[ChangePoint] = (), more_related: int = 0
    ) -> None:
        """Open an incident for `leader`. `more_related` counts the changes beyond `related`."""
        last_block = self.tracked_rules.history.stop_block - 1
        latest = self.tracked_rules.get_counts(np.array([leader.rule]), last_block, last_block + 1)
        incident = ChangeIncident(
            rules=[change.rule for change in (leader, *related[: leader.rule in self.watches])],
            by_support=leader.by_support,
            baseline=leader.before,
            peak=leader.after,
            block=leader.block,
            sequence=self._snapshot.sequence,
            totals=RuleCounts(*np.subtract(leader.after, np.ravel(latest)).tolist()),
            totals_block=last_block,
        )
        self.incidents.append(incident)
        alert = self.reporter.build_opening_alert(
            incident, [leader, *related], more_related, self.thresholds
        )
        alert = replace(
            alert,
            sequence=self._snapshot.sequence,
            time=self.reporter.get_detection_time(self._snapshot),
            watched=leader.rule in self.watches,
        )
        incident.alert = self._registry.register_change(alert, self._snapshot.seen)
        if incident.alert is not None:
            self.alerts.append(incident.alert)

    def continues_incident(self, change: ChangePoint) -> bool:
        """Apply `change` to the open incidents that its rule leads. Return whether one took it."""
        is_taken = False
        has_vanished = change.by_support and not change.is_increase
        for incident in [i for i in self.get_open_incidents() if i.rule == change.rule]:
            if has_vanished and incident.is_increase and not incident.by_support:
                self._resolve_incident(incident, change)  # The strengthened rule no longer occurs.
                is_taken = True
            else:
                is_taken |= self._resolve_if_recovered(
                    incident, change.before, change.after, change.block
                ) or incident.absorb_change(change, self._snapshot.sequence, self._settle)
        return is_taken

    def resolve_recovered(self) -> None:
        """Resolve the incidents that have ended. Only leaders are tested, at a higher alpha."""
        if not (incidents := self.get_open_incidents()):
            return
        tracked_rules, history = self.tracked_rules, self.tracked_rules.history
        rules, blocks = np.array([(i.rule, i.block) for i in incidents]).T.copy()
        changes = scan_rules(tracked_rules, rules, blocks, self.thresholds, self._alpha)
        change_by_rule = {change.rule: change for change in changes.to_list(1)}
        starts = np.maximum(blocks + 1, history.first_block)
        recent = tracked_rules.get_counts(rules, starts, history.stop_block)
        for incident, counts in zip(incidents, np.transpose(recent).tolist(), strict=True):
            change = change_by_rule.get(incident.rule)
            candidates = [(change.before, change.after, change.block)] if change else []
            candidates.append((incident.peak, RuleCounts(*counts), incident.block))
            if watch := self.watches.get(incident.rule):
                period = watch.get_current_period()
                candidates.append((incident.peak, period.counts, history.find_block(period.start)))
            if any(self._resolve_if_recovered(incident, *candidate) for candidate in candidates):
                self.reset_baselines(np.array([incident.rule]), np.array([incident.block]))

    def reset_baselines(self, rules: Int64Array, blocks: Int64Array) -> None:
        """Restart the baselines of `rules` after `blocks`, so that a change is reported once.

        The block of the change is excluded, because it can contain both rates.
        """
        starts, history = self.tracked_rules.baseline_starts, self.tracked_rules.history
        starts[rules] = blocks + 1
        for rule, watch in self.watches.items():
            if rule in rules:
                watch.discard_before(history.get_block_start(int(starts[rule])))

    def save_state(self) -> StateEntries:
        """Return the incidents, and an immutable entry for each one's opening alert."""
        incidents = list(map(ChangeIncident.to_dict, self.incidents))
        entries: StateEntries = {"incidents": pack_json([self._registry.incident_count, incidents])}
        for alert in (incident.alert for incident in self.incidents if incident.alert):
            entries[f"opened/{alert.incident_id}"] = partial(_pack_alert, alert)
        return entries

    def restore_state(self, entries: Mapping[str, bytes]) -> None:
        """Restore the `entries` of `save_state`. The tracked rules must be restored first."""
        registry, history = self._registry, self.tracked_rules.history
        registry.incident_count, rows = unpack_json(entries["incidents"])
        self.incidents = [ChangeIncident.from_dict(row, history.stop_block) for row in rows]
        for incident, row in zip(self.incidents, rows, strict=True):
            if incident_id := row.get("incident_id"):
                incident.alert = Alert.from_dict(unpack_json(entries[f"opened/{incident_id}"]))
            elif "number" in row and incident.is_open:  # Release 0.2.0 stored no alert.
                change = ChangePoint(
                    incident.rule,
                    incident.block,
                    incident.by_support,
                    incident.baseline,
                    incident.peak,
                    1.0,
                )
                alert = self.reporter.build_opening_alert(incident, [change], 0, self.thresholds)
                alert = replace(alert, incident=row["number"])
                incident.alert = registry.assign_id(alert, history.seen_count)

    def _resolve_if_recovered(
        self, incident: ChangeIncident, before: RuleCounts, after: RuleCounts, block: int
    ) -> bool:
        p_value = incident.test_recovery(before, after, self.thresholds, self._alpha)
        if p_value is None:
            return False
        change = ChangePoint(
            incident.rule, block, incident.by_support, before, after, p_value * TESTS_PER_RULE
        )
        self._resolve_incident(incident, change)
        if incident.has_overshot(after, self.thresholds):
            p_value = compute_p_value(incident.baseline, after, change.by_support) * TESTS_PER_RULE
            self.open_incident(change._replace(before=incident.baseline, p_value=p_value))
        return True

    def _resolve_incident(self, incident: ChangeIncident, recovery: ChangePoint) -> None:
        incident.is_open, incident.block = False, recovery.block
        recovery = recovery._replace(before=incident.peak)
        alert = self.reporter.build_resolved_alert(incident, recovery, self._snapshot)
        alert = replace(alert, watched=incident.rule in self.watches)
        self._registry.register_recovery(alert, is_increase=not incident.is_increase)
        if incident.alert is not None:
            self.alerts.append(alert)
        incident.alert = None


def _pack_alert(alert: Alert) -> bytes:
    return pack_json(alert.to_dict())
