"""Converting Python objects to `Baskets`."""

from collections.abc import Container, Iterable, Mapping
from numbers import Real
from operator import countOf
from typing import Any

import numpy as np
import polars as pl

from streamminer.core.arrays.arrow import StringArray
from streamminer.core.arrays.intrinsics import (
    count_trailing_zeros,
    load_word,
    store_word,
    wrapping_add,
)
from streamminer.core.arrays.jit import ByteArray, Int64Array, kernel, to_uint64
from streamminer.core.baskets.batch import MAX_BASKET_ITEMS, Baskets
from streamminer.core.baskets.frames import check_matrix, extract_baskets
from streamminer.core.baskets.items import format_item
from streamminer.errors import InputError

_PLAIN_TYPES = frozenset({list, tuple, set, frozenset})
_PADDING = "\1" * 8
_ONES = 0x0101010101010101
_TOO_MANY_ITEMS_MESSAGE = f"a basket has more than {MAX_BASKET_ITEMS:,} distinct items"


def as_baskets(source: Any, value_fields: Container[str] = ()) -> Baskets:
    """Convert `source`: an iterable of baskets, a list column, or a one-hot or padded frame.

    Raise `InputError` if any basket is invalid. See `extract_items` for `value_fields`.
    """
    if isinstance(source, Baskets):
        return source
    source = get_basket_column(source)
    if isinstance(source, pl.Series) and _holds_plain_lists(source):
        baskets = Baskets.from_polars(source.cast(pl.List(pl.String)))
    else:
        rows = source.to_list() if isinstance(source, pl.Series) else source
        # Copying even a list is faster overall: the tight loop prefetches the baskets.
        is_sized = hasattr(rows, "__len__")
        rows = list(rows) if is_sized else [copy_basket(row, value_fields) for row in rows]
        baskets = _convert_string_lists(rows) or _convert_rowwise(rows, value_fields)
    if baskets.find_oversized():
        raise InputError(_TOO_MANY_ITEMS_MESSAGE)
    return baskets


def get_basket_column(source: Any) -> Any:
    """Return an iterable of the baskets in `source`: itself, or a data frame's list column."""
    if type(source) is list:
        return source
    check_matrix(source)
    if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        raise InputError(f"expected several baskets, got {type(source).__name__} {source!r:.60}")
    if hasattr(source, "columns") or (isinstance(source, np.ndarray) and source.dtype.names):
        source = extract_baskets(source)
    if hasattr(source, "to_pylist"):
        return pl.Series(source)
    return source


def copy_basket(basket: Any, value_fields: Container[str] = ()) -> Any:
    """Return a copy of `basket`, since a generator may mutate and yield the same list again."""
    return basket[:] if type(basket) is list else extract_items(basket, value_fields)


def extract_items(basket: Any, value_fields: Container[str] = ()) -> list[str]:
    """Return the items of `basket` as strings.

    In a dict, the numbers 0 and 1 are booleans, except under the keys in `value_fields`.

    >>> extract_items(["home", 7, None, float("nan")])
    ['home', '7']
    >>> extract_items({"cart": True, "pay": 0, "device": "phone"})
    ['cart', 'device=phone']
    """
    if type(basket) is list:
        items = basket[:]
    elif isinstance(basket, Mapping):
        items = [
            item
            for key, value in basket.items()
            for item in _format_dict_entry(format_item(key), value, value_fields)
        ]
    elif isinstance(basket, str | bytes) or not isinstance(basket, Iterable):
        raise InputError(f"a basket is a list of items, not {type(basket).__name__} {basket!r:.60}")
    else:
        items = list(basket)
    try:
        "".join(items).encode()
    except TypeError:
        if len(items) > 1 and all(isinstance(item, bool | np.bool_) for item in items):
            raise InputError(
                "a one-hot row does not name its items: pass dict(zip(names, row))"
            ) from None
        return extract_items(list(map(format_item, items)))
    except UnicodeEncodeError as error:
        raise InputError(f"an item is not valid Unicode: {error.reason}") from None
    if "" in items:
        items = list(filter(None, items))
    if len(items) > MAX_BASKET_ITEMS and len(set(items)) > MAX_BASKET_ITEMS:
        raise InputError(_TOO_MANY_ITEMS_MESSAGE)
    return items


def _format_dict_entry(key: str, value: Any, value_fields: Container[str]) -> list[str]:
    flag_types = bool | np.bool_ if key in value_fields else Real | np.bool_
    if isinstance(value, flag_types) and value in (0, 1):
        return [key] if value else []
    values = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [f"{key}={text}" for text in map(format_item, values) if text]


def _holds_plain_lists(column: pl.Series) -> bool:
    """Return whether Polars casts the items of `column` to the same strings as `format_item`."""
    dtype = column.dtype
    if not isinstance(dtype, pl.List | pl.Array) or column.has_nulls():
        return False
    return dtype.inner.is_integer() or dtype.inner in (pl.String, pl.Categorical, pl.Enum)


def _convert_rowwise(rows: list[Any], value_fields: Container[str]) -> Baskets:
    item_lists = [extract_items(row, value_fields) for row in rows]
    return _convert_string_lists(item_lists) or Baskets.from_polars(
        pl.Series(item_lists, dtype=pl.List(pl.String))
    )


def _convert_string_lists(rows: list[Any]) -> Baskets | None:
    """Convert lists of strings quickly, by joining all `rows` and splitting them in a kernel.

    Return None if a row has another type, or an item is empty or contains a delimiter byte.
    """
    if not rows or not _PLAIN_TYPES.issuperset(map(type, rows)):
        return None
    try:
        text = "\1".join(map("\0".join, rows)) + "\1" + _PADDING
        joined = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
    except TypeError, UnicodeEncodeError:
        return None
    empty_count, offsets, item_offsets, data = _split_joined(joined, len(rows), sum(map(len, rows)))
    if empty_count and empty_count != countOf(map(len, rows), 0):
        return None
    return Baskets(offsets, StringArray(item_offsets, data))


@kernel
def _split_joined(
    joined: ByteArray, basket_count: int, item_count: int
) -> tuple[int, Int64Array, Int64Array, ByteArray]:
    """Copy the items out of `joined`, eight bytes at a time.

    In `joined`, byte 0 separates items, byte 1 ends a basket, and `_PADDING` follows the last one.
    Return the number of empty baskets, or -1 if the delimiters do not match `basket_count` and
    `item_count`; then the basket offsets, the item offsets and the item bytes.
    """
    offsets, item_offsets = np.empty(basket_count + 2, np.int64), np.empty(item_count + 2, np.int64)
    data, size = np.empty(len(joined), np.uint8), len(joined) - len(_PADDING)
    basket = item = position = end = empty_count = offsets[0] = item_offsets[0] = 0
    while position < size and item <= item_count and basket < basket_count:
        start, length = end, 8
        while length == 8:
            word = load_word(joined, position)
            masked = word & ~_ONES  # A byte is 0 where `word` has a delimiter.
            length = count_trailing_zeros(wrapping_add(masked, -_ONES) & ~masked & _ONES << 7) >> 3
            store_word(data, end, word)
            position, end = position + length, end + length
        is_last, position = joined[to_uint64(position)], position + 1
        if end > start:
            item += 1
            item_offsets[to_uint64(item)] = end
        elif is_last and item == offsets[basket]:
            empty_count += 1
        else:
            break
        offsets[to_uint64(basket + 1)] = item
        basket += is_last
    is_consistent = position == size and item == item_count and basket == basket_count
    return empty_count if is_consistent else -1, offsets[:-1], item_offsets[:-1], data
