"""The kernels' arrays as an object: growth, names, and reading counts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.alerts.steps.kernels import driver, layout, tables
from streamminer.alerts.steps.kernels.cohorts import read_trials
from streamminer.alerts.steps.kernels.hashing import hash_texts
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE,
    MAX_ROWS,
    MAX_SEGMENTS,
    MAX_VISITORS,
    NONE,
    PAGE,
    RING_LENGTH,
    Events,
    Records,
    State,
)
from streamminer.core.arrays import FloatArray, Int64Array, StringArray

MAX_NAME_LENGTH = 500
"""Longer pages and values are told apart by their whole text, but reported by its start."""
NEVER = 2**62
_VISITOR_SALT, _PAGE_SALT, _FIRST_FIELD_SALT = range(3)


class EventColumns(NamedTuple):
    """A validated batch. `values` has one series per segment field."""

    visitor_keys: Int64Array
    pages: pl.Series
    values: Sequence[pl.Series]
    times_us: Int64Array
    arrival_buckets: Int64Array


class Counts(NamedTuple):
    """A row's totals over a window."""

    trials: float
    expected: float
    observed: float

    @property
    def lost(self) -> float:
        """The expected clicks that did not come."""
        return self.expected - self.observed


def compute_keys(texts: pl.Series, salt: int = _VISITOR_SALT) -> Int64Array:
    """Return each text's key, which is 0 for null and for the empty text."""
    return hash_texts(
        *StringArray.from_strings(texts.fill_null("") if texts.has_nulls() else texts), salt
    )


def copy_state(source: State, target: State) -> State:
    """Copy `source` into `target`, whose arrays are at least as large, and derive its indexes."""
    for old, new in zip(map(np.asarray, source), map(np.asarray, target), strict=True):
        new[tuple(map(slice, old.shape))] = old
    tables.rebuild_indexes(target)
    tables.rebuild_visitor_index(target)
    return target


