"""`streamminer tail`: show the latest rules on a topic."""

import logging
import sys

from streamminer_consumers.kafka.snapshots import read_snapshots
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import KafkaOptions, TailOptions
from streamminer_consumers.output import open_output


def main(config: Config, files: list[str]) -> None:
    """Print the snapshots that `config` selects."""
    connection, snapshot = config[KafkaOptions], None
    with open_output(config) as output:
        for snapshot in read_snapshots(**connection.to_dict(), **config[TailOptions].to_dict()):
            output.publish_snapshot(snapshot)
            sys.stdout.flush()
    if snapshot is None:
        logging.getLogger("streamminer").warning("%s has no snapshot yet.", connection.topic)
