"""Reading a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core import EventBatch
from streamminer.errors import InputError
from streamminer.options import PipelineOptions
from streamminer.sources.files.locations import is_url, open_url
from streamminer.sources.files.streams import get_file_size
from streamminer.sources.formats.assembly import EventAssembler, RecordOrigins
from streamminer.sources.formats.fields import resolve_column_names
from streamminer.sources.formats.frames import list_schema_fields
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.typed import TypedReader

_BATCH_ROWS = 2**16


class ParquetFile:
    """Reads the required columns of a Parquet file in batches of rows."""

    unterminated_line: int | None = None

    def __init__(self, path: str, options: PipelineOptions) -> None:
        import pyarrow.parquet

        size = get_file_size(path)
        if size is None:
            raise InputError("Parquet cannot be read from a pipe: name the file")
        self.layout, self.bytes_read, self._size = RecordLayout(options), 0, size
        self._batch_rows = min(_BATCH_ROWS, max(options.memory_bytes >> 14, 1_024))
        with _translate_parquet_errors():
            source = open_url(path) if is_url(path) else path
            self._file = pyarrow.parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
            self._schema = pl.Schema(self._file.schema_arrow)
        self.is_empty = not self._file.metadata.num_rows

    @cached_property
    def reader(self) -> TypedReader:
        """The reader of the layout's fields."""
        return TypedReader(self._schema, self.layout)

    def iter_frames(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield the rows in batches, with only `columns` if given."""
        row_count = 0
        with _translate_parquet_errors():
            for batch in self._file.iter_batches(self._batch_rows, columns=columns):
                row_count += len(batch)
                self.bytes_read = self._size * row_count // self._file.metadata.num_rows
                yield pl.DataFrame(batch)

    def decode_batches(
        self, assembler: EventAssembler, partition: int, block_mask: Iterator[bool] | None = None
    ) -> Iterator[EventBatch]:
        """See `TextFile.decode_batches`."""
        first_row = 1
        for frame in self.iter_frames(self.reader.columns):
            rows = np.arange(first_row, first_row := first_row + len(frame))
            origins = RecordOrigins(np.full(len(frame), partition, np.int32), rows)
            if block_mask is None or next(block_mask):
                yield assembler.assemble_events(self.reader.read_fields(frame), origins)
            elif not self.reader.is_separator_known:
                self.reader.read_fields(frame)

    def get_field_names(self) -> list[str]:
        """Return the names of the fields in the file's schema."""
        return resolve_column_names(list_schema_fields(self._schema), self.layout.fields)

    def close(self) -> None:
        """Close the file."""
        self._file.close(force=True)


@contextmanager
def _translate_parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"invalid or truncated Parquet file: {error!s:.200}") from None
