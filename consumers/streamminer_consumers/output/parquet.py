"""Saving every snapshot's lists as Parquet files."""

from contextlib import suppress
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from streamminer.atomic_file import name_errors_after
from streamminer.snapshot import Snapshot, add_header_columns
from streamminer_consumers.output.file import commit_staging_files, is_failure, open_staging_file
from streamminer_consumers.sinks import Sink

ROW_GROUP_BYTES = 4 * 2**20
"""Snapshots share row groups of this size: a writer keeps each group's metadata in memory."""

_MAX_BUFFERED_TABLES = 64


class ParquetOutput(Sink):
    """Writes `itemsets.parquet`, `rules.parquet` and so on when its block ends without an error."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._writers: dict[str, _ListWriter] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        writers = self._writers.values()
        try:
            if not is_failure(exception_type):
                for writer in writers:
                    writer.write_footer()
                commit_staging_files((writer.staging_file, writer.path) for writer in writers)
        finally:
            for writer in writers:
                writer.close()

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Append each list of `snapshot` to its file."""
        header = snapshot.get_header()
        tables = {
            name: add_header_columns(sequence.to_polars(), header).to_arrow()
            for name, sequence in snapshot.get_sequences().items()
        }
        for name, table in tables.items():
            if name not in self._writers:
                self._writers[name] = _ListWriter(self._directory / f"{name}.parquet", table.schema)
            self._writers[name].append_rows(table)


class _ListWriter:
    """Buffers the rows of one list, and writes full row groups to a staging file."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path, self.staging_file = path, open_staging_file(path)
        self._writer = pq.ParquetWriter(self.staging_file, schema, compression="zstd")
        self._tables: list[pa.Table] = []
        self._buffered_bytes = 0

    def append_rows(self, table: pa.Table) -> None:
        if not len(table):
            return
        self._tables.append(table)
        self._buffered_bytes += table.nbytes
        if self._buffered_bytes >= ROW_GROUP_BYTES:
            self._write_row_group()
        elif len(self._tables) > _MAX_BUFFERED_TABLES:  # A small table is mostly overhead.
            self._tables = [pa.concat_tables(self._tables).combine_chunks()]

    def write_footer(self) -> None:
        self._write_row_group()
        with name_errors_after(self.path):
            self._writer.close()

    def close(self) -> None:
        for resource in (self._writer, self.staging_file):
            with suppress(OSError):  # Closing would repeat a write that has failed.
                resource.close()

    def _write_row_group(self) -> None:
        tables, self._tables, self._buffered_bytes = self._tables, [], 0
        if tables:
            with name_errors_after(self.path):
                self._writer.write_table(pa.concat_tables(tables))
