"""Deserializing Avro records."""

import io
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self

from streamminer.errors import InputError, OptionError

_LENIENT_PREFIX = "streamminer-"
_LENIENT_TYPES = (
    *("timestamp-millis", "timestamp-micros", "local-timestamp-millis", "local-timestamp-micros"),
    *("date", "time-millis", "time-micros", "uuid"),
)
"""Logical types with valid Avro values that Python cannot represent, such as `Long.MAX_VALUE`."""


class AvroDeserializer:
    """Deserializes records of `schema`, which may use the named types in `references`.

    Both are JSON text, and each reference may use those before it. Raises `ValueError` if they are
    invalid.
    """

    def __init__(self, schema: str | bytes, references: Iterable[str] = ()) -> None:
        try:
            import fastavro.read
        except ImportError:
            raise OptionError(
                "Avro needs fastavro: install streamminer with the extra [avro]"
            ) from None
        _register_lenient_types(fastavro.read.LOGICAL_READERS)
        self._read_record, named_types = fastavro.schemaless_reader, dict[str, Any]()
        try:
            for reference in references:
                fastavro.parse_schema(_load_schema(reference), named_types)
            # fastavro keeps the named types only for a record. A wrapper adds no bytes.
            fields = [{"name": "value", "type": _load_schema(schema)}]
            wrapper = {"type": "record", "name": "StreamminerWrapper", "fields": fields}
            self._schema = fastavro.parse_schema(wrapper, named_types)
        except Exception as error:  # fastavro raises arbitrary exceptions on invalid input.
            raise ValueError(f"the schema is not valid Avro: {error!r:.200}") from None

    @classmethod
    def from_file(cls, path: str) -> Self:
        """Return the deserializer for the schema file at `path`. Raises `OptionError`."""
        try:
            return cls(Path(path).read_bytes())
        except OSError as error:
            raise OptionError(f"cannot read {path}: {error.strerror}") from None
        except ValueError as error:
            raise OptionError(f"{path}: {error}") from None

    def deserialize_record(self, payload: bytes) -> Any:
        """Return the record in `payload`, or an `InputError` with the reason why it is invalid."""
        stream = io.BytesIO(payload)
        try:
            wrapper: Any = self._read_record(stream, self._schema)
        except Exception:  # As above.
            return InputError("it does not match its Avro schema")
        return (
            InputError("it has bytes after its Avro record") if stream.read(1) else wrapper["value"]
        )


def _load_schema(text: str | bytes) -> Any:
    """Parse the JSON `text`, and rename the logical types in `_LENIENT_TYPES`."""

    def rename_type(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("logicalType") in _LENIENT_TYPES:
            node["logicalType"] = _LENIENT_PREFIX + node["logicalType"]
        return node

    return json.loads(text, object_hook=rename_type)


def _register_lenient_types(readers: dict[str, Any]) -> None:
    """Add the renamed types to fastavro's `readers`, whose keys are `TYPE-LOGICAL_TYPE`."""
    for key, reader in list(readers.items()):
        base_type, _, logical_type = key.partition("-")
        if logical_type in _LENIENT_TYPES:
            readers[f"{base_type}-{_LENIENT_PREFIX}{logical_type}"] = partial(
                _convert_value, reader
            )


def _convert_value(reader: Callable[..., Any], value: Any, *schemas: Any) -> Any:
    """Convert `value` with `reader`. An invalid UUID stays text, and an invalid time is null."""
    try:
        return reader(value, *schemas)
    except OverflowError, ValueError:
        return value if isinstance(value, str) else None
