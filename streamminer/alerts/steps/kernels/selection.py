"""Choosing the rows to track. As in DIC, a row starts once its parents are frequent."""

import numpy as np

from streamminer.alerts.steps.kernels.hashing import find_value
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE_ROW,
    DAY,
    FREE,
    HOUR,
    INFLOW,
    MAIN_STEP_RATE,
    MAX_ROWS,
    MAX_SEGMENTS,
    NONE,
    ONWARD,
    OUTFLOW,
    PAGE,
    STEP,
    Records,
    State,
)
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, subroutine
from streamminer.alerts.steps.kernels.tables import add_child, add_segment, rebuild_indexes
from streamminer.core.arrays import FloatArray, inline_kernel, to_int64

# Volumes are counts per hour.
_MIN_MAIN_STEP_VOLUME, _MIN_FLOW_VOLUME, _MIN_PAIR_VOLUME, _IDLE_VOLUME = 2.0, 80.0, 20.0, 0.3
_MIN_PAIR_SHARE, _MIN_NEW_VALUE_SHARE = 0.005, 0.02
_DOMINANT_SHARE = 0.7
_MAIN_STEP_PRIORITY = 10.0


@inline_kernel
def is_main_step(row: Records) -> bool:
    """Return whether `row` is a step that is watched or that many of its source's visitors take."""
    return bool(row["kind"] == STEP and (row["is_watched"] or row["rate"] >= MAIN_STEP_RATE))


@inline_kernel
def _get_volume(state: State, segment: int) -> float:
    return float(state.rows[state.children[ANY_PAGE_ROW, segment]]["volume"])


@borrowing_subroutine
def classify_rows(state: State) -> None:
    """Mark the flows that one step dominates, and the segments with a new value."""
    header, rows, segments = state.header[0], state.rows, state.segments
    for row in rows:
        row["is_redundant"] = row["has_main_step"] = False
    for row in rows:
        if row["segment"] == ALL_VISITORS and is_main_step(row):
            rows[row["source"]]["has_main_step"] = True
            target = find_value(state.key_index, header["index_multiplier"], row["target_key"])
            for flow in (rows[target]["inflow"], rows[row["source"]]["outflow"]):
                if row["peak_volume"] >= _DOMINANT_SHARE * rows[flow]["peak_volume"]:
                    rows[flow]["is_redundant"] = True
    for index, segment in enumerate(segments):
        if segment["is_used"] and segment["field"] != NONE:
            min_volume = _MIN_NEW_VALUE_SHARE * rows[ANY_PAGE_ROW]["volume"]
            segment["is_new"] = (
                segment["created_at"] > header["first_bucket"] + 2 * HOUR
                and segment["created_at"] > header["bucket"] - DAY
                and (segment["is_new"] or _get_volume(state, index) >= min_volume)
            )


@subroutine
def add_frequent_rows(state: State) -> bool:
    """Add the pairs of values and the rows in segments that are frequent if fields are independent.

    Returns False if an array must grow first. A second call then continues the first.
    """
    header, rows, segments, children = state.header[0], state.rows, state.segments, state.children
    total = max(rows[ANY_PAGE_ROW]["volume"], 1.0)
    for first in range(len(segments)):
        if not segments[first]["is_used"] or segments[first]["field"] == NONE:
            continue
        for second in range(len(segments)):
            if (
                segments[second]["is_used"]
                and segments[second]["field"] > segments[first]["field"]
                and state.pairs[first, second] == NONE
                and header["segment_count"] < MAX_SEGMENTS * 3 // 4
            ):
                volume = _get_volume(state, first) * _get_volume(state, second) / total
                if volume >= max(_MIN_PAIR_VOLUME, _MIN_PAIR_SHARE * total):
                    if header["row_count"] + 2 > len(rows):
                        return len(rows) == MAX_ROWS
                    if header["segment_count"] == len(segments):
                        return False
                    add_segment(state, to_int64(0), to_int64(NONE), first, second, volume)

    shares = np.zeros(len(segments))
    for segment in range(1, len(segments)):
        if segments[segment]["is_used"]:
            shares[segment] = _get_volume(state, segment) / total
    for subject, row in enumerate(rows):
        is_flow = (row["kind"] == INFLOW or row["kind"] == OUTFLOW) and not row["is_redundant"]
        if row["segment"] != ALL_VISITORS or not (is_flow or is_main_step(row)):
            continue
        min_volume = max(_MIN_FLOW_VOLUME, 2 * header["min_volume"])
        if not is_flow:
            min_volume = max(_MIN_MAIN_STEP_VOLUME, 2 * header["min_volume"] / _MAIN_STEP_PRIORITY)
        for segment in range(1, len(segments) if row["volume"] >= min_volume else 0):
            volume = row["volume"] * shares[segment]
            if volume >= min_volume and children[subject, segment] == NONE:
                if header["row_count"] + 2 > len(rows):
                    return len(rows) == MAX_ROWS
                if children[row["source"], segment] == NONE:
                    add_child(state, to_int64(row["source"]), segment, volume)
                add_child(state, subject, segment, volume)
    return True


