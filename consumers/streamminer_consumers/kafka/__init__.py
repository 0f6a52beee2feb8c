"""The Kafka commands, and the functions for consumers of a stage."""

from streamminer_consumers.kafka.errors import BrokerError
from streamminer_consumers.kafka.rules_topic import read_rules
from streamminer_consumers.kafka.snapshots import read_snapshots

__all__ = ["BrokerError", "read_rules", "read_snapshots"]
