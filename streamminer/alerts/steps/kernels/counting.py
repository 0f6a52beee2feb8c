"""Counting events. Every count is a sum over visitors."""

import math

import numpy as np
from numpy.typing import NDArray

from streamminer.alerts.steps.kernels.hashing import combine_keys, find_value, insert_value
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE_ROW,
    BLOCK,
    BUCKET_US,
    DELAY_BINS,
    HOUR,
    MAX_AGE,
    MAX_ROWS,
    MAX_SEGMENTS,
    MAX_VISITORS,
    NONE,
    ONWARD_ROW,
    PAGE_SKETCH,
    RING_LENGTH,
    SKETCH_WIDTH,
    STEP,
    STEP_SKETCH,
    VALUE_SKETCH,
    Events,
    Records,
    State,
)
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, subroutine
from streamminer.alerts.steps.kernels.tables import (
    add_page,
    add_segment,
    add_step,
    needs_growth,
    rebuild_visitor_index,
)
from streamminer.core.arrays import Int64Array, inline_kernel, to_int64, to_uint64

_MIN_COUNT = 5.0
"""The recent occurrences after which a page, a value or a main step is tracked."""
_MIN_MINOR_STEP_COUNT = 40.0
_MIN_VALUE_SHARE = 0.002


@inline_kernel
def _add_to_sketch(sketches: NDArray[np.int32], sketch: int, key: int, min_count: float) -> float:
    """Count `key`. Return its count if that is `min_count` above the collisions, or else 0."""
    first, second = to_uint64(key & (SKETCH_WIDTH - 1)), to_uint64((key >> 20) & (SKETCH_WIDTH - 1))
    sketches[sketch, first] += 1
    sketches[sketch, second] += 1
    sketches[sketch, SKETCH_WIDTH] += 1
    collisions = 2 * sketches[sketch, SKETCH_WIDTH] / SKETCH_WIDTH
    count = min(sketches[sketch, first], sketches[sketch, second]) - collisions
    return float(count) if count >= min_count + 4 * math.sqrt(collisions) - 1 else 0.0


@inline_kernel
def _has_free_rows(header: Records) -> bool:
    return bool(header["row_count"] + 3 <= MAX_ROWS)


@inline_kernel
def _find_segments(
    state: State, events: Events, position: int, segments: Int64Array
) -> tuple[int, int]:
    """List all visitors, the event's tracked values and their tracked pairs in `segments`.

    Returns the end of the values and the end of the pairs.
    """
    header, value_end = state.header[0], 1
    segments[0] = ALL_VISITORS
    for field in range(len(events.value_keys)):
        key = events.value_keys[field, position]
        segment = find_value(state.key_index, header["index_multiplier"], key)
        if segment == NONE and key != 0:
            min_count = max(_MIN_COUNT, _MIN_VALUE_SHARE * header["recent_clicks"])
            count = _add_to_sketch(state.sketches, VALUE_SKETCH, key, min_count)
            if count > 0 and _has_free_rows(header) and header["segment_count"] < MAX_SEGMENTS:
                segment = add_segment(state, key, field, to_int64(NONE), to_int64(NONE), count / 3)
                state.segments[segment]["name_position"] = position
                header["unnamed_count"] += 1
        if segment != NONE:
            segments[to_uint64(value_end)] = segment
            value_end += 1
    pair_end = value_end
    for first in range(1, value_end):
        for second in range(first + 1, value_end):
            pair = state.pairs[to_uint64(segments[first]), to_uint64(segments[second])]
            if pair != NONE:
                segments[to_uint64(pair_end)] = pair
                pair_end += 1
    return value_end, pair_end


