"""Running a replay from a state directory, and committing its progress there."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from streamminer.core import EventBatch, StreamProperties
from streamminer.core.state import StateEntries, add_prefix, pack_json, select_prefix, unpack_json
from streamminer.pipeline import Pipeline, PipelineOutput, PipelineRunner
from streamminer.snapshot import Alert, Snapshot
from streamminer.sources import FileSource, ListedPath
from streamminer_consumers.notifications import Notifier, open_notifier
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.resume.directory import DATABASE_NAME, StateDirectory
from streamminer_consumers.resume.inputs import ConsumedInputs

COMMIT_INTERVAL_S = 5.0
WORK_PER_COMMIT = 10
"""The interval grows to this multiple of a commit's duration."""

_MAX_EMPTY_FILE_BYTES = 2**14
"""A smaller file may have no records, such as a table with only a header."""

_log = logging.getLogger("streamminer")


@contextmanager
def open_replay_state(path: str | None, alerts_path: str | None) -> Iterator[ReplayState | None]:
    """Lock the directory `path` and yield its state; None if `path` is None."""
    if path is None:
        yield None
        return
    with closing(StateDirectory(path, is_writer=True)) as directory:
        yield ReplayState(directory, alerts_path)


class ResumedSource:
    """A `FileSource` without the records that earlier runs consumed."""

    def __init__(self, source: FileSource, inputs: ConsumedInputs) -> None:
        self._source, self._inputs = source, inputs
        self.properties = source.properties._replace(is_resumable=True)
        self.names, self.get_progress = source.names, source.get_progress

    def __iter__(self) -> Iterator[EventBatch]:
        batches = self._source.iter_batches(
            lambda unsorted: self._inputs.skip_prefixes(unsorted, self.properties)
        )
        return map(self._inputs.skip_cutoffs, batches)


