"""The monitor's arrays and their limits.

A *bucket* is a minute of event time, numbered from the epoch. A *row* counts either the arrivals at
a page or the completions of a step, in one segment. A completion counts in the bucket of its
arrival at the source, so a bucket of a step is a *cohort*: binomial, given the source's arrivals.
The page `ANY_PAGE` stands for every page, which makes three more kinds of step: a page's *inflow*,
its *outflow*, and the site's onward clicks.

The field names of the record types are stored keys.
"""

import secrets
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamminer.core.arrays import Int64Array

BUCKET_US = 60_000_000
HOUR, DAY = 60, 1440
"""Durations are in buckets unless their names have a unit."""
BLOCK = 10
"""Baselines and the set of rows are updated once per block."""
RING_LENGTH = 256
MAX_AGE = 220
"""The age of the oldest bucket that is counted in or read."""
MAX_WINDOW = 180
"""The largest number of cohorts in a test."""
HISTORY_HOURS = 192
DELAY_BINS = 32
SKETCH_WIDTH = 4096
MAX_ROWS, MAX_SEGMENTS, MAX_VISITORS, MAX_FIELDS = 4096, 256, 131_072, 8
THRESHOLD = 12.0
"""The log likelihood ratio that proves a fault."""
MAIN_STEP_RATE = 0.2
"""A step that this fraction of the source's visitors take is followed in every segment."""

NONE = -1
ANY_PAGE = 1
"""The key of every page. The key 0 is a missing value."""
ALL_VISITORS = 0
"""The index of the segment without fields."""
ANY_PAGE_ROW, ONWARD_ROW = 0, 1
FREE, PAGE, STEP, INFLOW, OUTFLOW, ONWARD = range(6)
VALUE_SKETCH, PAGE_SKETCH, STEP_SKETCH = range(3)

Records = NDArray[Any]


def _define_record(**types: Any) -> np.dtype[Any]:
    return np.dtype(list(types.items()), align=True)


HEADER = _define_record(
    bucket="i8",  # The open bucket, which contains the watermark.
    first_bucket="i8",
    last_event_bucket="i8",
    history_hour="i8",  # The latest hour in the history.
    review_bucket="i8",  # The driver returns to Python when this bucket opens.
    session_gap_us="i8",
    index_multiplier="i8",  # Random, so that visitors cannot choose their slots. Not stored.
    phase="i8",
    row_count="i8",
    segment_count="i8",
    visitor_count="i8",
    new_visitor_count="i8",  # In the current block.
    sampling_shift="i8",  # One new visitor in `2**sampling_shift` is followed.
    unnamed_count="i8",
    has_candidate="i8",  # Whether a test of the latest bucket reached `THRESHOLD`.
    expired_event_count="i8",  # Events more than `MAX_AGE` late.
    evaluated_bucket_count="i8",
    recent_clicks="f8",  # Decays with the sketches.
    min_volume="f8",  # The volume of the rows that were last evicted for lack of capacity.
)
ROW = _define_record(
    # The fields that are read in every minute come first, to share cache lines.
    kind="i2",
    segment="i2",
    subject="i2",  # The row of the same page or step for all visitors.
    source="i2",  # The row of the source page in the same segment.
    is_watched="?",
    is_frozen="?",  # An open incident affects the row: it neither learns nor is evicted.
    is_new="?",  # The segment has a new value, so `rate` is that of the other values.
    is_testable="?",
    is_redundant="?",  # A flow that consists mostly of one step, which is tested instead.
    has_main_step="?",  # For a page of all visitors.
    inflow="i2",  # For a page of all visitors, the rows of its two flows.
    outflow="i2",
    score="f8",  # The latest test's result, and its number of cohorts.
    window="i8",
    deficit="f8",  # A CUSUM of missing completions, which selects the rows to test.
    deficit_start="i8",
    valid_from="i8",  # Earlier cohorts belong to a resolved incident.
    rate="f8",  # The baseline's current estimate, or 0 if it has none.
    reference_rate="f8",  # `rate` when `deficit` was last 0.
    reference_trials="f8",
    reference_dispersion="f8",  # Fixed with them, so that a slow fault does not pass for noise.
    baseline_trials="f8",
    baseline_successes="f8",
    slow_score="f8",  # A CUSUM over blocks, for watched steps.
    source_key="i8",  # For a page, its own key.
    target_key="i8",
    created_at="i8",  # Later buckets are complete.
    muted_until="i8",
    name_position="i8",  # The event that has the page's name, until Python has read it.
    total_count="f8",
    max_steady_rate="f8",  # A step above this rate would have been admitted earlier.
    volume="f8",  # Counts per hour, over about the last hour.
    peak_volume="f8",
    residual_sum="f8",  # Of the blocks' squared Pearson residuals.
    residual_count="f8",
    slow_start="i8",
    slow_rate="f8",
    slow_trials="f8",
    slow_successes="f8",
)
SEGMENT = _define_record(
    key="i8",  # Of the value, for a segment of one field.
    created_at="i8",
    valid_from="i8",
    muted_until="i8",
    name_position="i8",
    lag="i8",  # The mean lateness of its late events, if there are many.
    score="f8",  # The latest silence test's result, its bucket count and its clicks per bucket.
    window="i8",
    level="f8",
    field="i2",
    first="i2",  # For a segment of two fields, the segments of its two values.
    second="i2",
    is_used="?",
    is_new="?",
)
TRAFFIC = _define_record(
    clicks="i4",
    entries="i4",  # First clicks of visits.
    late_clicks="i4",  # Clicks of earlier buckets that arrived in this one.
    lateness_sum="f4",
    is_excluded="i4",  # Events were missing, so the cohort says nothing about steps.
)
HISTORY = _define_record(count="f4", trials="f4", block_count="i4")
VISITOR = _define_record(key="i8", page_key="i8", time_us="i8", cohort="i8", arrival_bucket="i8")
INDEX_ENTRY = _define_record(key="i8", value="i8")


