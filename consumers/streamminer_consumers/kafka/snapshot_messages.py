"""The splitting of a snapshot into messages within a broker's size limit, and its reassembly.

Each message has the snapshot's scalar fields, `part`, `parts` and a slice of each list. A single
row that is too large for a message is sent as text, in the `spill` fields of consecutive parts.
"""

import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from streamminer.errors import InputError
from streamminer.snapshot import Snapshot

MAX_MESSAGE_BYTES = 950_000
_ENVELOPE_BYTES = 128
"""The space reserved for `part`, `parts` and the names of the lists."""

_Fragment = dict[str, bytes]
"""Maps field names to their JSON text."""


def split_snapshot(snapshot: Snapshot, max_bytes: int = MAX_MESSAGE_BYTES) -> list[bytes]:
    """Serialize `snapshot` into messages of at most `max_bytes`."""
    header, lists = _encode_json(snapshot.get_header())[:-1], snapshot.to_frames()
    fragments = list(_iter_fragments(lists, max_bytes - len(header) - _ENVELOPE_BYTES))
    messages = []
    for part_number, fragment in enumerate(fragments, 1):
        chunks = [header, b',"part":%d,"parts":%d' % (part_number, len(fragments))]
        for name, value in (dict.fromkeys(lists, b"[]") | fragment).items():
            chunks += [b',"%s":' % name.encode(), value]
        messages.append(b"".join([*chunks, b"}"]))
    return messages


def _iter_fragments(lists: Mapping[str, pl.DataFrame], max_bytes: int) -> Iterator[_Fragment]:
    fragment: _Fragment = {}
    free_bytes = max_bytes
    for name, frame in lists.items():
        buffer = io.BytesIO()
        frame.write_ndjson(buffer)
        rows, start = buffer.getvalue(), 0
        while start < len(rows):
            if stop := rows.rfind(b"\n", start, start + free_bytes) + 1:
                fragment[name] = b"[%s]" % rows[start : stop - 1].replace(b"\n", b",")
                free_bytes, start = free_bytes - (stop - start), stop
            if start < len(rows) and fragment:
                yield fragment
                fragment, free_bytes = {}, max_bytes
            elif not stop:
                stop = rows.index(b"\n", start) + 1
                yield from _split_oversized_row(name, rows[start:stop].decode(), max_bytes)
                start = stop
    yield fragment


def _split_oversized_row(name: str, row: str, max_bytes: int) -> Iterator[_Fragment]:
    # A character of JSON text takes at most 4 bytes when it is escaped again.
    step = (max_bytes - _ENVELOPE_BYTES) // 4
    for start in range(0, len(row), step):
        yield {"spill": _encode_json({"list": name, "text": row[start : start + step]})}


def _encode_json(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()


class SnapshotAssembler:
    """Reassembles the snapshots of one partition. One whose first part is missing is skipped."""

    def __init__(self) -> None:
        self._parts: list[dict[str, Any]] = []

    def add_message(self, message: bytes) -> Snapshot | None:
        """Return the snapshot that `message` completes, if any. Raises `InputError`."""
        try:
            fields = json.loads(message)
            part_number, part_count = fields["part"], fields["parts"]
            if part_number == 1:
                self._parts = []
            elif not self._parts:
                return None
            elif part_number != len(self._parts) + 1 or _get_header(fields) != _get_header(
                self._parts[0]
            ):
                raise ValueError("a part is missing, or two stages write to this topic")
            self._parts.append(fields)
            if part_number < part_count:
                return None
            parts, self._parts = self._parts, []
            snapshot_fields = _join_parts(parts)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            self._parts = []
            raise InputError(f"not a part of a snapshot: {error!r:.200}") from None
        return Snapshot.from_dict(snapshot_fields)


def _get_header(part: dict[str, Any]) -> dict[str, Any]:
    return {n: v for n, v in part.items() if n != "part" and not isinstance(v, list | dict)}


def _join_parts(parts: list[dict[str, Any]]) -> dict[str, Any]:
    lists: dict[str, list[Any]] = {n: [] for n, v in parts[0].items() if isinstance(v, list)}
    row = ""
    for part in parts:
        for name, rows in lists.items():
            rows += part[name]
        if spill := part.get("spill"):
            row += spill["text"]
            if row.endswith("\n"):
                lists[spill["list"]].append(json.loads(row))
                row = ""
    if row:
        raise ValueError("its last row is truncated")
    return parts[0] | lists | {"parts": 1}
