"""The sink that serves the page while a stream runs, and writes the report at its end."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, Self

from streamminer_consumers.dashboard.api import DashboardApi
from streamminer_consumers.dashboard.report import render_report
from streamminer_consumers.dashboard.state import DashboardState
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.dashboard import DashboardOptions
from streamminer_consumers.output.file import OutputFile, is_failure
from streamminer_consumers.sinks import Sink

_log = logging.getLogger("streamminer")


class DashboardSink:
    """Serves the page and writes the report. A busy port or an unwritable file fails on entry."""

    def __init__(
        self, config: Config, title: str, get_stage_phase: Callable[[], str] | None = None
    ) -> None:
        self.state = DashboardState(config, title, get_stage_phase)
        self.publish_snapshot = self.state.publish_snapshot
        self.report_status = self.state.report_status
        self.publish_alert = self.state.publish_alert
        self.url: str | None = None
        """The page's URL, or None without `--serve`."""
        self._options = config[DashboardOptions]
        self._is_sharded = bool(config.explicit_values.get("cluster"))
        self._exit_stack = ExitStack()
        self._report: OutputFile | None = None

    def __enter__(self) -> Self:
        options = self._options
        with ExitStack() as stack:
            if options.serve:
                from streamminer_consumers.dashboard.server import serve_dashboard

                server = serve_dashboard(
                    DashboardApi(self.state), options.serve, options.allow_host
                )
                self.url = stack.enter_context(server)
            if options.report:
                self._report = stack.enter_context(OutputFile(options.report, is_live=True))
            stack.push(self._finish_on_exit)
            self._exit_stack = stack.pop_all()
        if self.url:
            _log.info("The dashboard is at %s", self.url)
        return self

    def __exit__(self, *exc_info: Any) -> None:
        self._exit_stack.__exit__(*exc_info)

    def _finish_on_exit(self, error_type: type[BaseException] | None, *_: object) -> None:
        if not is_failure(error_type):
            self.finish_stream("stopped" if error_type else "ended")
        elif self.state.archive.get_groups():  # Otherwise preserve any earlier report.
            self.finish_stream("failed")

    def finish_stream(self, phase: str) -> None:
        """Record the final `phase` and write the report. Later calls do nothing."""
        if self.state.has_ended:
            return
        self.state.mark_ended(phase)
        if self._report is not None:
            self._report.write(render_report(self.state))
            self._report.flush()
            _log.info("The report is in %s", self._options.report)

    def wait_for_signal(self) -> None:
        """If the page is served, block the mining thread until `KeyboardInterrupt`."""
        if not self.url:
            return
        state, is_final = self.state, self._is_sharded
        if self._is_sharded:  # The shards have exited, so no further predictor can be created.
            state.predictors = state.predictors or {}
        for predictor in (state.predictors or {}).values():
            predictor.synchronize_window()
        with suppress(KeyboardInterrupt):
            _log.info("The input has ended. The dashboard stays at %s until Ctrl-C.", self.url)
            while True:
                time.sleep(0.2)  # A signal sent to another thread is handled only between sleeps.
                if state.needs_predictors and not is_final:
                    state.update_predictors()
                    is_final = True


def open_sinks(
    config: Config, title: str, get_stage_phase: Callable[[], str] | None = None
) -> list[AbstractContextManager[Sink]]:
    """Return the sink for `--serve` and `--report`, if either is set.

    `title` names the stream. On Kafka, `get_stage_phase` returns the instance's phase.
    """
    options = config[DashboardOptions]
    return (
        [DashboardSink(config, title, get_stage_phase)] if options.serve or options.report else []
    )


def serve_until_interrupted(sinks: Iterable[object]) -> None:
    """After a finite input, write the report, and keep serving until `KeyboardInterrupt`.

    Call it on the main thread, while the sinks from `open_sinks` are still open.
    """
    for sink in sinks:
        if isinstance(sink, DashboardSink):
            sink.finish_stream("ended")
            sink.wait_for_signal()
