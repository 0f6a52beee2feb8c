"""The published form of an incident's start or end."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, NamedTuple, Self

from streamminer.text import escape_controls, format_iso_time, format_items

KINDS = ("appeared", "vanished", "strengthened", "weakened", "silence", "resolved")
SEVERITIES = ("break", "change")


class SeriesPoint(NamedTuple):
    """The clicks of a break's step or traffic, from the arrivals in the minute from `time`."""

    time: datetime
    expected_count: float
    observed_count: int


class SegmentCounts(NamedTuple):
    """The clicks of a break's step or traffic, for one value of one segment field."""

    field: str
    value: str
    expected_count: float
    observed_count: int


@dataclass(frozen=True, kw_only=True)
class Change:
    """A change in one rule or step.

    Examples
    --------
    >>> print(Change(kind="weakened", antecedent=("cart",), consequent=("pay",),
    ...              before=0.8, after=0.6, p_value=1e-9))
    cart → pay weakened: confidence 0.80 to 0.60
    """

    kind: str
    """One of `KINDS`."""
    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    before: float | None
    """The confidence before the change; None if the antecedent did not occur, or is not known."""
    after: float | None
    """The confidence since the change."""
    p_value: float
    """The probability of such a change in a stationary stream, corrected for multiple tests."""
    support_before: float | None = None
    support_after: float | None = None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create an instance from the `values` that `to_dict` returned. Ignore unknown keys."""
        names = {field.name for field in fields(cls)} & values.keys()
        return cls(**{name: _parse_field(name, values[name]) for name in names})

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "kind": self.kind,
            "antecedent": list(self.antecedent),
            "consequent": list(self.consequent),
            "before": self.before,
            "after": self.after,
            "p_value": self.p_value,
            "support_before": self.support_before,
            "support_after": self.support_after,
        }

    def to_json(self) -> str:
        """Return one line of strict JSON."""
        return json.dumps(self.to_dict(), separators=(",", ":"), ensure_ascii=False)

    def __str__(self) -> str:
        before, after = ("none" if c is None else f"{c:.2f}" for c in (self.before, self.after))
        rule = f"{format_items(self.antecedent)} → {format_items(self.consequent)}"
        text = f"{rule} {self.kind}: confidence {before} to {after}"
        if self.support_before is None or self.support_after is None:
            return text
        return f"{text}, support {self.support_before:.2%} to {self.support_after:.2%}"


@dataclass(frozen=True, kw_only=True)
class Alert(Change):
    """The start or the end of an incident. Each incident has at most these two alerts.

    For a broken step, `antecedent` and `consequent` are its source and target page, and `before`
    and `after` are the fractions of the source's visitors who take it. An empty side is any page.

    Examples
    --------
    >>> line = '''{"sequence": 7, "kind": "silence", "severity": "break", "antecedent": [],
    ...     "consequent": [], "before": null, "after": null, "p_value": 1e-9,
    ...     "segment": {"browser": "safari"}, "expected_count": 90, "observed_count": 2}'''
    >>> alert = Alert.from_dict(json.loads(line))
    >>> alert.segment, alert.lost_count
    ({'browser': 'safari'}, 88)
    """

    sequence: int
    """The `sequence` of the snapshot that it was published with, or else of the next one."""
    group: str | None = None
    """The value of the `group_by` field whose events raised it."""
    time: datetime | None = None
    """The event time of detection. None only if the input has no times."""
    incident: int = 1
    """The incident's number within its group, from 1. A `resolved` alert repeats it."""
    watched: bool = False
    """Whether the `watch` option names the rule."""
    related: tuple[Change, ...] = ()
    """The other rules and steps that changed with it, up to `max_related`."""
    more_related: int = 0
    """The number of changed rules that `related` omits."""
    severity: str = "change"
    """`break` if a step or the traffic has failed, `change` if a rule has shifted."""
    incident_id: str = ""
    """The incident's deduplication key, which is unique across groups and restarts."""
    started_at: datetime | None = None
    """The estimated event time at which the incident began."""
    ended_at: datetime | None = None
    """In a `resolved` alert, the estimated event time at which it ended."""
    segment: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The affected visitors' values of up to two segment fields. Empty for all visitors."""
    expected_count: int = 0
    """The clicks (for a `change`, transactions) that the baseline predicts since `started_at`."""
    observed_count: int = 0
    summary: str = ""
    """One sentence for a person."""
    series: tuple[SeriesPoint, ...] = field(default=(), compare=False, repr=False)
    """A break's clicks by minute, from an hour before it, for at most the last 220 minutes."""
    breakdown: tuple[SegmentCounts, ...] = field(default=(), compare=False, repr=False)
    """A break's clicks by segment value, largest loss first. Like `series`, not in the JSON."""

    @property
    def lost_count(self) -> int:
        """The estimated number of clicks or transactions that the incident has cost."""
        return max(self.expected_count - self.observed_count, 0)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            **({} if self.group is None else {"group": self.group}),
            "sequence": self.sequence,
            "time": self.time and format_iso_time(self.time),
            "incident": self.incident,
            **super().to_dict(),
            "watched": self.watched,
            "related": [change.to_dict() for change in self.related],
            "more_related": self.more_related,
            "severity": self.severity,
            "incident_id": self.incident_id,
            "started_at": self.started_at and format_iso_time(self.started_at),
            "ended_at": self.ended_at and format_iso_time(self.ended_at),
            "segment": dict(self.segment),
            "expected_count": self.expected_count,
            "observed_count": self.observed_count,
            "summary": self.summary,
        }

    def __str__(self) -> str:
        group = "" if self.group is None else f"{escape_controls(self.group)}: "
        return group + (self.summary or super().__str__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        Alert.__init__(self, **state)  # Fields that release 0.2.0 lacked get their defaults.


def _parse_field(name: str, value: Any) -> Any:
    if name == "related":
        return tuple(map(Change.from_dict, value))
    if name in ("time", "started_at", "ended_at"):
        return value and datetime.fromisoformat(value)
    return tuple(value) if isinstance(value, list) else value
