"""Sinks that write lines: JSON snapshots, CSV rows and alerts. All write UTF-8."""

import logging
from typing import BinaryIO

from streamminer.snapshot import Alert, Snapshot, add_header_columns, to_csv
from streamminer_consumers.output.file import OutputFile
from streamminer_consumers.sinks import Sink

_log = logging.getLogger("streamminer")


class JsonOutput(Sink):
    """Writes each snapshot as one line of JSON."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Write `snapshot`, and flush the stream."""
        snapshot.write_json(self._stream)
        self._stream.write(b"\n")
        self._stream.flush()


class CsvOutput(Sink):
    """Writes the list `list_name` of every snapshot as the rows of one CSV table."""

    def __init__(self, stream: BinaryIO, list_name: str) -> None:
        self._stream, self._list_name, self._needs_header = stream, list_name, True

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Write the rows of `snapshot`, and flush the stream."""
        rows = add_header_columns(snapshot.to_frames()[self._list_name], snapshot.get_header())
        self._stream.write(to_csv(rows, header=self._needs_header).encode())
        self._stream.flush()
        self._needs_header = False


class AlertOutput(Sink):
    """Writes each alert as one line: JSON in a file, or text on standard error."""

    def __init__(self, file: OutputFile | None) -> None:
        self._file = file

    def publish_alert(self, alert: Alert) -> None:
        """Write `alert` to the file, or log it if there is no file."""
        if self._file is None:
            _log.warning("%s", alert, extra={"label": "alert"})
        else:
            self._file.write(f"{alert.to_json()}\n")
            self._file.flush()

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Mark the file as complete up to `snapshot`, even if it has no alert."""
        if self._file is not None:
            self._file.flush()
