"""Reading baskets from a one-hot table, which has a column of true and false for each item."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from streamminer.core.arrays import ItemNames, RaggedArray, compute_offsets
from streamminer.sources.formats.basket_lines import BasketReader
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.field_columns import FieldColumns, find_true_rows
from streamminer.sources.formats.objects import BASKET_FIELD

NOTATIONS = (
    (("1", "1.0"), ("0", "0.0")),
    (("true",), ("false",)),
    (("yes",), ("no",)),
    (("t",), ("f",)),
    (("y",), ("n",)),
    (("x",), ()),
)
"""The lower-case spellings of true and of false in each notation."""

MISSING_VALUES = ("", "?", "na", "nan", "null", "none", "<na>")
"""These count as false in every notation."""

_TRUE_VALUES = [value for true_values, _ in NOTATIONS for value in true_values]
_FALSE_VALUES = [*MISSING_VALUES, *(value for _, values in NOTATIONS for value in values)]


class OneHotReader(BasketReader):
    """Reads rows with a cell for each of `names`. With `has_id_column`, the first is ignored."""

    def __init__(self, separator: str, names: Sequence[str], *, has_id_column: bool) -> None:
        super().__init__(separator)
        self._cell_separator, self._names, self._has_id_column = separator, names, has_id_column

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the names of the true columns in each row of `block`."""
        lines = block.to_polars().str.strip_chars(" \r\n")
        blank_rows = find_true_rows(lines.str.strip_chars(self._cell_separator) == "").tolist()
        if self._has_id_column:
            lines = lines.str.replace(r'^"[^"]*"', "")  # A quoted ID may contain the separator.
        if self._cell_separator == " ":
            lines = lines.str.replace_all(r"[ \t]{2,}|\t", " ")
        rows = lines.str.split(self._cell_separator)
        offsets, cells = compute_offsets(rows.list.len().to_numpy()), rows.explode()
        distinct = cells.unique()
        normalized = distinct.str.strip_chars(' \t"').str.to_lowercase()

        def locate_cells(is_selected: pl.Series) -> tuple[np.ndarray, np.ndarray]:
            """Return the row and column of each cell whose value `is_selected` in `distinct`."""
            indices = find_true_rows(cells.is_in(distinct.filter(is_selected).implode()))
            row_indices = np.searchsorted(offsets, indices, "right") - 1
            column_indices = indices - offsets[row_indices]
            is_item = column_indices >= self._has_id_column
            return row_indices[is_item], column_indices[is_item]

        is_true = normalized.is_in(_TRUE_VALUES)
        true_rows, true_columns = locate_cells(is_true)
        invalid_rows, _ = locate_cells(~is_true & ~normalized.is_in(_FALSE_VALUES))
        is_excess = true_columns >= len(self._names)
        malformed_rows = np.union1d(invalid_rows, true_rows[is_excess]).tolist()
        items = RaggedArray(
            np.searchsorted(true_rows[~is_excess], np.arange(len(block) + 1)),
            true_columns[~is_excess].astype(np.int32),
        )
        reason = f"expected at most {len(self._names)} cells that are true or false"
        return FieldColumns(
            len(block),
            {BASKET_FIELD: ItemNames(list(self._names)).build_series("items", items)},
            dict.fromkeys(malformed_rows, reason),
            blank_rows,
        )
