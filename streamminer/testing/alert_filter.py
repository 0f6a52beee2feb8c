"""The conditions by which an assertion selects alerts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamminer.errors import OptionError, format_suggestion
from streamminer.options import parse_rule
from streamminer.snapshot import KINDS, SEVERITIES, Alert, Change


def parse_rule_text(rule: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the antecedent and the consequent of `rule`, or raise `OptionError`."""
    try:
        return parse_rule(rule)
    except ValueError as error:
        raise OptionError(f"rule {error}, got {rule!r}") from None


@dataclass(frozen=True)
class AlertFilter:
    """The parameters of `Replay.assert_alert`. None matches everything."""

    rule: str | None
    kind: str | None
    severity: str | None
    segment: Mapping[str, str] | None

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("kind", self.kind, KINDS),
            ("severity", self.severity, SEVERITIES),
        ):
            if value not in (None, *choices):
                suggestion = format_suggestion(str(value), choices)
                raise OptionError(f"{name} must be one of {choices}, got {value!r}.{suggestion}")
        if not isinstance(self.segment, Mapping | None):
            raise OptionError(
                f"segment must be a dict such as {{'browser': 'safari'}}, got {self.segment!r}"
            )

    @property
    def items(self) -> tuple[str, ...]:
        """The items of `rule`."""
        return () if self.rule is None else sum(parse_rule_text(self.rule), ())

    @property
    def severities(self) -> Sequence[str]:
        """The severities of the alerts that can match."""
        if self.severity is not None:
            return [self.severity]
        return ["break"] if self.segment or self.kind == "silence" else SEVERITIES

    def select_alerts(
        self, alerts: Sequence[Alert], open_incidents: Sequence[Alert]
    ) -> list[Alert]:
        """Return the matching `alerts`.

        A rule change that joined a break after its opening alert counts as related to that alert.
        """
        latest = {alert.incident_id: alert for alert in (*alerts, *open_incidents)}
        return [
            alert
            for alert in alerts
            if self.severity in (None, alert.severity)
            and self._matches_segment(alert.segment)
            and any(
                map(
                    self._matches_change,
                    [alert]
                    if alert.kind == "resolved"
                    else [alert, *alert.related, *latest[alert.incident_id].related],
                )
            )
        ]

    def __str__(self) -> str:
        return " ".join(
            filter(
                None,
                [
                    self.kind,
                    "alert",
                    self.severity and f"of severity {self.severity}",
                    "fired",
                    self.rule and f"for {self.rule}",
                    None if self.segment is None else f"in segment {dict(self.segment)}",
                ],
            )
        )

    def _matches_segment(self, segment: Mapping[str, str]) -> bool:
        """Return whether `segment` has every value of the filter's. `{}` matches only itself."""
        if not self.segment:
            return self.segment is None or not segment
        return all(segment.get(field) == str(value) for field, value in self.segment.items())

    def _matches_change(self, change: Change) -> bool:
        if self.kind not in (None, change.kind):
            return False
        if self.rule is None:
            return True
        antecedent, consequent = parse_rule_text(self.rule)
        # One empty side stands for every page. Two are a silence, which has no rule.
        return (change.antecedent, change.consequent) in (
            (antecedent, consequent),
            ((), consequent),
            (antecedent, ()),
        )