class Counters:
    """Holds the state of the kernels, and the names of the pages and values that it tracks."""

    def __init__(self, fields: Sequence[str], session_gap_us: int) -> None:
        self.fields = tuple(fields)
        self.state = layout.allocate_state(len(fields))
        self.names: dict[int, str] = {}
        self.header["session_gap_us"], self.header["review_bucket"] = session_gap_us, NEVER

    @property
    def header(self) -> Records:
        """The record of scalars."""
        header: Records = self.state.header[0]
        return header

    @property
    def now(self) -> int:
        """The open bucket."""
        return int(self.header["bucket"])

    @property
    def is_started(self) -> bool:
        """Whether an event has been counted."""
        return bool(self.header["row_count"])

    def start_counting(self, bucket: int) -> None:
        """Initialize the tables, with `bucket` as the first."""
        for name in ("bucket", "first_bucket", "last_event_bucket"):
            self.header[name] = bucket
        tables.rebuild_indexes(self.state)
        tables.add_watched_step(self.state, ANY_PAGE, ANY_PAGE)

    def set_watched_steps(self, steps: Sequence[tuple[str, str]]) -> None:
        """Watch exactly `steps`, as far as there are free rows."""
        self.state.rows["is_watched"] = False
        for step in steps:
            self._grow_arrays()
            if self.header["row_count"] + tables.ROW_RESERVE <= MAX_ROWS:
                keys = compute_keys(pl.Series(step), _PAGE_SALT).tolist()
                self.names.update(zip(keys, (name[:MAX_NAME_LENGTH] for name in step), strict=True))
                tables.add_watched_step(self.state, *keys)
        self.state.rows["slow_score"][~self.state.rows["is_watched"]] = 0

    def process_events(self, batch: EventColumns, end_bucket: int) -> Iterator[None]:
        """Count `batch` and close the buckets before `end_bucket`. Yields when a review is due."""
        value_keys = np.empty((len(self.fields), len(batch.times_us)), np.int64)
        for field, values in enumerate(batch.values):
            value_keys[field] = compute_keys(values, _FIRST_FIELD_SALT + field)
        page_keys = compute_keys(batch.pages, _PAGE_SALT)
        events = Events(
            batch.visitor_keys, page_keys, value_keys, batch.times_us, batch.arrival_buckets
        )
        yield from self._run_driver(events, end_bucket, batch)

    def close_buckets(self, end_bucket: int) -> Iterator[None]:
        """Close the buckets before `end_bucket`. Yields when a review is due."""
        empty = np.empty(0, np.int64)
        events = Events(empty, empty, np.empty((len(self.fields), 0), np.int64), empty, empty)
        yield from self._run_driver(events, end_bucket, None)

    def get_page_name(self, key: int) -> str | None:
        """Return the page's name, or None for `ANY_PAGE`."""
        return None if key == ANY_PAGE else self.names[int(key)]

    def get_step_names(self, row: int) -> tuple[str | None, str | None]:
        """Return the source and the target of a step."""
        record = self.state.rows[row]
        return self.get_page_name(record["source_key"]), self.get_page_name(record["target_key"])

    def get_value_segments(self, segment: int) -> dict[int, int]:
        """Return the one-field segments that `segment` consists of, by field."""
        segments, record = self.state.segments, self.state.segments[segment]
        if segment == ALL_VISITORS:
            return {}
        values = (segment,) if record["first"] == NONE else (record["first"], record["second"])
        return {int(segments[value]["field"]): int(value) for value in values}

    def get_segment_names(self, segment: int) -> dict[str, str]:
        """Return the segment's values by field name."""
        return {
            self.fields[field]: self.names[int(self.state.segments[value]["key"])]
            for field, value in self.get_value_segments(segment).items()
        }

    def are_disjoint(self, first: int, second: int) -> bool:
        """Return whether two segments have different values of a field."""
        values = self.get_value_segments(first)
        others = self.get_value_segments(second).items()
        return any(values.get(field, value) != value for field, value in others)

    def find_intersection(self, first: int, second: int) -> int:
        """Return the segment of the visitors in two overlapping segments, or `NONE` if untracked."""
        values = sorted((self.get_value_segments(first) | self.get_value_segments(second)).items())
        match [value for _, value in values]:
            case []:
                return ALL_VISITORS
            case [value]:
                return value
            case [first_value, second_value]:
                return int(self.state.pairs[first_value, second_value])
        return NONE

    def find_page(self, key: int) -> int:
        """Return the row of a tracked page for all visitors."""
        rows = self.state.rows
        is_page = (rows["kind"] == PAGE) & (rows["segment"] == ALL_VISITORS)
        return int(np.argmax(is_page & (rows["source_key"] == key)))

    def read_trials(self, row: int, window: int) -> tuple[FloatArray, FloatArray]:
        """Return the trials and the successes of the step's latest cohorts, latest first."""
        return read_trials(self.state, int(row), int(window))

    def read_counts(self, row: int, window: int) -> Counts:
        """Return the step's totals over the latest `window` cohorts."""
        trials, successes = (float(column.sum()) for column in self.read_trials(row, window))
        return Counts(trials, trials * float(self.state.rows[row]["reference_rate"]), successes)

    def get_slots(self, window: int) -> Int64Array:
        """Return the ring positions of the latest `window` closed buckets, latest first."""
        return np.arange(self.now - 1, self.now - 1 - window, -1) % RING_LENGTH

    def read_clicks(self, segment: int, window: int, name: str = "clicks") -> FloatArray:
        """Return a field of the traffic of a segment of at most one value, latest first."""
        clicks: FloatArray = self.state.traffic[name][segment, self.get_slots(window)].astype(float)
        return clicks

    def _run_driver(
        self, events: Events, end_bucket: int, batch: EventColumns | None
    ) -> Iterator[None]:
        position = 0
        while True:
            status, position = driver.process_events(self.state, events, position, end_bucket)
            if batch is not None and self.header["unnamed_count"]:
                self._read_names(batch)
            if status == driver.DONE:
                return
            if status == driver.NEEDS_GROWTH:
                self._grow_arrays()
            else:
                yield

    def _read_names(self, batch: EventColumns) -> None:
        """Copy the names of newly tracked pages and values from `batch`, and drop unused ones."""
        rows, segments = self.state.rows, self.state.segments
        pages = np.flatnonzero(rows["kind"] == PAGE)
        for row in rows[pages[rows["name_position"][pages] != NONE]]:
            name = batch.pages[int(row["name_position"])]
            self.names[int(row["source_key"])] = name[:MAX_NAME_LENGTH]
        for segment in segments[segments["is_used"] & (segments["name_position"] != NONE)]:
            name = batch.values[segment["field"]][int(segment["name_position"])]
            self.names[int(segment["key"])] = name[:MAX_NAME_LENGTH]
        rows["name_position"][pages] = segments["name_position"] = NONE
        self.header["unnamed_count"] = 0
        if len(self.names) > len(rows) // 2 + len(segments):
            self.names = self.get_used_names()

    def get_used_names(self) -> dict[int, str]:
        """Return the names of the pages and values that are tracked now, in order of key."""
        segments = self.state.segments
        keys = np.union1d(self.state.rows["source_key"], segments["key"][segments["is_used"]])
        return {key: self.names[key] for key in keys.tolist() if key in self.names}

    def _grow_arrays(self) -> None:
        """Double each array that is nearly full."""
        state, header = self.state, self.header
        demands = (
            (state.rows, header["row_count"] + tables.ROW_RESERVE, MAX_ROWS),
            (state.segments, header["segment_count"] + len(self.fields), MAX_SEGMENTS),
            (state.visitors, header["visitor_count"] + 1, MAX_VISITORS),
        )
        capacities = [
            min(2 * len(array), limit) if demand > len(array) else len(array)
            for array, demand, limit in demands
        ]
        if capacities != [len(array) for array, _, _ in demands]:
            self.state = copy_state(state, layout.allocate_state(len(self.fields), *capacities))
