"""One open incident: its counts, its recovery test and its stored form."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from streamminer.alerts.steps.counters import Counters
from streamminer.alerts.steps.evidence import compute_log_likelihood_ratio
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE_ROW,
    BLOCK,
    HISTORY_HOURS,
    HOUR,
    MAX_AGE,
    NONE,
)
from streamminer.core.arrays import FloatArray

_RECOVERY_THRESHOLD = 11.0
_SETTLED_LENGTH = 30
"""Buckets that are about to leave the ring are summed in periods of this length."""


class Period(NamedTuple):
    """The totals of the buckets from `start` to the next period."""

    start: int
    trials: float
    successes: float


@dataclass(kw_only=True)
class Incident:
    """For a silence, `row` is `NONE`, the trials are the expected clicks, and `rate` is 1."""

    number: int
    identifier: str
    row: int
    segment: int
    start: int
    opened_at: int
    rate: float
    """The step's baseline rate, frozen at the start."""
    level: float
    """A silence's clicks per bucket at its start."""
    traffic_ratio: float = 0.0
    """A silent segment's clicks per click of the other visitors, or 0 if those are too few."""
    p_value: float
    detour: str | None = None
    settled_until: int
    periods: list[Period] = field(default_factory=list)
    related: list[tuple[str | None, str | None]] = field(default_factory=list)

    def read_ring(self, counters: Counters, length: int) -> tuple[FloatArray, FloatArray]:
        """Return the trials and successes of the latest `length` buckets, latest first."""
        if self.row != NONE:
            return counters.read_trials(self.row, length)
        clicks = counters.read_clicks(self.segment, length)
        if self.traffic_ratio:
            return self.traffic_ratio * (
                counters.read_clicks(ALL_VISITORS, length) - clicks
            ), clicks
        # The traffic follows the course of the day before the start, if that is known.
        hours = (
            np.append(np.arange(counters.now - 1, counters.now - 1 - length, -1), self.start)
            // HOUR
        )
        hours = hours[-1] - 24 + (hours - hours[-1]) % 24
        history = counters.state.history[hours % HISTORY_HOURS, ANY_PAGE_ROW]
        levels = history["count"] / np.maximum(history["block_count"] * BLOCK, 1)
        if levels[-1] == 0:
            return np.full(length, self.level), clicks
        return self.level * np.where(history["block_count"] > 0, levels / levels[-1], 1)[
            :-1
        ].astype(float), clicks

    def read_periods(self, counters: Counters) -> tuple[FloatArray, FloatArray]:
        """Return the trials and successes since the start: of buckets, then of settled periods."""
        trials, successes = self.read_ring(counters, counters.now - self.settled_until)
        if not self.periods:
            return trials, successes
        _, settled_trials, settled_successes = np.array(self.periods[::-1]).T
        return np.append(trials, settled_trials), np.append(successes, settled_successes)

    def get_period_start(self, counters: Counters, age: int) -> int:
        """Return the first bucket of element `age` of `read_periods`."""
        length = counters.now - self.settled_until
        return counters.now - 1 - age if age < length else self.periods[length - age - 1].start

    def settle_periods(self, counters: Counters) -> None:
        """Sum the oldest buckets before they leave the ring."""
        if counters.now - self.settled_until >= MAX_AGE:
            counts = self.read_ring(counters, counters.now - self.settled_until)
            sums = (float(column[-_SETTLED_LENGTH:].sum()) for column in counts)
            self.periods.append(Period(self.settled_until, *sums))
            self.settled_until += _SETTLED_LENGTH

    def find_recovery(self, counters: Counters, trials: FloatArray, successes: FloatArray) -> int:
        """Return how many of the latest periods are proved to be normal again, or 0."""
        trial_sums, success_sums = trials.cumsum(), successes.cumsum()
        if self.row == NONE:
            return self._find_traffic_recovery(counters, trial_sums, success_sums)
        # The latest cohorts' completions may be early, which is no evidence of a recovery.
        success_sums = np.minimum(success_sums, self.rate * trial_sums)
        is_normal = success_sums >= np.maximum(0.8 * self.rate * trial_sums, 5)
        if not is_normal.any():
            return 0
        # Each possible end is tested against the fault's own rate before it, and at least a quarter.
        fault_rates = (success_sums[-1] - success_sums) / (trial_sums[-1] - trial_sums + 1)
        fault_rates = np.clip(fault_rates, 0.25 * self.rate, 0.65 * self.rate)
        scores = compute_log_likelihood_ratio(
            trial_sums, success_sums, 0.95 * self.rate, fault_rates
        )
        scores = np.where(is_normal, scores, 0)
        return int(scores.argmax()) + 1 if scores.max() >= _RECOVERY_THRESHOLD else 0

    def _find_traffic_recovery(
        self, counters: Counters, expected: FloatArray, observed: FloatArray
    ) -> int:
        """Traffic has recovered when clicks arrive again, whichever buckets they count in."""
        length = min(counters.now - self.opened_at, HOUR, len(observed))
        late = counters.read_clicks(self.segment, length, "late_clicks").cumsum()
        arrived = np.maximum(observed[:length], late)
        is_normal = arrived >= np.maximum(0.5 * expected[:length], 10)
        if length == HOUR:  # After a long silence the expected level is uncertain.
            earlier_level = (observed[-1] - observed[length - 1]) / max(len(observed) - length, 1)
            is_normal |= (arrived >= 30) & (
                arrived >= 10 * earlier_level * np.arange(1, length + 1)
            )
        return int(is_normal.argmax()) + 1 if is_normal.any() else 0

    def to_stored(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "number": self.number,
            "id": self.identifier,
            "row": self.row,
            "segment": self.segment,
            "start": self.start,
            "opened_at": self.opened_at,
            "rate": self.rate,
            "level": self.level,
            "traffic_ratio": self.traffic_ratio,
            "p_value": self.p_value,
            "detour": self.detour,
            "settled_until": self.settled_until,
            "periods": self.periods,
            "related": self.related,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Return the incident that `to_stored` described."""
        return cls(
            number=stored["number"],
            identifier=stored["id"],
            row=stored["row"],
            segment=stored["segment"],
            start=stored["start"],
            opened_at=stored["opened_at"],
            rate=stored["rate"],
            level=stored["level"],
            traffic_ratio=stored["traffic_ratio"],
            p_value=stored["p_value"],
            detour=stored["detour"],
            settled_until=stored["settled_until"],
            periods=[Period(*period) for period in stored["periods"]],
            related=[(source, target) for source, target in stored["related"]],
        )
