"""Reading a topic's committed messages: an offset range, or the latest value of each key."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from kafka import TopicPartition

from streamminer_consumers.kafka.admin import ClusterAdmin, Offsets
from streamminer_consumers.kafka.errors import translate_errors
from streamminer_consumers.kafka.retry import iter_attempts

_ATTEMPTS_PER_WARNING = 150


def scan_topic(
    cluster: ClusterAdmin, topic: str, start_offsets: Offsets, end_offsets: Offsets | None
) -> Iterator[Any]:
    """Yield the committed messages from `start_offsets` up to `end_offsets`, or without end."""
    pending = {
        TopicPartition(topic, partition)
        for partition, offset in start_offsets.items()
        if end_offsets is None or offset < end_offsets[partition]
    }
    if not pending:
        return
    with translate_errors(), closing(cluster.settings.create_consumer()) as consumer:
        consumer.assign(sorted(pending))
        for key in pending:
            consumer.seek(key, start_offsets[key.partition])
        while pending:
            for messages in (polled := consumer.poll(200)).values():
                yield from (
                    message
                    for message in messages
                    if not end_offsets or message.offset < end_offsets[message.partition]
                )
            if end_offsets is not None:
                finished = {
                    k for k in pending if consumer.position(k, 0) >= end_offsets[k.partition]
                }
                consumer.pause(*finished)
                pending -= finished
                if pending and not polled:
                    cluster.get_topic(topic)  # An outage would otherwise look like a slow broker.


def read_latest_values(
    cluster: ClusterAdmin, topic: str, end_offsets: Offsets
) -> dict[bytes, bytes]:
    """Return the latest value of each key below `end_offsets`, without the deleted keys."""
    values: dict[bytes, bytes] = {}
    start_offsets = cluster.get_start_offsets(topic, end_offsets)
    for message in scan_topic(cluster, topic, start_offsets, end_offsets):
        if message.value is None:
            values.pop(message.key or b"", None)
        else:
            values[message.key or b""] = message.value
    return values


def restore_topic(
    cluster: ClusterAdmin, topic: str, on_wait: Callable[[], object]
) -> dict[bytes, bytes]:
    """Return the latest values of a compacted `topic` whose earlier writers have been fenced.

    Another producer's open transaction hides every later commit from a `read_committed` consumer,
    and restoring an earlier commit would publish output twice. So this waits until the last stable
    offsets reach the high watermarks, and meanwhile calls `on_wait`, which may raise.
    """
    ends = cluster.get_end_offsets(topic, cluster.get_topic(topic).partitions, stable=False)
    for attempt in iter_attempts():
        stable_offsets = cluster.get_end_offsets(topic, ends)
        if not (blocked := [p for p, offset in stable_offsets.items() if offset < ends[p]]):
            break
        if attempt % _ATTEMPTS_PER_WARNING == 5:  # After a second, then every 30 s.
            logging.getLogger("streamminer").warning(
                "Waiting for another producer's open transaction at offset %d of %s to end. "
                "The topic cannot be read up to offset %d until then.",
                *(stable_offsets[blocked[0]], topic, ends[blocked[0]]),
            )
        on_wait()
    return read_latest_values(cluster, topic, ends)
