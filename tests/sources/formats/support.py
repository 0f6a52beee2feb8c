"""Helpers that decode messages and files for the tests."""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files.source import FileSource
from streamminer.sources.formats.decoder import MessageBatch, MessageDecoder

EVENTS = {"session": "user", "item": "page", "time": "at"}
START = 1_700_000_000


class DecodeResult(NamedTuple):
    """The concatenated batches of a source. An unknown attribute is a column of the events."""

    events: list
    """One dict per event. Lists of items have no null or empty strings."""
    rejected: list
    filtered: Counter

    @classmethod
    def from_batches(cls, batches):
        batches = list(batches)
        events = [event for batch in batches for event in batch.events.to_dicts()]
        for event in events:
            if isinstance(event["items"], list):
                event["items"] = list(filter(None, event["items"]))
        rejected = [rejection for batch in batches for rejection in batch.rejected]
        return cls(events, rejected, sum((batch.filtered for batch in batches), Counter()))

    def __getattr__(self, column):
        return [event[column] for event in self.events]

    @property
    def rejected_offsets(self):
        return [rejection.offset for rejection in self.rejected]

    @property
    def content(self):
        origin = ("partition", "offset")
        return [
            {key: value for key, value in event.items() if key not in origin}
            for event in self.events
        ]


def as_bytes(record):
    if record is None or isinstance(record, bytes):
        return record
    return (record if isinstance(record, str) else json.dumps(record)).encode()


def make_message_batch(messages, first_offset=0):
    offsets = first_offset + np.arange(len(messages))
    values = pl.Series(list(map(as_bytes, messages)), dtype=pl.Binary)
    return MessageBatch(values, np.zeros(len(messages), np.int32), offsets, offsets * 1000)


def decode_messages(messages, batch_size=10**9, timestamps=False, **options):
    """Decode `messages` in batches of `batch_size`."""
    decoder = MessageDecoder(PipelineOptions(**options), timestamps=timestamps)
    starts = range(0, len(messages), batch_size)
    return DecodeResult.from_batches(
        decoder.decode_messages(make_message_batch(messages[start : start + batch_size], start))
        for start in starts
    )


def write_file(path, content):
    """Write `content`: bytes, text, or an iterable of records, one per line."""
    is_raw = isinstance(content, str | bytes)
    path.write_bytes(
        as_bytes(content) if is_raw else b"".join(as_bytes(record) + b"\n" for record in content)
    )
    return path


def read_files(*paths, **options):
    with FileSource(paths, PipelineOptions(**options)) as source:
        return DecodeResult.from_batches(source)


def generate_clicks(rng, count):
    pages = ["/", "/cart", "/café", "/a page", "/a,b", '/say "hi"', "007", "NA"]
    return [
        {"user": f"u{rng.randrange(9)}", "page": rng.choice(pages), "at": START + index // 2 * 200}
        for index in range(count)
    ]