@inline_kernel
def _find_page(state: State, key: int, position: int) -> int:
    """Return the row of a page, which is added once it is frequent, or `NONE`."""
    header = state.header[0]
    page = find_value(state.key_index, header["index_multiplier"], key)
    if page == NONE:
        min_count = max(_MIN_COUNT, header["min_volume"])
        count = _add_to_sketch(state.sketches, PAGE_SKETCH, key, min_count)
        if count > 0 and _has_free_rows(header):
            page = add_page(state, key, count)
            state.rows[page]["name_position"] = position
            header["unnamed_count"] += 1
    return page


@inline_kernel
def _find_step(state: State, source: int, target: int) -> int:
    """Return the row of a step between tracked pages, which is added once it is frequent."""
    header, source_row, target_row = state.header[0], state.rows[source], state.rows[target]
    key = combine_keys(source_row["source_key"], target_row["source_key"])
    step = find_value(state.key_index, header["index_multiplier"], key)
    if step == NONE:
        min_count = max(_MIN_MINOR_STEP_COUNT, 3 * header["min_volume"])
        min_count = max(_MIN_COUNT, min(min_count, source_row["volume"] / 2))
        count = _add_to_sketch(state.sketches, STEP_SKETCH, key, min_count)
        # A new page may replace a main step's target, which must be seen at once.
        if source_row["has_main_step"] and header["bucket"] - target_row["created_at"] < HOUR:
            count = max(count, _MIN_COUNT)
        if count > 0 and _has_free_rows(header):
            step = add_step(state, to_int64(STEP), source, target_row["source_key"], count)
    return step


@inline_kernel
def _count_in_segments(state: State, subject: int, visitor: int, bucket: int) -> None:
    """Add 1 to the rows of `subject` in the segments of the visitor's latest arrival."""
    slot = to_uint64(bucket & (RING_LENGTH - 1))
    for index in range(state.visitor_segments.shape[1]):
        segment = state.visitor_segments[to_uint64(visitor), to_uint64(index)]
        if segment == NONE:
            break
        # A missing row adds 0 to another, because a branch here would be unpredictable.
        row = to_int64(state.children[to_uint64(subject), to_uint64(segment)])
        increment = to_int64(row != NONE)
        target = to_uint64(row) if row != NONE else to_uint64(subject)
        state.counts[slot, target] += increment
        state.fresh_counts[target] += increment


@inline_kernel
def _count_completions(state: State, visitor: int, page: int, bucket: int) -> None:
    """Count the steps that a click on `page` completes, in the cohort of the previous arrival."""
    previous = state.visitors[to_uint64(visitor)]
    source = find_value(state.key_index, state.header[0]["index_multiplier"], previous["page_key"])
    inflow = NONE if page == NONE else state.rows[to_uint64(page)]["inflow"]
    outflow = NONE if source == NONE else state.rows[to_uint64(source)]["outflow"]
    step = NONE if page == NONE or source == NONE else _find_step(state, source, page)
    delay = max(0, min(bucket - previous["cohort"], DELAY_BINS - 1))
    for subject in (to_int64(ONWARD_ROW), to_int64(inflow), to_int64(outflow), to_int64(step)):
        if subject != NONE:
            state.delays[to_uint64(subject), to_uint64(delay)] += 1
            _count_in_segments(state, subject, visitor, previous["cohort"])


@inline_kernel
def _add_visitor(state: State, key: int, time_us: int) -> int:
    """Start to follow a visitor, or return `NONE` if it is not sampled or the table is full."""
    header = state.header[0]
    if key & ((1 << header["sampling_shift"]) - 1):
        return NONE
    header["new_visitor_count"] += 1
    visitor = to_int64(header["visitor_count"])
    if visitor == MAX_VISITORS:
        state.traffic[ALL_VISITORS, header["bucket"] & (RING_LENGTH - 1)]["is_excluded"] = True
        return NONE
    header["visitor_count"] += 1
    insert_value(state.visitor_index, header["index_multiplier"], key, visitor)
    record = state.visitors[visitor]
    record["key"], record["time_us"], record["page_key"] = key, time_us, 0
    return visitor


