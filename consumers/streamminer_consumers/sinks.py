"""The interface of the destinations of a command's snapshots and alerts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from streamminer.pipeline import PipelineOutput, PipelineStatus
from streamminer.snapshot import Alert, Snapshot


class Sink(Protocol):
    """Receives a pipeline's output in order. Each method does nothing unless it is overridden."""

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Receive the next snapshot. Its alerts have already gone to `publish_alert`."""
        return

    def publish_alert(self, alert: Alert) -> None:
        """Receive the next alert, whether it was raised at a checkpoint or between two."""
        return

    def report_status(self, status: PipelineStatus, lag: int | None = None) -> None:
        """Receive the pipeline's `status` after a batch. `lag` is the number of unread records."""
        return


def publish_output(output: PipelineOutput, sinks: Sequence[Sink]) -> None:
    """Pass `output` to `sinks`. Every alert goes to `publish_alert`, and nowhere else."""
    for alert in [output] if isinstance(output, Alert) else output.alerts:
        for sink in sinks:
            sink.publish_alert(alert)
    if isinstance(output, Snapshot):
        snapshot = replace(output, alerts=()) if output.alerts else output
        for sink in sinks:
            sink.publish_snapshot(snapshot)
