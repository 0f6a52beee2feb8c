"""Export of a snapshot's sequences as frames and CSV."""

from collections.abc import Mapping
from typing import Any

import polars as pl

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001


def add_header_columns(frame: pl.DataFrame, header: Mapping[str, Any]) -> pl.DataFrame:
    """Return `frame` with leading columns from `header` that identify its snapshot."""
    dtypes = {"group": pl.String, "sequence": pl.Int64, "end": pl.String, "transactions": pl.Int64}
    columns = [
        pl.repeat(header[name], len(frame), dtype=dtype).alias(name)
        for name, dtype in dtypes.items()
        if header.get(name) is not None
    ]
    return frame.select(*columns, pl.all())


def to_csv(frame: pl.DataFrame, *, header: bool = True) -> str:
    """Serialize `frame` as CSV, with lists joined by commas and spreadsheet formulas escaped.

    >>> print(to_csv(pl.DataFrame({"items": [["=1+1", "b"]], "zhang": [-0.5]})), end="")
    items,zhang
    "'=1+1, b",-0.5
    """
    # A spreadsheet that expects semicolons splits a cell at each one, even inside quotes.
    escaped = (
        pl.col(pl.String)
        .str.replace(_FORMULA, "'$1")
        .str.replace_all(r"([;\t\r\n])(\s*[=+\-@])", "$1'$2")
    )
    return (
        frame.with_columns(pl.col(pl.List(pl.String)).list.join(", "))
        .with_columns(escaped)
        .write_csv(include_header=header)
    )
