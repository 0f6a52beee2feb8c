"""Decoding bytes into event batches: `files` reads inputs, and `formats` parses records."""

from streamminer.sources.files.locations import STDIN, ListedPath, expand_paths
from streamminer.sources.files.messages import iter_message_batches
from streamminer.sources.files.sharding import decode_shard
from streamminer.sources.files.sorting import ExternalSorter
from streamminer.sources.files.source import FileSource
from streamminer.sources.files.streams import get_display_name
from streamminer.sources.formats.avro import AvroDeserializer
from streamminer.sources.formats.decoder import MessageBatch, MessageDecoder
from streamminer.sources.formats.in_memory import MemoryDecoder, is_frame
from streamminer.sources.formats.presets import PRESETS

__all__ = [
    "PRESETS",
    "STDIN",
    "AvroDeserializer",
    "ExternalSorter",
    "FileSource",
    "ListedPath",
    "MemoryDecoder",
    "MessageBatch",
    "MessageDecoder",
    "decode_shard",
    "expand_paths",
    "get_display_name",
    "is_frame",
    "iter_message_batches",
]
