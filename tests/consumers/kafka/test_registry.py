"""Schema Registry framings, with messages from confluent-kafka's own serializers."""

import json
import random
import time

import numpy as np
import pytest
from confluent_kafka import schema_registry
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamminer.options import PipelineOptions
from streamminer.sources import MessageBatch, MessageDecoder
from streamminer_consumers.kafka import BrokerError
from streamminer_consumers.kafka.errors import RetriableError
from streamminer_consumers.kafka.registry import RegistryDeserializer
from tests.consumers.kafka.brokers import find_free_port
from tests.consumers.kafka.mock_servers import SECRET, run_registry
from tests.consumers.kafka.stages import EVENTS, generate_clicks

LONG_MAX = 2**63 - 1
FIELDS = {"session": "visitor", "item": "page.path", "time": "time"}
TIMESTAMP = {"type": "long", "logicalType": "timestamp-millis"}
AVRO_SCHEMAS = {
    "shop.Device": {"type": "enum", "symbols": ["PHONE", "TABLET"]},
    "shop.Page": {"fields": {"path": "string", "device": "shop.Device"}},
    "shop.Click": {
        "fields": {"visitor": "string", "page": "shop.Page", "time": TIMESTAMP, "expiry": TIMESTAMP}
    },
}
PAGE_PROTO = """
name: "shop/page.proto" package: "shop" syntax: "proto3"
enum_type { name: "Device" value { name: "PHONE" number: 0 } value { name: "TABLET" number: 1 } }
message_type { name: "Page"
  field { name: "path" number: 1 type: TYPE_STRING }
  field { name: "device" number: 2 type: TYPE_ENUM type_name: ".shop.Device" } }
"""
CLICK_FIELDS = """
field { name: "visitor" number: 1 type: TYPE_STRING }
field { name: "page" number: 2 type_name: ".shop.Page" }
field { name: "time" number: 3 type_name: ".google.protobuf.Timestamp" }
field { name: "expiry" number: 4 type_name: ".google.protobuf.Timestamp" }
field { name: "item_ids" number: 5 type: TYPE_INT64 label: LABEL_REPEATED }
field { name: "tags" number: 6 type_name: "TagsEntry" label: LABEL_REPEATED }
nested_type { name: "TagsEntry" options { map_entry: true }
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_STRING } }
"""
CLICK_PROTO = f"""
name: "shop/click.proto" package: "shop" syntax: "proto3"
dependency: ["shop/page.proto", "google/protobuf/timestamp.proto"]
message_type {{ name: "Click" {CLICK_FIELDS} }}
message_type {{ name: "Outer" nested_type {{ name: "Empty" }}
  nested_type {{ name: "Click" {CLICK_FIELDS} }} }}
"""
SCHEMA_KINDS = ["avro", "avro-union", "json", "protobuf", "protobuf-nested"]


@pytest.fixture
def registry():
    with run_registry() as server:
        yield server


def register_avro_schemas(store):
    """Register `AVRO_SCHEMAS`, each referring to the previous one. Return the last."""
    references = []
    for name, body in AVRO_SCHEMAS.items():
        if "fields" in body:
            fields = [{"name": field, "type": kind} for field, kind in body["fields"].items()]
            body = {"type": "record", "fields": fields}
        schema = Schema(json.dumps(body | {"name": name}), "AVRO", references)
        store.register_schema(name, schema)
        references = [SchemaReference(name, name, 1)]
    return schema


