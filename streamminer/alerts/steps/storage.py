"""The stored form: a checkpoint of the arrays, and a journal of the input since.

Nearly every array changes in every minute, so a save appends only the new input. A restore replays
it. No record is ever rewritten: a new checkpoint has new keys, and replaces the journal.
"""

import io
from collections.abc import Iterator, Mapping
from compression import zstd
from typing import Any

import numpy as np
import polars as pl

from streamminer.alerts.steps.counters import Counters, EventColumns, copy_state
from streamminer.alerts.steps.incident import Incident
from streamminer.alerts.steps.kernels.layout import State, allocate_state
from streamminer.alerts.steps.tracker import IncidentTracker
from streamminer.core.state import (
    StateEntries,
    pack_frame,
    pack_json,
    select_prefix,
    unpack_frame,
    unpack_json,
)
from streamminer.errors import StateError

FORMAT = 1
_MAX_PENDING_BATCHES = 6_000
_MAX_JOURNAL_BYTES = 4_000_000
"""Before compression."""


def _get_stored_arrays(state: State) -> dict[str, Any]:
    return {
        "header": state.header,
        "rows": state.rows,
        "counts": state.counts,
        "fresh_counts": state.fresh_counts,
        "delays": state.delays,
        "history": state.history,
        "segments": state.segments,
        "traffic": state.traffic,
        "sketches": state.sketches,
        "visitors": state.visitors,
        "visitor_segments": state.visitor_segments,
    }


def _pack_array(array: Any) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return zstd.compress(buffer.getbuffer(), level=1)


def _describe_settings(counters: Counters) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "segment_fields": list(counters.fields),
        "session_gap_us": int(counters.header["session_gap_us"]),
    }


class StateStore:
    """Keeps the records of one monitor. It journals nothing until the first save."""

    def __init__(self, counters: Counters, tracker: IncidentTracker) -> None:
        self._counters, self._tracker = counters, tracker
        self._generation = 0
        self._records: dict[str, bytes] = {}
        """Empty if the next save must write a checkpoint."""
        self._pending: list[pl.DataFrame] = []
        self._journal_count = self._journal_bytes = 0
        self._saved_bucket = 0

    def discard_journal(self) -> None:
        """Make the next save write a checkpoint."""
        self._records, self._pending = {}, []
        self._journal_count = self._journal_bytes = 0

    def append_events(self, batch: EventColumns) -> None:
        """Journal a batch that is about to be counted."""
        if not self._records:
            return
        columns = {
            "visitor_key": batch.visitor_keys,
            "page": batch.pages,
            "time": batch.times_us,
            "arrival_bucket": np.maximum(batch.arrival_buckets, self._counters.now),
            **{f"value_{field}": values for field, values in enumerate(batch.values)},
        }
        self._pending.append(pl.DataFrame(columns))
        self._journal_bytes += int(self._pending[-1].estimated_size())
        if self._journal_bytes > _MAX_JOURNAL_BYTES or len(self._pending) > _MAX_PENDING_BATCHES:
            self.discard_journal()

    def save_records(self, max_journal_records: int) -> StateEntries:
        """Return all records. A key's bytes never change, so each part is a function."""
        now = self._counters.now
        if not self._counters.is_started:
            return {}
        if not self._records or self._journal_count >= max_journal_records:
            self._write_checkpoint()
        elif self._pending or now != self._saved_bucket:
            key = f"{self._generation}/journal/{self._journal_count:04}/{now}"
            self._records[key] = (
                pack_frame(pl.concat(self._pending, rechunk=True)) if self._pending else b""
            )
            self._journal_count += 1
        self._pending, self._saved_bucket = [], now
        return {key: record.__bytes__ for key, record in self._records.items()}

    def _write_checkpoint(self) -> None:
        self.discard_journal()
        self._generation += 1
        counters, arrays = self._counters, _get_stored_arrays(self._counters.state)
        arrays["header"] = arrays["header"].copy()
        arrays["header"]["index_multiplier"] = 0
        for name in ("visitors", "visitor_segments"):
            arrays[name] = arrays[name][: counters.header["visitor_count"]]
        metadata = {
            "settings": _describe_settings(counters),
            "names": list(counters.get_used_names().items()),
            "incident_count": self._tracker.incident_count,
            "incidents": [incident.to_stored() for incident in self._tracker.incidents],
        }
        records = {f"arrays/{name}": _pack_array(array) for name, array in arrays.items()}
        records["metadata"] = zstd.compress(pack_json(metadata))
        self._records = {f"{self._generation}/{key}": record for key, record in records.items()}

    def restore_records(
        self, stored: Mapping[str, bytes]
    ) -> Iterator[tuple[EventColumns | None, int]]:
        """Load the checkpoint, then yield each journalled batch and the bucket that was open after it."""
        [generation] = {key.partition("/")[0] for key in stored}
        self._read_checkpoint(select_prefix(generation, stored))
        self.discard_journal()
        journal = select_prefix(f"{generation}/journal", stored)
        for key, record in journal.items():
            batch = None
            if record:
                frame = unpack_frame(record)
                self._journal_bytes += int(frame.estimated_size())
                keys, times_us, buckets = (
                    np.array(frame[name].to_numpy(), np.int64)
                    for name in ("visitor_key", "time", "arrival_bucket")
                )
                values = [frame[f"value_{field}"] for field in range(len(self._counters.fields))]
                batch = EventColumns(keys, frame["page"], values, times_us, buckets)
            yield batch, int(key.partition("/")[2])
        self._generation, self._records = int(generation), dict(stored)
        self._journal_count, self._saved_bucket = len(journal), self._counters.now

    def _read_checkpoint(self, stored: Mapping[str, bytes]) -> None:
        counters = self._counters
        metadata = unpack_json(zstd.decompress(stored["metadata"]))
        for name, value in _describe_settings(counters).items():
            if (stored_value := metadata["settings"][name]) != value:
                raise StateError(
                    f"the step monitor's state has {name}={stored_value!r}, expected {value!r}"
                )
        arrays = {
            name: np.load(io.BytesIO(zstd.decompress(record)), allow_pickle=False)
            for name, record in select_prefix("arrays", stored).items()
        }
        visitor_capacity = max(64, 1 << max(len(arrays["visitors"]) - 1, 0).bit_length())
        state = allocate_state(
            len(counters.fields), len(arrays["rows"]), len(arrays["segments"]), visitor_capacity
        )
        arrays["header"]["index_multiplier"] = state.header["index_multiplier"]
        for name, target in _get_stored_arrays(state).items():
            target = target[: len(arrays["visitors"])] if name.startswith("visitor") else target
            if (arrays[name].dtype, arrays[name].shape) != (target.dtype, target.shape):
                raise ValueError(
                    f"array {name!r} has an unexpected type or the shape {arrays[name].shape}"
                )
            target[...] = arrays[name]
        counters.state = copy_state(state, state)
        counters.names = dict(metadata["names"])
        self._tracker.incident_count = metadata["incident_count"]
        self._tracker.incidents = [Incident.from_stored(row) for row in metadata["incidents"]]
