"""Choosing the segment of a broken step, with the scores of `rank_segments`.

Rows exist for segments of up to two fields. So each field, and each pair of fields, partitions the
step's visitors, with a remainder for untracked values. The best segment of any partition is chosen.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from streamminer.alerts.segment_scores import TrialCounts, score_segments
from streamminer.alerts.steps.counters import Counters, Counts
from streamminer.alerts.steps.evidence import score_shortfall
from streamminer.alerts.steps.kernels.layout import ALL_VISITORS, NONE

_FIELD_PENALTY = 1.0
_MIN_SCORE_RATIO = 0.5
"""A segment is eligible if it has this fraction of the strongest segment's evidence."""
_DOMINANT_SHARE, _MIN_DOMINANT_MARGIN = 0.8, 4.0
_BASELINE_TRIALS = 300.0
_REMAINDER = -1

_Values = tuple[tuple[int, int], ...]
"""A segment as its fields, ascending, each with the segment of its value."""


class Localisation(NamedTuple):
    """The row of the most probable segment, and its log odds against the next one."""

    row: int
    margin: float


def localise_fault(
    counters: Counters, row: int, window: int, excluded: Collection[int]
) -> Localisation:
    """Choose among the segments of the step of `row`, except for the rows in `excluded`."""
    state = counters.state
    children = state.children[state.rows[row]["subject"]]
    rows: dict[_Values, int] = {}
    for segment in np.flatnonzero(children != NONE).tolist():
        child = int(children[segment])
        if child == row or segment == ALL_VISITORS or state.rows[child]["is_testable"]:
            rows[tuple(counters.get_value_segments(segment).items())] = child
    counts = {values: counters.read_counts(child, window) for values, child in rows.items()}
    evidence = {
        values: float(
            score_shortfall(totals.trials, totals.observed, totals.expected / totals.trials)
        )
        for values, totals in counts.items()
        if totals.trials > 0 and rows[values] not in excluded
    }
    min_evidence = _MIN_SCORE_RATIO * max(evidence.values(), default=0)
    eligible = [values for values in evidence if evidence[values] >= min_evidence]

    scores: dict[_Values, float] = {}
    for fields in sorted({tuple(field for field, _ in values) for values in eligible} - {()}):
        for values, score in _score_partition(fields, counts).items():
            if values in eligible:
                score -= _FIELD_PENALTY * len(values)
                scores[values] = max(score, scores.get(values, -np.inf))
    ranking = sorted(scores, key=lambda values: (-scores[values], len(values), values))
    if not ranking:
        return Localisation(rows[()] if eligible == [()] else row, np.inf)
    best = ranking[0]
    # A value that nearly all visitors have, such as the current release, needs clear evidence.
    for values in ranking:
        if (
            set(values) < set(best)
            and counts[best].trials >= _DOMINANT_SHARE * counts[values].trials
            and scores[ranking[0]] - scores[values] < _MIN_DOMINANT_MARGIN
        ):
            best = values
    # A segment with nearly the same visitors is no alternative that more data could rule out.
    rivals = (
        rival for rival in ranking if abs(counts[rival].trials / counts[best].trials - 1) > 0.1
    )
    return Localisation(
        rows[best], next((scores[best] - scores[rival] for rival in rivals), np.inf)
    )


def _score_partition(
    fields: tuple[int, ...], counts: Mapping[_Values, Counts]
) -> dict[_Values, float]:
    """Score the segments of `fields`."""
    leaves: dict[tuple[int, ...], np.ndarray] = {(_REMAINDER,) * len(fields): np.array(counts[()])}
    for size in range(1, len(fields) + 1):
        for values, totals in counts.items():
            if tuple(field for field, _ in values) == fields[:size]:
                codes = (*(value for _, value in values), *[_REMAINDER] * (len(fields) - size))
                parent = (*codes[: size - 1], *[_REMAINDER] * (len(fields) - size + 1))
                leaves[codes] = np.array(totals)
                leaves[parent if parent in leaves else next(iter(leaves))] -= leaves[codes]
    trials, expected, observed = np.maximum(np.array(list(leaves.values())), 0).T
    trials = np.where(trials < 0.01, 0, trials)
    rates = np.clip(expected / np.maximum(trials, 0.01), 0.001, 0.98)
    baseline_trials = np.where(trials > 0, np.maximum(_BASELINE_TRIALS / rates, 10 * trials), 0)
    ranking = score_segments(
        np.array(list(leaves)),
        TrialCounts(baseline_trials, baseline_trials * (1 - rates)),
        TrialCounts(trials, np.maximum(trials - observed, 0)),
        top=4 * len(leaves),
        max_fields=2,
    )
    return {
        tuple(
            zip((fields[index] for index in segment.fields), segment.codes, strict=True)
        ): segment.score
        for segment in ranking
    }
