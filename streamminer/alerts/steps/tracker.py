"""The life cycle of incidents: one is opened per fault, and resolved when the fault ends."""

import math

import numpy as np

from streamminer.alerts.steps import reports
from streamminer.alerts.steps.counters import NEVER, Counters
from streamminer.alerts.steps.diagnosis import diagnose_shortfall
from streamminer.alerts.steps.evidence import estimate_fault_length, score_shortfall
from streamminer.alerts.steps.freezing import (
    forget_baselines,
    freeze_baselines,
    is_related_row,
    reset_evidence,
    rewind_baselines,
)
from streamminer.alerts.steps.incident import Incident, Period
from streamminer.alerts.steps.kernels.baselines import LEARNING_LAG
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    BLOCK,
    DAY,
    HOUR,
    MAIN_STEP_RATE,
    MAX_AGE,
    NONE,
    STEP,
    THRESHOLD,
)
from streamminer.alerts.steps.localisation import localise_fault
from streamminer.core.arrays import Int64Array
from streamminer.core.state import hash_json
from streamminer.snapshot import Alert

MAX_OPEN_INCIDENTS = 50
_MAX_RELATED = 20
_MAX_DURATION, _MAX_SEGMENT_SILENCE = 7 * DAY, DAY
_MIN_MARGIN = 2.0
"""An incident waits for these log odds over other segments, until its score has doubled."""
_STORM_SIZE, _STORM_DURATION = 3, 15
"""After so many incidents in a segment within so many buckets, further ones join the first."""


