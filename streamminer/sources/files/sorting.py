"""Sorting events by time in bounded memory."""

import io
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from streamminer.core import (
    EventBatch,
    FoldResolver,
    OutlierDetector,
    Rejection,
    compute_outlier_distance,
)
from streamminer.errors import InputError

RUN_BYTES = 128 * 2**20
"""Events are sorted in runs of this size. Multiple runs are spilled to disk."""

PAGE_ROWS = 2**13
"""A merge holds about one page of each run in memory."""

BATCH_ROWS = 2**17
_MAX_ORDERED_GAP_US = compute_outlier_distance(0)
"""Only a longer gap can separate outliers from the other times."""

_VIEW_LAYOUT = pl.CompatLevel.newest()
_SORT_KEY = ["time", "partition", "offset"]


class _Page(NamedTuple):
    """A sorted slice of a run, and its position in the spill file."""

    first_key: tuple[int, int, int]
    last_key: tuple[int, int, int]
    offset: int
    byte_count: int


class ExternalSorter:
    """Sorts events by time and then input order, and rejects timestamp outliers.

    Runs that are already ordered are not sorted, and pages that do not overlap are not merged.
    """

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._max_run_bytes = (
            RUN_BYTES if memory_bytes is None else min(RUN_BYTES, memory_bytes // 8)
        )
        self.input_row_count = self.output_row_count = 0
        self.is_ordered = True
        """Whether `iter_sorted` is certain to yield the events so far as they were added."""
        self._last_time: int | None = None
        self._outlier_detector, self._fold_resolver = OutlierDetector(), FoldResolver()
        self._run: list[pl.DataFrame] = []
        self._run_bytes = 0
        self._pages: list[_Page] = []
        self._spill_file: IO[bytes] | None = None

    def sort_batches(self, batches: Iterable[EventBatch]) -> Generator[EventBatch]:
        """Yield the rejected and filtered records of `batches`, and then their sorted events."""
        with closing(self):
            for batch in self.add_batches(batches):
                yield replace(batch, events=batch.events.clear())
            yield from self.iter_sorted()

    def add_batches(self, batches: Iterable[EventBatch]) -> Iterator[EventBatch]:
        """Store the events of `batches`, and yield each batch with its final times."""
        for batch in batches:
            with _translate_spill_errors():
                self._add_events(events := self._fold_resolver.resolve_times(batch.events))
            yield replace(batch, events=events)

    def iter_sorted(self) -> Iterator[EventBatch]:
        """Yield the stored events in order, and the outliers among them as rejections."""
        outlier_ranges = self._outlier_detector.find_outlier_ranges()
        with _translate_spill_errors():
            for events in self._merge_runs():
                for part in events.iter_slices(BATCH_ROWS):
                    self.output_row_count += len(part)
                    yield _reject_outliers(part, outlier_ranges)

    def close(self) -> None:
        """Delete the spill file."""
        if self._spill_file is not None:
            self._spill_file.close()

    def _add_events(self, events: pl.DataFrame) -> None:
        if not len(events):
            return
        if self._run_bytes >= self._max_run_bytes:
            self._spill_run()
        self._outlier_detector.add_times(times := events["time"].to_numpy())
        if self.is_ordered:
            gaps_us = np.diff(
                times, prepend=times[0] if self._last_time is None else self._last_time
            )
            self.is_ordered = bool(gaps_us.min() >= 0 and gaps_us.max() <= _MAX_ORDERED_GAP_US)
            self._last_time = int(times[-1])
        self._run.append(events)
        # String views keep their whole input block in memory, so count the buffers.
        self._run_bytes += events.to_arrow(compat_level=_VIEW_LAYOUT).get_total_buffer_size()
        self.input_row_count += len(events)

    def _sort_run(self) -> pl.DataFrame:
        run, self._run, self._run_bytes = pl.concat(self._run), [], 0
        return run if run["time"].is_sorted() else run.sort("time", maintain_order=True)

    def _spill_run(self) -> None:
        file = self._spill_file = self._spill_file or tempfile.TemporaryFile()  # noqa: SIM115
        for page in self._sort_run().iter_slices(PAGE_ROWS):
            buffer, keys = io.BytesIO(), page[_SORT_KEY]
            page.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
            self._pages.append(_Page(keys.row(0), keys.row(-1), file.tell(), buffer.tell()))
            file.write(buffer.getbuffer())

    def _merge_runs(self) -> Iterator[pl.DataFrame]:
        if self._spill_file is None:
            yield from [self._sort_run()] if self._run else []
            return
        self._spill_run()
        pages = sorted(self._pages, reverse=True)
        pending: list[pl.DataFrame] = []
        max_key, overlaps, remaining_rows = pages[-1].first_key, False, BATCH_ROWS
        while pages:
            page = pages.pop()
            self._spill_file.seek(page.offset)
            pending.append(pl.read_ipc_stream(self._spill_file.read(page.byte_count)))
            overlaps, max_key = overlaps or page.first_key < max_key, max(max_key, page.last_key)
            remaining_rows -= len(pending[-1])
            if remaining_rows <= 0 or not pages:
                events = (
                    pl.concat(pending).sort(_SORT_KEY, maintain_order=True)
                    if overlaps
                    else pl.concat(pending)
                )
                ready_count = _count_before(events, pages[-1].first_key) if pages else len(events)
                yield events[:ready_count]
                pending, overlaps, remaining_rows = (
                    [events[ready_count:]],
                    False,
                    max(BATCH_ROWS, len(events) - ready_count),
                )


@contextmanager
def _translate_spill_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot sort the events in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a directory with more free space"
        ) from None


def _count_before(events: pl.DataFrame, key: tuple[int, int, int]) -> int:
    """Return the number of the sorted `events` whose sort key is less than `key`."""
    start, stop = 0, len(events)
    for name, value in zip(_SORT_KEY, key, strict=True):
        column = events[name][start:stop].to_numpy()
        start, stop = (start + int(index) for index in np.searchsorted(column, [value, value + 1]))
    return start


def _reject_outliers(events: pl.DataFrame, outlier_ranges: np.ndarray) -> EventBatch:
    """Reject the `events` in `outlier_ranges`, an array of alternating start and stop times."""
    if not len(outlier_ranges):
        return EventBatch(events)
    is_outlier = pl.Series(
        np.searchsorted(outlier_ranges, events["time"].to_numpy(), "right") % 2 == 1
    )
    rejected = [
        Rejection(
            partition,
            offset,
            "stray",
            f"the time {np.datetime64(time, 'us').astype('M8[s]')}Z is an outlier in the input",
        )
        for time, partition, offset in events.filter(is_outlier)[_SORT_KEY].iter_rows()
    ]
    return EventBatch(events.filter(~is_outlier), rejected)
