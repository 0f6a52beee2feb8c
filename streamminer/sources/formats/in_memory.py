"""Decoding in-memory records: dicts, and Polars, pandas and Arrow frames."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core import EventBatch, RecordCounts
from streamminer.errors import InputError
from streamminer.options import PipelineOptions
from streamminer.sources.formats.assembly import EventAssembler, RecordOrigins
from streamminer.sources.formats.field_columns import FieldColumns
from streamminer.sources.formats.fields import iter_field_names
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.objects import FieldValues, build_columns, extract_values
from streamminer.sources.formats.typed import TypedReader

_SAMPLE_RECORDS = 100
"""The field names of this many leading records are collected for suggestions."""

_log = logging.getLogger("streamminer")


def is_frame(source: Any) -> bool:
    """Return whether `source` is a Polars, pandas or Arrow table."""
    is_native = isinstance(source, pl.DataFrame | pl.LazyFrame | pa.Table)
    return is_native or (hasattr(source, "iloc") and hasattr(source, "columns"))


class MemoryDecoder:
    """Decodes records to events, and numbers them from 1."""

    def __init__(self, options: PipelineOptions) -> None:
        self.layout = RecordLayout(options)
        self._assembler = EventAssembler(self.layout)
        self._buffer: list[FieldValues] = []
        self._field_names: dict[str, None] = {}
        self._read_count, self._has_events = 0, False
        self._has_warned = False

    def resume_counting(self, counts: RecordCounts) -> None:
        """Continue the numbering after the records in `counts`."""
        self._read_count, self._has_events = counts.read, counts.used > 0

    def buffer_record(self, record: Any) -> int:
        """Buffer the fields of `record` until `flush_records`, and return the buffer's length."""
        self._buffer.append(self._extract_values(record, len(self._buffer)))
        return len(self._buffer)

    def flush_records(self) -> EventBatch | None:
        """Return the events of the buffered records, or None if there are none."""
        buffered, self._buffer = self._buffer, []
        return (
            self._assemble_events(build_columns(buffered, self.layout.fields)) if buffered else None
        )

    def decode_records(self, source: Any) -> EventBatch:
        """Return the events of `source`, a frame or an iterable of records."""
        if is_frame(source):
            frame = self._as_polars(source)
            if frame is not None:
                return self._assemble_events(
                    TypedReader(frame.schema, self.layout).read_fields(frame)
                )
            source = self._convert_periods(source).rename(columns=str).to_dict("records")
        rows = [
            self._extract_values(record, row)
            for row, record in enumerate(self.iter_records(source))
        ]
        return self._assemble_events(build_columns(rows, self.layout.fields))

    def iter_records(self, source: Any) -> Iterator[Any]:
        """Return an iterator over `source`. Raise `InputError` for a single value or record."""
        if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
            type_name = type(source).__name__
            raise InputError(
                f"expected several events or a data frame, got {type_name} {source!r:.60}"
            )
        return iter(source)

    def check_fields(self, *, final: bool) -> None:
        """Report a field that seems misnamed: a warning, or `InputError` if no record was usable."""
        if self._has_warned or (self._has_events and not final and self._read_count):
            return
        if problem := self._assembler.describe_missing_field(self._field_names, is_final=final):
            if not self._has_events:
                raise InputError(problem)
            _log.warning("In the records so far, %s", problem)
            self._has_warned = True

    def _extract_values(self, record: Any, row: int) -> FieldValues:
        if row < _SAMPLE_RECORDS and not self._has_events:
            self._field_names |= dict.fromkeys(iter_field_names(record))
        return extract_values(record, self.layout.fields)

    def _assemble_events(self, values: FieldColumns) -> EventBatch:
        numbers = self._read_count + 1 + np.arange(values.size)
        batch = self._assembler.assemble_events(
            values, RecordOrigins(np.zeros(values.size, np.int32), numbers)
        )
        self._has_events |= len(batch.events) > 0
        self.check_fields(final=False)
        self._read_count += values.size
        return batch

    def _as_polars(self, source: Any) -> pl.DataFrame | None:
        """Convert `source`, or return None for a pandas frame with a column of mixed types."""
        if not hasattr(source, "iloc"):
            return source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
        try:
            if any(source.index.names):
                source = source.reset_index(allow_duplicates=True)
                source = source.loc[:, ~source.columns.duplicated(keep="last")]
            return pl.from_pandas(self._convert_periods(source))
        except pa.ArrowException, pl.exceptions.PolarsError, OverflowError, TypeError:
            return None

    def _convert_periods(self, frame: Any) -> Any:
        """Convert the periods and intervals in the pandas `frame`, which Polars cannot read.

        A period is its start if it is the time, and otherwise its text.
        """
        for name, dtype in frame.dtypes.items():
            value_dtype = dtype.categories.dtype if dtype.name == "category" else dtype
            if value_dtype.name.startswith(("period", "interval")):
                frame, time = frame.copy(deep=False), self.layout.time
                is_time = (
                    dtype.name.startswith("period") and time and time.match_columns([str(name)])
                )
                frame[name] = frame[name].dt.start_time if is_time else frame[name].astype("string")
        return frame
