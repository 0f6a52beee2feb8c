"""What runs the library: the command line, the Kafka stage, the dashboard and the cluster."""
