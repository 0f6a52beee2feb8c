"""Where a leader task reads, decodes and mines: the interface, and its in-process form."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from streamminer.core import EventBatch
from streamminer.options import InputOptions
from streamminer.pipeline import Pipeline
from streamminer.sources import MessageBatch, MessageDecoder
from streamminer.transactions import RejectionCallback
from streamminer_consumers.kafka import clients
from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.registry import SCHEMA_ID_HEADER, RegistryDeserializer
from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import KafkaOptions, StageOptions


class InputBatch(NamedTuple):
    """Input messages, and the function that returns their events. It may run on another thread."""

    messages: MessageBatch
    decode: Callable[[], EventBatch]


class Runtime(Protocol):
    """Reads the input topic and creates the pipeline for one leader task."""

    def create_pipeline(self, on_reject: RejectionCallback | None = None) -> Pipeline:
        """Return a new pipeline. If it raises `RetriableError`, a new leader task starts."""

    def assign_offsets(self, offsets: Offsets) -> None:
        """Read only the partitions in `offsets` from now on. Without any, disconnect."""

    def read_batch(self, max_count: int, timeout_s: float) -> tuple[InputBatch | None, Offsets]:
        """Return the next messages and offsets, as `clients.Reader.read_batch` does."""

    def close(self) -> None:
        """Release all connections and processes."""


class LocalRuntime:
    """A `Runtime` in this process."""

    def __init__(self, config: Config) -> None:
        connection, options = config[KafkaOptions], config[StageOptions]
        settings, url = ClientSettings(connection), options.schema_registry
        self._options = config.pipeline_options
        self.client = clients.choose_client(settings)
        registry = RegistryDeserializer(url, options.registry_setting) if url else None
        self.decoder = MessageDecoder(
            self._options,
            timestamps=True,
            deserializer=registry.deserialize_message if registry else None,
        )
        self._create_reader = partial(
            self.client.Reader,
            settings,
            connection.topic,
            config[InputOptions].time is None,
            options.resolve_names(connection.topic).group,
            SCHEMA_ID_HEADER if registry else None,
        )
        self._reader: clients.Reader | None = None

    def create_pipeline(self, on_reject: RejectionCallback | None = None) -> Pipeline:
        return Pipeline(self._options, self.decoder.properties, on_reject)

    def assign_offsets(self, offsets: Offsets) -> None:
        if offsets:
            self._reader = self._reader or self._create_reader()
            self._reader.assign_offsets(offsets)
        else:
            self.close()

    def read_batch(self, max_count: int, timeout_s: float) -> tuple[InputBatch | None, Offsets]:
        if self._reader is None:
            return None, {}
        messages, offsets = self._reader.read_batch(max_count, timeout_s)
        return messages and InputBatch(
            messages, partial(self.decoder.decode_messages, messages)
        ), offsets

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None