class ReplayState:
    """The state of one replay with `--state-dir`.

    An alert is committed with the state that raised it, and published only afterwards. So a
    repeated run never raises it again, and publishes it if the previous run did not.
    """

    def __init__(self, directory: StateDirectory, alerts_path: str | None) -> None:
        self._directory, self._alerts_path = directory, alerts_path
        self._records, entries = directory.read_state()
        self._restored_entries, self._notifier = entries, Notifier([])
        self._committed_entries: StateEntries | None = None
        """The entries of this run's last commit, without the notifier's. None if it failed."""
        self._inputs = ConsumedInputs(select_prefix("inputs", entries))
        self._versions: dict[str, list[int]] = unpack_json(entries.get("versions", b"{}"))
        self._new_versions: dict[str, list[int]] = {}
        outbox = unpack_json(entries.get("alerts", b"[]"))
        self._unpublished = [Alert.from_dict(fields) for fields in outbox]
        self._published_groups: set[str | None] = set()
        self._commit_at_s = time.monotonic() + COMMIT_INTERVAL_S

    def select_files(self, paths: Sequence[str]) -> list[str]:
        """Return `paths` without the consumed files whose size and modification time are the same.

        One of those remains if the others may be empty, because the pipeline needs a record layout.
        """
        database = str(self._directory.path.resolve() / DATABASE_NAME)  # It may be in an archive.
        paths = [path for path in paths if not str(Path(path).resolve()).startswith(database)]
        files = [path for path in paths if isinstance(path, ListedPath)]
        self._new_versions = {path.location: [path.size, path.modified_ns] for path in files}
        unchanged = [
            path
            for path in files
            if self._versions.get(path.location) == self._new_versions[path.location]
        ]
        skipped = set(unchanged)
        if sum(path.size for path in files if path not in skipped) < _MAX_EMPTY_FILE_BYTES:
            skipped -= set([path for path in unchanged if path.size][-1:])
        if skipped:
            _log.info("Skipped %s of %s files as already consumed.", len(skipped), len(paths))
        return [path for path in paths if path not in skipped]

    def resume_source(self, source: FileSource) -> ResumedSource:
        """Return `source` without the records that earlier runs consumed."""
        return ResumedSource(source, self._inputs)

    @contextmanager
    def open_notifier(self, options: NotificationOptions) -> Iterator[Notifier]:
        """Yield a notifier whose backlogs are part of this state. It sends only committed alerts."""
        with open_notifier(options, self._commit_deliveries) as self._notifier:
            yield self._notifier

    def run_to_end(
        self, runner: PipelineRunner, batches: Iterable[EventBatch], properties: StreamProperties
    ) -> Iterator[PipelineOutput]:
        """Restore the runner's pipeline, and yield the output of `batches` and the final snapshots.

        The caller must publish each output before it requests the next.
        """
        pipeline = runner.pipeline
        if self._records:
            with self._directory.translate_errors():
                pipeline.resume_state(self._records)
            self._records = {}
        self._notifier.restore_state(self._restored_entries, pipeline.get_status().incidents)
        yield from self._recover_alerts()
        iterator = iter(batches)
        while True:
            try:
                batch = next(iterator, None)
            except KeyboardInterrupt:  # The pipeline is between batches, so its state is valid.
                yield from self._commit_progress(pipeline, properties, is_complete=False)
                raise
            if batch is None:
                break
            outputs = runner.process_batches([self._inputs.mark_consumed(batch)])
            yield from self._withhold_alerts(outputs)
            if time.monotonic() >= self._commit_at_s or (self._unpublished and properties.is_live):
                yield from self._commit_progress(pipeline, properties, is_complete=False)
        self._versions |= self._new_versions
        yield from self._commit_progress(pipeline, properties, is_complete=True)
        yield from self._finish_stream(pipeline)

    def _recover_alerts(self) -> Iterator[Alert]:
        """Yield the committed alerts that the previous run did not write before it was killed."""
        alerts, self._unpublished = self._unpublished, []
        path = Path(self._alerts_path or "")
        lines = set(path.read_bytes().splitlines()) if alerts and path.is_file() else set()
        return (alert for alert in alerts if alert.to_json().encode() not in lines)

    def _withhold_alerts(self, outputs: Iterable[PipelineOutput]) -> Iterator[Snapshot]:
        for output in outputs:
            if isinstance(output, Alert):
                self._unpublished.append(output)
            else:
                self._unpublished += output.alerts
                self._published_groups.add(output.group)
                yield replace(output, alerts=()) if output.alerts else output

    def _commit_progress(
        self, pipeline: Pipeline, properties: StreamProperties, *, is_complete: bool
    ) -> Iterator[Alert]:
        """Commit the state, and yield the alerts that it has raised since the last commit."""
        start_s = time.monotonic()
        summary = {
            "complete": is_complete or properties.is_live,
            "has_times": properties.has_times,
            "has_sessions": properties.has_sessions,
        }
        entries: StateEntries = {
            "summary": pack_json(summary),
            "versions": pack_json(self._versions),
            **add_prefix("inputs", self._inputs.save_state(is_complete=is_complete)),
        }
        alerts, self._unpublished = self._unpublished, []
        outbox = {"alerts": pack_json([alert.to_dict() for alert in alerts])} if alerts else {}
        self._notifier.add_alerts(alerts)
        self._notifier.release_held(pipeline.get_status().clock)
        self._commit_entries(pipeline.collect_state_changes(), entries | outbox)
        if alerts:
            yield from alerts
            self._commit_entries({}, entries)
        interval_s = max(COMMIT_INTERVAL_S, WORK_PER_COMMIT * (time.monotonic() - start_s))
        self._commit_at_s = time.monotonic() + interval_s

    def _commit_entries(self, changes: dict[str, bytes | None], entries: StateEntries) -> None:
        self._committed_entries = None
        self._directory.commit_state(changes, entries | self._notifier.save_state())
        self._committed_entries = entries
        self._notifier.commit_sequence(self._notifier.sequence)

    def _commit_deliveries(self) -> None:
        """Delete the delivered notifications from the state, so that no later run repeats them."""
        is_consistent = not self._notifier.has_unsaved_alerts
        if self._committed_entries and is_consistent and self._notifier.has_unsaved_changes:
            self._commit_entries({}, self._committed_entries)

    def _finish_stream(self, pipeline: Pipeline) -> Iterator[Snapshot]:
        """Yield a final snapshot of every group, as if the stream ended here.

        Its alerts are not published, because the next run continues from the committed state.
        """
        yield from self._withhold_alerts(pipeline.finish())
        for group, miner in sorted(pipeline.miners.items(), key=lambda item: item[0] or ""):
            if group not in self._published_groups:
                yield miner.build_snapshot()
        for alert in self._unpublished:
            _log.warning("An alert at the end of the input is left to the next run: %s", alert)