class State(NamedTuple):
    """All arrays. `children`, `pairs` and the two indexes are derived from the others."""

    header: Records
    rows: Records
    counts: NDArray[np.int32]
    """By bucket modulo `RING_LENGTH`, and row."""
    fresh_counts: NDArray[np.int32]
    """By row: what arrived while the current bucket was open, in whichever bucket it counts."""
    delays: NDArray[np.float32]
    """By step of all visitors, and buckets from the source to the target."""
    history: Records
    """By hour modulo `HISTORY_HOURS`, and row."""
    segments: Records
    traffic: Records
    """By segment, and bucket modulo `RING_LENGTH`."""
    sketches: NDArray[np.int32]
    """Count-min sketches of untracked values, pages and steps. The last column is the total."""
    visitors: Records
    visitor_segments: NDArray[np.int16]
    """The segments of each visitor's latest arrival, ended by `NONE` if there are fewer."""
    children: NDArray[np.int16]
    """The row by subject and segment."""
    pairs: NDArray[np.int16]
    """The segment by the segments of its two values."""
    key_index: Records
    """The row or segment by the key of a page, step or value."""
    visitor_index: Records


class Events(NamedTuple):
    """A batch of hashed events."""

    visitor_keys: Int64Array
    page_keys: Int64Array
    value_keys: Int64Array
    """By field and event."""
    times_us: Int64Array
    arrival_buckets: Int64Array


def allocate_state(
    field_count: int, row_capacity: int = 32, segment_capacity: int = 1, visitor_capacity: int = 64
) -> State:
    """Return empty arrays. The capacities must be powers of two."""
    header = np.zeros(1, HEADER)
    header["index_multiplier"] = secrets.randbits(62) | 1
    segments_per_event = 1 + field_count * (field_count + 1) // 2
    return State(
        header=header,
        rows=np.zeros(row_capacity, ROW),
        counts=np.zeros((RING_LENGTH, row_capacity), np.int32),
        fresh_counts=np.zeros(row_capacity, np.int32),
        delays=np.zeros((row_capacity, DELAY_BINS), np.float32),
        history=np.zeros((HISTORY_HOURS, row_capacity), HISTORY),
        segments=np.zeros(segment_capacity, SEGMENT),
        traffic=np.zeros((segment_capacity, RING_LENGTH), TRAFFIC),
        sketches=np.zeros((3, SKETCH_WIDTH + 1), np.int32),
        visitors=np.zeros(visitor_capacity, VISITOR),
        visitor_segments=np.zeros((visitor_capacity, segments_per_event), np.int16),
        children=np.zeros((row_capacity, segment_capacity), np.int16),
        pairs=np.zeros((segment_capacity, segment_capacity), np.int16),
        key_index=np.zeros(4 * max(row_capacity, segment_capacity), INDEX_ENTRY),
        visitor_index=np.zeros(2 * visitor_capacity, INDEX_ENTRY),
    )
