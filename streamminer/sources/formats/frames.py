"""Reading fields from typed columns: Parquet, data frames, and JSON that Polars has parsed."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from streamminer.errors import InputError
from streamminer.sources.formats.field_columns import FieldColumns, create_null_column, get_dtype
from streamminer.sources.formats.fields import EACH, ArrayLookup, Field, FieldPath, find_column
from streamminer.sources.formats.objects import describe_nested_value


class FrameReader:
    """Reads `fields` from frames with `schema`. A field that the schema lacks is null.

    With `joins_keys`, a dot in a field's name may also be part of a key.
    """

    def __init__(
        self, schema: pl.Schema, fields: Sequence[Field], *, joins_keys: bool = True
    ) -> None:
        self._roots = {
            field: {find_column(key, schema) or "" for key in field.get_root_keys()} - {""}
            for field in fields
        }
        self._expressions = {field: _select_field(schema, field, joins_keys) for field in fields}
        self._direct_columns = {
            field: field.name
            for field in fields
            if len(field.get_root_keys()) == 1
            and schema.get(field.name) == get_dtype(field)
            and not field.placeholders
        }
        null_fields = [
            field for field, expression in self._expressions.items() if expression is None
        ]
        self.missing = [field for field in null_fields if not field.is_optional]
        """The required fields that the schema lacks."""

    def read_fields(self, frame: pl.DataFrame) -> FieldColumns:
        """Return the fields of each row of `frame`."""
        columns = {field: frame[name] for field, name in self._direct_columns.items()}
        for field, expression in self._expressions.items():
            is_absent_list = field.kind == "list" and not any(
                frame[root].count() for root in self._roots[field]
            )
            if expression is None or is_absent_list:
                columns[field] = create_null_column(field, len(frame))
        expressions = {
            field: expression
            for field, expression in self._expressions.items()
            if expression is not None and field not in columns
        }
        if expressions:
            selected = frame.select(
                expression.alias(str(index))
                for index, expression in enumerate(expressions.values())
            )
            columns |= zip(expressions, selected, strict=True)
        return FieldColumns(len(frame), columns)


def list_schema_fields(dtype: Any, prefix: str = "") -> list[str]:
    """Return the field name of each leaf of `dtype`, in the syntax of the field options."""
    if isinstance(dtype, pl.Schema | pl.Struct):
        members = dict(dtype).items()
        return [
            name
            for key, inner in members
            for name in list_schema_fields(inner, f"{prefix}.{key}" if prefix else key)
        ]
    if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_nested():
        return list_schema_fields(dtype.inner, prefix + "[]")
    return [prefix]


def _select_field(schema: pl.Schema, field: Field, joins_keys: bool) -> pl.Expr | None:
    """Return an expression for `field`, or None if `schema` has none of its paths."""
    candidates = (
        _select_path(pl.nth(schema.names().index(root)), schema[root], path[1:], field)
        for path in (field.all_paths if joins_keys else field.paths)
        if (root := find_column(str(path[0]), schema)) is not None
    )
    expressions = [expression for expression in candidates if expression is not None]
    if field.kind == "key" or (len(expressions) > 1 and field.kind != "list"):
        expressions = [
            expression.cast(pl.String).replace(["", *field.placeholders], None)
            for expression in expressions
        ]
    return pl.coalesce(expressions) if expressions else None


def _select_path(value: pl.Expr, dtype: Any, path: FieldPath, field: Field) -> pl.Expr | None:
    """Return an expression that follows `path` from `value`, or None if `dtype` lacks it."""
    if not path:
        return _as_text(value, dtype, field)
    step, rest = path[0], path[1:]
    if isinstance(dtype, pl.Map):
        entries = pl.List(pl.Struct({"key": dtype.key, "value": dtype.value}))
        steps = (ArrayLookup("key", step), "value", *rest) if isinstance(step, str) else path
        return _select_path(value.map.entries(), entries, steps, field)
    if isinstance(step, str):
        if not isinstance(dtype, pl.Struct) or step not in dict(dtype):
            return None
        # Polars would take a key such as `*` or `^a$` for a pattern.
        names = ["it" if key == step else str(index) for index, key in enumerate(dict(dtype))]
        return _select_path(
            value.struct.rename_fields(names).struct.field("it"), dict(dtype)[step], rest, field
        )
    if not isinstance(dtype, pl.List | pl.Array):
        return None
    if isinstance(dtype, pl.Array):
        value = value.arr.to_list()
    if isinstance(step, int):
        return _select_path(value.list.get(step, null_on_oob=True), dtype.inner, rest, field)
    if isinstance(step, ArrayLookup):
        key = _select_path(pl.element(), dtype.inner, (step.key,), field)
        if key is None:
            return None
        return _select_path(
            value.list.filter(key == step.value).list.first(), dtype.inner, rest, field
        )
    inner = _select_path(pl.element(), dtype.inner, rest, field)
    if inner is not None and EACH in rest:
        inner = inner.explode(empty_as_null=False, keep_nulls=False)
    return None if inner is None else value.list.eval(inner)


def _as_text(value: pl.Expr, dtype: Any, field: Field) -> pl.Expr | None:
    if dtype.is_nested():
        if field.is_optional:
            return None
        raise InputError(describe_nested_value(field, is_list=dtype in (pl.List, pl.Array)))
    if field.kind == "time" and dtype in (pl.Datetime, pl.Date):
        time_zone = "UTC" if getattr(dtype, "time_zone", None) else None
        return value.dt.epoch("us").cast(pl.Datetime("us", time_zone))
    if dtype.is_float():
        return value.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype == pl.Binary:
        return value.map_batches(_decode_binary, pl.String, is_elementwise=True)
    return value.dt.to_string() if dtype.is_temporal() else value.cast(pl.String)


def _decode_binary(values: pl.Series) -> pl.Series:
    texts = [raw.decode(errors="backslashreplace") if raw else None for raw in values]
    return pl.Series(texts, dtype=pl.String)
