"""Reporting rejected records on standard error and in the `--rejects` file."""

import json
import logging
from collections.abc import Sequence

from streamminer.core import Rejection
from streamminer.snapshot import Snapshot
from streamminer_consumers.output.file import OutputFile
from streamminer_consumers.sinks import Sink

MAX_REPORTED = 20
"""The number of rejected records that are logged individually."""

_log = logging.getLogger("streamminer")


class RejectionReporter(Sink):
    """A rejection callback that reports the file and the line of each record."""

    def __init__(self, rejects_file: OutputFile | None) -> None:
        self._rejects_file = rejects_file
        self._input_names: Sequence[str] = ()
        self._rejection_count = self._reported_count = 0

    def begin_pass(self, input_names: Sequence[str]) -> None:
        """Start reading `input_names` from the beginning. No rejection is reported twice."""
        self._input_names, self._rejection_count = input_names, 0

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Mark the rejects file as complete up to `snapshot`."""
        if self._rejects_file is not None:
            self._rejects_file.flush()

    def __call__(self, rejection: Rejection) -> None:
        file_index, line, kind, reason = rejection
        name = self._input_names[file_index] if file_index >= 0 else "the events of an earlier run"
        self._rejection_count += 1
        if self._rejection_count <= self._reported_count:
            return
        self._reported_count = self._rejection_count
        if self._rejects_file is not None:
            record = {"file": name, "line": line, "kind": kind, "reason": reason}
            self._rejects_file.write(json.dumps(record) + "\n")
        if self._rejection_count <= MAX_REPORTED:
            _log.warning("%s, line %d: skipped: %s", name, line, reason)
        elif self._rejection_count == MAX_REPORTED + 1:
            _log.warning("Further bad records are only counted. --rejects FILE lists them all.")
