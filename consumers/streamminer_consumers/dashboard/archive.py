"""Retains past snapshots for the rule histories, within a memory limit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamminer.snapshot import Snapshot

MAX_BYTES = 128 * 2**20
MAX_SNAPSHOTS_PER_GROUP = 240
_SNAPSHOT_BYTES, _NAME_BYTES = 8_192, 192  # Upper bounds for objects and cached indexes.


class _Entry(NamedTuple):
    snapshot: Snapshot
    size_bytes: int


class SnapshotArchive:
    """Each group's latest snapshot, and earlier ones up to `max_bytes` and `max_snapshots`.

    Past either limit, the latest quarter is retained and the rest are downsampled evenly, so a
    history still spans the whole run. Only whole snapshots are dropped, so a rule that is absent
    from an archived snapshot was not published in it.
    """

    def __init__(
        self, max_bytes: int = MAX_BYTES, max_snapshots: int = MAX_SNAPSHOTS_PER_GROUP
    ) -> None:
        self._max_bytes, self._max_snapshots = max_bytes, max_snapshots
        self._entries: dict[str | None, tuple[_Entry, ...]] = {}
        self._size_bytes = 0  # Excludes the latest snapshots, which the miners hold anyway.

    def get_groups(self) -> list[str | None]:
        """Return the groups that have published, or `[None]` for a stream without groups."""
        return list(self._entries)

    def get_latest(self, group: str | None) -> Snapshot:
        """Return the latest snapshot of `group`."""
        return self._entries[group][-1].snapshot

    def get_snapshots(self, group: str | None) -> list[Snapshot]:
        """Return the archived snapshots of `group`, oldest first."""
        return [entry.snapshot for entry in self._entries[group]]

    def get_snapshots_until(self, last: Snapshot) -> list[Snapshot]:
        """Return the archived snapshots that precede `last` in its group, and then `last`."""
        archived = self.get_snapshots(last.group)
        return [*(snapshot for snapshot in archived if snapshot.sequence < last.sequence), last]

    def add_snapshot(self, snapshot: Snapshot) -> None:
        """Store a reference to `snapshot`, and downsample if a limit is exceeded."""
        old_entries = earlier = self._entries.get(snapshot.group, ())
        while earlier and earlier[-1].snapshot.sequence >= snapshot.sequence:
            earlier = earlier[:-1]  # A stage republishes after it restores its state.
        self._size_bytes += _sum_sizes(old_entries[-1:]) - _sum_sizes(old_entries[len(earlier) :])
        self._entries[snapshot.group] = (*earlier, _Entry(snapshot, _estimate_bytes(snapshot)))
        if len(earlier) >= self._max_snapshots:
            self._downsample_group(snapshot.group)
        while self._size_bytes > self._max_bytes:
            bytes_per_group = self._max_bytes / len(self._entries)
            for group in self.get_groups():
                if _sum_sizes(self._entries[group][:-1]) > bytes_per_group:
                    self._downsample_group(group)

    def _downsample_group(self, group: str | None) -> None:
        """Drop more than 1/16 of the older snapshots of `group`, where they are densest."""
        entries = self._entries[group]
        split_index = len(entries) - max(len(entries) // 4, 1)
        older, stride = entries[:split_index], 2
        while len(older) >= split_index * 15 / 16:
            older = tuple(entry for entry in older if entry.snapshot.sequence % stride == 0)
            stride *= 2
        self._size_bytes -= _sum_sizes(entries[:split_index]) - _sum_sizes(older)
        self._entries[group] = older + entries[split_index:]


def _sum_sizes(entries: Iterable[_Entry]) -> int:
    return sum(entry.size_bytes for entry in entries)


def _estimate_bytes(snapshot: Snapshot) -> int:
    listings = snapshot.get_sequences().values()
    size_bytes = _SNAPSHOT_BYTES + sum(_count_array_bytes(vars(listing)) for listing in listings)
    for names in {listing.names for listing in listings}:
        size_bytes += _NAME_BYTES * len(names) + 2 * len("".join(names.strings))
    return size_bytes


def _count_array_bytes(value: object) -> int:
    """Return the memory held by the arrays in `value`, including nested tuples and dicts."""
    if isinstance(value, np.ndarray):
        return (value.base if isinstance(value.base, np.ndarray) else value).nbytes
    if isinstance(value, dict):
        value = tuple(value.values())
    return sum(map(_count_array_bytes, value)) if isinstance(value, tuple) else 0
