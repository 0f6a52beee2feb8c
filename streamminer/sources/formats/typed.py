"""Reading tables that have a schema: Parquet files and data frames."""

import polars as pl

from streamminer.errors import InputError
from streamminer.sources.formats.basket_lines import BasketReader
from streamminer.sources.formats.embedded_json import EmbeddedJsonReader
from streamminer.sources.formats.field_columns import FieldColumns
from streamminer.sources.formats.fields import (
    NEEDS_FIELDS,
    Field,
    describe_unknown_field,
    format_field_list,
    normalize_name,
)
from streamminer.sources.formats.frames import FrameReader, list_schema_fields
from streamminer.sources.formats.layout import RecordLayout


class TypedReader:
    """Reads the fields of `layout`, which `schema` must have. A basket may be delimited text."""

    def __init__(self, schema: pl.Schema, layout: RecordLayout) -> None:
        self._item_field = source_field = layout.item
        if not layout.has_item_field and len(schema) == 1:
            source_field = Field.from_name(schema.names()[0], "list")
        scalar_names = [name for name, dtype in schema.items() if not dtype.is_nested()]
        text_names = [name for name in schema if schema[name] in (pl.String, pl.Categorical)]
        is_text = source_field.kind == "list" and source_field.match_columns(
            scalar_names if source_field.separator else text_names
        )
        self._source_field = Field.from_name(source_field.name) if is_text else source_field
        self._splitter = (
            BasketReader(layout.options.item_separator, layout.item) if is_text else None
        )
        fields = [self._source_field if field == layout.item else field for field in layout.fields]
        self._embedded = EmbeddedJsonReader(fields, scalar_names, text_names)
        fields = [field for field in fields if field not in self._embedded.fields]
        fields += self._embedded.sources
        root_keys = {normalize_name(name) for field in fields for name in field.get_root_keys()}
        self.columns = [name for name in schema if normalize_name(name) in root_keys]
        self._frame_reader = FrameReader(
            pl.Schema({name: schema[name] for name in self.columns}), fields
        )
        for field in self._frame_reader.missing:
            if field == self._source_field and not layout.has_item_field:
                raise InputError(f"{NEEDS_FIELDS} {format_field_list(list_schema_fields(schema))}")
            raise InputError(describe_unknown_field(field.name, list_schema_fields(schema)))

    @property
    def is_separator_known(self) -> bool:
        """See `BasketReader.is_separator_known`."""
        return self._splitter is None or self._splitter.is_separator_known

    def read_fields(self, frame: pl.DataFrame) -> FieldColumns:
        """Return the fields of each row of `frame`."""
        values = self._frame_reader.read_fields(frame[self.columns])
        self._embedded.update_fields(values)
        if self._splitter is not None:
            baskets = self._splitter.split_column(values.columns[self._source_field])
            values.columns |= baskets.columns
            values.errors |= baskets.errors
        elif self._source_field != self._item_field:
            values.columns[self._item_field] = values.columns[self._source_field]
        return values
