"""Admin requests to the brokers: topic metadata, topic creation and offsets."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource

from streamminer.errors import format_suggestion
from streamminer_consumers.kafka.errors import BrokerError, RetriableError, translate_error
from streamminer_consumers.kafka.retry import RETRY_TIMEOUT_S, iter_attempts
from streamminer_consumers.kafka.settings import ClientSettings

_log = logging.getLogger("streamminer")

Offsets = dict[int, int]
"""Maps partition numbers to offsets."""


class TopicInfo(NamedTuple):
    """The metadata of a topic. `topic_id` changes if the topic is deleted and recreated."""

    topic_id: str | None
    partitions: list[int]
    replication_factor: int = 1


class ClusterAdmin:
    """An admin connection. Its methods retry for `retry_timeout_s`, and raise `BrokerError`.

    Connecting is retried for `connect_timeout_s`, or until `stop_event` is set.
    """

    def __init__(
        self,
        settings: ClientSettings,
        connect_timeout_s: float | None = None,
        retry_timeout_s: float = RETRY_TIMEOUT_S,
        stop_event: threading.Event | None = None,
    ) -> None:
        self.settings, self._retry_timeout_s = settings, retry_timeout_s
        # These topics exist, so a broker that does not know one of them has stale metadata.
        self._ensured_topics: set[str] = set()
        logger, capture = logging.getLogger("kafka"), _ConnectionErrorCapture()
        logger.addHandler(capture)
        try:
            timeout_s = (
                settings.connect_timeout_s if connect_timeout_s is None else connect_timeout_s
            )
            self._admin = self._connect_admin(iter_attempts(timeout_s, stop_event), capture)
        finally:
            logger.removeHandler(capture)

    def close(self) -> None:
        """Close the connection."""
        self._admin.close()

    def find_topic(self, topic: str) -> TopicInfo | None:
        """Return the metadata of `topic`, or None if it does not exist."""

        def describe_topic() -> TopicInfo | None:
            [metadata] = self._admin.describe_topics([topic])
            error = errors.for_code(metadata["error_code"])
            if error is errors.UnknownTopicOrPartitionError and topic not in self._ensured_topics:
                return None
            if error is not errors.NoError:
                raise error(topic)
            partitions = metadata["partitions"]
            return TopicInfo(
                str(metadata["topic_id"]) if metadata.get("topic_id") else None,
                sorted(partition["partition_index"] for partition in partitions),
                min((len(partition["replica_nodes"]) for partition in partitions), default=0),
            )

        return self._call_with_retries(describe_topic)

    def get_topic(self, topic: str) -> TopicInfo:
        """Return the metadata of `topic`, which must exist."""
        if info := self.find_topic(topic):
            return info
        hint = format_suggestion(
            topic, self._call_with_retries(self._admin.list_topics), closeness=0.8
        )
        raise BrokerError(f"topic {topic!r} does not exist on {self.settings.brokers}.{hint}")

    def ensure_topics(
        self,
        configs: Mapping[str, Mapping[str, str]],
        partition_count: int = 1,
        replication_factor: int | None = None,
    ) -> None:
        """Create the missing topics of `configs`, which maps topic names to their settings.

        The default `replication_factor` is the highest up to 3 that the controller accepts. Unlike
        the metadata's broker list, the controller also counts a broker that is restarting.
        """
        for topic, config in configs.items():
            if not self.find_topic(topic):
                self._create_topic(topic, config, partition_count, replication_factor)
        self._ensured_topics.update(configs)

    def get_cleanup_policy(self, topic: str) -> str:
        """Return the `cleanup.policy` of `topic`: `compact`, `delete` or both."""
        # kafka-python drops the error code, so a broker that does not know a new topic yet looks
        # like one that refuses to describe it.
        for _ in iter_attempts(self._retry_timeout_s):
            if policy := self.get_topic_config(topic, "cleanup.policy"):
                return policy
        raise BrokerError(f"the user lacks the permission DescribeConfigs on topic {topic}")

    def get_topic_config(self, topic: str, key: str) -> str | None:
        """Return the setting `key` of `topic`, or None if the brokers withhold it."""
        resource = ConfigResource("topic", topic, {key: None})
        config = self._call_with_retries(
            lambda: self._admin.describe_configs([resource], config_filter="all")
        )["topic"][topic]
        return str(config[key]["value"]) if key in config else None

    def set_topic_config(self, topic: str, key: str, value: str) -> None:
        """Change the setting `key` of `topic`, and no other."""
        resource = ConfigResource("topic", topic, {key: value})
        result = self._call_with_retries(
            lambda: self._admin.alter_configs([resource], raise_on_unknown=False, incremental=True)
        )["topic"][topic]
        if result != "OK":
            raise BrokerError(str(result))

    def get_start_offsets(self, topic: str, partitions: Iterable[int]) -> Offsets:
        """Return the earliest retained offset of each of `partitions`."""
        return self._list_offsets(topic, partitions, OffsetSpec.EARLIEST)

    def get_end_offsets(
        self, topic: str, partitions: Iterable[int], *, stable: bool = True
    ) -> Offsets:
        """Return the last stable offsets or, if `stable` is false, the high watermarks."""
        return self._list_offsets(topic, partitions, OffsetSpec.LATEST, stable)

    def get_offset_ranges(self, topic: str) -> tuple[Offsets, Offsets]:
        """Return the earliest and the last stable offsets of all partitions of `topic`."""
        partitions = self.get_topic(topic).partitions
        return self.get_start_offsets(topic, partitions), self.get_end_offsets(topic, partitions)

    def get_offsets_for_time(self, topic: str, partitions: list[int], time_ms: int) -> Offsets:
        """Return the first offsets at or after `time_ms`, or a partition's end if it has none."""
        end_offsets = self.get_end_offsets(topic, partitions)
        offsets = self._list_offsets(topic, partitions, max(time_ms, 0))
        return end_offsets | {partition: o for partition, o in offsets.items() if o >= 0}

    def read_offset_metadata(self, group: str, topic: str) -> str:
        """Return the metadata string of the offset of `group` in partition 0 of `topic`."""
        partition = TopicPartition(topic, 0)
        offsets = self._call_with_retries(
            lambda: self._admin.list_group_offsets({group: [partition]})
        )[group]
        return str(offsets[partition].metadata or "") if partition in offsets else ""

    def write_offset_metadata(self, group: str, topic: str, metadata: str) -> None:
        """Commit `metadata` with the end offset of partition 0, so that the group shows no lag."""
        offset = OffsetAndMetadata(self.get_end_offsets(topic, [0])[0], metadata)

        def commit_offset() -> None:
            offsets = {TopicPartition(topic, 0): offset}
            [error] = self._admin.alter_group_offsets(group, offsets).values()
            if error is errors.UnknownMemberIdError:
                raise BrokerError(f"consumer_group {group} is in use by another program")
            if error is not errors.NoError:
                raise error(group)

        self._call_with_retries(commit_offset)

    def _create_topic(
        self, topic: str, config: Mapping[str, str], partition_count: int, factor: int | None
    ) -> None:
        *preferred_factors, last_factor = [factor] if factor else [3, 2, 1]

        def create_topic() -> dict[str, str]:
            with suppress(errors.TopicAlreadyExistsError):
                for factor in preferred_factors:
                    with suppress(errors.InvalidReplicationFactorError):
                        return self._request_topic(topic, config, partition_count, factor)
                return self._request_topic(topic, config, partition_count, last_factor)
            return {}

        omitted_config = self._call_with_retries(create_topic)
        self._call_with_retries(lambda: self._admin.wait_for_topics([topic]))
        for key, value in omitted_config.items():
            try:
                self.set_topic_config(topic, key, value)
            except BrokerError as error:
                _log.warning(
                    "The brokers rejected %s=%s for topic %s (%s).", key, value, topic, error
                )

    def _request_topic(
        self, topic: str, config: Mapping[str, str], partition_count: int, replica_count: int
    ) -> dict[str, str]:
        """Create `topic`, and return the settings that had to be omitted.

        Managed services reject settings that they control. Only compaction is then requested.
        """
        # Below three replicas, requiring two would stop all writes whenever a broker restarts.
        config = {"min.insync.replicas": "2" if replica_count >= 3 else "1", **config}
        layout = {"num_partitions": partition_count, "replication_factor": replica_count}
        requested = dict(config)
        try:
            self._admin.create_topics({topic: layout | {"configs": requested}})
        except (
            errors.InvalidConfigurationError,
            errors.PolicyViolationError,
            errors.InvalidRequestError,
        ):
            requested = dict(config.items() & {("cleanup.policy", "compact")})
            self._admin.create_topics({topic: layout | {"configs": requested}})
        _log.info("Created topic %s with replication factor %d.", topic, replica_count)
        return {key: value for key, value in config.items() if key not in requested}

    def _list_offsets(
        self, topic: str, partitions: Iterable[int], offset_spec: int, stable: bool = True
    ) -> Offsets:
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        request = {TopicPartition(topic, partition): offset_spec for partition in partitions}
        response = self._call_with_retries(
            lambda: self._admin.list_partition_offsets(request, isolation)
        )
        return {key.partition: response[key].offset for key in request}

    def _call_with_retries[T](self, request: Callable[[], T]) -> T:
        for _ in iter_attempts(self._retry_timeout_s):
            try:
                return request()
            except errors.KafkaError as error:
                if not isinstance(translated := translate_error(cause := error), RetriableError):
                    raise translated from error
        raise self._build_unreachable_error(cause) from cause

    def _connect_admin(self, attempts: Iterable[int], capture: _ConnectionErrorCapture) -> Any:
        for attempt in attempts:
            try:  # The first timeout is short, so that a refused login is reported at once.
                return self.settings.create_client(
                    KafkaAdminClient,
                    bootstrap_timeout_ms=min(1_000 << attempt, 5_000),
                    request_timeout_ms=5_000,
                )
            except errors.KafkaError as error:
                if fatal_error := _classify_fatal_error(cause := capture.cause or error):
                    raise fatal_error from None
                last_error = self._build_unreachable_error(cause)
            except RetriableError as error:  # From the token provider.
                last_error = error
        raise last_error

    def _build_unreachable_error(self, cause: Exception) -> RetriableError:
        return RetriableError(f"no response from the brokers at {self.settings.brokers} ({cause})")


class _ConnectionErrorCapture(logging.Handler):
    """Captures why a connection failed: kafka-python logs the cause, but raises a timeout."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and not (
                self.cause and _classify_fatal_error(self.cause)
            ):
                self.cause = argument


def _classify_fatal_error(cause: Exception) -> BrokerError | None:
    """Return the error to raise if a retry cannot fix the connection failure `cause`."""
    if "CERTIFICATE_VERIFY_FAILED" in str(cause):
        return BrokerError(f"a broker's certificate is not trusted: check ssl_ca ({cause})")
    if isinstance(cause, BrokerError):
        return None if isinstance(cause, RetriableError) else cause
    if isinstance(cause, errors.InvalidReceiveError):
        return BrokerError("invalid Kafka response: check the port and security_protocol")
    return None if isinstance(error := translate_error(cause), RetriableError) else error
