"""Formatting a Python value as an item."""

import sys
from collections.abc import Iterable
from datetime import datetime
from numbers import Number
from typing import Any

import numpy as np

from streamminer.errors import InputError


def format_item(item: Any) -> str:
    """Return `item` as a string, which is empty for null and NaN."""
    if isinstance(item, str):
        return str.__str__(item)
    if item is None or item is getattr(sys.modules.get("pandas"), "NA", None) or _is_nan(item):
        return ""
    if isinstance(item, bool | np.bool_):
        return "true" if item else "false"
    if isinstance(item, float | np.floating) and item.is_integer() and abs(float(item)) < 2**53:
        return str(int(item))  # pandas stores integers as floats in a column with NaN.
    if isinstance(item, Iterable) or str(item) == object.__repr__(item):
        raise InputError(f"an item is text or a number, not {type(item).__name__} {item!r:.60}")
    return str(item)


def _is_nan(item: Any) -> bool:
    return isinstance(item, Number | datetime | np.datetime64) and bool(item != item)