def _get_check_interval(incident: Incident, now: int) -> int:
    """Return the buckets until the next test for recovery: at most 5, and fewer at first."""
    return min(1 + (now - incident.opened_at) // 30, 5)


class IncidentTracker:
    """Reviews the kernels' scores after a bucket has closed."""

    def __init__(self, counters: Counters, group: str | None) -> None:
        self._counters, self.group = counters, group
        self.incidents: list[Incident] = []
        self.incident_count = 0

    def review_bucket(self) -> list[Alert]:
        """Return the alerts of the incidents that the latest bucket resolved or opened."""
        counters = self._counters
        alerts = [
            alert for incident in self.incidents[:] if (alert := self._resolve_incident(incident))
        ]
        open_count = len(self.incidents)
        if counters.header["has_candidate"]:
            self._review_silences()
            self._review_steps()
        alerts += [
            reports.describe_open_incident(counters, incident, self.group)
            for incident in self.incidents[open_count:]
        ]
        if alerts:
            freeze_baselines(counters, self.incidents)
        intervals = (_get_check_interval(incident, counters.now) for incident in self.incidents)
        counters.header["review_bucket"] = counters.now + min(intervals, default=NEVER)
        return alerts

    def _resolve_incident(self, incident: Incident) -> Alert | None:
        counters = self._counters
        incident.settle_periods(counters)
        trials, successes = incident.read_periods(counters)
        recovered_count = incident.find_recovery(counters, trials, successes)
        duration = counters.now - incident.opened_at
        is_segment_silence = incident.row == NONE and incident.segment != ALL_VISITORS
        is_expired = duration >= (_MAX_SEGMENT_SILENCE if is_segment_silence else _MAX_DURATION)
        if not (recovered_count or is_expired or self._is_segment_gone(incident)):
            return None
        alert = reports.describe_resolved_incident(counters, incident, self.group, recovered_count)
        self.incidents.remove(incident)
        reset_evidence(counters, incident, forget_baseline=not recovered_count and is_expired)
        return alert

    def _is_segment_gone(self, incident: Incident) -> bool:
        """Return whether a broken step's segment has a new value that has been rolled back."""
        counters = self._counters
        if incident.row == NONE or counters.now - incident.opened_at < HOUR:
            return False
        return any(
            counters.state.segments[value]["created_at"] > incident.start - DAY
            and not counters.read_clicks(value, HOUR).any()
            and counters.read_clicks(ALL_VISITORS, HOUR).sum() > 1000
            for value in counters.get_value_segments(incident.segment).values()
        )

    def _review_silences(self) -> None:
        counters, segments = self._counters, self._counters.state.segments
        candidates = np.flatnonzero(segments["score"] >= THRESHOLD).tolist()
        candidates.sort(key=lambda index: (index != ALL_VISITORS, -segments[index]["score"]))
        for segment in candidates:
            record = segments[segment]
            window, level = int(record["window"]), float(record["level"])
            clicks = counters.read_clicks(segment, min(window + 15, MAX_AGE))
            window = int(np.argmax((0.6 * level - clicks).cumsum())) + 1
            start = counters.now - window
            # The test's level is a cautious one, but the report needs an unbiased one.
            level = float(
                np.clip(clicks[window:].sum() / max(len(clicks) - window, 1), level, 1.5 * level)
            )
            # Values of different fields that stop together, such as a browser and its system, are one fault.
            if len(self.incidents) >= MAX_OPEN_INCIDENTS or any(
                incident.row == NONE
                and (
                    incident.segment == ALL_VISITORS
                    or (
                        abs(incident.start - start) <= 10
                        and not counters.are_disjoint(incident.segment, segment)
                    )
                )
                for incident in self.incidents
            ):
                record["valid_from"] = counters.now
                continue
            others = counters.read_clicks(ALL_VISITORS, len(clicks)) - clicks
            others_level = float(others[window:].sum() / max(len(others) - window, 1))
            is_dominant = others_level < 0.25 * level
            if is_dominant and others[:window].mean() > others_level + 0.25 * level:
                record["valid_from"] = counters.now  # Other values have taken over.
                continue
            incident = self._open_incident(NONE, segment, start, record["score"])
            incident.level = level
            incident.traffic_ratio = 0.0 if is_dominant else level / others_level

    def _review_steps(self) -> None:
        rows = self._counters.state.rows
        candidates = np.flatnonzero(rows["score"] >= THRESHOLD)
        # Main steps go first, because the flows that contain them are short for the same reason.
        is_main = (rows["kind"][candidates] == STEP) & (
            rows["reference_rate"][candidates] >= MAIN_STEP_RATE
        )
        candidates = candidates[np.lexsort((-rows["score"][candidates], ~is_main))]
        subjects = rows["subject"][candidates]
        for subject in dict.fromkeys(subjects.tolist()):
            # An earlier subject's review may have reset the scores.
            is_current = (subjects == subject) & (rows["score"][candidates] >= THRESHOLD)
            self._review_subject(candidates[is_current])
        for row in np.flatnonzero(rows["slow_score"] >= THRESHOLD).tolist():
            self._review_slow_step(row)

    def _review_subject(self, candidates: Int64Array) -> None:
        """Open at most one incident for the rows of one step, which are in order of score."""
        counters, rows = self._counters, self._counters.state.rows
        unexplained = (
            int(row) for row in candidates if not self._join_incident(row, rows[row]["window"])
        )
        if (row := next(unexplained, NONE)) == NONE:
            return
        score, length = float(rows[row]["score"]), min(2 * rows[row]["window"] + 5, MAX_AGE - 10)
        length = min(length, counters.now - rows[row]["valid_from"])
        window = estimate_fault_length(
            *counters.read_trials(row, length), rows[row]["reference_rate"]
        )
        siblings = counters.state.children[rows[row]["subject"]]
        siblings = siblings[siblings != NONE]
        diagnosis = diagnose_shortfall(counters, row, window)
        if diagnosis is not None and not diagnosis.is_replacement:
            explained = [
                sibling
                for sibling in siblings.tolist()
                if sibling != row and self._find_cause(sibling, window, THRESHOLD / 2)
            ]
            localisation = localise_fault(counters, row, window, explained)
            if localisation.margin < _MIN_MARGIN and score < 2 * THRESHOLD:
                return
            diagnosis = diagnose_shortfall(counters, localisation.row, window)
        if diagnosis is None:
            muted_until = counters.now + 1 + min(window // 3, BLOCK)
            rows["muted_until"][siblings] = np.maximum(rows["muted_until"][siblings], muted_until)
            return
        if diagnosis.is_replacement:
            forget_baselines(
                counters, (rows["target_key"] == rows[row]["target_key"]) & ~rows["is_frozen"]
            )
            return
        row, segment = diagnosis.row, int(rows[diagnosis.row]["segment"])
        recent = [
            incident
            for incident in self.incidents
            if incident.segment == segment and incident.opened_at > counters.now - _STORM_DURATION
        ]
        if len(recent) >= _STORM_SIZE or len(self.incidents) >= MAX_OPEN_INCIDENTS:
            self._add_related(next(iter(recent), self.incidents[-1]), row)
        elif not self._join_incident(row, window):
            self._open_incident(
                row, segment, counters.now - window, score
            ).detour = diagnosis.detour

    def _review_slow_step(self, row: int) -> None:
        """Open an incident for a watched step whose evidence has accumulated over many hours."""
        record, now = self._counters.state.rows[row], self._counters.now
        if not any(is_related_row(self._counters, incident, row) for incident in self.incidents):
            record["reference_rate"] = record["slow_rate"]
            incident = self._open_incident(
                row, ALL_VISITORS, int(record["slow_start"]), record["slow_score"]
            )
            incident.settled_until = (now - 1) // BLOCK * BLOCK - LEARNING_LAG
            incident.periods = [
                Period(
                    incident.start, float(record["slow_trials"]), float(record["slow_successes"])
                )
            ]
        record["slow_score"] = 0

    def _find_cause(self, row: int, window: int, threshold: float = THRESHOLD) -> Incident | None:
        """Return an open incident that explains the shortfall of `row`, alone or with others."""
        counters, record = self._counters, self._counters.state.rows[row]
        values = counters.get_value_segments(record["segment"]).items()
        causes = [
            incident for incident in self.incidents if is_related_row(counters, incident, row)
        ]
        for incident in causes:
            if counters.get_value_segments(incident.segment).items() <= values:
                return incident
        if not causes:
            return None
        # The row's visitors outside those incidents must prove a fault of their own.
        trials, expected, observed = counters.read_counts(row, window)
        for incident in causes:
            segment = counters.find_intersection(incident.segment, record["segment"])
            overlap = (
                NONE if segment == NONE else counters.state.children[record["subject"], segment]
            )
            if overlap != NONE:
                counts = counters.read_counts(overlap, window)
                trials, expected, observed = (
                    trials - counts.trials,
                    expected - counts.expected,
                    observed - counts.observed,
                )
            else:
                expected -= max(counters.read_counts(incident.row, window).lost, 0)
        rate = min(0.8 * max(expected, 0) / max(trials, 1), 0.8)
        return (
            None
            if score_shortfall(max(trials, 0), max(observed, 0), rate) >= threshold
            else causes[0]
        )

    def _join_incident(self, row: int, window: int) -> bool:
        """Add `row` to the open incident that explains it, and return whether there is one."""
        if (incident := self._find_cause(row, window)) is not None:
            self._add_related(incident, row)
        return incident is not None

    def _add_related(self, incident: Incident, row: int) -> None:
        counters = self._counters
        counters.state.rows[row]["muted_until"] = counters.now + 2 * BLOCK
        step = counters.get_step_names(row)
        is_own = incident.row != NONE and step == counters.get_step_names(incident.row)
        if not is_own and step not in incident.related and len(incident.related) < _MAX_RELATED:
            incident.related.append(step)

    def _open_incident(self, row: int, segment: int, start: int, score: float) -> Incident:
        counters = self._counters
        subject = None if row == NONE else counters.get_step_names(row)
        identity = [self.group, subject, counters.get_segment_names(segment), counters.now]
        self.incident_count += 1
        incident = Incident(
            number=self.incident_count,
            identifier=hash_json(identity)[:20],
            row=row,
            segment=segment,
            start=start,
            opened_at=counters.now,
            rate=1.0 if row == NONE else float(counters.state.rows[row]["reference_rate"]),
            level=0.0,
            p_value=float(f"{min(1.0, int(counters.header['row_count']) * math.exp(-score)):.2g}"),
            settled_until=start,
        )
        self.incidents.append(incident)
        rewind_baselines(counters, incident)
        return incident
