"""Reading fields from columns whose cells hold JSON as text."""

import json
from collections.abc import Collection, Sequence

import polars as pl

from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.field_columns import FieldColumns
from streamminer.sources.formats.fields import Field, find_column
from streamminer.sources.formats.json_lines import JsonReader


class EmbeddedJsonReader:
    """Reads those of `fields` whose path leads into one of the columns `text_names`.

    `names` are all the columns that can be read as text.
    """

    def __init__(
        self, fields: Sequence[Field], names: Collection[str], text_names: Collection[str]
    ) -> None:
        self.fields = [field for field in fields if field.is_embedded(names, text_names)]
        keys = dict.fromkeys(key for field in self.fields for key in field.get_root_keys())
        self.sources = [Field(key, "text", ((key,),)) for key in keys if find_column(key, names)]
        """The columns that `update_fields` needs."""
        self._reader = JsonReader(self.fields)

    def update_fields(self, values: FieldColumns) -> None:
        """Add the columns of `fields` to `values`, which has those of `sources`."""
        if not self.fields:
            return
        frame = pl.DataFrame(
            {str(index): values.columns[source] for index, source in enumerate(self.sources)}
        )
        members = [
            pl.lit(f"{json.dumps(source.name)}:") + _encode_cell(pl.nth(index))
            for index, source in enumerate(self.sources)
        ]
        records = frame.select("{" + pl.concat_str(members, separator=",") + "}").to_series()
        parsed = self._reader.read_fields(RecordBlock.from_strings(records))
        values.columns |= parsed.columns
        if not all(field.is_optional for field in self.fields):
            values.errors = parsed.errors | values.errors


def _encode_cell(cell: pl.Expr) -> pl.Expr:
    """Return `cell` on one line if it is a JSON object or array, and else encode it as JSON."""
    encoded = pl.struct(value=cell).struct.json_encode().str.slice(len('{"value":')).str.head(-1)
    is_json = cell.str.contains(r"^\s*[\[{]")
    return pl.when(is_json).then(cell.str.replace_all("\n", "\t", literal=True)).otherwise(encoded)
