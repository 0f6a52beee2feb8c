"""The progress bar."""

import time
from collections.abc import Callable

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table

from streamminer.pipeline import PipelineStatus
from streamminer_consumers.output.screen import Screen
from streamminer_consumers.sinks import Sink


class ProgressSink(Sink):
    """Shows the fraction of the input that is read, and the record rate."""

    def __init__(self, screen: Screen, get_progress: Callable[[], tuple[int, int | None]]) -> None:
        self._get_progress, self._start_s = get_progress, time.monotonic()
        self._status: PipelineStatus | None = None
        screen.show_panel("progress", self)

    def report_status(self, status: PipelineStatus, lag: int | None = None) -> None:
        """Store `status` for the next redraw."""
        self._status = status

    def __rich__(self) -> RenderableType:
        (completed, total), status, text = self._get_progress(), self._status, "reading"
        if status is not None:
            read_count = status.tally.read
            rate = read_count / (time.monotonic() - self._start_s)
            text = f"{read_count:,} records, {status.transactions:,} transactions, {rate:,.0f}/s"
        grid = Table.grid(padding=(0, 1))
        grid.add_row(
            ProgressBar(total, completed, width=24),
            f"{completed / total:.0%}" if total else "",
            text,
        )
        return grid
