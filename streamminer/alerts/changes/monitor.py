"""The rule-change alerts of one window."""

from collections.abc import Mapping, Sequence

from streamminer.alerts.changes.bitmap_cache import VerticalBlock
from streamminer.alerts.changes.classifier import ChangeClassifier
from streamminer.alerts.changes.evidence import AlertThresholds
from streamminer.alerts.changes.history import BlockHistory
from streamminer.alerts.changes.incident_tracker import IncidentTracker
from streamminer.alerts.changes.tracked_rules import TrackedRules
from streamminer.alerts.changes.unmatched_watches import UnmatchedWatches
from streamminer.alerts.changes.watch import RuleWatch
from streamminer.alerts.registry import IncidentRegistry
from streamminer.core.arrays import Int64Array
from streamminer.core.baskets import Baskets
from streamminer.core.state import StateEntries, add_prefix, hash_json, select_prefix
from streamminer.options import PipelineOptions, parse_rule, to_fraction
from streamminer.snapshot import Alert, Snapshot

_MIN_BASELINE_BLOCKS = 8
"""Until the window is full, rules are tested only once the history has this many blocks."""


class RuleChangeMonitor:
    """Detects changes in a window's rules. Its alerts do not depend on the batch sizes."""

    def __init__(
        self,
        options: PipelineOptions,
        registry: IncidentRegistry,
        session_gap_us: int = 0,
        *,
        uses_times: bool = True,
        unmatched_watches: UnmatchedWatches | None = None,
    ) -> None:
        self._uses_times, self._unmatched_watches = uses_times, unmatched_watches
        self.tested_checkpoint_count = 0
        """The checkpoints in this process at which a rule was tested."""
        self._open_alerts: list[Alert] | None = None  # Cached until the next checkpoint.
        self._min_confidence = float(to_fraction(options.min_confidence))
        self._min_change = float(to_fraction(options.min_change))
        self._false_alarms = float(to_fraction(options.false_alarms))
        self._max_related = options.max_related
        self._history = BlockHistory()
        self._tracked_rules = TrackedRules(self._history)
        self._tracker = IncidentTracker(
            self._tracked_rules, registry, self._false_alarms, options.settle, session_gap_us
        )
        self._watch_by_digest = {
            hash_json(sides): RuleWatch(sides, self._history, self._false_alarms)
            for sides in sorted(set(map(parse_rule, options.watch)))
        }

    def observe_baskets(self, baskets: Baskets, times_us: Int64Array | None) -> None:
        """Record `baskets`, whose times are `times_us`, as they enter the window."""
        transactions = self._history.add_baskets(baskets, times_us if self._uses_times else None)
        if self._watch_by_digest:
            block = VerticalBlock.from_transactions(transactions)
            watches = self._watch_by_digest.values()
            matches = {watch.sides: watch.observe_block(block) for watch in watches}
            if self._unmatched_watches is not None:
                self._unmatched_watches.record_matches(matches, block.size)

    def review_snapshot(self, snapshot: Snapshot) -> Sequence[Alert]:
        """Return the alerts for `snapshot`. Must be called once for each published snapshot."""
        tracked_rules, tracker = self._tracked_rules, self._tracker
        is_filling = snapshot.transactions == snapshot.seen
        if not self._history.close_block(snapshot.transactions, is_filling=is_filling):
            return ()
        self._open_alerts = None
        tracked_rules.count_last_block()
        tracked_rules.track_rules(snapshot.rules)
        tracker.watches = {
            int(tracked_rules.add_rules(*watch.get_side_ids())[0]): watch
            for watch in self._watch_by_digest.values()
        }
        min_support = snapshot.min_count / max(snapshot.transactions, 1)
        tracker.begin_checkpoint(
            snapshot, AlertThresholds(min_support, self._min_confidence, self._min_change)
        )
        classifier = ChangeClassifier(tracker, self._false_alarms, self._max_related)
        classifier.process_watches()
        tracker.resolve_recovered()
        if not is_filling or self._history.stop_block >= _MIN_BASELINE_BLOCKS:
            classifier.detect_changes()
            has_baseline = len(self._history.vertical_blocks) > 1
            self.tested_checkpoint_count += has_baseline and tracked_rules.size > 0
        return tracker.alerts

    def get_open_alerts(self) -> list[Alert]:
        """Return the opening alert of each open incident, with its counts at the last checkpoint."""
        if self._open_alerts is None:
            incidents = self._tracker.get_open_incidents()
            self._open_alerts = self._tracker.reporter.build_open_alerts(incidents)
        return self._open_alerts

    def save_state(self) -> StateEntries:
        """Return the state."""
        entries: StateEntries = {
            **self._tracker.save_state(),
            **add_prefix("history", self._history.save_state()),
            **add_prefix("rules", self._tracked_rules.save_state()),
        }
        for digest, watch in self._watch_by_digest.items():
            entries |= add_prefix(f"watch/{digest}", watch.save_state())
        return entries

    def restore_state(self, entries: Mapping[str, bytes]) -> None:
        """Restore the `entries` of `save_state`, which are empty if alerts were off."""
        if not entries:
            return
        self._history.restore_state(select_prefix("history", entries))
        self._tracked_rules.restore_state(select_prefix("rules", entries))
        self._tracker.restore_state(entries)
        self._open_alerts = None
        for digest, watch in self._watch_by_digest.items():
            watch.restore_state(select_prefix(f"watch/{digest}", entries))
