"""Running a source of events through the pipeline, and publishing the output to sinks."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from streamminer.core import EventBatch, StreamProperties
from streamminer.options import AlertOptions, PipelineOptions
from streamminer.pipeline import Pipeline, PipelineOutput, PipelineRunner
from streamminer.sources import STDIN, FileSource, get_display_name
from streamminer_consumers import dashboard
from streamminer_consumers.notifications import NotificationSink, open_notifier, warn_if_unmonitored
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.options.output import LogOptions
from streamminer_consumers.output import open_output
from streamminer_consumers.output.choose import get_output_format
from streamminer_consumers.output.file import OutputFile, check_output_paths
from streamminer_consumers.output.hints import HintLogger
from streamminer_consumers.output.lines import AlertOutput
from streamminer_consumers.output.rejections import RejectionReporter
from streamminer_consumers.output.screen import Screen
from streamminer_consumers.resume import ReplayState
from streamminer_consumers.sinks import Sink, publish_output
from streamminer_consumers.speculation import can_speculate, mine_while_reading

_log = logging.getLogger("streamminer")
_STATUS_INTERVAL_S = 0.1


class EventSource(Protocol):
    """An iterable of event batches, such as a `FileSource`."""

    @property
    def properties(self) -> StreamProperties: ...
    @property
    def names(self) -> Sequence[str]: ...
    def __iter__(self) -> Iterator[EventBatch]: ...
    def get_progress(self) -> tuple[int, int | None]: ...


def run_source(source: EventSource, config: Config, state: ReplayState | None = None) -> None:
    """Mine `source` to its end, and publish the output to the sinks that `config` selects."""
    warn_if_unmonitored(config[NotificationOptions], source.properties)
    with open_driver(source.names, config, state) as driver:
        driver.mine_source(source, config.pipeline_options)


@contextmanager
def open_driver(
    input_names: Sequence[str], config: Config, state: ReplayState | None = None
) -> Iterator[Driver]:
    """Yield a driver with the sinks that `config` selects. A dashboard outlives the input.

    With `state`, the driver resumes from it, and appends to the alerts file.
    """
    check_output_paths(input_names, config)
    options = config[LogOptions]
    is_live = get_display_name(STDIN) in input_names or "speed" in config.explicit_values
    with ExitStack() as dashboard_stack:
        dashboards = [
            *map(
                dashboard_stack.enter_context, dashboard.open_sinks(config, ", ".join(input_names))
            )
        ]
        with ExitStack() as stack:
            open_delivery = state.open_notifier if state else open_notifier
            notifier = stack.enter_context(open_delivery(config[NotificationOptions]))
            reporter = RejectionReporter(_open_file(options.rejects, stack, is_live))
            alerts_file = _open_file(
                config[AlertOptions].alerts, stack, is_live, append=bool(state)
            )
            driver = Driver(reporter, state)
            stack.push(lambda exception_type, *_: driver.log_summary(exception_type))
            driver.sinks = [
                *dashboards,
                *([] if state else [NotificationSink(notifier)]),
                reporter,
                AlertOutput(alerts_file),
                *_open_sinks(driver.get_progress, config, stack),
            ]
            yield driver
        sys.stdout.flush()
        dashboard.serve_until_interrupted(dashboards)


class Driver:
    """Passes the output and the status of a pipeline to the sinks."""

    def __init__(self, reporter: RejectionReporter, state: ReplayState | None) -> None:
        self._state = state
        self.sinks: Sequence[Sink] = ()
        self._reporter, self._published_count, self._reported_at_s = reporter, 0, 0.0
        self._current_run: tuple[EventSource, PipelineRunner] | None = None

    def mine_source(self, source: EventSource, options: PipelineOptions, *factories: Any) -> None:
        """Mine `source`. A second call, after a failure, skips the output that was published.

        `factories` are the `create_backend` and `create_sessioniser` arguments of `Pipeline`.
        """
        self._reporter.begin_pass(source.names)
        runner = PipelineRunner(
            options, source.properties, source.names, self._reporter, *factories
        )
        self._current_run, output_count = (source, runner), 0
        outputs: Iterator[PipelineOutput | None]
        batches = self._iter_batches(source, runner.pipeline)
        if self._state is not None:
            outputs = self._state.run_to_end(runner, batches, source.properties)
        elif isinstance(source, FileSource) and not factories and can_speculate(source, options):
            outputs = mine_while_reading(source, options, runner)
        else:
            outputs = runner.run_to_end(batches)
        for output in outputs:
            output_count += output is not None
            if output is not None and output_count > self._published_count:
                self._published_count = output_count
                publish_output(output, self.sinks)
            if output is None or time.monotonic() > self._reported_at_s + _STATUS_INTERVAL_S:
                self._report_status(runner.pipeline)
        self._report_status(runner.pipeline)

    def get_progress(self) -> tuple[int, int | None]:
        """Return the amount of input that is read, and the total if it is known."""
        return (0, None) if self._current_run is None else self._current_run[0].get_progress()

    def log_summary(self, exception_type: type[BaseException] | None) -> None:
        """Log the record counts, unless the run ended with an error."""
        if self._current_run is not None and exception_type in (None, KeyboardInterrupt):
            status = self._current_run[1].pipeline.get_status()
            has_dropped_records = status.tally.rejected.total() or status.tally.sessions_oversized
            level = logging.WARNING if has_dropped_records else logging.INFO
            _log.log(level, "%s; %s transactions.", status.tally, f"{status.transactions:,}")

    def _iter_batches(self, source: EventSource, pipeline: Pipeline) -> Iterator[EventBatch]:
        for batch in source:
            yield batch
            self._report_status(pipeline)

    def _report_status(self, pipeline: Pipeline) -> None:
        self._reported_at_s, status = time.monotonic(), pipeline.get_status()
        for sink in self.sinks:
            sink.report_status(status)


def _open_sinks(
    get_progress: Callable[[], tuple[int, int | None]], config: Config, stack: ExitStack
) -> list[Sink]:
    screen = stack.enter_context(closing(Screen(config)))
    sinks: list[Sink] = []
    if export_directory := config[LogOptions].export:
        from streamminer_consumers.output.parquet import ParquetOutput

        sinks.append(stack.enter_context(ParquetOutput(Path(export_directory))))
    if screen.active:
        from streamminer_consumers.output.progress import ProgressSink

        sinks.append(ProgressSink(screen, get_progress))
    if get_output_format(config) != "table":  # The table has the hint itself.
        sinks.append(stack.enter_context(HintLogger(is_live=False)))
    return [*sinks, stack.enter_context(open_output(config, screen))]


def _open_file(
    name: str | bool | None, stack: ExitStack, is_live: bool, *, append: bool = False
) -> OutputFile | None:
    if not isinstance(name, str):
        return None
    return stack.enter_context(OutputFile(name, is_live=is_live, append=append))
