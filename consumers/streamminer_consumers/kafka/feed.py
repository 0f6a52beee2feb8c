"""`streamminer feed`: write log files to a topic."""

import logging
import time
from contextlib import closing
from itertools import chain, islice

from streamminer.errors import InputError, OptionError
from streamminer.sources import iter_message_batches
from streamminer_consumers.kafka import clients
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.errors import BrokerError
from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import FeedOptions, KafkaOptions, TopicOptions

_BLOCK_SIZE = 2_000


def main(config: Config, files: list[str]) -> None:
    """Send the records of `files` in blocks with strictly increasing timestamps.

    A stage merges partitions by timestamp, so it restores the log's order.
    """
    connection, partition_count = config[KafkaOptions], config[FeedOptions].partitions
    settings, topic = ClientSettings(connection), connection.topic
    batches = iter_message_batches(files, config.pipeline_options)
    first_batch = list(islice(batches, 1))  # An unreadable file must not create the topic.
    with closing(ClusterAdmin(settings)) as cluster:
        cluster.ensure_topics({topic: {}}, partition_count, config[TopicOptions].replication_factor)
        if (actual_count := len(cluster.get_topic(topic).partitions)) < partition_count:
            raise OptionError(
                f"partitions must be at most {actual_count} for {topic}, got {partition_count}"
            )
    record_count = block_count = timestamp_ms = 0
    with closing(clients.choose_client(settings).Writer(settings, topic)) as writer:
        try:
            for batch in chain(first_batch, batches):
                block_size = min(_BLOCK_SIZE, -(-len(batch) // partition_count)) or 1
                for start in range(0, len(batch), block_size):
                    timestamp_ms = max(timestamp_ms + 1, time.time_ns() // 1_000_000)
                    writer.write_batch(
                        batch[start : start + block_size],
                        block_count % partition_count,
                        timestamp_ms,
                    )
                    block_count += 1
                record_count += len(batch)
            writer.flush()
        except BrokerError as error:
            raise BrokerError(f"{error}. {topic} may now contain a part of the log.") from None
        except InputError, KeyboardInterrupt:
            writer.flush()
            raise
    # The next feed must get later timestamps.
    time.sleep(max((timestamp_ms + 1) / 1000 - time.time(), 0))
    logging.getLogger("streamminer").info("Wrote %s records to %s.", f"{record_count:,}", topic)
