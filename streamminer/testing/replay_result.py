"""The result of a replay, and the assertions on it."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from streamminer.core import RecordCounts, Rejection
from streamminer.core.patterns import Thresholds
from streamminer.errors import OptionError, format_suggestion
from streamminer.options import PipelineOptions, Ratio, to_fraction
from streamminer.pipeline import Pipeline, WindowMiner
from streamminer.snapshot import Alert, Funnel, Rule, Snapshot
from streamminer.snapshot import Path as PublishedPath
from streamminer.testing import golden, sequences
from streamminer.testing.alert_filter import AlertFilter, parse_rule_text
from streamminer.testing.log_contents import LogContents
from streamminer.testing.rule_checks import count_itemsets, list_violations

_THRESHOLD_NAMES = ("min_support", "min_count", "min_confidence", "min_lift")


@dataclass(frozen=True, repr=False)
class Replay:
    """The result of `replay`. A rule is written as `"cart -> pay"` or `"cart, login -> pay"`."""

    snapshots: Sequence[Snapshot]
    rejected: Sequence[Rejection]
    _pipeline: Pipeline
    _options: PipelineOptions
    _contents: LogContents
    directory: Path = Path()
    """The base directory of golden files' paths."""

    @property
    def last(self) -> Snapshot:
        """The final snapshot."""
        return self.snapshots[-1]

    @property
    def alerts(self) -> list[Alert]:
        """Every alert, in order."""
        return [alert for snapshot in self.snapshots for alert in snapshot.alerts]

    @property
    def tally(self) -> RecordCounts:
        """The numbers of used, filtered and rejected records."""
        return self._pipeline.tally

    def __repr__(self) -> str:
        return f"<Replay: {len(self.snapshots):,} snapshots and {len(self.alerts):,} alerts>"

    def assert_rule(self, rule: str, *, group: str | None = None, **thresholds: Any) -> Rule:
        """Assert that `rule` meets the thresholds in the final window of `group`, and return it.

        It need not be among the published, minimal rules. `thresholds` can override
        `min_support`, `min_count`, `min_confidence` and `min_lift`.
        """
        __tracebackhide__ = True
        measured, violations = self._evaluate_rule(rule, group, thresholds)
        if violations:
            raise AssertionError(f"{rule} does not hold: {'; '.join(violations)}")
        return measured

    def assert_no_rule(self, rule: str, *, group: str | None = None, **thresholds: Any) -> None:
        """Assert that `rule` misses a threshold. The parameters are those of `assert_rule`.

        It also fails if the final window is empty, or none of the rule's items occurs in the log.
        """
        __tracebackhide__ = True
        measured, violations = self._evaluate_rule(rule, group, thresholds)
        if not violations:
            raise AssertionError(f"the rule holds: {measured}")
        if not measured.transactions:
            raise AssertionError(f"nothing was evaluated: the final window is empty; {self.tally}")
        if reason := self._describe_unknown_items(measured.antecedent + measured.consequent):
            raise AssertionError(reason)

    def assert_funnel(
        self,
        funnel: str,
        *,
        min_conversion: Ratio = 0,
        min_step_conversion: Ratio = 0,
        min_count: int = 1,
        segment: Mapping[str, str] | None = None,
        group: str | None = None,
    ) -> Funnel:
        """Assert that transactions of the final window complete `funnel`, and return its counts.

        Parameters
        ----------
        funnel
            Item patterns such as `"/product/* -> /cart -> /pay"`. It need not be a `funnel` option.
        min_conversion
            The minimum fraction of those at the first step that reach the last.
        min_step_conversion
            The minimum fraction of those at any step that reach the next.
        min_count
            The minimum number of transactions that reach the last step.
        segment
            Values by field, such as `{"device": "phone"}`, that the transactions must have. This
            requires the options `segment` and `funnel`.
        group
            The value of `group_by`.
        """
        __tracebackhide__ = True
        measured = sequences.count_funnel(self._get_miner(group), funnel, segment or {})
        limits = min_count, min_conversion, min_step_conversion
        if violations := list(sequences.iter_violations(measured, *limits)):
            raise AssertionError(
                f"{funnel} does not hold: {'; '.join(violations)}. It is {measured}"
            )
        return measured

    def assert_path(
        self,
        path: str,
        *,
        min_count: int = 1,
        min_support: Ratio = 0,
        min_confidence: Ratio = 0,
        group: str | None = None,
    ) -> PublishedPath:
        """Assert that transactions of the final window have the consecutive items of `path`.

        `path` is written as `"/cart -> /checkout"`. It must be in `min_count` transactions and in
        the fraction `min_support` of all. `min_confidence` applies to its last step.
        """
        __tracebackhide__ = True
        miner = self._get_miner(group)
        prefixes, total = sequences.count_path_prefixes(miner, path), miner.schedule.size
        min_count = max(min_count, math.ceil(to_fraction(min_support) * total))
        last_step = Funnel(prefixes.steps[-2:], prefixes.counts[-2:])
        violations = [*sequences.iter_violations(prefixes, min_count, 0, 0)]
        violations += sequences.iter_violations(last_step, 0, min_confidence, 0)
        if violations:
            raise AssertionError(f"{path} does not hold: {'; '.join(violations)}. It is {prefixes}")
        return PublishedPath(
            prefixes.steps, prefixes.counts[-1], prefixes.counts[-1] / max(total, 1)
        )

    def assert_alert(
        self,
        rule: str | None = None,
        *,
        kind: str | None = None,
        severity: str | None = None,
        segment: Mapping[str, str] | None = None,
    ) -> Alert:
        """Assert that a matching alert fired, and return the first one.

        Parameters
        ----------
        rule
            The alert's leading rule or step, or a related one.
        kind
            The kind of that rule's change, such as `weakened` or `silence`.
        severity
            `break` or `change`.
        segment
            Values that the alert's segment must have, such as `{"browser": "safari"}`. An empty
            dict selects the alerts for all visitors.

        Raises
        ------
        AssertionError
            If no alert matches.
        OptionError
            If a parameter is invalid.
        """
        __tracebackhide__ = True
        alert_filter = AlertFilter(rule, kind, severity, segment)
        if alerts := self._find_alerts(alert_filter):
            return alerts[0]
        if reason := self._describe_untested(alert_filter):
            raise AssertionError(f"no {alert_filter}: {reason}")
        if not self.alerts:
            raise AssertionError(
                f"no {alert_filter}: there was none in {len(self.snapshots):,} snapshots"
            )
        raise AssertionError(f"no {alert_filter}. These did:{_format_alerts(self.alerts)}")

    def assert_no_alert(
        self,
        rule: str | None = None,
        *,
        kind: str | None = None,
        severity: str | None = None,
        segment: Mapping[str, str] | None = None,
    ) -> None:
        """Assert that no alert matches. The parameters are those of `assert_alert`.

        It also fails if no such alert could have fired: nothing was tested against a baseline, or
        the log has none of the items of `rule`, or lacks a value of `segment`.
        """
        __tracebackhide__ = True
        alert_filter = AlertFilter(rule, kind, severity, segment)
        if alerts := self._find_alerts(alert_filter):
            raise AssertionError(f"these alerts fired:{_format_alerts(alerts)}")
        if reason := self._describe_untested(alert_filter):
            raise AssertionError(reason)

    def assert_golden(self, path: str | os.PathLike[str]) -> None:
        """Assert that the output equals the file at `path`, which `--streamminer-update` writes."""
        __tracebackhide__ = True
        golden.compare_golden(
            self.snapshots, self.directory / path, to_fraction(self._options.min_lift)
        )

    def _get_miner(self, group: str | None) -> WindowMiner:
        if group not in (miners := self._pipeline.miners):
            raise OptionError(f"group must be one of {list(miners)!r:.200}, got {group!r}")
        return miners[group]

    def _find_alerts(self, alert_filter: AlertFilter) -> list[Alert]:
        return alert_filter.select_alerts(self.alerts, self._pipeline.get_status().incidents)

    def _describe_untested(self, alert_filter: AlertFilter) -> str | None:
        """Return why no alert could match `alert_filter`, or None if one could."""
        if not self._options.has_alerts:
            return "nothing was evaluated: the option alerts is off"
        if reason := self._describe_unknown_items(alert_filter.items):
            return reason
        if reason := self._contents.describe_unknown_segment(alert_filter.segment or {}):
            return reason
        coverage = self._pipeline.get_alert_coverage()
        reasons = {
            "break": "no step had enough clicks for a baseline"
            if self._contents.has_timed_sessions
            else "breaks need the options session and time",
            "change": "no rule was tested: that needs a published rule, and two checkpoints "
            "with a full window or eight without",
        }
        counts = {"break": coverage.step_minutes, "change": coverage.rule_checkpoints}
        if any(counts[severity] for severity in alert_filter.severities):
            return None
        detail = "; ".join(reasons[severity] for severity in alert_filter.severities)
        return f"nothing was evaluated in {self.tally.used:,} records: {detail}"

    def _describe_unknown_items(self, items: Sequence[str]) -> str | None:
        """Return a message if `items` is not empty and none of them occurs in the log."""
        if not items or self._contents.items.intersection(items):
            return None
        # Ancestors and bins are derived from the log's items, so only the miners know them.
        names = (snapshot.itemsets.names.strings for snapshot in self.snapshots)
        known_items = self._contents.items.union(*names)
        if known_items.intersection(items) or any(
            any(count_itemsets(miner, [[item] for item in items]))
            for miner in self._pipeline.miners.values()
        ):
            return None
        suggestions = "".join(format_suggestion(item, sorted(known_items)) for item in items)
        return f"none of the items {list(items)} occurs in the log.{suggestions}"

    def _evaluate_rule(
        self, rule: str, group: str | None, overrides: dict[str, Any]
    ) -> tuple[Rule, list[str]]:
        """Return `rule` with its counts in the final window, and the thresholds that it misses."""
        if unknown := [name for name in overrides if name not in _THRESHOLD_NAMES]:
            raise OptionError(
                f"a threshold must be one of {_THRESHOLD_NAMES}, got {unknown[0]!r}."
                + format_suggestion(unknown[0], _THRESHOLD_NAMES)
            )
        antecedent, consequent = parse_rule_text(rule)
        miner, items = self._get_miner(group), sorted(antecedent + consequent)
        counts = count_itemsets(miner, [items, antecedent, consequent, *([i] for i in items)])
        measured = Rule(
            antecedent, consequent, counts[0], counts[1], counts[2], miner.schedule.size
        )
        if 0 in counts[3:]:
            item = items[counts[3:].index(0)]
            known_items = miner.latest.itemsets.names.strings if miner.latest else []
            return measured, [
                f"{item!r} is in no transaction.{format_suggestion(item, known_items)}"
            ]
        options = self._options
        if overrides.keys() & {"min_support", "min_count"}:
            options = replace(options, min_support=None, min_count=None)
        elif options.min_support == "auto" and miner.latest is not None:
            options = replace(options, min_count=miner.latest.min_count)
        return measured, list_violations(
            measured, Thresholds.from_options(replace(options, **overrides))
        )


def _format_alerts(alerts: Sequence[Alert]) -> str:
    lines = "".join(f"\n  snapshot {alert.sequence}: {alert}" for alert in alerts[:10])
    return lines + f"\n  and {len(alerts) - 10:,} more" * (len(alerts) > 10)
