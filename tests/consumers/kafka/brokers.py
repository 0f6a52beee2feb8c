"""A broker process for the tests, and helpers that create, write and read topics."""

import json
import os
import socket
import subprocess
import time
import uuid
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from confluent_kafka import Producer
from kafka import KafkaAdminClient

from streamminer_consumers.kafka import read_snapshots
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.scan import scan_topic
from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import KafkaOptions

EXTERNAL = os.environ.get("STREAMMINER_TEST_BROKERS")
"""The address of a cluster to use instead of a local broker."""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_s=120):
    """Poll `condition` until its result is truthy, and return that. Fail after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s"
        time.sleep(0.05)
    return result


def make_settings(address, **options):
    return ClientSettings(Config(brokers=address, topic="any", **options)[KafkaOptions])


class Broker:
    """A test client for the cluster at `address`."""

    def __init__(self, address):
        self.address = address

    def open_admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def open_cluster(self):
        return closing(ClusterAdmin(make_settings(self.address)))

    def create_topic(self, partitions=1, **configs):
        name = f"test-{uuid.uuid4().hex[:12]}"
        with self.open_cluster() as cluster:
            cluster.ensure_topics(
                {name: {k.replace("_", "."): v for k, v in configs.items()}}, partitions
            )
        return name

    def create_producer(self, **settings):
        return Producer(
            {
                "bootstrap.servers": self.address,
                "log_level": 0,
                "queue.buffering.max.messages": 0,
                **settings,
            }
        )

    def produce_values(self, topic, values, partition=0, **settings):
        """Send bytes and None unchanged, other values as JSON. `partition` may be a function."""
        producer = self.create_producer(**{"enable.idempotence": True} | settings)
        for index, value in enumerate(values):
            data = value if value is None or isinstance(value, bytes) else json.dumps(value)
            target = partition(index) if callable(partition) else partition
            producer.produce(topic, data, key=b"k" if value is None else None, partition=target)
        assert producer.flush(60) == 0

    def read_messages(self, topic):
        with self.open_cluster() as cluster:
            return list(scan_topic(cluster, topic, *cluster.get_offset_ranges(topic)))

    def read_json(self, topic):
        return [json.loads(message.value) for message in self.read_messages(topic)]

    def read_snapshots(self, topic):
        """Return the committed snapshots, as the lines that `replay` prints."""
        return [
            snapshot.to_json() for snapshot in read_snapshots(self.address, topic, from_start=True)
        ]


class LocalBroker(Broker):
    """noida-db, a Kafka-compatible broker, on the loopback interface."""

    def __init__(self, data_directory):
        self._directory, self._port = data_directory, find_free_port()
        super().__init__(f"127.0.0.1:{self._port}")
        self.start()

    def start(self):
        program = Path(find_spec("noida_db").origin).with_name("noida-db")
        if not os.access(program, os.X_OK):
            program.chmod(0o755)
        flags = ["--host", "127.0.0.1", "--kafka-port", self._port, "--data-dir", self._directory]
        command = [program, "start", "--only", "kafka", *map(str, flags)]
        self._process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, "the broker did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
