"""An unbounded queue of snapshots in bounded memory."""

import logging
import pickle
import tempfile
import weakref
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import IO

from streamminer.snapshot.alert import Alert
from streamminer.snapshot.snapshot import Snapshot

SerializedSnapshot = tuple[str, tuple[Alert, ...]]
"""A snapshot's JSON, and its alerts, which the JSON omits."""


class SnapshotQueue:
    """Keeps the newest `max_in_memory` snapshots in memory, and older ones in a temporary file."""

    def __init__(self, max_in_memory: int) -> None:
        self._max_in_memory = max_in_memory
        self._recent: list[Snapshot] = []
        self._spill_file: IO[bytes] | None = None
        self._spilled_sizes: list[int] = []

    def extend(self, snapshots: Iterable[Snapshot]) -> None:
        """Append `snapshots`."""
        self._recent += snapshots
        while len(self._recent) > self._max_in_memory:
            self._spill_snapshot(self._recent[0])
            del self._recent[0]

    def pop_all(self) -> list[Snapshot]:
        """Remove and return all snapshots, oldest first."""
        snapshots = [*map(deserialize_snapshot, self._read_spilled()), *self._recent]
        self._recent, self._spilled_sizes = [], []
        if self._spill_file is not None:
            self._spill_file.seek(0)
            self._spill_file.truncate()
        return snapshots

    def serialize_all(self) -> list[SerializedSnapshot]:
        """Return all snapshots, oldest first, without removing them."""
        return [*self._read_spilled(), *map(_serialize_snapshot, self._recent)]

    def _spill_snapshot(self, snapshot: Snapshot) -> None:
        if self._spill_file is None:
            self._spill_file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._spill_file.close)
            logging.getLogger("streamminer").warning(
                "More than %d snapshots are unclaimed, so older ones are kept in a temporary "
                "file. Call update([]) to retrieve them.",
                self._max_in_memory,
            )
        data = zlib.compress(pickle.dumps(_serialize_snapshot(snapshot)), 1)
        self._spilled_sizes.append(self._spill_file.write(data))

    def _read_spilled(self) -> list[SerializedSnapshot]:
        if (file := self._spill_file) is None:
            return []
        file.seek(0)
        return [pickle.loads(zlib.decompress(file.read(size))) for size in self._spilled_sizes]


def _serialize_snapshot(snapshot: Snapshot) -> SerializedSnapshot:
    return snapshot.to_json(), snapshot.alerts


def deserialize_snapshot(serialized: SerializedSnapshot) -> Snapshot:
    """Rebuild an element of `SnapshotQueue.serialize_all`."""
    return replace(Snapshot.from_json(serialized[0]), alerts=serialized[1])
