"""The state of one rule-change incident, and the conditions under which it continues or ends."""

from dataclasses import dataclass
from typing import Any, Self

from streamminer.alerts.changes.evidence import (
    AlertThresholds,
    ChangePoint,
    RuleCounts,
    compute_p_value,
)
from streamminer.alerts.changes.scan import is_reportable
from streamminer.snapshot import Alert

_RECOVERY_FRACTION = 2 / 3
"""The fraction of its deviation that a rule must recover before its incident is resolved."""
_ESCALATION_FACTOR, _ESCALATION_GAP_BLOCKS = 2, 5
"""A further change of this multiple of the deviation, after this gap, is a new incident."""


@dataclass(kw_only=True)
class ChangeIncident:
    """A deviation of a leading rule from its baseline."""

    rules: list[int]
    """Tracked rule ids: the leader and, if it is watched, the highest-ranked related rule."""
    by_support: bool
    baseline: RuleCounts
    """The leader's counts before the incident."""
    peak: RuleCounts
    """The leader's counts at its largest deviation."""
    block: int
    """The block of the leader's latest change."""
    sequence: int
    """The snapshot at which that change was detected."""
    is_open: bool = True
    """A resolved incident is retained as long as its block, to explain delayed effects."""
    totals: RuleCounts
    """The leader's counts from the incident's start to the start of `totals_block`."""
    totals_block: int
    alert: Alert | None = None
    """The opening alert, or None if the incident joined a break or recurs daily."""

    @classmethod
    def from_dict(cls, fields: dict[str, Any], stop_block: int) -> Self:
        """Create an incident, without its alert, from the `fields` that `to_dict` returned.

        Release 0.2.0 stored no totals, so they are the peak's counts and those from `stop_block`.
        """
        return cls(
            rules=fields["rules"],
            by_support=fields["by_support"],
            baseline=RuleCounts(*fields["normal"]),
            peak=RuleCounts(*fields["during"]),
            block=fields["block"],
            sequence=fields["sequence"],
            is_open=fields["is_open"],
            totals=RuleCounts(*fields.get("totals", fields["during"])),
            totals_block=fields.get("totals_block", stop_block),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "rules": self.rules,
            "by_support": self.by_support,
            "normal": self.baseline,
            "during": self.peak,
            "block": self.block,
            "sequence": self.sequence,
            "is_open": self.is_open,
            "totals": self.totals,
            "totals_block": self.totals_block,
            "incident_id": self.alert and self.alert.incident_id,
        }

    @property
    def rule(self) -> int:
        """The leader's id."""
        return self.rules[0]

    @property
    def is_increase(self) -> bool:
        """Whether the leader appeared or strengthened."""
        return self._compute_difference(self.baseline, self.peak) > 0

    def test_recovery(
        self, before: RuleCounts, after: RuleCounts, thresholds: AlertThresholds, alpha: float
    ) -> float | None:
        """Return the p-value of the change from `before` to `after` if it ends the incident.

        The change must be significant at `alpha`, and leave no reportable deviation. Overshooting
        the baseline ends a decrease. It ends an increase only if it is itself significant.
        """
        recovered = self._compute_recovery_fraction(self.peak, after)
        if recovered < _RECOVERY_FRACTION or self._compute_recovery_fraction(before, after) <= 0:
            return None
        if self._differs_from_baseline(after, thresholds) and (
            recovered < 1
            or (self.is_increase and compute_p_value(self.baseline, after, self.by_support) > alpha)
        ):
            return None
        p_value = compute_p_value(before, after, self.by_support)
        return p_value if p_value <= alpha else None

    def has_overshot(self, counts: RuleCounts, thresholds: AlertThresholds) -> bool:
        """Return whether an increase has turned into a reportable decrease at `counts`."""
        is_lower = self._compute_difference(self.baseline, counts) < 0
        return self.is_increase and is_lower and self._differs_from_baseline(counts, thresholds)

    def absorb_change(self, change: ChangePoint, sequence: int, settle: int) -> bool:
        """Add a further `change` of the leader. Return False if it is a new incident instead.

        A change towards the baseline always belongs to this incident. Any other does within
        `settle` checkpoints of the previous one, unless it is an escalation.
        """
        same_measure = change.by_support == self.by_support
        is_reversal = same_measure and change.is_increase != self.is_increase
        growth = -self._compute_recovery_fraction(self.peak, change.after) if same_measure else 0
        is_escalation = (
            growth >= _ESCALATION_FACTOR and change.block - self.block > _ESCALATION_GAP_BLOCKS
        )
        if is_escalation or (not is_reversal and sequence - self.sequence > settle):
            return False
        if growth > 0:
            self.peak = change.after
        self.block, self.sequence = change.block, sequence
        return True

    def _compute_difference(self, before: RuleCounts, after: RuleCounts) -> float:
        return after.compute_rate(self.by_support) - before.compute_rate(self.by_support)

    def _compute_recovery_fraction(self, before: RuleCounts, after: RuleCounts) -> float:
        """Return the change as a fraction of the distance from the peak to the baseline."""
        distance = self._compute_difference(self.peak, self.baseline)
        return self._compute_difference(before, after) / distance

    def _differs_from_baseline(self, counts: RuleCounts, thresholds: AlertThresholds) -> bool:
        before, after = (value.compute_rate(self.by_support) for value in (self.baseline, counts))
        return is_reportable(before, after, self.by_support, thresholds)
