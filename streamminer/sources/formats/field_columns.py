"""The result of every format's reader: the requested fields of some records, in columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from streamminer.core.arrays import Int64Array
from streamminer.sources.formats.fields import Field

STRING_LIST = pl.List(pl.String)


@dataclass
class FieldColumns:
    """One row per record, with null where a record lacks a field."""

    size: int
    columns: dict[Field, pl.Series]
    errors: dict[int, str] = field(default_factory=dict)
    """The reason for each malformed row, by index."""
    blank_rows: list[int] = field(default_factory=list)
    may_be_rounded: bool = False
    """The values are cells of a text table with scientific notation, as a spreadsheet writes it."""

    @classmethod
    def create_empty(cls, fields: Iterable[Field]) -> Self:
        """Return columns for `fields` with no rows."""
        return cls(0, {key: pl.Series(dtype=get_dtype(key)) for key in fields})

    @classmethod
    def merge_parts(cls, size: int, parts: Sequence[tuple[Int64Array, FieldColumns]]) -> Self:
        """Merge `parts`, each with its row indices, into `size` rows. Later parts win."""
        indices, start = np.zeros(size, np.int64), 0
        merged = cls(size, {})
        for rows, part in parts:
            indices[rows], start = start + np.arange(len(rows)), start + len(rows)
            merged.errors |= {int(rows[row]): reason for row, reason in part.errors.items()}
            merged.blank_rows += rows[part.blank_rows].tolist()
        for key in parts[0][1].columns:
            merged.columns[key] = pl.concat([part.columns[key] for _, part in parts]).gather(
                indices
            )
        return merged


def get_dtype(field: Field) -> pl.DataType:
    """Return the Polars type of the column for `field`."""
    return STRING_LIST if field.kind == "list" else pl.String()


def create_null_column(field: Field, size: int) -> pl.Series:
    """Return the column of a `field` that `size` records all lack."""
    return _create_nulls(get_dtype(field), size).clone()


@lru_cache(maxsize=4)
def _create_nulls(dtype: pl.DataType, size: int) -> pl.Series:
    return pl.Series(dtype=dtype).clear(size)


def coalesce_columns(columns: Sequence[pl.Series], placeholders: Sequence[str] = ()) -> pl.Series:
    """Return the first value in each row of `columns` that is not null, empty or a placeholder."""
    columns = [column for column in columns if column.count()] or columns[:1]
    if len(columns) == 1 and not placeholders:
        return replace_empty_with_null(columns[0])
    texts = (column.cast(pl.String) for column in columns)
    return pl.select(
        pl.coalesce(pl.lit(text).replace(["", *placeholders], None) for text in texts)
    ).to_series()


def find_true_rows(mask: pl.Series) -> Int64Array:
    """Return the indices at which `mask` is true."""
    return mask.arg_true().to_numpy().astype(np.int64) if mask.any() else np.zeros(0, np.int64)


def replace_empty_with_null(column: pl.Series) -> pl.Series:
    """Return `column` with null instead of empty strings."""
    if column.dtype == pl.String and (is_empty := column == "").any():
        return column.clone().scatter(is_empty.arg_true(), None)
    return column
