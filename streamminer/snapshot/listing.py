"""The base class of a snapshot's array-backed sequences."""

import html
import io
from abc import abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Self, overload

import numpy as np
import polars as pl

from streamminer.atomic_file import open_atomically
from streamminer.core.arrays import Int64Array, ItemNames, RaggedArray
from streamminer.core.patterns import ItemsetTable, RuleTable
from streamminer.snapshot.export import to_csv
from streamminer.text import format_count, format_items

if TYPE_CHECKING:
    import pandas as pd


_PREVIEW_ROWS = 10


class PatternSequence[T](Sequence[T]):
    """An immutable sequence that creates a Python object for an element only on access."""

    names: ItemNames

    @abstractmethod
    def take(self, indices: Int64Array) -> Self:
        """Return the elements at `indices`, in that order."""

    @abstractmethod
    def to_polars(self) -> pl.DataFrame:
        """Return the elements as a flat frame."""

    @abstractmethod
    def _build_element(self, index: int) -> T: ...

    def to_json_frame(self) -> pl.DataFrame:
        """Return a frame whose rows are the elements' JSON objects."""
        return self.to_polars()

    def to_pandas(self) -> pd.DataFrame:
        """Return `to_polars` as a pandas frame, with item lists as tuples. Requires pandas."""
        frame = self.to_polars()
        list_columns = [name for name, dtype in frame.schema.items() if dtype == pl.List(pl.String)]
        tuples = {name: list(map(tuple, frame[name].to_list())) for name in list_columns}
        return frame.drop(list_columns).to_pandas().assign(**tuples)[frame.columns]

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write CSV to `path`, with item lists joined by commas and formulas escaped."""
        with open_atomically(path) as stream:
            stream.write(to_csv(self.to_polars()).encode())

    def to_parquet(self, path: str | PathLike[str]) -> None:
        """Write the frame of `to_polars` to `path` as Parquet."""
        buffer = io.BytesIO()  # Polars would report a failed write as a malformed file.
        self.to_polars().write_parquet(buffer)
        with open_atomically(path) as stream:
            stream.write(buffer.getbuffer())

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> T | Self:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        return self._build_element(range(len(self))[index])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, PatternSequence):
            return self.to_polars().equals(other.to_polars())
        return isinstance(other, list | tuple) and list(self) == list(other)

    def _format_length(self) -> str:
        return format_count(len(self), type(self).__name__.lower())

    def __repr__(self) -> str:
        lines = [self._format_length(), *map(str, self[:_PREVIEW_ROWS])]
        return "\n  ".join(lines + ["…"] * (len(self) > _PREVIEW_ROWS))

    def _repr_html_(self) -> str:
        frame = self[:_PREVIEW_ROWS].to_polars()
        header = "".join(f"<th>{name}</th>" for name in frame.columns)
        body = "".join(f"<tr>{''.join(map(_format_cell, row))}</tr>" for row in frame.iter_rows())
        caption = f"{len(frame)} of {self._format_length()}"
        return f"<table><caption>{caption}</caption><tr>{header}</tr>{body}</table>"


class TableSequence[T, Table: (ItemsetTable, RuleTable)](PatternSequence[T]):
    """A sequence over the rows of `table`, whose items are indices into `names`."""

    def __init__(self, names: ItemNames, transactions: int, table: Table) -> None:
        self.names, self.transactions = names, transactions
        self.table: Table = table

    def __len__(self) -> int:
        return len(self.table.counts)

    def take(self, indices: Int64Array) -> Self:
        """Return the elements at `indices`, in that order."""
        return type(self)(self.names, self.transactions, self.table.take(indices))

    def _get_item_names(self, rows: RaggedArray, index: int) -> tuple[str, ...]:
        return tuple(map(self.names.strings.__getitem__, rows.get_row(index).tolist()))


def _format_cell(value: list[str] | float) -> str:
    if isinstance(value, list):
        return f"<td>{html.escape(format_items(value))}</td>"
    return f"<td>{value:,}</td>" if isinstance(value, int) else f"<td>{value:.4g}</td>"
