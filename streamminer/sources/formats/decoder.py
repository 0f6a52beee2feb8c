"""Decoding the messages of a topic."""

import codecs
import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from streamminer.core import EventBatch
from streamminer.core.arrays import Int32Array, Int64Array
from streamminer.errors import OptionError
from streamminer.options import PipelineOptions
from streamminer.sources.formats.access_log import AccessLogReader
from streamminer.sources.formats.assembly import (
    EventAssembler,
    FormatReader,
    RecordOrigins,
)
from streamminer.sources.formats.avro import AvroDeserializer
from streamminer.sources.formats.basket_lines import BasketReader
from streamminer.sources.formats.block import MAX_RECORD_BYTES, RecordBlock
from streamminer.sources.formats.fields import iter_field_names
from streamminer.sources.formats.json_lines import JsonReader
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.list_literals import COMMA_OR_SPACE
from streamminer.sources.formats.mixed import JsonOrTextReader
from streamminer.sources.formats.objects import read_objects
from streamminer.sources.formats.presets import SNOWPLOW_COLUMNS
from streamminer.sources.formats.tables import TableReader, TableSchema

_FIELD_CHECK_MESSAGES = 1_000
"""A field that is missing from this many leading messages triggers a warning."""

_log = logging.getLogger("streamminer")

Deserializer = Callable[[bytes, bytes | None], Any]
"""Maps a message's value and header to a record, JSON text as `bytes`, or an `InputError`."""


class MessageBatch(NamedTuple):
    """A batch of messages in columns."""

    values: Sequence[bytes | None] | pl.Series
    """None for a tombstone."""
    partitions: Int32Array
    offsets: Int64Array
    timestamps: Int64Array | None = None
    """In microseconds since the Unix epoch."""
    headers: Sequence[bytes | None] | None = None
    """The value of the one header that the `Deserializer` needs, where a message has it."""


class MessageDecoder:
    """Decodes messages to events. A bad message is rejected, and never affects another.

    With `timestamps`, a message's timestamp is its event time unless `options.time` names a field.
    `deserializer` reads the formats `avro` and `jsonl`, unless `options.avro_schema` is set.
    """

    def __init__(
        self,
        options: PipelineOptions,
        *,
        timestamps: bool,
        deserializer: Deserializer | None = None,
    ) -> None:
        format_name = "access-log" if options.access_log_format else options.format
        format_name = format_name or ("avro" if options.avro_schema else "jsonl")
        self._deserializer = _choose_deserializer(format_name, options.avro_schema, deserializer)
        self._format_name = "jsonl" if self._deserializer else format_name
        layout = RecordLayout(options, self._format_name)
        self._assembler = EventAssembler(layout, quote_values=False)  # Reasons are published.
        self._encoding, self._use_timestamps = options.encoding, timestamps
        self._reader = _create_reader(self._format_name, layout)
        self._checked_count = 0
        self.properties = layout.get_properties(is_live=True, has_timestamps=timestamps)

    def decode_messages(self, batch: MessageBatch) -> EventBatch:
        """Return the events, rejections and filter counts of `batch`."""
        values, times = batch.values, batch.timestamps if self._use_timestamps else None
        partitions = np.asarray(batch.partitions, np.int32)
        origins = RecordOrigins(partitions, np.asarray(batch.offsets, np.int64), times)
        messages = cast(list[bytes], values.to_list() if isinstance(values, pl.Series) else values)
        headers, tombstone_count = batch.headers, 0
        if not all(messages):
            rows = [row for row, message in enumerate(messages) if message is not None]
            tombstone_count = len(messages) - len(rows)
            origins, messages = origins.take(np.array(rows, np.int64)), [messages[r] for r in rows]
            headers = headers and [headers[row] for row in rows]
        if self._deserializer is None:
            result = self._decode_text(messages, origins)
        else:
            deserialize = self._deserializer
            records = [  # The text reader rejects an oversized message without parsing it.
                deserialize(message, header) if len(message) <= MAX_RECORD_BYTES else message
                for message, header in zip(messages, headers or repeat(None), strict=False)
            ]
            result = self._decode_records(records, origins)
        if tombstone_count:
            result.filtered["tombstones"] = tombstone_count
        return result

    def _decode_text(self, messages: list[bytes], origins: RecordOrigins) -> EventBatch:
        block = self._build_block(messages)
        result = self._assembler.decode_block(self._reader, block, origins)
        self._warn_of_missing_field(len(block), partial(self._reader.get_field_names, block))
        return result

    def _decode_records(self, records: list[Any], origins: RecordOrigins) -> EventBatch:
        """Decode the results of a `Deserializer`, which may mix JSON text and objects."""
        is_text = np.array([type(record) is bytes for record in records], np.bool_)
        if is_text.all():
            return self._decode_text(records, origins)
        if not is_text.any():
            return self._decode_objects(records, origins)
        texts, objects = (
            self._decode_records([records[row] for row in rows.tolist()], origins.take(rows))
            for rows in (np.flatnonzero(is_text), np.flatnonzero(~is_text))
        )
        events = pl.concat([texts.events, objects.events], how="vertical_relaxed")
        order = pl.DataFrame({"partition": origins.partitions, "offset": origins.offsets})
        return EventBatch(
            order.join(events, order.columns, maintain_order="left").select(events.columns),
            sorted([*texts.rejected, *objects.rejected]),
            texts.filtered + objects.filtered,
        )

    def _warn_of_missing_field(
        self, message_count: int, get_names: Callable[[], list[str]]
    ) -> None:
        if (
            self._assembler.unseen_fields
            and message_count
            and self._checked_count < _FIELD_CHECK_MESSAGES
        ):
            self._checked_count += message_count
            if problem := self._assembler.describe_missing_field(
                get_names(), is_final=self._checked_count >= _FIELD_CHECK_MESSAGES
            ):
                _log.warning("In the messages so far, %s", problem)
                self._checked_count = _FIELD_CHECK_MESSAGES

    def _build_block(self, messages: list[bytes]) -> RecordBlock:
        block = RecordBlock.from_lines(b"\n".join([*messages, b""]))
        is_plain = self._encoding == "utf-8" and b"\r" not in block.data
        if is_plain and len(block) == len(messages) and 0xEF not in block.get_edge_bytes()[0]:
            return block
        return RecordBlock.from_records(list(map(self._normalize_message, messages)))

    def _normalize_message(self, message: bytes) -> bytes:
        if self._encoding != "utf-8":
            try:
                message = message.decode(self._encoding).encode()
            except UnicodeError:
                return b"\xff"  # Invalid UTF-8, so the message is rejected.
        message = message.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        # In JSON both are whitespace between values, and invalid within a string.
        return message.replace(b"\n", b"\t") if self._format_name == "jsonl" else message

    def _decode_objects(self, records: list[Any], origins: RecordOrigins) -> EventBatch:
        values = read_objects(records, self._assembler.layout.fields)
        result = self._assembler.assemble_events(values, origins, [])
        self._warn_of_missing_field(
            len(records), lambda: [name for record in records for name in iter_field_names(record)]
        )
        return result