@subroutine
def _compute_priorities(state: State) -> FloatArray:
    """Return each row's priority, which is at least that of every row that depends on it."""
    header, rows, segments, children = state.header[0], state.rows, state.segments, state.children
    priorities = np.zeros(len(rows))
    for index, row in enumerate(rows):
        weight = _MAIN_STEP_PRIORITY if is_main_step(rows[row["subject"]]) else 1.0
        is_pinned = row["is_watched"] or row["is_frozen"] or index == ANY_PAGE_ROW
        priorities[index] = np.inf if is_pinned else weight * row["peak_volume"]
    # Each pass moves priorities one level: rows in segments, steps, pages, pairs, flows.
    for level in range(5):
        for index, row in enumerate(rows):
            if row["kind"] == FREE:
                continue
            segment, first, second = segments[row["segment"]], index, index
            if level == 0 and row["segment"] != ALL_VISITORS:
                first, second = row["subject"], row["source"]
            elif level == 1 and row["kind"] != PAGE and row["segment"] == ALL_VISITORS:
                first = row["source"]
                second = find_value(state.key_index, header["index_multiplier"], row["target_key"])
            elif level == 2:
                first = children[ANY_PAGE_ROW, row["segment"]]
            elif level == 3 and row["subject"] == ANY_PAGE_ROW and segment["first"] != NONE:
                first = children[ANY_PAGE_ROW, segment["first"]]
                second = children[ANY_PAGE_ROW, segment["second"]]
            elif level == 4 and row["kind"] == ONWARD:
                priorities[index] = priorities[row["source"]]
            elif level == 4 and row["kind"] == PAGE and row["segment"] == ALL_VISITORS:
                first, second = row["inflow"], row["outflow"]
            priorities[first] = max(priorities[first], priorities[index])
            priorities[second] = max(priorities[second], priorities[index])
    return priorities


@subroutine
def evict_rows(state: State) -> None:
    """Free idle rows, and those of the lowest priority if rows or segments are scarce."""
    header, rows, segments = state.header[0], state.rows, state.segments
    priorities, cutoff = _compute_priorities(state), _IDLE_VOLUME
    header["min_volume"] *= 0.98
    while header["row_count"] > 0.85 * MAX_ROWS and cutoff < 1e12:
        kept_count = 0
        for index, row in enumerate(rows):
            kept_count += row["kind"] != FREE and priorities[index] >= cutoff
        if kept_count <= 0.75 * MAX_ROWS:
            break
        cutoff *= 1.2
        header["min_volume"] = max(header["min_volume"], cutoff)
    segment_cutoff = cutoff
    while header["segment_count"] > 0.9 * MAX_SEGMENTS and segment_cutoff < 1e12:
        kept_count = 0
        for index, row in enumerate(rows):
            is_root = row["kind"] == PAGE and row["subject"] == ANY_PAGE_ROW
            kept_count += is_root and priorities[index] >= segment_cutoff
        if kept_count <= 0.8 * MAX_SEGMENTS:
            break
        segment_cutoff *= 1.2

    for index, segment in enumerate(segments):
        if segment["is_used"] and priorities[state.children[ANY_PAGE_ROW, index]] < segment_cutoff:
            segment["is_used"] = False
            header["segment_count"] -= 1
    row_count, row_bytes = header["row_count"], rows.view(np.uint8).reshape(len(rows), -1)
    for index, row in enumerate(rows):
        is_evicted = priorities[index] < cutoff or not segments[row["segment"]]["is_used"]
        if row["kind"] != FREE and is_evicted:
            row_bytes[index].fill(0)
            header["row_count"] -= 1
    if header["row_count"] < row_count:
        rebuild_indexes(state)
