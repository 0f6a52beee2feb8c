"""The options of the commands, the Kafka stage, the dashboard and the cluster."""
