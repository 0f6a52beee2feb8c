"""Encoding the records of files as messages for a topic."""

from collections.abc import Iterator

import polars as pl
import polars.selectors as cs

from streamminer.options import PipelineOptions
from streamminer.sources.files.locations import InputPaths
from streamminer.sources.files.opening import check_inputs, open_input
from streamminer.sources.files.parquet_file import ParquetFile
from streamminer.sources.files.text_file import TextFile
from streamminer.sources.formats.basket_lines import BasketReader
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.field_columns import FieldColumns
from streamminer.sources.formats.fields import Field
from streamminer.sources.formats.objects import BASKET_FIELD
from streamminer.sources.formats.tables import TableReader


def iter_message_batches(paths: InputPaths, options: PipelineOptions) -> Iterator[list[bytes]]:
    """Yield the records of `paths` as batches of messages that decode to the same events.

    Basket lines become JSON arrays, and table rows JSON objects. JSON, access log lines and
    malformed records are unchanged. Blank lines are skipped.
    """
    paths = [path for path, _ in check_inputs(paths).values()]
    for path in paths:
        with open_input(path, options, allow_tables=True, siblings=paths) as file:
            batches = _encode_parquet(file) if isinstance(file, ParquetFile) else _encode_text(file)
            yield from filter(None, batches)


def _encode_parquet(file: ParquetFile) -> Iterator[list[bytes]]:
    for frame in file.iter_frames():
        needs_fields = file.layout.has_named_fields or frame.width == 1
        fields = _name_columns(file.reader.read_fields(frame)) if needs_fields else []
        yield _encode_json_objects(frame.drop(cs.binary()).with_columns(fields)).to_list()


def _encode_text(file: TextFile) -> Iterator[list[bytes]]:
    reader = file.reader
    if isinstance(reader, TableReader):
        all_fields = [
            *(Field.from_name(name) for name in reader.table.names if name),
            *reader.fields,
        ]
        reader = TableReader(reader.table, all_fields, file.layout.options.item_separator)
    for block, _ in file.iter_records():
        if isinstance(reader, TableReader | BasketReader):
            yield _encode_block(block, reader)
        else:
            yield [record for record in block.to_list() if record.strip()]


def _encode_block(block: RecordBlock, reader: TableReader | BasketReader) -> list[bytes]:
    """Encode the records of `block` as JSON, except those that `reader` cannot parse."""
    invalid_rows = block.find_invalid_utf8()
    rows, valid_block = block.drop_rows(invalid_rows)
    values = reader.read_fields(valid_block)
    if isinstance(reader, BasketReader):
        items = values.columns[BASKET_FIELD].list.filter(pl.element() != "")
        encoded = _encode_json_objects(items.to_frame("")).bin.slice(len('{"":')).bin.head(-1)
    else:
        encoded = _encode_json_objects(pl.DataFrame(_name_columns(values)))
    if not (invalid_rows or values.errors or values.blank_rows):
        return encoded.to_list()
    messages = dict(zip(rows.tolist(), encoded.to_list(), strict=True))
    messages |= {
        row: block.get_record(row) for row in [*invalid_rows, *rows[list(values.errors)].tolist()]
    }
    return [messages[row] for row in sorted(set(messages) - set(rows[values.blank_rows].tolist()))]


def _name_columns(values: FieldColumns) -> list[pl.Series]:
    """Return the columns of `values` named after their fields. The last duplicate wins."""
    return list(
        {
            field.name: column.alias(field.name)
            for field, column in values.columns.items()
            if not field.is_optional
        }.values()
    )


def _encode_json_objects(frame: pl.DataFrame) -> pl.Series:
    return frame.to_struct().struct.json_encode().cast(pl.Binary)
