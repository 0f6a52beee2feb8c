"""Messages in the wire format of Confluent's Schema Registry: Avro, JSON Schema and Protobuf."""

from streamminer_consumers.kafka.registry.deserializer import SCHEMA_ID_HEADER, RegistryDeserializer

__all__ = ["SCHEMA_ID_HEADER", "RegistryDeserializer"]
