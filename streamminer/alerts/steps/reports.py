"""Turning an incident into an alert: its counts, its summary, and its figures for a dashboard."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from streamminer.alerts.steps.counters import Counters
from streamminer.alerts.steps.incident import Incident
from streamminer.alerts.steps.kernels.layout import ALL_VISITORS, BUCKET_US, HOUR, MAX_AGE, NONE
from streamminer.snapshot import Alert, Change, SegmentCounts, SeriesPoint
from streamminer.text import escape_controls


def describe_open_incident(counters: Counters, incident: Incident, group: str | None) -> Alert:
    """Return the incident with its counts so far."""
    alert = _build_alert(counters, incident, group, 0)
    since = f"since {alert.started_at:%Y-%m-%d %H:%M} UTC"
    counts = f"{alert.observed_count:,} of {alert.expected_count:,} expected clicks {since}"
    visitors = _describe_segment(alert.segment)
    if incident.row == NONE:
        summary = (
            f"Traffic has stopped for {visitors}: {counts}; check the site and the event producers."
        )
    else:
        detour = (
            f", and visitors go to {escape_controls(incident.detour)} instead"
            if incident.detour
            else ""
        )
        summary = (
            f"{_describe_subject(alert)} is failing for {visitors}: {counts} "
            f"(a rate of {alert.after:.1%} instead of {alert.before:.1%}){detour}."
        )
    return replace(alert, summary=summary)


def describe_resolved_incident(
    counters: Counters, incident: Incident, group: str | None, recovered_count: int
) -> Alert:
    """Return the incident's totals before its latest `recovered_count` periods. 0 means expiry."""
    alert = _build_alert(counters, incident, group, recovered_count)
    end = incident.get_period_start(counters, recovered_count - 1)
    subject, visitors = _describe_subject(alert), _describe_segment(alert.segment)
    counts = f"{alert.observed_count:,} of {alert.expected_count:,} expected clicks"
    duration = f"{end - incident.start:,} min"
    summary = (
        f"{subject} has recovered for {visitors} after {duration}, with {counts} in that time."
    )
    after = None
    if not recovered_count:
        summary = (
            f"{subject} has not recovered for {visitors} in {duration}, with {counts}; "
            "the incident is closed, because the change is permanent or the segment is gone."
        )
    elif incident.row != NONE:
        trials, successes = (
            column[:recovered_count].sum() for column in incident.read_periods(counters)
        )
        after = _compute_rate(successes, trials)
    ended_at = _get_bucket_start(end)
    return replace(
        alert,
        kind="resolved",
        ended_at=ended_at,
        before=alert.after,
        after=after,
        summary=summary,
    )


def _build_series(counters: Counters, incident: Incident) -> list[SeriesPoint]:
    """Return the minutes from an hour before the incident's start, as far as the ring has them."""
    length = min(counters.now - incident.start + HOUR, MAX_AGE)
    trials, successes = incident.read_ring(counters, length)
    return [
        SeriesPoint(
            _get_bucket_start(counters.now - 1 - age),
            round(float(trials[age]) * incident.rate, 2),
            int(successes[age]),
        )
        for age in reversed(range(length))
    ]


def _build_breakdown(counters: Counters, incident: Incident) -> list[SegmentCounts]:
    """Return the incident's step or traffic by tracked value, the largest loss first."""
    state, breakdown = counters.state, []
    window = min(counters.now - incident.start, MAX_AGE - HOUR)
    for segment in np.flatnonzero(
        state.segments["is_used"] & (state.segments["field"] != NONE)
    ).tolist():
        if incident.row == NONE:
            clicks = counters.read_clicks(segment, window + 15)
            expected, observed = (
                float(clicks[window:].mean()) * window,
                float(clicks[:window].sum()),
            )
            if segment == incident.segment != ALL_VISITORS:
                expected = float(incident.read_ring(counters, window)[0].sum())
        elif (row := state.children[state.rows[incident.row]["subject"], segment]) != NONE:
            _, expected, observed = counters.read_counts(row, window)
        else:
            continue
        [(field, value)] = counters.get_segment_names(segment).items()
        if expected or observed:
            breakdown.append(SegmentCounts(field, value, round(expected, 2), int(observed)))
    return sorted(
        breakdown, key=lambda counts: (counts.observed_count - counts.expected_count, counts)
    )


def _build_alert(
    counters: Counters, incident: Incident, group: str | None, skipped_count: int
) -> Alert:
    trials, successes = (
        float(column[skipped_count:].sum()) for column in incident.read_periods(counters)
    )
    is_step, rows = incident.row != NONE, counters.state.rows
    source, target = counters.get_step_names(incident.row) if is_step else (None, None)
    return Alert(
        kind="weakened" if is_step else "silence",
        incident=incident.number,
        incident_id=incident.identifier,
        time=_get_bucket_start(counters.now),
        started_at=_get_bucket_start(incident.start),
        severity="break",
        sequence=0,  # `IncidentRegistry` sets it, and replaces `incident`.
        group=group,
        antecedent=() if source is None else (source,),
        consequent=() if target is None else (target,),
        segment=counters.get_segment_names(incident.segment),
        expected_count=round(trials * incident.rate),
        observed_count=round(successes),
        before=round(incident.rate, 4) if is_step else None,
        after=_compute_rate(successes, trials) if is_step else None,
        p_value=incident.p_value,
        watched=is_step and bool(rows[rows[incident.row]["subject"]]["is_watched"]),
        related=_list_related_steps(incident, source),
        series=tuple(_build_series(counters, incident)),
        breakdown=tuple(_build_breakdown(counters, incident)),
    )


def _list_related_steps(incident: Incident, source: str | None) -> tuple[Change, ...]:
    """Return the step to the detour, if there is one, and the steps that the fault lowers."""
    steps = [("weakened", *step) for step in incident.related]
    if incident.detour:
        steps.insert(0, ("strengthened", source, incident.detour))
    return tuple(
        Change(
            kind=kind,
            antecedent=() if step_source is None else (step_source,),
            consequent=() if step_target is None else (step_target,),
            before=None,
            after=None,
            p_value=incident.p_value,
        )
        for kind, step_source, step_target in steps
    )


def _get_bucket_start(bucket: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=bucket * BUCKET_US)


def _compute_rate(successes: float, trials: float) -> float:
    return round(min(float(successes / trials), 1.0), 4) if trials else 0.0


def _describe_subject(alert: Alert) -> str:
    match (
        [escape_controls(page) for page in alert.antecedent],
        [escape_controls(page) for page in alert.consequent],
    ):
        case [source], [target]:
            return f"The step {source} → {target}"
        case [source], []:
            return f"Every step from {source}"
        case [], [target]:
            return f"Every step to {target}"
    return "Traffic"


def _describe_segment(segment: Mapping[str, str]) -> str:
    conditions = (escape_controls(f"{field}={value}") for field, value in segment.items())
    return " and ".join(conditions) or "all visitors"