def _choose_deserializer(
    format_name: str, schema_path: str | None, deserializer: Deserializer | None
) -> Deserializer | None:
    if format_name == "avro" and schema_path:
        deserialize_record = AvroDeserializer.from_file(schema_path).deserialize_record
        return lambda value, _: deserialize_record(value)
    if format_name == "avro" and deserializer is None:
        raise OptionError("Avro needs a schema: give avro_schema or schema_registry")
    return deserializer if format_name in ("avro", "jsonl") else None


def _create_reader(format_name: str, layout: RecordLayout) -> FormatReader:
    options = layout.options
    if options.format is None and options.preset == "snowplow":
        enriched = TableSchema("\t", SNOWPLOW_COLUMNS, quoted=False)
        return JsonOrTextReader(
            layout.fields,
            partial(TableReader, enriched, layout.fields, options.item_separator or COMMA_OR_SPACE),
        )
    if options.format is None and options.preset == "access-log" and format_name == "jsonl":
        return JsonOrTextReader(layout.fields, partial(AccessLogReader, layout.fields, None))
    if format_name == "jsonl":
        return JsonReader(layout.fields)
    if format_name == "access-log":
        return AccessLogReader(layout.fields, options.access_log_format)
    if format_name == "parquet":
        raise OptionError("parquet is a format of files, not of messages")
    separator = options.separator or {"csv": ",", "tsv": "\t"}.get(format_name, COMMA_OR_SPACE)
    if not layout.has_named_fields:
        return BasketReader(options.separator or options.item_separator or separator)
    if format_name == "baskets":
        raise OptionError(
            "the format baskets has no fields: for a table, give the format csv or tsv"
        )
    if (table := TableSchema.from_layout(layout, separator)) is None:
        raise OptionError("messages have no header: give fields as column numbers, or give columns")
    return TableReader(table, layout.fields, options.item_separator or COMMA_OR_SPACE)
