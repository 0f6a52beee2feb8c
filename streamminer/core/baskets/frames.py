"""Extracting baskets from data frames and arrays that have several columns."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core.arrays.arrow import ItemNames
from streamminer.core.arrays.ragged import RaggedArray
from streamminer.core.baskets.items import format_item
from streamminer.errors import InputError


def get_numbering_prefix(names: Sequence[str]) -> str | None:
    """Return the common prefix of `names` that count from 0 or 1, or None if they do not.

    >>> get_numbering_prefix(["V1", "V2"]), get_numbering_prefix(["0", "1"])
    ('V', '')
    """
    if not names or not (match := re.fullmatch(r"(\D*)([01])", names[0])):
        return None
    expected = [f"{match[1]}{int(match[2]) + index}" for index in range(len(names))]
    return match[1] if list(names) == expected else None


def check_matrix(source: Any) -> None:
    """Raise `InputError` if `source` is a one-hot matrix, whose columns have no names."""
    if hasattr(source, "tocsr"):
        conversion = "pandas.DataFrame.sparse.from_spmatrix(matrix, columns=names)"
    elif _is_indicator_matrix(source):
        conversion = "pandas.DataFrame(matrix, columns=names)"
    else:
        return
    raise InputError(
        f"a one-hot {type(source).__name__} does not name its items: pass {conversion}"
    )


def _is_indicator_matrix(source: Any) -> bool:
    if not isinstance(source, np.ndarray) or source.ndim != 2 or source.dtype.kind not in "biuf":
        return False
    return source.size > len(source) and _find_true_rows(np.asarray(source).ravel()) is not None


def extract_baskets(frame: Any) -> Any:
    """Return the only column of `frame`, or the baskets of a one-hot or padded frame."""
    if isinstance(frame, np.ndarray) or (
        hasattr(frame, "to_pylist") and not isinstance(frame, pl.DataFrame)
    ):
        frame = pl.DataFrame(frame)
    names = list(frame.columns)
    if len(set(names)) < len(names):
        raise InputError(f"the frame's column names must be distinct, got {names!r:.100}")
    keys = [np.zeros(0, np.int64)]
    for index, name in enumerate(names):
        if len(names) == 1 and _holds_baskets(frame[name]):
            return frame[name]
        if (rows := _find_true_rows(np.asarray(frame[name]))) is None:
            if (baskets := _extract_padded_rows(frame, name)) is not None:
                return baskets
            raise InputError(
                "pass one column of baskets, a one-hot frame, or a frame of items padded with "
                f"nulls; column {name!r} holds values other than true and false"
            )
        keys.append(rows << 32 | index)
    sorted_keys = np.sort(np.concatenate(keys))
    offsets = np.searchsorted(sorted_keys, np.arange(len(frame) + 1) << 32)
    return ItemNames(list(map(format_item, names))).build_series(
        "items", RaggedArray(offsets, sorted_keys.astype(np.int32))
    )


def _holds_baskets(column: Any) -> bool:
    head = np.asarray(column[:1])
    return head.dtype.kind == "O" and not (len(head) and _find_true_rows(head) is not None)


def _find_true_rows(column: np.ndarray) -> np.ndarray | None:
    """Return the indices at which `column` is true, or None unless all are true, false or null."""
    if column.ndim != 1:
        return None
    if column.dtype.kind == "O":
        try:
            array = pa.array(column, from_pandas=True)
            if pa.types.is_string(array.type):
                return None
            column = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowException, OverflowError:
            return None
    if (
        column.dtype.kind not in "biuf"
        or ((column != 0) & (column != 1) & (column == column)).any()
    ):
        return None
    return np.flatnonzero(column == 1)


def _extract_padded_rows(frame: Any, name: Any) -> list[list[str]] | None:
    """Return the rows of a `frame` of items, or None. Its column `name` is not one-hot.

    A table of events also has values in its cells, so the frame must show that its columns are
    interchangeable: by numbered names, or by padding and values that move between columns.
    """
    try:
        columns = [list(map(format_item, frame[column].to_list())) for column in frame.columns]
    except InputError:  # A cell holds a list.
        return None
    rows = [list(row) for row in zip(*columns, strict=True)]
    baskets = [list(filter(None, row)) for row in rows]
    is_aligned = all(
        row[: len(basket)] == basket for row, basket in zip(rows, baskets, strict=True)
    )
    is_padded = is_aligned and any(len(basket) < len(columns) for basket in baskets)
    distinct = [set(column) - {""} for column in columns]
    is_mixed = len(set().union(*distinct)) < sum(map(len, distinct))
    is_numbered = get_numbering_prefix(list(map(str, frame.columns))) is not None
    is_numeric = np.asarray(frame[name]).dtype.kind in "iuf"
    is_basket_table = (
        is_padded and is_numbered if is_numeric else is_numbered or (is_padded and is_mixed)
    )
    return baskets if is_basket_table else None
