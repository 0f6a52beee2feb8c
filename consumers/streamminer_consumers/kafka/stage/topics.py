"""Creation and validation of the stage's topics."""

import logging

from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.errors import BrokerError, RetriableError
from streamminer_consumers.options.kafka import StageNames

_log = logging.getLogger("streamminer")

_OUTPUT_CONFIG = {
    "cleanup.policy": "delete",
    "max.message.bytes": "1048588",  # Kafka's default, which a cluster may have lowered.
}
_COMPACTED_CONFIG = _OUTPUT_CONFIG | {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 * 2**20),  # The active segment is not compacted, but must be read.
    "delete.retention.ms": "86400000",  # A replica that is offline for longer misses tombstones.
}
_RULES_CONFIG = _COMPACTED_CONFIG | {"segment.bytes": str(16 * 2**20)}


def prepare_topics(
    cluster: ClusterAdmin, names: StageNames, replication_factor: int | None
) -> None:
    """Create the missing topics in `names`, and check the settings of the compacted ones."""
    input_topic = cluster.get_topic(names.input)
    expected_count = replication_factor or min(3, input_topic.replication_factor)
    outputs = filter(None, (names.output, names.dead_letters, names.alerts))
    compacted = {names.state: _COMPACTED_CONFIG} | (
        {names.rules: _RULES_CONFIG} if names.rules else {}
    )
    cluster.ensure_topics(dict.fromkeys(outputs, _OUTPUT_CONFIG) | compacted, 1, replication_factor)
    for topic in compacted:
        if (policy := cluster.get_cleanup_policy(topic)) != "compact":
            raise BrokerError(
                f"topic {topic} must have cleanup.policy=compact, got {policy}, "
                "under which retention deletes live records"
            )
    _extend_tombstone_retention(cluster, names.state)
    if (replica_count := cluster.get_topic(names.state).replication_factor) < expected_count:
        _log.warning(
            "%s has replication factor %d, expected %d. Add replicas with "
            "kafka-reassign-partitions.sh, or the loss of a broker may lose the state.",
            *(names.state, replica_count, expected_count),
        )


def _extend_tombstone_retention(cluster: ClusterAdmin, topic: str) -> None:
    """Raise `delete.retention.ms` of an existing compacted `topic` to that of a new one."""
    key = "delete.retention.ms"
    actual_ms, min_ms = cluster.get_topic_config(topic, key), _COMPACTED_CONFIG[key]
    if actual_ms is None or int(actual_ms) >= int(min_ms):
        return
    try:
        cluster.set_topic_config(topic, key, min_ms)
    except RetriableError:
        raise
    except BrokerError as error:
        _log.warning("Set %s of %s to %s: it is %s (%s).", key, topic, min_ms, actual_ms, error)
    else:
        _log.info("Raised %s of %s from %s to %s.", key, topic, actual_ms, min_ms)
