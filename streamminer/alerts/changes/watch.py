"""Per-transaction drift detection for one watched rule, with ADWIN (Bifet and Gavaldà, 2007)."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.alerts.changes.bitmap_cache import BitmapCache, VerticalBlock
from streamminer.alerts.changes.bitmaps import join_sides
from streamminer.alerts.changes.evidence import RuleCounts, RuleItems, compute_p_value
from streamminer.alerts.changes.history import BlockHistory
from streamminer.core.arrays import (
    BoolArray,
    Int64Array,
    RaggedArray,
    StringArray,
    compute_offsets,
    ensure_capacity,
)
from streamminer.core.state import (
    StateEntries,
    iter_segments,
    pack_frame,
    pack_json,
    select_prefix,
    unpack_frame,
    unpack_json,
)

MAX_OUTCOMES = 2**15
"""At this number of outcomes, the detector is rebuilt from the later half."""


class SteadyPeriod(NamedTuple):
    """A range of the stream in which the rule's confidence was constant."""

    start: int
    """The stream position of its first transaction."""
    counts: RuleCounts


class RuleWatch:
    """Feeds ADWIN one outcome per transaction with the antecedent: whether it has the consequent.

    The outcomes are retained, to locate a detected change and to rebuild the detector exactly
    after a restart.
    """

    def __init__(self, sides: RuleItems, history: BlockHistory, false_alarms: float) -> None:
        self.sides, self._history, self._false_alarms = sides, history, false_alarms
        self._names = StringArray.from_strings([*sides[0], *sides[1]])
        self._closed_periods: list[SteadyPeriod] = []  # The baseline, then any later periods.
        self._dropped_count = self._size = 0
        self._positions: Int64Array = np.zeros(0, np.int64)  # Of each outcome in the stream.
        self._outcomes: BoolArray = np.zeros(0, np.bool_)
        self._restart_detector(history.seen_count)

    def get_side_ids(self) -> tuple[RaggedArray, RaggedArray]:
        """Return the antecedent and the consequent, each as one row of item ids."""
        ids = np.split(self._history.vocabulary.intern_names(self._names), [len(self.sides[0])])
        antecedent, consequent = (RaggedArray(np.array([0, len(side)]), side) for side in ids)
        return antecedent, consequent

    def observe_block(self, block: VerticalBlock) -> tuple[bool, bool]:
        """Process `block`, the history's latest transactions. Return whether each side occurs."""
        rule = join_sides(*self.get_side_ids())
        ((_, _, bitmaps),) = BitmapCache([block]).iter_bitmaps(rule)
        covers = bitmaps.compute_covers(rule)[0].view(np.uint8)
        bits = np.unpackbits(covers, 1, block.size, "little")
        antecedent, consequent, joint = bits.view(np.bool_)
        indices = np.flatnonzero(antecedent)
        outcomes, positions = joint[indices], indices + (self._history.seen_count - block.size)
        while len(positions):
            count, has_drifted = self._detect_drift(outcomes[: MAX_OUTCOMES - self._size])
            self._store_outcomes(positions[:count], outcomes[:count])
            positions, outcomes = positions[count:], outcomes[count:]
            if has_drifted:
                self._split_period()
            elif self._size == MAX_OUTCOMES:
                self._restart_detector(int(self._positions[MAX_OUTCOMES // 2]))
        return bool(antecedent.any()), bool(consequent.any())

    def get_current_period(self) -> SteadyPeriod:
        """Return the period since the last change."""
        hits, start = int(np.count_nonzero(self._outcomes[: self._size])), self._period_start
        return SteadyPeriod(start, RuleCounts(hits, self._size, self._history.seen_count - start))

    def iter_changes(self, min_change: float) -> Iterator[tuple[SteadyPeriod, SteadyPeriod, float]]:
        """Yield the periods around, and the p-value of, each change since the previous call.

        A change below `min_change` does not replace the baseline, so a slow drift accumulates.
        """
        if not self._closed_periods:
            return
        baseline, *periods = *self._closed_periods, self.get_current_period()
        for period in periods:
            p_value = compute_p_value(baseline.counts, period.counts, False)
            change = abs(period.counts.compute_rate(False) - baseline.counts.compute_rate(False))
            if (
                period.counts.antecedent
                and change >= max(min_change, 1e-9)
                and p_value <= self._false_alarms
            ):
                yield baseline, period, p_value
                baseline = period
        self._closed_periods = [] if baseline is periods[-1] else [baseline]

    def discard_before(self, position: int) -> None:
        """Discard the outcomes before stream `position`, whose change is already reported."""
        self._closed_periods = []
        if position > self._period_start:
            self._restart_detector(position)

    def save_state(self) -> StateEntries:
        """Return the state."""
        first = self._dropped_count
        entries: StateEntries = {
            "levels": pack_json([self._period_start, first, self._closed_periods])
        }
        for start, stop in iter_segments(first, first + self._size):
            rows = slice(max(start - first, 0), stop - first)
            entries[f"outcomes/{start:015}-{stop}"] = partial(self._pack_outcomes, rows)
        return entries

    def restore_state(self, entries: Mapping[str, bytes]) -> None:
        """Restore the `entries` of `save_state`, which are empty if the rule was not watched."""
        period_start, dropped_count, periods = (
            unpack_json(entries["levels"]) if entries else (self._history.seen_count, 0, [])
        )
        for frame in map(unpack_frame, select_prefix("outcomes", entries).values()):
            self._store_outcomes(frame["place"].to_numpy(), frame["outcome"].to_numpy())
        self._restart_detector(period_start)
        self._dropped_count = dropped_count
        self._closed_periods = [SteadyPeriod(start, RuleCounts(*row)) for start, row in periods]

    def _pack_outcomes(self, rows: slice) -> bytes:
        # The column names are part of the stored format.
        return pack_frame(
            pl.DataFrame({"place": self._positions[rows], "outcome": self._outcomes[rows]})
        )

    def _detect_drift(self, outcomes: BoolArray) -> tuple[int, bool]:
        """Feed `outcomes` until a drift. Return the number consumed, and whether there was one."""
        detector = self._detector
        for count, outcome in enumerate(outcomes.astype(np.float64).tolist(), 1):
            detector.update(outcome)
            if detector.drift_detected:
                return count, True
        return len(outcomes), False

    def _store_outcomes(self, positions: Int64Array, outcomes: BoolArray) -> None:
        rows = slice(self._size, self._size + len(positions))
        self._size = rows.stop
        self._positions = ensure_capacity(self._positions, self._size)
        self._outcomes = ensure_capacity(self._outcomes, self._size)
        self._positions[rows], self._outcomes[rows] = positions, outcomes

    def _split_period(self) -> None:
        """Close the current period at the split that maximises the two-sample z statistic."""
        hits = compute_offsets(self._outcomes[: self._size])[1:]
        trials = np.arange(1, self._size + 1)
        # A factor that is equal for all splits is omitted.
        excess = np.abs(hits[-1] * trials - hits * self._size)[:-1]
        split = int((excess / np.sqrt(trials * (self._size - trials))[:-1]).argmax()) + 1
        position = int(self._positions[split])
        counts = RuleCounts(int(hits[split - 1]), split, position - self._period_start)
        self._closed_periods.append(SteadyPeriod(self._period_start, counts))
        self._restart_detector(position)

    def _restart_detector(self, position: int) -> None:
        """Start a period at stream `position`, with a new detector fed the outcomes since then."""
        from river.drift import ADWIN  # Deferred: the import takes half a second.

        count = int(self._positions[: self._size].searchsorted(position))
        self._positions, self._outcomes = self._positions[count:], self._outcomes[count:]
        self._period_start = position
        self._dropped_count, self._size = self._dropped_count + count, self._size - count
        self._detector = ADWIN(delta=self._false_alarms, clock=8)
        for outcome in self._outcomes[: self._size].astype(np.float64).tolist():
            self._detector.update(outcome)
