"""Reading JSON lines. Polars parses whole blocks, and `json` the records that it cannot handle."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from streamminer.core.arrays import Int64Array, StringArray
from streamminer.core.baskets import Baskets
from streamminer.errors import InputError
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.field_columns import (
    FieldColumns,
    create_null_column,
    find_true_rows,
)
from streamminer.sources.formats.fields import ArrayLookup, Field, FieldPath, iter_field_names
from streamminer.sources.formats.frames import FrameReader
from streamminer.sources.formats.objects import BASKET_FIELD, read_objects

_SPLIT_COUNT = 16
"""A block that Polars refuses is split recursively into this many parts to find the bad record."""

_MAX_SCANNED_RECORDS = 2_000
"""In a part of at most this many records, each is validated separately."""

_MAX_ROWWISE_RECORDS = 64
"""Up to this many records are parsed faster without Polars."""

_MAX_DEPTH = 500
"""Polars recurses without a limit, so it never sees a record that may be nested deeper."""

_FLAT_ARRAY = re.compile(rb"\[[^\]]*\]\s*")
_HIDDEN_VALUE = r'"\s*[\[({]|\.[^".]*"\s*:'
_STRICT_DECODER = json.JSONDecoder(parse_constant=int)


class JsonReader:
    """Reads `fields` from records that are one line of JSON each."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        # Polars pays for every array in the schema, even if no record of the block has it.
        self._rare_fields = [
            field for field in fields if field.is_optional and field.kind == "list"
        ]
        roots = {key for field in self._rare_fields for key in field.get_root_keys()}
        self._rare_keys = [json.dumps(key).encode() for key in roots]
        common_fields = [field for field in fields if field not in self._rare_fields]
        is_reducible = roots and common_fields and all(map(str.isascii, roots))
        self._common_reader = JsonReader(common_fields) if is_reducible else None
        tree: dict[Any, Any] = {}
        for field in fields:
            for path in field.paths:
                _insert_path(tree, path)
        try:
            self._schema = pl.Schema({key: _build_dtype(branch) for key, branch in tree.items()})
            self._frame_reader: FrameReader | None = FrameReader(
                self._schema, fields, joins_keys=False
            )
        except InputError:  # One field is inside another, which a single schema cannot express.
            self._frame_reader = None

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the fields of each record of `block`."""
        if self._common_reader and not any(key in block.data for key in self._rare_keys):
            values = self._common_reader.read_fields(block)
            values.columns |= {
                field: create_null_column(field, len(block)) for field in self._rare_fields
            }
            return values
        if len(block) and block.data.isspace():
            nulls = {field: create_null_column(field, len(block)) for field in self._fields}
            return FieldColumns(len(block), nulls, blank_rows=list(range(len(block))))
        if len(block) <= _MAX_ROWWISE_RECORDS or self._frame_reader is None:
            return self._read_rowwise(block)
        objects = _wrap_arrays(block) if BASKET_FIELD in self._fields else block
        rows, regular = objects.drop_rows(_find_irregular_rows(objects))
        parsed = list(self._parse_block(regular, rows))
        if not parsed:
            return self._read_rowwise(block)
        rows = np.concatenate([part for part, _ in parsed])
        values = self._frame_reader.read_fields(pl.concat([frame for _, frame in parsed]).rechunk())
        needs_fallback = np.ones(len(block), bool)
        needs_fallback[rows] = False
        needs_fallback[rows[_find_ambiguous_rows(values)]] = True
        needs_fallback[self._find_hidden_values(block, rows, values)] = True
        if not len(remaining := np.flatnonzero(needs_fallback)):
            return values
        return FieldColumns.merge_parts(
            len(block), [(rows, values), (remaining, self._read_rowwise(block.take(remaining)))]
        )

    def get_field_names(self, block: RecordBlock) -> list[str]:
        """Return the names of the fields in the first records of `block`."""
        rows = range(min(len(block), 1_000))
        return [
            name for row in rows for name in iter_field_names(_load_record(block.get_record(row)))
        ]

    def _find_hidden_values(
        self, block: RecordBlock, rows: Int64Array, values: FieldColumns
    ) -> Int64Array:
        """Return those of `rows` that lack a nested field, but have JSON text or a dotted key."""
        masks = [
            column.is_null()
            for field, column in values.columns.items()
            if column.has_nulls() and not field.is_optional and max(map(len, field.paths)) > 1
        ]
        if not masks:
            return rows[:0]
        rows = rows[find_true_rows(reduce(or_, masks))]
        return rows[find_true_rows(block.to_polars().gather(rows).str.contains(_HIDDEN_VALUE))]

    def _parse_block(
        self, block: RecordBlock, rows: Int64Array
    ) -> Iterator[tuple[Int64Array, pl.DataFrame]]:
        """Yield frames of the records of `block` that Polars accepts, with their `rows`."""
        if (frame := self._try_read_frame(block)) is not None:
            yield rows, frame
        elif len(block) > _MAX_SCANNED_RECORDS:
            for piece in np.array_split(np.arange(len(block)), _SPLIT_COUNT):
                yield from self._parse_block(block.take(piece), rows[piece])
        else:
            valid_rows, remaining = block.drop_rows(
                [row for row, record in enumerate(block.to_list()) if not _is_json(record)]
            )
            if (frame := self._try_read_frame(remaining)) is not None:
                yield rows[valid_rows], frame

    def _try_read_frame(self, block: RecordBlock) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            if len(block):
                return pl.read_ndjson(block.data, schema=self._schema, ignore_errors=True)
        return None

    def _read_rowwise(self, block: RecordBlock) -> FieldColumns:
        records = block.to_list()
        values = read_objects(list(map(_load_record, records)), self._fields)
        values.blank_rows = [row for row in values.errors if not records[row].strip()]
        return values


def _load_record(record: bytes) -> Any:
    try:
        return json.loads(record.decode())
    except json.JSONDecodeError as error:
        return InputError(f"invalid JSON ({error.msg.removesuffix(' at')}, column {error.pos + 1})")
    except ValueError, RecursionError:
        return InputError("the JSON is nested too deeply, or has too long a number")


def _is_json(record: bytes) -> bool:
    """Return whether `record` is strict JSON, which has no NaN."""
    try:
        _STRICT_DECODER.decode(record.decode())
    except ValueError:
        return False
    return True


def _insert_path(tree: dict[Any, Any], path: FieldPath) -> None:
    """Add `path` to a `tree` of keys, in which None denotes an array's elements."""
    for step in path:
        tree = tree.setdefault(step if isinstance(step, str) else None, {})
        if isinstance(step, ArrayLookup):
            tree.setdefault(step.key, {})


