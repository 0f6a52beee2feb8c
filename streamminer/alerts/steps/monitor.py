"""The step monitor's interface."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from streamminer.alerts.steps import reports
from streamminer.alerts.steps.counters import Counters, EventColumns, compute_keys
from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    BUCKET_US,
    HISTORY_HOURS,
    HOUR,
    MAX_FIELDS,
)
from streamminer.alerts.steps.storage import StateStore
from streamminer.alerts.steps.tracker import IncidentTracker
from streamminer.core.state import StateEntries, translate_state_errors
from streamminer.errors import InputError, OptionError
from streamminer.snapshot import Alert

MAX_WATCHED_STEPS = 100
_MIN_TIME_US, _MAX_TIME_US = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1


class MonitorStatus(NamedTuple):
    """How much the monitor has learned, and whether it could have found a fault."""

    baseline_minutes: int
    """The event time since the first event, up to the eight days that the history holds."""
    evaluated_minutes: int
    """The minutes in which a step with a baseline had visitors. If 0, no step was ever tested."""
    testable_steps: tuple[tuple[str | None, str | None], ...]
    """The source and target of each step that has a baseline now. None is any page."""
    row_count: int
    segment_count: int
    visitor_count: int
    sampling_rate: float
    """The fraction of new visitors who are followed. Step counts are those of the sample."""
    expired_event_count: int
    """The events that arrived too late for their bucket."""


class StepMonitor:
    """Finds broken steps and silence in a stream of clicks, and tracks them as incidents.

    It reads no clock and does no I/O. Its alerts depend only on the events and their watermarks:
    not on batch sizes, on the calls of `advance_watermark` in between, or on restores.

    Parameters
    ----------
    segment_fields
        The names of up to 8 attributes of the visitor, by which faults are localised.
    watched_steps
        Up to 100 pairs of a source and a target page, which are followed however rare they are.
    session_gap_us
        Two clicks of a visitor that are further apart form no step.
    group
        The alerts' `group`, which also makes their ids differ from those of other groups.

    Raises
    ------
    OptionError
        If a limit is exceeded, a field is repeated, or a watched step lacks two distinct pages.

    Examples
    --------
    Ten visitors a minute go from `/cart` to `/pay`, until the step fails after two hours.

    >>> clicks = pl.DataFrame(
    ...     [
    ...         (f"visitor{n}", page, (6 * n + delay) * 10**6)
    ...         for n in range(1300)
    ...         for page, delay in [("/cart", 0), ("/pay", 3)]
    ...         if page == "/cart" or n < 1200
    ...     ],
    ...     schema=["visitor", "page", "time"],
    ...     orient="row",
    ... )
    >>> [alert] = StepMonitor().add_events(clicks["visitor"], clicks["page"], clicks["time"])
    >>> alert.kind, alert.antecedent, alert.consequent, f"{alert.started_at:%H:%M}"
    ('weakened', ('/cart',), ('/pay',), '02:00')
    """

    def __init__(
        self,
        segment_fields: Sequence[str] = (),
        *,
        watched_steps: Iterable[tuple[str, str]] = (),
        session_gap_us: int = 30 * BUCKET_US,
        group: str | None = None,
    ) -> None:
        self._watched_steps = sorted(set(watched_steps))
        if len(segment_fields) > MAX_FIELDS or len(set(segment_fields)) < len(segment_fields):
            raise OptionError(
                f"segment must name at most {MAX_FIELDS} distinct fields, got {list(segment_fields)}"
            )
        if len(self._watched_steps) > MAX_WATCHED_STEPS:
            raise OptionError(
                f"watch must name at most {MAX_WATCHED_STEPS} steps, got {len(self._watched_steps)}"
            )
        for source, target in self._watched_steps:
            if not source or not target or source == target:
                raise OptionError(
                    f"a watched step must have two distinct pages, got {source!r} -> {target!r}"
                )
        if session_gap_us <= 0:
            raise OptionError(f"session_gap_us must be positive, got {session_gap_us}")
        self._counters = Counters(segment_fields, session_gap_us)
        self._tracker = IncidentTracker(self._counters, group)
        self._store = StateStore(self._counters, self._tracker)
        self._open_alerts: list[Alert] = []
        self._open_alerts_bucket: int | None = None

    def add_events(
        self,
        visitors: pl.Series,
        pages: pl.Series,
        times_us: ArrayLike,
        segment_values: Sequence[pl.Series] = (),
        watermarks_us: ArrayLike | None = None,
    ) -> list[Alert]:
        """Count a batch of clicks, and return the incidents that it opened or resolved, in order.

        Parameters
        ----------
        visitors, pages
            String series. A click with a null or empty visitor or page counts only as traffic.
        times_us
            Event times, in microseconds since the epoch. A late click counts in its own minute.
        segment_values
            One String series per segment field. A null or empty value is in no segment.
        watermarks_us
            The watermark at each click's arrival. A minute is evaluated when the watermark passes
            its end. By default it is the latest time so far.

        Raises
        ------
        InputError
            If the columns' number or lengths are wrong, or a watermark is outside the years 1 to 9999.
        """
        times = np.array(times_us, np.int64)
        watermarks = times if watermarks_us is None else np.asarray(watermarks_us, np.int64)
        if len(segment_values) != len(self._counters.fields):
            raise InputError(
                f"segment_values must have {len(self._counters.fields)} columns, got {len(segment_values)}"
            )
        lengths = [
            len(visitors),
            len(pages),
            len(times),
            len(watermarks),
            *map(len, segment_values),
        ]
        if len(set(lengths)) > 1:
            raise InputError(f"the columns must have equal lengths, got {lengths}")
        if not len(times):
            return []
        _check_watermark(max(int(watermarks.max()), 0))
        if not self._counters.is_started:
            # A stream's first events may arrive before it has a watermark.
            first = int(watermarks[0] if watermarks[0] >= _MIN_TIME_US else times[0])
            self._counters.start_counting(_check_watermark(first) // BUCKET_US)
            self._counters.set_watched_steps(self._watched_steps)
        batch = EventColumns(
            compute_keys(visitors), pages, segment_values, times, watermarks // BUCKET_US
        )
        self._store.append_events(batch)
        return self._review_buckets(self._counters.process_events(batch, self._counters.now))

    def advance_watermark(self, watermark_us: int) -> list[Alert]:
        """Evaluate the minutes that end by `watermark_us`, and return their alerts.

        Time without events is silence, so the end of a log must not advance the watermark.

        Raises
        ------
        InputError
            If `watermark_us` is after the year 9999.
        """
        bucket = watermark_us // BUCKET_US
        if not self._counters.is_started or bucket <= self._counters.now:
            return []
        _check_watermark(watermark_us)
        return self._review_buckets(self._counters.close_buckets(bucket))

    def get_open_incidents(self) -> list[Alert]:
        """Return the open incidents, at most 50, with their counts up to the latest closed minute."""
        if self._open_alerts_bucket != self._counters.now:
            self._open_alerts_bucket = self._counters.now
            self._open_alerts = [
                reports.describe_open_incident(self._counters, incident, self._tracker.group)
                for incident in self._tracker.incidents
            ]
        return self._open_alerts

    def get_status(self) -> MonitorStatus:
        """Return how much baseline there is, and which steps can be tested."""
        counters, header, rows = self._counters, self._counters.header, self._counters.state.rows
        testable = np.flatnonzero(rows["is_testable"] & (rows["segment"] == ALL_VISITORS)).tolist()
        return MonitorStatus(
            baseline_minutes=min(counters.now - int(header["first_bucket"]), HISTORY_HOURS * HOUR),
            evaluated_minutes=int(header["evaluated_bucket_count"]),
            testable_steps=tuple(map(counters.get_step_names, testable)),
            row_count=int(header["row_count"]),
            segment_count=int(header["segment_count"]),
            visitor_count=int(header["visitor_count"]),
            sampling_rate=0.5 ** int(header["sampling_shift"]),
            expired_event_count=int(header["expired_event_count"]),
        )

    def save_state(self, max_journal_records: int = 600) -> StateEntries:
        """Return the state as named records, of which only those with new keys must be written."""
        return self._store.save_records(max_journal_records)

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Load the records of `save_state` into a new monitor, whose watched steps may differ.

        Raises
        ------
        StateError
            If the records are damaged, or have other segment fields or another session gap.
        """
        if not stored:
            return
        counters = self._counters
        with translate_state_errors():
            for batch, bucket in self._store.restore_records(stored):
                reviews = (
                    counters.close_buckets(bucket)
                    if batch is None
                    else counters.process_events(batch, bucket)
                )
                self._review_buckets(reviews)
        rows_before = counters.state.rows.tobytes()
        counters.set_watched_steps(self._watched_steps)
        if counters.state.rows.tobytes() != rows_before:
            self._store.discard_journal()

    def _review_buckets(self, reviews: Iterable[None]) -> list[Alert]:
        return [alert for _ in reviews for alert in self._tracker.review_bucket()]


def _check_watermark(watermark_us: int) -> int:
    if not _MIN_TIME_US <= watermark_us <= _MAX_TIME_US:
        raise InputError(f"a watermark must be in the years 1 to 9999, got {watermark_us} µs")
    return watermark_us
