"""Carrying the values of segment fields from events to transactions.

Between the two, a value is a context item of the form `\\0field\\0value`. So sessions, their
journal and their shards handle it like any other item. No field name contains a null character.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from streamminer.core import get_field_column
from streamminer.core.arrays import BoolArray, StringArray, compute_offsets
from streamminer.core.baskets import Baskets


def encode_segments(fields: Sequence[str]) -> list[pl.Expr]:
    """Return an expression for the context item of each of `fields`. It is null without a value."""
    return [f"\0{field}\0" + pl.col(get_field_column(field)).replace("", None) for field in fields]


def extract_segments(baskets: Baskets, fields: Sequence[str]) -> Baskets:
    """Move the first value of each of `fields` from the context of `baskets` to their `segments`.

    Values of other fields, which sessions in a restored state can have, are dropped.
    """
    if (context := baskets.context) is None:
        return baskets
    items, offsets = context.get_items(), context.offsets - context.offsets[0]
    is_encoded = items.data[items.offsets[:-1]] == 0
    if not is_encoded.any():
        return baskets
    names, is_first = items.to_polars(), np.zeros(items.size, np.bool_)
    rows = np.arange(len(baskets)).repeat(np.diff(offsets))
    for field in fields:
        positions = np.flatnonzero(names.str.starts_with(f"\0{field}\0").to_numpy())
        is_first[positions[np.diff(rows[positions], prepend=-1) > 0]] = True

    def select_items(mask: BoolArray, values: pl.Series) -> Baskets:
        return Baskets(compute_offsets(mask)[offsets], StringArray.from_strings(values))

    segments = names.filter(is_first).str.strip_prefix("\0").str.replace("\0", "=", literal=True)
    return replace(
        baskets,
        context=None if is_encoded.all() else select_items(~is_encoded, names.filter(~is_encoded)),
        segments=select_items(is_first, segments) if fields else None,
    )