def create_protobuf_class(name):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (PAGE_PROTO, CLICK_PROTO):
        pool.Add(text_format.Parse(text, FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def create_serializer(store, kind, use_header=False):
    """Return a function from a click to a message's value and headers."""
    config = {}
    if use_header:
        config["schema.id.serializer"] = schema_registry.header_schema_id_serializer
    if kind == "json":
        serializer = JSONSerializer('{"title": "Click", "type": "object"}', store, conf=config)
    elif kind.startswith("avro"):
        schema = register_avro_schemas(store)
        if kind == "avro-union":
            reference = SchemaReference("shop.Click", "shop.Click", 1)
            schema = Schema('["null", "shop.Click"]', "AVRO", [reference])
        serializer = AvroSerializer(store, schema, conf=config)
    else:
        click_class = create_protobuf_class(f"shop.{'Outer.' * kind.endswith('nested')}Click")
        serializer = ProtobufSerializer(click_class, store, config)

    def serialize_click(click):
        context = SerializationContext(f"{kind}-{use_header}", MessageField.VALUE, [])
        if kind.startswith("protobuf"):
            seconds, milliseconds = divmod(click["time"], 1_000)
            times = {"seconds": seconds, "nanos": milliseconds * 10**6}
            click = click_class(**click | {"time": times, "expiry": {"seconds": LONG_MAX}})
        return serializer(click, context), context.headers

    return serialize_click


def build_clicks(count):
    """Return nested clicks whose unused `expiry` is beyond the range of `datetime`."""
    return [
        click
        | {"page": {"path": click["page"], "device": "PHONE"}}
        | {"time": 1_700_000_000_000 + 701 * index, "expiry": LONG_MAX}
        for index, click in enumerate(generate_clicks(count))
    ]


def create_decoder(registry, **options):
    deserializer = registry and RegistryDeserializer(f"http://{registry.address}")
    return MessageDecoder(
        PipelineOptions(**FIELDS | options),
        timestamps=False,
        deserializer=deserializer and deserializer.deserialize_message,
    )


def decode_messages(decoder, messages):
    """Decode pairs of a value and its headers."""
    values, headers = [v for v, _ in messages], [h[0][1] if h else None for _, h in messages]
    origins = np.zeros(len(values), np.int32), np.arange(len(values))
    return decoder.decode_messages(MessageBatch(values, *origins, headers=headers))


def encode_json(click):
    return json.dumps(click).encode(), []


@pytest.mark.parametrize("use_header", [False, True])
@pytest.mark.parametrize("kind", SCHEMA_KINDS)
def test_each_framing_decodes_like_plain_json(registry, kind, use_header):
    clicks, options = build_clicks(50), {"group_by": "page.device"}
    messages = [*map(create_serializer(registry.store, kind, use_header), clicks)]
    assert bool(messages[0][1]) == use_header
    actual = decode_messages(create_decoder(registry, **options), [*messages, (None, [])])
    expected = decode_messages(create_decoder(None, **options), [*map(encode_json, clicks)])
    assert not actual.rejected and actual.events.equals(expected.events)
    assert len(actual.events) == 50 and len(registry.requests) <= 4


def test_stage_mines_a_topic_with_mixed_framings(registry, new_stage, replay, client):
    options = ["page.path" if argument == "page" else argument for argument in EVENTS]
    rng, clicks, stage = random.Random(1), build_clicks(600), new_stage(options)
    serializers = [
        create_serializer(registry.store, kind, use_header)
        for kind in ("avro", "json", "protobuf-nested")
        for use_header in (False, True)
    ]
    producer = stage.broker.create_producer()
    for click in clicks:
        value, headers = rng.choice([*serializers, encode_json])(click)
        producer.produce(stage.topic, value, headers=[("trace", b"1"), *headers])
    producer.flush()
    url = f"http://{registry.address}"
    assert stage.run_to_end("--schema-registry", url, "--kafka-client", client) == 0
    assert stage.read_dead_letters() == []
    assert stage.read_snapshots() == replay(clicks, options) != []


def test_protobuf_lists_and_maps_are_fields(registry):
    click = build_clicks(1)[0] | {"item_ids": [0, 2**62], "tags": {"site": "de"}}
    decoder = create_decoder(registry, item="item_ids[]", group_by="tags.site")
    batch = decode_messages(decoder, [create_serializer(registry.store, "protobuf")(click)])
    assert batch.events.select("items", "group").rows() == [(["0", str(2**62)], "de")]


@pytest.mark.parametrize("kind", ["avro", "json", "protobuf", "protobuf-nested"])
def test_corrupt_messages_are_rejected_without_affecting_others(registry, kind):
    rng, decoder = random.Random(1), create_decoder(registry)
    valid, _ = create_serializer(registry.store, kind)(build_clicks(1)[0])
    corrupt = [b"", b"\0", b"\1abc", b"\x07text", valid[:5], valid[:-3], valid[:5] + b"\x02\x7e"]
    corrupt += [valid[:5] + rng.randbytes(rng.randrange(40)) for _ in range(200)]
    batch = decode_messages(decoder, [(value, []) for value in [valid, *corrupt, valid]])
    assert batch.events["offset"].to_list() == [0, len(corrupt) + 1]
    assert len(batch.rejected) + batch.filtered.total() == len(corrupt)


def test_out_of_range_time_field_is_rejected(registry):
    message = create_serializer(registry.store, "avro")(build_clicks(1)[0])
    [rejection] = decode_messages(create_decoder(registry, time="expiry"), [message]).rejected
    assert "expiry" in rejection.reason


def test_unknown_id_is_requested_once_a_minute(registry, monkeypatch):
    decoder, messages = create_decoder(registry), [(b"\0\0\0\0\x63{}", [])] * 100
    for _ in range(2):
        reasons = [rejection.reason for rejection in decode_messages(decoder, messages).rejected]
        assert reasons == ["the registry has no schema 99"] * 100
    assert len(registry.requests) == 1
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    decode_messages(decoder, messages)
    assert len(registry.requests) == 2


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (Schema("<schema/>", "XML"), "supported types"),
        (Schema('{"type": "unknown"}', "AVRO"), "not valid Avro"),
        (Schema('"a.B"', "AVRO", [SchemaReference("a.B", "gone", 1)]), "no subject gone"),
        (Schema("message A {}", "PROTOBUF"), "serialized descriptor"),
    ],
)
def test_unusable_schema_raises_with_its_type_and_id(registry, schema, cause):
    schema_id = registry.store.register_schema("clicks-value", schema)
    pattern = f"{schema.schema_type} schema with id {schema_id}: .*{cause}"
    with pytest.raises(BrokerError, match=pattern) as raised:
        decode_messages(create_decoder(registry), [(b"\0" + schema_id.to_bytes(4) + b"\0", [])])
    assert not isinstance(raised.value, RetriableError)


def test_unreachable_registry_is_retriable():
    deserializer = RegistryDeserializer(f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(RetriableError, match="no response"):
        deserializer.deserialize_message(b"\0\0\0\0\1", None)


def test_stage_skips_no_record_on_registry_failures(registry, new_stage, capfd):
    stage = new_stage(["--session", "visitor", "--item", "page.path", "--time", "time"])
    serialize_click = create_serializer(registry.store, "avro")
    values = [serialize_click(click)[0] for click in build_clicks(20)]
    stage.produce_values([*values, b"\0\0\0\0\x63"])
    registry.credentials, registry.failures = f"stage:@{SECRET}", [503]
    url = f"http://stage:%40{SECRET}@{registry.address}"
    assert stage.run_to_end("--schema-registry", f"http://{registry.address}") == 2
    assert stage.run_to_end("--schema-registry", f"{url}/wrong/path") == 2
    assert stage.run_to_end("--schema-registry", url, "--registry-setting", "timeout=5") == 0
    log = capfd.readouterr().err
    assert all(f"HTTP {status}" in log for status in (401, 503, 404)) and SECRET not in log
    assert "20 used" in log
    assert [dead_letter["offset"] for dead_letter in stage.read_dead_letters()] == [20]
