"""The Kafka stage. Its leader commits output, state and input offsets in one transaction."""
