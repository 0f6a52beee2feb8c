"""Adding rows and segments, and deriving the indexes.

A new entry takes the lowest free index, so its index does not depend on the arrays' capacities.
"""

from streamminer.alerts.steps.kernels.hashing import combine_keys, find_value, insert_value
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE,
    ANY_PAGE_ROW,
    FREE,
    HISTORY_HOURS,
    INFLOW,
    MAX_ROWS,
    MAX_SEGMENTS,
    MAX_VISITORS,
    NONE,
    ONWARD,
    ONWARD_ROW,
    OUTFLOW,
    PAGE,
    RING_LENGTH,
    STEP,
    Records,
    State,
)
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, entry_point
from streamminer.core.arrays import inline_kernel, to_int64

ROW_RESERVE = 24
"""A bound on the rows that one event can add."""


@inline_kernel
def needs_growth(header: Records, rows: int, segments: int, visitors: int, fields: int) -> bool:
    """Return whether one of these capacities must grow before the next event."""
    return bool(
        (header["row_count"] + ROW_RESERVE > rows and rows < MAX_ROWS)
        or (fields > 0 and header["segment_count"] + fields > segments and segments < MAX_SEGMENTS)
        or (header["visitor_count"] == visitors and visitors < MAX_VISITORS)
    )


@borrowing_subroutine
def _add_row(state: State, kind: int, source_key: int, target_key: int, volume: float) -> int:
    """Return a free row, set up for all visitors. A free row's records are zero."""
    index = 0
    while state.rows[index]["kind"] != FREE:
        index += 1
    header, row = state.header[0], state.rows[index]
    header["row_count"] += 1
    row["kind"], row["source_key"], row["target_key"] = kind, source_key, target_key
    row["subject"] = row["source"] = index
    row["created_at"] = row["deficit_start"] = header["bucket"]
    row["volume"] = row["peak_volume"] = volume
    row["name_position"], row["max_steady_rate"] = NONE, 1.0
    for slot in range(RING_LENGTH):
        state.counts[slot, index] = 0
    for hour in range(HISTORY_HOURS):
        entry = state.history[hour, index]
        entry["count"] = entry["trials"] = entry["block_count"] = 0
    for delay in range(state.delays.shape[1]):
        state.delays[index, delay] = 0
    state.fresh_counts[index] = 0
    return index


@borrowing_subroutine
def add_step(state: State, kind: int, source: int, target_key: int, count: float) -> int:
    """Add a step of all visitors from the page row `source`, after `count` occurrences."""
    page = state.rows[source]
    index = _add_row(state, kind, page["source_key"], target_key, count / 3)
    state.rows[index]["source"] = source
    state.rows[index]["max_steady_rate"] = (3 * count + 10) / (page["total_count"] + 1)
    state.children[index, ALL_VISITORS] = index
    key = combine_keys(page["source_key"], target_key)
    insert_value(state.key_index, state.header[0]["index_multiplier"], key, index)
    return index


@borrowing_subroutine
def add_page(state: State, key: int, count: float) -> int:
    """Add a page of all visitors with its inflow and outflow, after `count` occurrences."""
    index = _add_row(state, to_int64(PAGE), key, to_int64(0), count / 3)
    state.children[index, ALL_VISITORS] = index
    insert_value(state.key_index, state.header[0]["index_multiplier"], key, index)
    kind = ONWARD if key == ANY_PAGE else OUTFLOW
    state.rows[index]["outflow"] = add_step(state, kind, index, to_int64(ANY_PAGE), count)
    if key != ANY_PAGE:
        state.rows[index]["inflow"] = add_step(
            state, to_int64(INFLOW), to_int64(ANY_PAGE_ROW), key, count
        )
    return index


@borrowing_subroutine
def add_child(state: State, subject: int, segment: int, volume: float) -> None:
    """Add the row of `subject` in `segment`. A step's source must have its row there already."""
    parent = state.rows[subject]
    index = _add_row(
        state, to_int64(parent["kind"]), parent["source_key"], parent["target_key"], volume
    )
    state.children[subject, segment] = index
    row = state.rows[index]
    row["subject"], row["segment"], row["is_frozen"] = subject, segment, parent["is_frozen"]
    row["source"] = state.children[parent["source"], segment]


@borrowing_subroutine
def add_segment(state: State, key: int, field: int, first: int, second: int, volume: float) -> int:
    """Add the segment of a value of `field`, or else that of the segments `first` and `second`."""
    index = 0
    while state.segments[index]["is_used"]:
        index += 1
    header, segment = state.header[0], state.segments[index]
    header["segment_count"] += 1
    segment["key"], segment["field"], segment["is_used"] = key, field, True
    segment["first"], segment["second"], segment["name_position"] = first, second, NONE
    segment["created_at"] = segment["valid_from"] = header["bucket"]
    segment["muted_until"], segment["is_new"] = 0, False
    segment["lag"] = segment["score"] = 0
    for entry in state.traffic[index]:
        entry["clicks"] = entry["entries"] = entry["late_clicks"] = 0
        entry["lateness_sum"] = entry["is_excluded"] = 0
    if field != NONE:
        insert_value(state.key_index, header["index_multiplier"], key, index)
    if first != NONE:
        state.pairs[first, second] = index
    if index != ALL_VISITORS:
        add_child(state, to_int64(ANY_PAGE_ROW), index, volume)
        add_child(state, to_int64(ONWARD_ROW), index, volume)
    return index


@entry_point
def add_watched_step(state: State, source_key: int, target_key: int) -> None:
    """Follow a step however rare it is. The step from and to `ANY_PAGE` initializes the tables."""
    multiplier = state.header[0]["index_multiplier"]
    if state.header[0]["segment_count"] == 0:
        add_segment(state, to_int64(0), to_int64(NONE), to_int64(NONE), to_int64(NONE), 0.0)
    for key in (source_key, target_key):
        if find_value(state.key_index, multiplier, key) == NONE:
            add_page(state, key, 0.0)
    step = find_value(state.key_index, multiplier, combine_keys(source_key, target_key))
    if step == NONE:
        source = find_value(state.key_index, multiplier, source_key)
        step = add_step(state, to_int64(STEP), source, target_key, 0.0)
    state.rows[step]["is_watched"] = source_key != ANY_PAGE


@entry_point
def rebuild_indexes(state: State) -> None:
    """Derive `key_index`, `children` and `pairs`."""
    multiplier = state.header[0]["index_multiplier"]
    for entry in state.key_index:
        entry["key"] = 0
    state.children.fill(NONE)
    state.pairs.fill(NONE)
    for index, row in enumerate(state.rows):
        if row["kind"] != FREE:
            state.children[row["subject"], row["segment"]] = index
            if row["segment"] == ALL_VISITORS:
                key = row["source_key"]
                key = key if row["kind"] == PAGE else combine_keys(key, row["target_key"])
                insert_value(state.key_index, multiplier, key, index)
    for index, segment in enumerate(state.segments):
        if segment["is_used"] and segment["field"] != NONE:
            insert_value(state.key_index, multiplier, segment["key"], index)
        elif segment["is_used"] and segment["first"] != NONE:
            state.pairs[segment["first"], segment["second"]] = index


@entry_point
def rebuild_visitor_index(state: State) -> None:
    """Derive `visitor_index`."""
    header, index, visitors = state.header[0], state.visitor_index, state.visitors
    for entry in index:
        entry["key"] = 0
    for visitor in range(header["visitor_count"]):
        insert_value(index, header["index_multiplier"], visitors[visitor]["key"], visitor)
