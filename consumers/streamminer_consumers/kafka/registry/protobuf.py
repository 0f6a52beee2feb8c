"""Protobuf records with schemas that are known only at run time.

confluent-kafka's own deserializer needs a generated class for the message type.
"""

import base64
import io
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  # Registers the built-in files.
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import SerializationError
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from streamminer.errors import InputError

_ROOT_FILE = "streamminer-root.proto"
_EMPTY_FRAME = bytes(5)


class ProtobufDeserializer:
    """Deserializes records of `schema`, which may import the files in `references`.

    Each is a base64 `FileDescriptorProto`. Raises `ValueError` if one is invalid or missing.
    """

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        self._pool, self._files = (
            descriptor_pool.DescriptorPool(),
            {**references, _ROOT_FILE: schema},
        )
        self._added_names: set[str] = set()
        try:
            self._add_file(_ROOT_FILE)
        except (DecodeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"it is not a complete serialized descriptor: {error!s:.200}"
            ) from None
        self._get_message_class = cache(self._find_message_class)

    def deserialize_record(self, payload: bytes) -> Any:
        """Return the record in `payload`, which starts with its message indexes, or `InputError`."""
        try:
            if payload[:1] == b"\0":  # The short form of the file's first message type.
                return _MessageView(self._get_message_class(0).FromString(payload[1:]))
            schema_id = SchemaId("PROTOBUF")
            body = schema_id.from_bytes(io.BytesIO(_EMPTY_FRAME + payload)).read()
            message_class = self._get_message_class(*schema_id.message_indexes or ())
            return _MessageView(message_class.FromString(body))
        except DecodeError, EOFError, LookupError, SerializationError:
            return InputError("it does not match its Protobuf schema")

    def _add_file(self, name: str) -> None:
        """Add the file `name` to the pool, after its imports. Built-in files are no references."""
        if name in self._added_names:
            return
        self._added_names.add(name)
        file = FileDescriptorProto.FromString(
            base64.b64decode(self._files[name], validate=True)
            if name in self._files
            else descriptor_pool.Default().FindFileByName(name).serialized_pb
        )
        file.name = name
        for dependency in file.dependency:
            self._add_file(dependency)
        self._pool.AddSerializedFile(file.SerializeToString())

    def _find_message_class(self, *indexes: int) -> Any:
        """Return the class at the path `indexes` through the file's nested message types."""
        file = FileDescriptorProto.FromString(self._pool.FindFileByName(_ROOT_FILE).serialized_pb)
        names, message_types = [file.package], file.message_type
        for index in indexes:
            message_type = dict(enumerate(message_types))[index]
            names, message_types = [*names, message_type.name], message_type.nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        return message_factory.GetMessageClass(descriptor)


class _MessageView(Mapping[str, Any]):
    """The fields of a message by their `.proto` names. Only those that are read are converted."""

    __slots__ = ("_fields", "_message")

    def __init__(self, message: Any) -> None:
        self._message, self._fields = message, message.DESCRIPTOR.fields_by_name

    def __getitem__(self, name: str) -> Any:
        field, value = self._fields[name], getattr(self._message, name)
        if not field.is_repeated:
            is_unset = field.has_presence and not self._message.HasField(name)
            return None if is_unset else _convert_value(field, value)
        if field.message_type and field.message_type.GetOptions().map_entry:
            value_field = field.message_type.fields_by_name["value"]
            return {str(key): _convert_value(value_field, value[key]) for key in sorted(value)}
        return [_convert_value(field, element) for element in value]

    def __iter__(self) -> Iterator[str]:
        yield from self._fields

    def __len__(self) -> int:
        return len(self._fields)


def _convert_value(field: Any, value: Any) -> Any:
    """Return `value` with enums as names, and well-known types in their JSON form or None."""
    if field.enum_type:
        member = field.enum_type.values_by_number.get(value)
        return member.name if member else value
    if not field.message_type:
        return value
    if not field.message_type.full_name.startswith("google.protobuf."):
        return _MessageView(value)
    try:
        return json_format.MessageToDict(value)
    except json_format.Error, TypeError, ValueError:  # Such as a timestamp after the year 9999.
        return None