def _build_dtype(tree: dict[Any, Any]) -> pl.DataType:
    if None in tree:
        if len(tree) > 1:
            raise InputError("a field is both an array and an object")
        return pl.List(_build_dtype(tree[None]))
    return (
        pl.Struct({key: _build_dtype(inner) for key, inner in tree.items()})
        if tree
        else pl.String()
    )


def _wrap_arrays(block: RecordBlock) -> RecordBlock:
    """Wrap each flat array in `block` in an object, since Polars reads only objects."""
    first, last = block.get_edge_bytes()
    if ord("[") not in first:
        return block
    if (first == ord("[")).all() and block.data.count(b"]") == len(block) == np.sum(
        last == ord("]")
    ):
        wrapped = block.data[:-1].replace(b"\n", b'}\n{"items":')
        return RecordBlock.from_lines(b'{"items":%b}\n' % wrapped)
    return RecordBlock.from_records(
        [
            b'{"items":%b}' % record if _FLAT_ARRAY.fullmatch(record) else record
            for record in block.to_list()
        ]
    )


def _find_irregular_rows(block: RecordBlock) -> list[int]:
    """Return the records of `block` that lack enclosing braces or may be nested too deeply."""
    first, last = block.get_edge_bytes()
    candidates = np.flatnonzero((first != ord("{")) | (last != ord("}"))).tolist()
    stripped = ((row, block.get_record(row).strip()) for row in candidates)
    long_records = (
        (row, block.get_record(row))
        for row in np.flatnonzero(block.lengths > 2 * _MAX_DEPTH).tolist()
    )
    return [
        *(row for row, record in stripped if record[:1] + record[-1:] != b"{}"),
        *(
            row
            for row, record in long_records
            if record.count(b"[") + record.count(b"{") > _MAX_DEPTH
        ),
    ]


def _find_ambiguous_rows(values: FieldColumns) -> Int64Array:
    """Return the rows of `values` that Polars may have misread.

    It returns an array or an object as its text, a lone surrogate as NUL, and null for a scalar
    where a list is expected.
    """
    found = [np.zeros(0, np.int64)]
    for field, column in values.columns.items():
        if field.is_optional and not column.count():
            continue
        is_list = field.kind == "list"
        baskets = Baskets.from_polars(column) if is_list else None
        offsets, data = StringArray.from_strings(column) if baskets is None else baskets.items
        filled = np.flatnonzero(offsets[1:] > offsets[:-1])
        first = data[offsets[filled]]
        indices = filled[(first == ord("[")) | (first == ord("{"))]
        if not data[offsets[0] : offsets[-1]].all():
            nul_positions = offsets[0] + np.flatnonzero(data[offsets[0] : offsets[-1]] == 0)
            indices = np.append(indices, np.searchsorted(offsets, nul_positions, "right") - 1)
        found.append(
            indices if baskets is None else np.searchsorted(baskets.offsets, indices, "right") - 1
        )
        if is_list and (field.separator or "[]" not in field.name) and column.has_nulls():
            found.append(find_true_rows(column.is_null()))
    return np.concatenate(found)
