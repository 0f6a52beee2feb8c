"""Reading and writing with kafka-python."""

from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import KafkaProducer, TopicPartition

from streamminer.sources import MessageBatch
from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.clients import extract_header, pause_garbage_collection
from streamminer_consumers.kafka.errors import translate_errors
from streamminer_consumers.kafka.settings import ClientSettings

NAME = "kafka-python"
_MAX_UNACKNOWLEDGED = 20_000


class Reader:
    """See `clients.Reader`. This client needs no `group`."""

    def __init__(
        self,
        settings: ClientSettings,
        topic: str,
        with_timestamps: bool,
        group: str,
        header_name: str | None = None,
    ) -> None:
        self._topic, self._with_timestamps = topic, with_timestamps
        self._header_name = header_name
        with translate_errors():
            self._consumer = settings.create_consumer()

    def assign_offsets(self, offsets: Offsets) -> None:
        self._consumer.assign([TopicPartition(self._topic, partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(self._topic, partition), offset)

    @pause_garbage_collection()
    def read_batch(self, max_count: int, timeout_s: float) -> tuple[MessageBatch | None, Offsets]:
        with translate_errors():
            polled = self._consumer.poll(timeout_s * 1000, max_count)
            advanced = polled or self._consumer.assignment()
            offsets = {key.partition: self._consumer.position(key, 0) for key in advanced}
        if not (records := list(chain.from_iterable(polled.values()))):
            return None, offsets

        def build_column(name: str, dtype: Any) -> Any:
            return np.fromiter(map(attrgetter(name), records), dtype, len(records))

        return MessageBatch(
            list(map(attrgetter("value"), records)),
            build_column("partition", np.int32),
            build_column("offset", np.int64),
            build_column("timestamp", np.int64) * 1000 if self._with_timestamps else None,
            extract_header(map(attrgetter("headers"), records), self._header_name),
        ), offsets

    def close(self) -> None:
        self._consumer.close(timeout_ms=1_000)


class Writer:
    """See `clients.Writer`."""

    def __init__(self, settings: ClientSettings, topic: str) -> None:
        self._topic = topic
        self._unacknowledged: list[Any] = []
        with translate_errors():
            self._producer = settings.create_client(KafkaProducer, batch_size=2**18, linger_ms=20)

    def write_batch(self, values: list[bytes], partition: int, timestamp_ms: int) -> None:
        send, topic = self._producer.send, self._topic
        with translate_errors():
            self._unacknowledged += [
                send(topic, value, partition=partition, timestamp_ms=timestamp_ms)
                for value in values
            ]
        if len(self._unacknowledged) > _MAX_UNACKNOWLEDGED:
            self.flush()

    def flush(self) -> None:
        with translate_errors():
            self._producer.flush()  # It does not raise for a record that failed.
            for future in self._unacknowledged:
                future.get()
        self._unacknowledged.clear()

    def close(self) -> None:
        with translate_errors():
            self._producer.close(timeout=5)
