"""Attaching alerts to snapshots, for the interfaces that return only snapshots."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamminer.pipeline.pipeline import PipelineOutput
from streamminer.snapshot import Alert, Snapshot


class PendingAlerts:
    """Holds each alert that is raised between checkpoints until the next snapshot of its group."""

    def __init__(self, alerts: Iterable[Alert] = ()) -> None:
        self.alerts = list(alerts)

    def attach_to_snapshots(self, outputs: Iterable[PipelineOutput]) -> Iterator[Snapshot]:
        """Yield the snapshots in `outputs`. An alert without a group goes on the next one."""
        for output in outputs:
            if isinstance(output, Alert):
                self.alerts.append(output)
                continue
            groups = None, output.group
            due = [alert for alert in self.alerts if alert.group in groups]
            self.alerts = [alert for alert in self.alerts if alert.group not in groups]
            yield replace(output, alerts=(*due, *output.alerts)) if due else output

    def attach_remaining(self, last_snapshot: Snapshot) -> Snapshot:
        """Return `last_snapshot` with the alerts that no snapshot of their own group followed."""
        remaining, self.alerts = self.alerts, []
        return replace(last_snapshot, alerts=(*last_snapshot.alerts, *remaining))
