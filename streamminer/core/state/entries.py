"""State entries: their keys, and their encoding as JSON or Arrow."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl

from streamminer.errors import StateError, StreamminerError

_SEGMENT_SIZES = (16_384, 4_096, 512)
_STRING_LIST = pl.List(pl.String)
_COLUMN_TYPES: dict[str, tuple[object, ...]] = {
    "partition": (pl.Int32,),
    "offset": (pl.Int64,),
    "time": (pl.Int64,),
    "lateness_us": (pl.Int64,),
    "items": (pl.String, _STRING_LIST),
    **dict.fromkeys(("context", "segments"), (_STRING_LIST,)),
    **dict.fromkeys(("key", "session", "group"), (pl.String,)),
}
"""The valid types of the columns that kernels read without checks."""

StateEntries = dict[str, bytes | Callable[[], bytes]]
"""The complete state of a pipeline component, by key.

Bytes are stored again whenever they change. A function is called only when its key is new, so
its result must stay valid for as long as the key is listed.
"""


def add_prefix(prefix: str, entries: StateEntries) -> StateEntries:
    """Return `entries` with `prefix` and a slash before each key."""
    return {f"{prefix}/{key}": entry for key, entry in entries.items()}


def select_prefix(prefix: str, stored: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the `stored` entries under `prefix`, without the prefix and sorted by key."""
    keys = sorted(key for key in stored if key.startswith(f"{prefix}/"))
    return {key[len(prefix) + 1 :]: stored[key] for key in keys}


def iter_segments(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield aligned ranges that cover `start` to `stop`; few of them change as the bounds move.

    The first range may begin before `start`.

    >>> list(iter_segments(20_000, 33_290))
    [(16384, 32768), (32768, 33280), (33280, 33290)]
    """
    position = 0
    for size in _SEGMENT_SIZES:
        position = max(position, start - start % size)
        while position + size <= stop:
            yield position, position + size
            position += size
    if max(position, start) < stop:
        yield position, stop


def pack_json(value: Any) -> bytes:
    """Encode `value` as compact JSON."""
    return json.dumps(value, separators=(",", ":")).encode()


def hash_json(value: Any) -> str:
    """Return a stable digest of `value` in 24 hexadecimal digits, for use in a key."""
    return hashlib.sha256(pack_json(value)).hexdigest()[:24]


def unpack_json(packed: bytes) -> Any:
    """Decode the result of `pack_json`."""
    return json.loads(packed)


def pack_frame(frame: pl.DataFrame) -> bytes:
    """Encode `frame` as a compressed Arrow IPC stream."""
    buffer = io.BytesIO()
    frame.write_ipc_stream(buffer, compression="zstd", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def unpack_frame(packed: bytes) -> pl.DataFrame:
    """Decode the result of `pack_frame`. Raises `ValueError` if a column has the wrong type."""
    frame = pl.read_ipc_stream(io.BytesIO(packed))
    for name, dtype in frame.schema.items():
        if dtype not in _COLUMN_TYPES.get(name, (dtype,)):
            raise ValueError(
                f"the column {name!r} must have a type in {_COLUMN_TYPES[name]}, got {dtype}"
            )
    return frame


@contextmanager
def translate_state_errors() -> Iterator[None]:
    """Raise `StateError` for entries that have a valid checksum but an unexpected structure."""
    try:
        yield
    except StreamminerError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise StateError(f"the stored state cannot be understood ({error!r:.200})") from error
