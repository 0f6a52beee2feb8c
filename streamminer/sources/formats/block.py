"""A batch of text records in one buffer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core.arrays import (
    ByteArray,
    Int64Array,
    StringArray,
    build_series,
    compute_offsets,
)

MAX_RECORD_BYTES = 16 * 2**20
"""A larger record is rejected as oversized."""


@dataclass(frozen=True)
class RecordBlock:
    """Record `i` is `data[offsets[i]:offsets[i + 1]]`, and ends in a line feed."""

    data: bytes
    offsets: Int64Array

    @classmethod
    def from_lines(cls, data: bytes) -> Self:
        """Create a record for each line of `data`, which is empty or ends in a line feed."""
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        return cls(data, np.append(0, ends + 1))

    @classmethod
    def from_records(cls, records: list[bytes]) -> Self:
        """Create a block from `records`, which have no final line feed."""
        lengths = np.fromiter(map(len, records), np.int64, len(records))
        return cls(b"\n".join([*records, b""]), compute_offsets(lengths + 1))

    @classmethod
    def from_strings(cls, column: pl.Series) -> Self:
        """Create a record for each value of `column`. A null gives an empty record."""
        offsets, data = StringArray.from_strings(column.fill_null("") + "\n")
        return cls(data[offsets[0] : offsets[-1]].tobytes(), offsets - offsets[0])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Int64Array:
        """The size of each record, without its line feed."""
        return self.offsets[1:] - self.offsets[:-1] - 1

    def get_edge_bytes(self) -> tuple[ByteArray, ByteArray]:
        """Return the first and the last byte of each record; line feeds for an empty one."""
        data = np.frombuffer(self.data, np.uint8)
        return data[self.offsets[:-1]], data[self.offsets[1:] - 2]

    def get_record(self, row: int) -> bytes:
        """Return record `row` without its line feed."""
        return self.data[self.offsets[row] : self.offsets[row + 1] - 1]

    def to_list(self) -> list[bytes]:
        """Return every record without its line feed."""
        starts, ends = self.offsets[:-1].tolist(), (self.offsets[1:] - 1).tolist()
        return [self.data[start:end] for start, end in zip(starts, ends, strict=True)]

    def to_polars(self) -> pl.Series:
        """Return the records, which must be valid UTF-8, each with its line feed."""
        return build_series("", self._to_arrow())

    def take(self, rows: Int64Array) -> RecordBlock:
        """Return the records at the ascending indices `rows`, with one copy per consecutive run."""
        if len(rows) == len(self):
            return self
        starts = self.offsets[rows[np.diff(rows, prepend=-2) != 1]].tolist()
        ends = self.offsets[rows[np.diff(rows, append=-2) != 1] + 1].tolist()
        view = memoryview(self.data)
        data = b"".join([view[start:end] for start, end in zip(starts, ends, strict=True)])
        return RecordBlock(data, compute_offsets(self.lengths[rows] + 1))

    def split_records(self, max_records: int) -> Iterator[RecordBlock]:
        """Yield the records in blocks of at most `max_records`. An empty block yields itself."""
        for start in range(0, max(len(self), 1), max_records):
            offsets = self.offsets[start : start + max_records + 1]
            yield RecordBlock(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def drop_rows(self, rows: Int64Array | list[int]) -> tuple[Int64Array, RecordBlock]:
        """Return the indices of the records that are not in `rows`, and a block of them."""
        remaining = np.delete(np.arange(len(self)), rows)
        return remaining, self.take(remaining)

    def find_invalid_utf8(self) -> list[int]:
        """Return the indices of the records that are not valid UTF-8."""
        try:
            if not self.data.isascii():
                self._to_arrow().validate(full=True)
        except pa.ArrowInvalid:
            max_bytes = np.maximum.reduceat(np.frombuffer(self.data, np.uint8), self.offsets[:-1])
            records = (
                (row, self.get_record(row)) for row in np.flatnonzero(max_bytes > 127).tolist()
            )
            return [row for row, raw in records if raw.decode(errors="ignore").encode() != raw]
        return []

    def _to_arrow(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)
