"""Reading of the snapshots on a stage's output topic."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from streamminer.errors import InputError
from streamminer.snapshot import Snapshot
from streamminer_consumers.kafka.admin import ClusterAdmin, Offsets
from streamminer_consumers.kafka.scan import scan_topic
from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.kafka.snapshot_messages import SnapshotAssembler
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import KafkaOptions


def read_snapshots(
    brokers: str | list[str],
    topic: str,
    *,
    from_start: bool = False,
    follow: bool = False,
    **options: Any,
) -> Iterator[Snapshot]:
    """Yield the committed snapshots of a stage, each reassembled from its messages.

    Parameters
    ----------
    brokers
        The bootstrap servers, as `HOST:PORT`.
    topic
        The stage's output topic.
    from_start
        Yield every retained snapshot. By default only the latest is yielded or, with `group_by`,
        the latest of each group that has published recently.
    follow
        Then wait for new snapshots, without end.
    **options
        Connection options, such as `sasl_username`.

    Yields
    ------
    Snapshot

    Raises
    ------
    BrokerError
        If the brokers are unreachable or refuse a request.
    InputError
        If a message is not a part of a snapshot.

    Examples
    --------
    >>> for snapshot in read_snapshots("localhost:9092", "rules"):  # doctest: +SKIP
    ...     print(snapshot.sequence, len(snapshot.rules))
    """
    settings = ClientSettings(Config(brokers=brokers, topic=topic, **options)[KafkaOptions])
    with closing(ClusterAdmin(settings)) as cluster:
        start_offsets, end_offsets = cluster.get_offset_ranges(topic)
        for partition, end_offset in () if from_start else end_offsets.items():
            yield from _read_latest(cluster, topic, partition, start_offsets[partition], end_offset)
        yield from _assemble_snapshots(
            cluster,
            topic,
            start_offsets if from_start else end_offsets,
            None if follow else end_offsets,
        )


def _read_latest(
    cluster: ClusterAdmin, topic: str, partition: int, start_offset: int, end_offset: int
) -> list[Snapshot]:
    """Return each group's latest snapshot. The lookback grows until it finds no new group."""
    lookback, group_count = 4, 0
    while True:
        offset = max(end_offset - lookback, start_offset)
        snapshots = _assemble_snapshots(
            cluster, topic, {partition: offset}, {partition: end_offset}
        )
        latest = {snapshot.group: snapshot for snapshot in snapshots}
        if offset == start_offset or None in latest or 0 < group_count == len(latest):
            return sorted(latest.values(), key=lambda snapshot: snapshot.group or "")
        lookback, group_count = 4 * lookback, len(latest)


def _assemble_snapshots(
    cluster: ClusterAdmin, topic: str, start_offsets: Offsets, end_offsets: Offsets | None
) -> Iterator[Snapshot]:
    assemblers: dict[int, SnapshotAssembler] = defaultdict(SnapshotAssembler)
    for message in scan_topic(cluster, topic, start_offsets, end_offsets):
        try:
            snapshot = assemblers[message.partition].add_message(message.value)
        except InputError as error:
            raise InputError(
                f"{topic}, partition {message.partition}, offset {message.offset}: {error}"
            ) from None
        if snapshot is not None:
            yield snapshot
