"""Reading messages of a preset whose source publishes either JSON or text."""

from collections.abc import Callable, Sequence

import numpy as np

from streamminer.errors import InputError
from streamminer.sources.formats.assembly import FormatReader
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.field_columns import FieldColumns, find_true_rows
from streamminer.sources.formats.fields import Field
from streamminer.sources.formats.json_lines import JsonReader


class JsonOrTextReader:
    """Reads a record as JSON if it starts with a brace, and otherwise with a text reader."""

    def __init__(
        self, fields: Sequence[Field], create_text_reader: Callable[[], FormatReader]
    ) -> None:
        self._json_reader = JsonReader(fields)
        try:
            self._text_reader = create_text_reader()
        except InputError:  # Only JSON can have these fields.
            self._text_reader = self._json_reader

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the fields of each record of `block`."""
        if (block.get_edge_bytes()[0] == ord("{")).all():
            return self._json_reader.read_fields(block)
        json_rows = find_true_rows(block.to_polars().str.contains(r"^\s*\{"))
        text_rows = np.delete(np.arange(len(block)), json_rows)
        parts = [
            (rows, reader.read_fields(block.take(rows)))
            for rows, reader in ((json_rows, self._json_reader), (text_rows, self._text_reader))
            if len(rows)
        ]
        return FieldColumns.merge_parts(len(block), parts)

    def get_field_names(self, block: RecordBlock) -> list[str]:
        """See `FormatReader.get_field_names`."""
        return self._json_reader.get_field_names(block) or self._text_reader.get_field_names(block)
