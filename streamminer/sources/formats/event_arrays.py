"""Expanding records that hold an array of events into one row per element."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from streamminer.core.arrays import Int64Array, compute_offsets
from streamminer.sources.formats.field_columns import FieldColumns, coalesce_columns
from streamminer.sources.formats.fields import EACH, Field, split_alternatives


class EventArray:
    """Reads `fields` once per element of the array `prefix`, such as `events[]`.

    A field that does not start with `prefix` has the record's value in every element. With
    `is_implicit`, every field is looked up in the element first and then in the record.
    """

    def __init__(self, prefix: str, fields: Iterable[Field], *, is_implicit: bool) -> None:
        self._is_implicit = is_implicit
        create = _create_implicit_sources if is_implicit else _create_explicit_sources
        self._sources = {field: create(field, prefix) for field in fields}
        self.source_fields = [source for sources in self._sources.values() for source in sources]
        """The fields to read from each record. The lists among them are aligned by element."""

    def expand_records(self, values: FieldColumns) -> tuple[FieldColumns, Int64Array]:
        """Return the fields of each element in `values`, and the index of the element's record.

        A record without elements still has one row, so that it is counted.
        """
        lengths = {
            source: values.columns[source].list.len().fill_null(0).to_numpy()
            for source in self.source_fields
            if source.kind == "list" and values.columns[source].count()
        }
        if self._is_implicit and not lengths:
            return values, np.arange(values.size)
        element_counts = np.max([np.zeros(values.size, np.int64), *lengths.values()], axis=0)
        element_counts[list(values.errors)] = 0
        offsets = compute_offsets(element_counts.clip(1))
        records = np.repeat(np.arange(values.size), np.diff(offsets))
        elements = np.arange(len(records)) - offsets[records]

        def expand_column(source: Field) -> pl.Series:
            column = values.columns[source]
            if source.kind != "list":
                return column.gather(records)
            if source not in lengths:
                return pl.Series(dtype=pl.String).clear(len(records))
            indices = pl.Series(compute_offsets(lengths[source])[records] + elements)
            indices = indices.scatter(np.flatnonzero(elements >= lengths[source][records]), None)
            return column.explode(empty_as_null=False, keep_nulls=False).gather(indices)

        columns = {
            field: coalesce_columns(list(map(expand_column, sources)), field.placeholders)
            for field, sources in self._sources.items()
        }
        errors = {int(offsets[row]): reason for row, reason in values.errors.items()}
        return FieldColumns(
            len(records), columns, errors, offsets[values.blank_rows].tolist()
        ), records


def _create_explicit_sources(field: Field, prefix: str) -> list[Field]:
    if not field.is_multivalued:
        return [field]
    names = split_alternatives(field.name)
    is_optional = field.is_optional or len(names) > 1
    return [
        Field.from_name(
            name, "list" if name.startswith(prefix) else "text", is_optional=is_optional
        )
        for name in names
    ]


def _create_implicit_sources(field: Field, prefix: str) -> list[Field]:
    sources = [
        Field.from_name(f"{prefix}.{name}", "list", is_optional=True)
        for name in split_alternatives(field.name)
    ]
    # Only the nested path: the record's schema then has one more key, not one for each field.
    root = (prefix.removesuffix("[]"), EACH)
    nested = (
        replace(source, paths=tuple(path for path in source.paths if path[:2] == root))
        for source in sources
    )
    return [*nested, field]