@borrowing_subroutine
def count_events(state: State, events: Events, start: int, segments: Int64Array) -> int:
    """Count from `start` until an event is due in a later bucket or an array must grow.

    Returns the position of the first event that was not counted. `segments` is a buffer.
    """
    header, traffic = state.header[0], state.traffic
    now, field_count = header["bucket"], len(events.value_keys)
    for position in range(start, len(events.times_us)):
        if events.arrival_buckets[position] > now or needs_growth(
            header, len(state.rows), len(traffic), len(state.visitors), field_count
        ):
            return position
        header["last_event_bucket"] = now
        header["recent_clicks"] += 1
        value_end, pair_end = _find_segments(state, events, position, segments)
        time_us = events.times_us[position]
        bucket = min(time_us // BUCKET_US, now)
        for index in range(value_end if bucket < now else 0):
            entry = traffic[segments[index], now & (RING_LENGTH - 1)]
            entry["late_clicks"] += 1
            entry["lateness_sum"] += min(now - bucket, MAX_AGE)
        if now - bucket > MAX_AGE:
            header["expired_event_count"] += 1
            continue
        slot = to_uint64(bucket & (RING_LENGTH - 1))
        for index in range(value_end):
            traffic[to_uint64(segments[index]), slot]["clicks"] += 1

        visitor_key, page_key = events.visitor_keys[position], events.page_keys[position]
        if visitor_key == 0 or page_key == 0:
            continue
        visitor = find_value(state.visitor_index, header["index_multiplier"], visitor_key)
        if visitor == NONE:
            visitor = _add_visitor(state, visitor_key, time_us)
            if visitor == NONE:
                continue
        previous = state.visitors[to_uint64(visitor)]
        previous["arrival_bucket"] = now
        if bucket < min(previous["time_us"] // BUCKET_US, now):
            continue  # Its position in the visit has passed, so it is only traffic.
        pause_us, previous["time_us"] = time_us - previous["time_us"], time_us
        is_entry = previous["page_key"] == 0 or pause_us > header["session_gap_us"]
        if not is_entry and previous["page_key"] == page_key:
            continue
        for index in range(value_end if is_entry else 0):
            traffic[to_uint64(segments[index]), slot]["entries"] += 1

        page = _find_page(state, page_key, position)
        if not is_entry and now - previous["cohort"] <= MAX_AGE:
            _count_completions(state, visitor, page, bucket)
        previous["page_key"], previous["cohort"] = page_key, bucket
        for index in range(len(segments)):
            segment = segments[index] if index < pair_end else NONE
            state.visitor_segments[to_uint64(visitor), to_uint64(index)] = segment
        for subject in (to_int64(ANY_PAGE_ROW), page):
            if subject != NONE:
                _count_in_segments(state, subject, visitor, bucket)
    return len(events.times_us)


@subroutine
def expire_visitors(state: State) -> None:
    """Drop the visitors whose sessions have ended, and adapt the sampling to the others' number."""
    header, visitors, segments = state.header[0], state.visitors, state.visitor_segments
    session_gap = header["session_gap_us"] // BUCKET_US + 1
    kept_count = 0
    for visitor in range(header["visitor_count"]):
        if visitors[visitor]["arrival_bucket"] + session_gap >= header["bucket"]:
            visitors[kept_count] = visitors[visitor]
            for index in range(segments.shape[1]):
                segments[kept_count, index] = segments[visitor, index]
            kept_count += 1
    if kept_count < header["visitor_count"]:
        header["visitor_count"] = kept_count
        rebuild_visitor_index(state)

    load = header["new_visitor_count"] * (session_gap / BLOCK + 2) / MAX_VISITORS
    header["new_visitor_count"] = 0
    if load > 1 or (load < 0.25 and header["sampling_shift"] > 0):
        header["sampling_shift"] += math.ceil(math.log2(load)) if load > 1 else -1
        for row in state.rows:  # Counts before and after the change are not comparable.
            row["valid_from"] = header["bucket"] + BLOCK
