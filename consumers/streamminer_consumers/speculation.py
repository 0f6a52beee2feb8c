"""Mining files while they are still being read, on the assumption that they are in time order."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from streamminer.core import EventBatch, StreamProperties
from streamminer.errors import StreamminerError
from streamminer.options import PipelineOptions
from streamminer.pipeline import Pipeline, PipelineOutput, PipelineRunner
from streamminer.snapshot import Snapshot
from streamminer.sources import FileSource

MAX_WITHHELD_ROWS = 500_000
"""Speculation pauses once its snapshots have this many patterns, which take about 50 MB."""

MAX_EXCESS_CPU_S = 1.5
"""It also pauses once it has used this much more CPU time than reading, which it would delay."""

_ROWS_PER_OUTPUT = 100
"""The fixed memory of a snapshot or an alert, in patterns."""

_log = logging.getLogger("streamminer")


def can_speculate(source: FileSource, options: PipelineOptions) -> bool:
    """Return whether `source` is sorted by time, and mining it rejects no records for a group."""
    properties = source.properties
    return properties.has_times and not properties.is_live and options.group_by is None


def mine_while_reading(
    source: FileSource, options: PipelineOptions, runner: PipelineRunner
) -> Iterator[PipelineOutput | None]:
    """Yield what `runner.run_to_end(source)` would, and None after each batch.

    A second pipeline mines the events as they are read. If they were all in order, it replaces
    `runner.pipeline`. Otherwise it is discarded, and `runner` mines the sorted events.
    """
    speculation: _Speculation | None = _Speculation(options, source.properties)
    for batch in source.iter_unsorted():
        yield from runner.push_batch(replace(batch, events=batch.events.clear()))
        if speculation and not (source.is_ordered and speculation.try_events(batch.events)):
            speculation = None
        yield None
    skipped_count = 0
    if speculation:
        yield from speculation.commit_to(runner)
        skipped_count = speculation.event_count
    if not (speculation and speculation.has_every_event):
        for batch in source.iter_sorted():
            if skipped_count <= len(batch.events):
                yield from runner.push_batch(replace(batch, events=batch.events[skipped_count:]))
            skipped_count = max(skipped_count - len(batch.events), 0)
            yield None
    yield from runner.run_to_end([])


class _Speculation:
    """A pipeline whose output and log messages are withheld."""

    def __init__(self, options: PipelineOptions, properties: StreamProperties) -> None:
        self._pipeline = Pipeline(options, properties)
        self._withheld = deque[PipelineOutput | logging.LogRecord]()
        self._remaining_output: Iterator[PipelineOutput] = iter(())  # Of the last batch.
        self._row_count, self._mining_cpu_s, self._start_cpu_s = 0, 0.0, time.process_time()
        self._thread_id, self._is_paused = threading.get_ident(), False
        self.event_count, self.has_every_event = 0, True

    def try_events(self, events: pl.DataFrame) -> bool:
        """Mine `events` unless paused. Return False after an error: the sorted events may not cause it."""
        if self._is_paused:
            self.has_every_event = False
            return True
        self.event_count += len(events)
        self._remaining_output = self._pipeline.push_batch(EventBatch(events))
        _log.addFilter(self._withhold_record)
        try:
            while not self._is_paused and self._withhold_output():
                pass
        except StreamminerError:
            return False
        finally:
            _log.removeFilter(self._withhold_record)
        return True

    def commit_to(self, runner: PipelineRunner) -> Iterator[PipelineOutput]:
        """Yield the withheld output, and make this the pipeline of `runner`."""
        while self._withheld:
            if isinstance(entry := self._withheld.popleft(), logging.LogRecord):
                _log.handle(entry)
            else:
                yield entry
        counts, unused_counts = self._pipeline.tally, runner.pipeline.tally
        counts.read += unused_counts.read
        counts.filtered += unused_counts.filtered
        counts.rejected += unused_counts.rejected
        runner.pipeline = self._pipeline
        yield from self._remaining_output

    def _withhold_output(self) -> bool:
        """Mine up to the next output of the current batch, and return whether there was one."""
        start_cpu_s = time.thread_time()
        output = next(self._remaining_output, None)
        self._mining_cpu_s += time.thread_time() - start_cpu_s
        if output is not None:
            self._withheld.append(output)
            self._row_count += _ROWS_PER_OUTPUT
        if isinstance(output, Snapshot):
            self._row_count += sum(map(len, output.get_sequences().values()))
        reading_cpu_s = time.process_time() - self._start_cpu_s - self._mining_cpu_s
        self._is_paused = (
            self._row_count > MAX_WITHHELD_ROWS
            or self._mining_cpu_s > reading_cpu_s + MAX_EXCESS_CPU_S
        )
        return output is not None

    def _withhold_record(self, record: logging.LogRecord) -> bool:
        """Filter out the pipeline's log `record`, but not a reader thread's or the compiler's."""
        if record.thread != self._thread_id or record.levelno < logging.WARNING:
            return True
        self._withheld.append(record)
        return False
