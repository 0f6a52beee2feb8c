"""Reading fields from the rows of CSV and TSV."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.errors import InputError
from streamminer.sources.formats.basket_lines import BasketReader
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.delimited import WHITESPACE, count_cells, split_cells
from streamminer.sources.formats.embedded_json import EmbeddedJsonReader
from streamminer.sources.formats.field_columns import (
    FieldColumns,
    coalesce_columns,
    create_null_column,
    find_true_rows,
    replace_empty_with_null,
)
from streamminer.sources.formats.fields import Field, describe_unknown_field, resolve_column_names
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.presets import SNOWPLOW_COLUMNS


class TableSchema(NamedTuple):
    """The separator, column names and quoting of a table."""

    separator: str
    names: Sequence[str]
    """Empty if the columns have only numbers. Rows may then be of any length."""
    quoted: bool = True

    @classmethod
    def from_layout(cls, layout: RecordLayout, separator: str) -> TableSchema | None:
        """Return the schema that the options in `layout` define, or None if it needs a header."""
        options = layout.options
        if options.columns:
            return cls(separator, [name.strip() for name in options.columns.split(",")])
        if options.preset == "snowplow" and separator == "\t":
            return cls(separator, SNOWPLOW_COLUMNS, quoted=False)
        is_positional = all(
            cls(separator, ()).find_column_indices(field) for field in layout.required_fields
        )
        return cls(separator, ()) if is_positional else None

    def find_column_indices(self, field: Field) -> list[int]:
        """Return the zero-based indices of the columns that `field` refers to."""
        if matches := field.match_columns(self.names):
            return [self.names.index(name) for name in matches]
        number = int(field.name) if field.name.isdecimal() and len(field.name) < 5 else 0
        return [number - 1] if 0 < number <= (len(self.names) or number) else []


class TableReader:
    """Reads `fields` from rows. Missing trailing cells are empty."""

    def __init__(
        self, table: TableSchema, fields: Sequence[Field], item_separator: str | None
    ) -> None:
        self.table, self.fields = table, fields
        self._column_indices: dict[Field, list[int]] = {}
        self._embedded = EmbeddedJsonReader(fields, table.names, table.names)
        fields = [field for field in fields if field not in self._embedded.fields]
        self._null_fields = []
        for field in [*fields, *self._embedded.sources]:
            if indices := table.find_column_indices(field):
                self._column_indices[field] = indices
            elif field.is_optional:
                self._null_fields.append(field)
            else:
                raise InputError(describe_unknown_field(field.name, table.names))
        self._selected_indices = sorted(
            {index for indices in self._column_indices.values() for index in indices}
        )
        self._width = len(table.names) or self._selected_indices[-1] + 1
        self._basket_readers = {
            field: BasketReader(item_separator, field)
            for field in self._column_indices
            if field.kind == "list"
        }

    @property
    def is_separator_known(self) -> bool:
        """See `BasketReader.is_separator_known`."""
        return all(reader.is_separator_known for reader in self._basket_readers.values())

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the fields of each row of `block`."""
        cell_counts = count_cells(block, self.table.separator, quoted=self.table.quoted)
        max_cells = self._width if self.table.names else cell_counts.max(initial=0)
        irregular_rows = np.flatnonzero((cell_counts <= 0) | (cell_counts > max_cells))
        rows, regular = block.drop_rows(irregular_rows)
        values = self._read_vectorized(regular)
        if len(irregular_rows):
            parts = [
                (rows, values),
                (irregular_rows, self._read_rowwise(block.take(irregular_rows))),
            ]
            values = FieldColumns.merge_parts(len(block), parts)
        values.may_be_rounded = b"+" in block.data and (b"E+" in block.data or b"e+" in block.data)
        values.blank_rows += self._find_repeated_headers(values)
        self._embedded.update_fields(values)
        for field in self._null_fields:
            values.columns[field] = create_null_column(field, len(block))
        for field, reader in self._basket_readers.items():
            baskets = reader.split_column(values.columns[field])
            values.columns |= baskets.columns
            values.errors |= baskets.errors
        return values

    def get_field_names(self, block: RecordBlock) -> list[str]:
        """See `FormatReader.get_field_names`."""
        return resolve_column_names(self.table.names, self.fields) if self.table.names else []

    def _find_repeated_headers(self, values: FieldColumns) -> list[int]:
        """Return the rows that repeat the header, as concatenated files have."""
        if not self.table.names:
            return []
        matches = (
            values.columns[field] == self.table.names[indices[0]]
            for field, indices in self._column_indices.items()
        )
        first = next(matches)
        return find_true_rows(reduce(and_, matches, first)).tolist() if first.any() else []

    def _read_vectorized(self, block: RecordBlock) -> FieldColumns:
        if not len(block):
            return self._read_rowwise(block)
        separator = self.table.separator
        header = separator.join(map(str, range(self._width))) + "\n"
        frame = pl.read_csv(
            header.encode() + block.data,
            separator=separator,
            quote_char='"' if self.table.quoted else None,
            columns=self._selected_indices,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        needs_trim = any(byte in block.data for byte in b' \t\r"' if byte != ord(separator))
        return self._select_fields(
            {int(column.name): column for column in frame}, len(frame), trim=needs_trim
        )

    def _read_rowwise(self, block: RecordBlock) -> FieldColumns:
        rows: list[list[str]] = []
        errors, blank_rows, separator = {}, [], self.table.separator
        for row, record in enumerate(block.to_list()):
            line = record.decode()
            try:
                cells = split_cells(line, separator) if self.table.quoted else line.split(separator)
                blank_rows += [] if any(cell.strip(WHITESPACE) for cell in cells) else [row]
            except InputError as error:
                cells, errors[row] = [], str(error)
            if self.table.names and any(cells[self._width :]):  # Its cells are likely shifted.
                errors[row] = f"the row has {len(cells)} cells, expected {self._width}"
            rows.append(cells + [""] * (self._width - len(cells)))
        columns = {
            index: pl.Series([row[index] for row in rows], dtype=pl.String)
            for index in self._selected_indices
        }
        return replace(
            self._select_fields(columns, len(rows), trim=True), errors=errors, blank_rows=blank_rows
        )

    def _select_fields(
        self, columns: dict[int, pl.Series], row_count: int, *, trim: bool
    ) -> FieldColumns:
        if trim:
            columns = {
                index: replace_empty_with_null(column.str.strip_chars(WHITESPACE))
                for index, column in columns.items()
            }
        return FieldColumns(
            row_count,
            {
                field: columns[indices[0]]
                if len(indices) == 1 and not field.placeholders
                else coalesce_columns([columns[index] for index in indices], field.placeholders)
                for field, indices in self._column_indices.items()
            },
        )
