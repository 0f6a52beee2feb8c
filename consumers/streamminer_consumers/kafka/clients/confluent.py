"""Reading and writing with confluent-kafka, which is several times as fast."""

import logging
from collections.abc import Callable
from itertools import filterfalse
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from streamminer.errors import OptionError
from streamminer.sources import MessageBatch
from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.clients import extract_header, pause_garbage_collection
from streamminer_consumers.kafka.errors import BrokerError, OffsetOutOfRangeError, RetriableError
from streamminer_consumers.kafka.settings import ClientSettings

NAME = "confluent-kafka"
_get_error: Callable[[Any], object] = Message.error
_FATAL_CODES = (
    KafkaError._AUTHENTICATION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.MSG_SIZE_TOO_LARGE,
)
_CONSUMER_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
}
_PRODUCER_SETTINGS = {
    "enable.idempotence": True,
    "delivery.report.only.error": True,
    "linger.ms": 20,
    "message.timeout.ms": 120_000,
    "queue.buffering.max.kbytes": 2**16,
}


class Reader:
    """See `clients.Reader`.

    It never joins `group` or commits to it. librdkafka still looks up the group's coordinator, so
    it must be a group that the user's ACLs cover.
    """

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
        self._fatal_error: KafkaError | None = None
        self._seen_partitions: set[int] = set()
        defaults = _CONSUMER_SETTINGS | {"group.id": group, "error_cb": self._record_error}
        self._consumer = _create_client(Consumer, settings, defaults)

    def assign_offsets(self, offsets: Offsets) -> None:
        self._seen_partitions |= set(offsets)
        self._consumer.assign([TopicPartition(self._topic, *entry) for entry in offsets.items()])

    @pause_garbage_collection()
    def read_batch(self, max_count: int, timeout_s: float) -> tuple[MessageBatch | None, Offsets]:
        messages: list[Any] = self._consumer.consume(1, timeout_s)
        if messages:
            messages += self._consumer.consume(max_count - 1, 0)
        if self._fatal_error is not None:
            raise _translate_error(self._fatal_error)
        offsets: Offsets = {}
        if any(map(_get_error, messages)):
            for event in filter(_get_error, messages):
                offsets[event.partition()] = _get_eof_offset(event)
            messages = list(filterfalse(_get_error, messages))
        if not messages:
            return None, offsets
        batch = self._build_batch(messages)
        partitions = batch.partitions
        for last in np.flatnonzero(np.append(partitions[1:] != partitions[:-1], True)).tolist():
            partition = int(partitions[last])
            offsets[partition] = max(offsets.get(partition, 0), int(batch.offsets[last]) + 1)
        return batch, offsets

    def close(self) -> None:
        self._consumer.close()

    def _build_batch(self, messages: list[Any]) -> MessageBatch:
        message_count, times = len(messages), map(itemgetter(1), map(Message.timestamp, messages))
        first, last = messages[0], messages[-1]
        has_gaps = last.offset() - first.offset() != message_count - 1
        if len(self._seen_partitions) == 1 and not has_gaps:
            partitions = np.full(message_count, first.partition(), np.int32)
            offsets = first.offset() + np.arange(message_count)
        else:
            partitions = np.fromiter(map(Message.partition, messages), np.int32, message_count)
            offsets = np.fromiter(map(Message.offset, messages), np.int64, message_count)
        timestamps = (
            np.fromiter(times, np.int64, message_count) * 1000 if self._with_timestamps else None
        )
        headers = extract_header(map(Message.headers, messages), self._header_name)
        return MessageBatch(
            list(map(Message.value, messages)), partitions, offsets, timestamps, headers
        )

    def _record_error(self, error: KafkaError) -> None:
        if error.fatal() or error.code() in _FATAL_CODES or "verify failed" in error.str():
            self._fatal_error = error


class Writer:
    """See `clients.Writer`."""

    def __init__(self, settings: ClientSettings, topic: str) -> None:
        self._topic = topic
        self._delivery_error: KafkaError | None = None
        self._producer = _create_client(
            Producer, settings, _PRODUCER_SETTINGS | {"on_delivery": self._record_error}
        )

    def write_batch(self, values: list[bytes], partition: int, timestamp_ms: int) -> None:
        produce, topic = self._producer.produce, self._topic
        try:
            for value in values:
                try:
                    produce(topic, value, partition=partition, timestamp=timestamp_ms)
                except BufferError:
                    self.flush()
                    produce(topic, value, partition=partition, timestamp=timestamp_ms)
        except KafkaException as error:
            raise _translate_error(error.args[0]) from None
        self._producer.poll(0)
        self._raise_if_failed()

    def flush(self) -> None:
        while self._producer.flush(0.2):  # Short timeouts keep Ctrl-C responsive.
            self._raise_if_failed()
        self._raise_if_failed()

    def close(self) -> None:
        self._producer.purge()

    def _record_error(self, error: KafkaError | None, _: Message) -> None:
        self._delivery_error = self._delivery_error or error

    def _raise_if_failed(self) -> None:
        if self._delivery_error is not None:
            raise _translate_error(self._delivery_error)


def _get_eof_offset(event: Any) -> int:
    """Return the offset of the partition EOF `event`. Raises if it is any other error."""
    if event.error().code() != KafkaError._PARTITION_EOF:
        raise _translate_error(event.error())
    return int(event.offset())


def _create_client[C](
    client_class: Callable[[dict[str, Any]], C], settings: ClientSettings, defaults: dict[str, Any]
) -> C:
    try:
        return client_class(
            settings.build_confluent_config(
                defaults | {"logger": logging.getLogger("kafka.confluent")}
            )
        )
    except KafkaException as error:
        cause = settings.redact_values(error.args[0].str())
        raise OptionError(f"confluent-kafka cannot start: {cause}") from None


def _translate_error(error: KafkaError) -> BrokerError:
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        return OffsetOutOfRangeError(error.str())
    is_token_outage = "Failed to acquire SASL OAUTHBEARER token" in error.str()
    is_fatal = error.code() in (*_FATAL_CODES, KafkaError._SSL) and not is_token_outage
    return (BrokerError if is_fatal else RetriableError)(f"confluent-kafka: {error.str()}")
