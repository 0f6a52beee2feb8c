"""Conversion between flat arrays and Arrow or Polars, without a Python object per element."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core.arrays.jit import (
    ByteArray,
    FloatArray,
    Int32Array,
    Int64Array,
    kernel,
    to_uint64,
)
from streamminer.core.arrays.ragged import RaggedArray

_STRING_VIEW_TYPE = pa.string_view()
_STRING_LIST_TYPE = pa.large_list(_STRING_VIEW_TYPE)
_NUMERIC_TYPES = {"i": pa.int64(), "f": pa.float64()}
_BUFFER_BITS = 30  # A view cannot point further than 2 GB into a buffer.


class StringArray(NamedTuple):
    """Strings in Arrow's layout: string `i` is the UTF-8 bytes `data[offsets[i]:offsets[i + 1]]`."""

    offsets: Int64Array
    data: ByteArray

    @classmethod
    def from_strings(cls, strings: pl.Series | Sequence[str]) -> Self:
        """Convert `strings`, a String series without nulls or a sequence of `str`."""
        array = pl.Series(values=strings, dtype=pl.String).rechunk().to_arrow()
        _, offsets, data = array.buffers()
        first = array.offset
        # Copy the buffers, because Numba compiles a second signature for read-only arrays.
        return cls(
            np.frombuffer(offsets, np.int64)[first : first + len(array) + 1].copy(),
            np.frombuffer(data or b"", np.uint8).copy(),
        )

    @property
    def size(self) -> int:
        """The number of strings."""
        return len(self.offsets) - 1

    def to_arrow(self) -> Any:
        """Return the strings as a PyArrow array."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), self.size, buffers)

    def to_polars(self) -> pl.Series:
        """Return the strings as a String series."""
        return build_series("", self.to_arrow())

    def to_list(self) -> list[str]:
        """Return the strings as a list."""
        strings: list[str] = self.to_arrow().to_pylist()
        return strings


class ItemNames:
    """Item names sorted by code point. Results refer to an item by its index in this order."""

    def __init__(self, names: list[str] | StringArray) -> None:
        self._source = names

    def __len__(self) -> int:
        return self._source.size if isinstance(self._source, StringArray) else len(self._source)

    def __reduce__(self) -> tuple[Any, ...]:
        return ItemNames, (self.strings,)

    @cached_property
    def strings(self) -> list[str]:
        """The names as Python strings."""
        return self._source.to_list() if isinstance(self._source, StringArray) else self._source

    @cached_property
    def string_array(self) -> StringArray:
        """The names in UTF-8."""
        return (
            self._source
            if isinstance(self._source, StringArray)
            else StringArray.from_strings(self._source)
        )

    @cached_property
    def max_name_bytes(self) -> int:
        """The size of the longest name in UTF-8."""
        offsets = self.string_array.offsets
        return int((offsets[1:] - offsets[:-1]).max(initial=0))

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """The index of each name."""
        return {name: index for index, name in enumerate(self.strings)}

    @cached_property
    def _views(self) -> tuple[Int64Array, list[Any]]:
        offsets, data = self.string_array
        buffers = [pa.py_buffer(data[start:]) for start in range(0, len(data), 1 << _BUFFER_BITS)]
        return _build_string_views(offsets, data).view(np.int64), buffers

    def _build_list_array(self, rows: RaggedArray) -> Any:
        """Convert `rows` of item indices to a PyArrow array of lists of names."""
        views, data = self._views
        buffers = [None, pa.py_buffer(_gather_views(views, rows.values)), *data]
        items = pa.Array.from_buffers(_STRING_VIEW_TYPE, len(rows.values), buffers)
        return build_list_array(_STRING_LIST_TYPE, rows.offsets, items)

    def build_series(self, name: str, rows: RaggedArray) -> pl.Series:
        """Convert `rows` of item indices to a series of lists of names, called `name`."""
        return build_series(name, self._build_list_array(rows))

    def build_frame(
        self, columns: dict[str, RaggedArray | Int64Array | FloatArray]
    ) -> pl.DataFrame:
        """Build a frame from `columns`, converting rows of item indices to lists of names."""
        arrays = [
            self._build_list_array(column)
            if isinstance(column, RaggedArray)
            else _wrap_numbers(column)
            for column in columns.values()
        ]
        dtype_kinds = [
            "" if isinstance(column, RaggedArray) else column.dtype.kind
            for column in columns.values()
        ]
        struct_type = _get_struct_type(tuple(columns), tuple(dtype_kinds))
        rows = pa.Array.from_buffers(struct_type, len(arrays[0]), [None], children=arrays)
        return pl.Series(_ArrowCArray(rows)).struct.unnest()


@cache
def _get_struct_type(names: tuple[str, ...], dtype_kinds: tuple[str, ...]) -> Any:
    types = (_NUMERIC_TYPES.get(kind, _STRING_LIST_TYPE) for kind in dtype_kinds)
    return pa.struct(zip(names, types, strict=True))


def _wrap_numbers(values: Int64Array | FloatArray) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(_NUMERIC_TYPES[values.dtype.kind], len(values), [None, buffer])


@kernel
def _build_string_views(offsets: Int64Array, data: ByteArray) -> ByteArray:
    """Return a 16-byte Arrow string view of each string.

    A view holds the length, followed by the string itself if it has at most 12 bytes, and otherwise
    by a 4-byte prefix, a buffer index and an offset into that buffer.
    """
    views = np.zeros((len(offsets) - 1, 4), np.int32)
    view_bytes = views.ravel().view(np.uint8)
    for index in range(len(views)):
        start = offsets[index]
        length = views[index, 0] = offsets[index + 1] - start
        for position in range(length if length <= 12 else 4):
            view_bytes[16 * index + 4 + position] = data[start + position]
        if length > 12:
            views[index, 2] = start >> _BUFFER_BITS
            views[index, 3] = start & ((1 << _BUFFER_BITS) - 1)
    return view_bytes


@kernel
def _gather_views(views: Int64Array, indices: Int32Array) -> Int64Array:
    """Return the string views at `indices`. Each view occupies two elements of `views`."""
    gathered = np.empty(2 * len(indices), np.int64)
    for index in range(len(indices)):
        view = to_uint64(2 * indices[index])
        gathered[2 * index], gathered[2 * index + 1] = views[view], views[to_uint64(view + 1)]
    return gathered


def build_list_array(list_type: Any, offsets: Int64Array, values: Any) -> Any:
    """Wrap `offsets` and `values` as a PyArrow array of the large list type `list_type`."""
    buffers = [None, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(list_type, len(offsets) - 1, buffers, children=[values])


class _ArrowCArray:
    """Exposes only the Arrow C interface of an array, which is Polars' fastest import path."""

    def __init__(self, array: Any) -> None:
        self.__arrow_c_array__ = array.__arrow_c_array__


def build_series(name: str, array: Any) -> pl.Series:
    """Wrap the PyArrow `array` as a series called `name`."""
    return pl.Series(_ArrowCArray(array)).alias(name)
