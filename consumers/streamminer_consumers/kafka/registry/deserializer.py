"""The registry's wire format, and the choice of a deserializer for each schema.

A frame is the byte 0 and a 4-byte id, or the byte 1 and a 16-byte GUID. It is either a prefix of
the message's value, or the value of the header `SCHEMA_ID_HEADER`.
"""

import codecs
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any
from uuid import UUID

from streamminer.errors import InputError, OptionError
from streamminer.sources import AvroDeserializer
from streamminer_consumers.kafka.errors import BrokerError

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema

SCHEMA_ID_HEADER = "__value_schema_id"

_FRAME_SIZES = {b"\x00": 5, b"\x01": 17}
_UNKNOWN_ID_TTL_S, _MAX_UNKNOWN_IDS = 60, 10_000
_INSTALL_HINT = "install streamminer with the extra [registry]"

_PayloadReader = Callable[[bytes], Any]


class RegistryDeserializer:
    """Deserializes messages with the schemas of the registry at `url`.

    Each schema is requested once, and an unknown id at most once a minute.
    """

    def __init__(self, url: str, settings: Iterable[str] = ()) -> None:
        try:
            from streamminer_consumers.kafka.registry.client import RegistryClient
        except ImportError as error:
            raise OptionError(f"schema_registry needs {error.name}: {_INSTALL_HINT}") from None
        self._client = RegistryClient(url, settings)
        self._readers: dict[bytes, _PayloadReader] = {}
        self._unknown_until: dict[int | UUID, float] = {}

    def deserialize_message(self, value: bytes, header: bytes | None) -> Any:
        """Return the record in `value`, as a `streamminer.sources.Deserializer` does.

        Raises `BrokerError` if the registry fails, or has a schema that cannot be handled.
        """
        message = header + value if header else value
        frame_size = _FRAME_SIZES.get(message[:1], 0)
        frame, payload = message[:frame_size], message[frame_size:]
        if reader := self._readers.get(frame):
            return reader(payload)
        if not frame_size or len(header or value) < frame_size:
            is_json = value.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))
            return value if is_json else InputError("it is not framed for a schema registry")
        schema_id = UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])
        if (schema := self._find_schema(schema_id)) is None:
            return InputError(f"the registry has no schema {schema_id}")
        try:
            self._readers[frame] = self._create_reader(schema)
        except (ValueError, LookupError, OptionError) as error:
            raise BrokerError(
                f"cannot read the {schema.schema_type} schema with id {schema_id}: {error}"
            ) from None
        return self._readers[frame](payload)

    def _find_schema(self, schema_id: int | UUID) -> Schema | None:
        if time.monotonic() < self._unknown_until.get(schema_id, 0):
            return None
        try:
            return self._client.fetch_schema(schema_id)
        except LookupError:
            if len(self._unknown_until) >= _MAX_UNKNOWN_IDS:
                self._unknown_until.clear()
            self._unknown_until[schema_id] = time.monotonic() + _UNKNOWN_ID_TTL_S
            return None

    def _create_reader(self, schema: Schema) -> _PayloadReader:
        if schema.rule_set and schema.rule_set.encoding_rules:
            raise ValueError("encoding rules, such as payload encryption, are not supported")
        text = str(schema.schema_str)
        match schema.schema_type:
            case "AVRO" | None:
                references = self._client.fetch_references(schema)
                return AvroDeserializer(text, references.values()).deserialize_record
            case "JSON":
                return bytes  # The payload is JSON text, which the decoder parses in columns.
            case "PROTOBUF":
                try:
                    from streamminer_consumers.kafka.registry.protobuf import ProtobufDeserializer
                except ImportError as error:
                    raise ValueError(f"it needs {error.name}: {_INSTALL_HINT}") from None
                references = self._client.fetch_references(schema)
                return ProtobufDeserializer(text, references).deserialize_record
        raise ValueError("the supported types are AVRO, JSON and PROTOBUF")
