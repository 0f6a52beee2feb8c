"""Assigning the rule changes of one checkpoint to existing or new incidents."""

from functools import cached_property

import numpy as np

from streamminer.alerts.changes.causes import find_explained, rank_change_points
from streamminer.alerts.changes.evidence import ChangePoint
from streamminer.alerts.changes.incident_tracker import IncidentTracker
from streamminer.alerts.changes.scan import TESTS_PER_RULE, ChangePoints, scan_all_rules
from streamminer.core.arrays import BoolArray

MAX_NEW_INCIDENTS = 10
"""The limit per checkpoint. The last incident receives all remaining changes."""
_RELATED_P_VALUE = 1e-4
"""The p-value at which a rule may join or lead an incident that another rule has proved."""
_MAX_LEADER_CANDIDATES = 32


class ChangeClassifier:
    """Attributes each change to an incident of `tracker`, or opens a new incident for it."""

    def __init__(self, tracker: IncidentTracker, false_alarms: float, max_related: int) -> None:
        self._tracker, self._rules = tracker, tracker.tracked_rules
        self._test_count = TESTS_PER_RULE * max(self._rules.size, 1)
        self._alpha, self._max_related = false_alarms / self._test_count, max_related

    def detect_changes(self) -> None:
        """Test every tracked rule, and open an incident for each new cause."""
        changes = scan_all_rules(self._rules, self._tracker.thresholds, self._alpha)
        if changes.size:
            changes = rank_change_points(self._rules, self._drop_known_causes(changes))
        for remaining_count in reversed(range(MAX_NEW_INCIDENTS)):
            if changes.size:
                changes = self._open_next_incident(changes, include_all=not remaining_count)

    def process_watches(self) -> None:
        """Open or continue incidents for the changes that the watched rules' detectors found."""
        for rule, watch in self._tracker.watches.items():
            for before, after, p_value in list(watch.iter_changes(self._tracker.thresholds.change)):
                block = self._rules.history.find_block(after.start)
                change = ChangePoint(rule, block, False, before.counts, after.counts, p_value)
                if not self._tracker.continues_incident(change):
                    self._open_incident(change, self._candidates.take(self._find_members(rule)))
                self._rules.baseline_starts[rule] = block + 1

    def _drop_known_causes(self, changes: ChangePoints) -> ChangePoints:
        """Return those of `changes` that belong to no existing incident."""
        tracker, is_known = self._tracker, np.zeros(changes.size, np.bool_)
        is_leader = np.isin(changes.rules, list(tracker.get_leading_rules()))
        if is_leader.any():
            leader_changes = changes.take(is_leader).to_list(self._test_count)
            is_known[is_leader] = list(map(tracker.continues_incident, leader_changes))
        # A watched rule always gets its own alert.
        is_ordinary = ~is_leader & ~np.isin(changes.rules, list(tracker.watches))
        if tracker.incidents and is_ordinary.any():
            is_known[is_ordinary] = self._are_delayed_effects(changes.take(is_ordinary))
        tracker.reset_baselines(changes.rules[is_known], changes.split[is_known])
        return changes.take(~is_known)

    def _are_delayed_effects(self, changes: ChangePoints) -> BoolArray:
        """Return whether each change is a late-detected effect of an incident's start or end."""
        rows = [
            (rule, incident.block, incident.is_open)
            for incident in self._tracker.incidents
            for rule in incident.rules
        ]
        leaders, blocks, is_open = np.array(rows).T.copy()
        mask = (is_open > 0) | (changes.start[:, None] <= blocks)
        return np.asarray(find_explained(self._rules, changes, leaders, mask, blocks + 1).any(1))

    def _open_next_incident(self, changes: ChangePoints, *, include_all: bool) -> ChangePoints:
        """Open an incident for the first of the ranked `changes`, and return those outside it."""
        candidates, trigger = self._candidates, changes.take(slice(1))
        is_member = self._find_members(int(trigger.rules[0]))
        leader = self._choose_leader(trigger, candidates.take(is_member))
        if leader.rules[0] != trigger.rules[0]:
            is_member |= self._find_members(int(leader.rules[0]))
        if include_all:
            is_member |= np.isin(candidates.rules, changes.rules)
        members = candidates.take(is_member)
        p_value = float(members.p_values.min(initial=trigger.p_values[0])) * self._test_count
        self._open_incident(leader.to_list(1)[0]._replace(p_value=p_value), members)
        for change in (trigger, leader):
            self._tracker.reset_baselines(change.rules, change.split)
        return changes.take(self._rules.baseline_starts[changes.rules] <= changes.start)

    def _choose_leader(self, trigger: ChangePoints, members: ChangePoints) -> ChangePoints:
        """Return the watched, or else the highest-ranked, of `members` that explains `trigger`."""
        (rule,), tracker = trigger.rules, self._tracker
        if rule in tracker.watches:
            return trigger
        eligible = members.take(~np.isin(members.rules, list(tracker.get_leading_rules() - {rule})))
        order = np.argsort(~np.isin(eligible.rules, list(tracker.watches)), kind="stable")
        preferred = order[np.cumsum(eligible.rules[order] == rule) == 0][:_MAX_LEADER_CANDIDATES]
        if len(preferred):
            preferred = preferred[
                find_explained(self._rules, trigger, eligible.rules[preferred])[0]
            ]
        return eligible.take(preferred[:1]) if len(preferred) else trigger

    def _open_incident(self, leader: ChangePoint, members: ChangePoints) -> None:
        others = members.take(members.rules != leader.rule)
        related = others.take(slice(self._max_related)).to_list(self._test_count)
        self._tracker.open_incident(leader, related, others.size - len(related))
        unwatched = ~np.isin(others.rules, list(self._tracker.watches))
        self._tracker.reset_baselines(others.rules[unwatched], others.split[unwatched])

    @cached_property
    def _candidates(self) -> ChangePoints:
        """The changes that are significant enough to join an incident, ranked as leaders."""
        alpha = max(_RELATED_P_VALUE, self._alpha)
        changes = scan_all_rules(self._rules, self._tracker.thresholds, alpha)
        return rank_change_points(self._rules, changes)

    def _find_members(self, leader: int) -> BoolArray:
        """Return a mask of the candidates that `leader` explains and no incident has taken."""
        candidates = self._candidates
        is_free = self._rules.baseline_starts[candidates.rules] <= candidates.start
        return find_explained(self._rules, candidates, np.array([leader]), is_free[:, None])[:, 0]
