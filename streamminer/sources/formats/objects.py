"""Reading fields from Python objects, one record at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from streamminer.core.baskets import format_item
from streamminer.errors import InputError
from streamminer.sources.formats.field_columns import FieldColumns, create_null_column, get_dtype
from streamminer.sources.formats.fields import (
    EACH,
    ArrayLookup,
    Field,
    FieldPath,
    parse_embedded_json,
)
from streamminer.sources.formats.list_literals import parse_list_literal, split_basket

BASKET_FIELD = Field.from_name("items", "list")
"""The default basket field. A record that is an array is the value of this field."""

FieldValues = list[Any] | str
"""A record's value for each field, or the reason why it is malformed."""

_ARRAY_TYPES = (list, tuple, set, frozenset, np.ndarray)


def read_objects(records: Iterable[Any], fields: Sequence[Field]) -> FieldColumns:
    """Return the `fields` of `records`. A record that is an `InputError` is malformed."""
    return build_columns([extract_values(record, fields) for record in records], fields)


def extract_values(record: Any, fields: Sequence[Field]) -> FieldValues:
    """Return the `fields` of `record`, sharing no mutable object with it."""
    if type(record) is not dict:
        if isinstance(record, InputError):
            return str(record)
        if isinstance(record, _ARRAY_TYPES) and BASKET_FIELD in fields:
            record = {BASKET_FIELD.name: record}
        if not isinstance(record, Mapping):
            return f"the record is not an object, but has type {type(record).__name__}"
    try:
        return [_extract_value(record, field) for field in fields]
    except InputError as error:
        return str(error)


def build_columns(records: Sequence[FieldValues], fields: Sequence[Field]) -> FieldColumns:
    """Transpose `records`, the results of `extract_values`, into columns."""
    errors = {row: values for row, values in enumerate(records) if isinstance(values, str)}
    rows = [[None] * len(fields) if isinstance(values, str) else values for values in records]
    columns = {
        field: _build_column([values[index] for values in rows], field)
        for index, field in enumerate(fields)
    }
    return FieldColumns(len(records), columns, errors)


def _build_column(values: list[Any], field: Field) -> pl.Series:
    if field.kind != "list":
        return pl.Series(values, dtype=pl.String)
    if not any(value is not None for value in values):
        return create_null_column(field, len(values))
    # Given bare lists, Polars builds a series for each, which takes 50 times as long.
    rows = [{"": value} for value in values]
    return pl.DataFrame(rows, {"": get_dtype(field)}).to_series()


def _extract_value(record: Mapping[Any, Any], field: Field) -> str | list[str] | None:
    direct = record.get(field.name)
    if field.kind == "list":
        return _extract_list(record, field)
    if type(direct) is str and direct and direct.isascii() and field.kind != "key":
        return direct
    for path, parses_text in _iter_lookups(field):
        text = _format_value(_follow_path(record, path, parses_text), field)
        if text and text not in field.placeholders:
            return text
    return None


def _iter_lookups(field: Field) -> Iterator[tuple[FieldPath, bool]]:
    """Yield each path of `field` in order of precedence, and whether to parse JSON text on it."""
    for path in field.paths:
        yield path, False
    for path in () if field.is_optional else field.all_paths:
        yield path, True


def _extract_list(record: Mapping[Any, Any], field: Field) -> list[str] | None:
    for path, parses_text in _iter_lookups(field):
        items = _follow_path(record, path, parses_text)
        if items is None and parses_text and path[-1] is EACH:
            items = _split_text(_format_value(_follow_path(record, path[:-1], True), field), field)
        if items is not None:
            return [_format_value(item, field) for item in items]
    return None


def _split_text(text: str, field: Field) -> list[Any] | None:
    """Return the items of `text`, the value of the list `field`, or None if it is empty."""
    if not text:
        return None
    items = split_basket(text, field.separator) if field.separator else parse_list_literal(text)
    if items is None:
        raise InputError(f"{field.name!r} is not a list: to split its text, give --item-separator")
    return items


def _follow_path(value: Any, path: FieldPath, parses_text: bool) -> Any:
    """Return the value at `path` in `value`, a flat list if the path has `EACH`, or None."""
    for index, step in enumerate(path):
        value = parse_embedded_json(value) if parses_text else value
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict | Mapping) else None
        elif not isinstance(value, _ARRAY_TYPES):
            return None
        elif isinstance(step, ArrayLookup):
            keyed = (element for element in value if isinstance(element, Mapping))
            value = next(
                (element for element in keyed if _key_equals(element.get(step.key), step.value)),
                None,
            )
        elif isinstance(step, int):
            value = list(value)[step] if step < len(value) else None
        else:
            rest = path[index + 1 :]
            found = (
                [_follow_path(element, rest, parses_text) for element in value]
                if rest
                else list(value)
            )
            return [item for part in found for item in part or ()] if EACH in rest else found
    return value


def _key_equals(key: Any, text: str) -> bool:
    """Return whether `key` equals `text` when formatted like a column value."""
    return (
        key == text
        if isinstance(key, str)
        else isinstance(key, int | float) and format_item(key) == text
    )


def _format_value(value: Any, field: Field) -> str:
    if type(value) is int or (type(value) is str and value.isascii()):
        return str(value)
    if isinstance(value, float) and np.isfinite(value):
        return np.format_float_positional(value + 0, trim="-")  # As Polars reads JSON numbers.
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, str) and isinstance(value, Iterable):
        if field.is_optional:
            return ""
        raise InputError(describe_nested_value(field, is_list=not isinstance(value, Mapping)))
    text = format_item(value)
    if not text.isascii() and text.encode(errors="ignore").decode() != text:
        raise InputError(f"{field.name!r} is not valid Unicode")
    return text


def describe_nested_value(field: Field, *, is_list: bool) -> str:
    """Return the error message for a `field` that holds a list or an object."""
    name = field.name
    if is_list:
        return f"{name!r} holds a list instead of a scalar (for several items, write {name}[])"
    example = f"{name}[].id" if field.kind == "list" and "[]" not in name else f"{name}.id"
    return f"{name!r} holds an object instead of a scalar (name a field in it, as in {example})"
