"""Test data, and helpers that run a stage in this process or in a subprocess."""

import json
import os
import random
import re
import subprocess
import sys
import urllib.error
import urllib.request
from collections import Counter
from datetime import UTC, datetime

from prometheus_client.parser import text_string_to_metric_families

from streamminer_consumers.cli import main
from streamminer_consumers.options.kafka import StageOptions
from tests.consumers.kafka.brokers import wait_until
from tests.streams import generate_drifting_baskets

BASKETS = ["--window", "300", "--every", "50", "--min-support", "5%", "--warmup", "0"]
EVENTS = [
    *("--session", "visitor", "--item", "page", "--time", "time", "--session-gap", "30s"),
    *("--window", "10m", "--every", "1m", "--min-count", "3", "--warmup", "0", "--grace", "10s"),
]
QUICK_TAKEOVER = ["--takeover-after", "3s"]


def generate_baskets(length, seed=1):
    return generate_drifting_baskets(random.Random(seed), length)


def generate_clicks(length, seed=1):
    """Return `length` events with strictly increasing times, at most a second apart."""
    rng, time, events = random.Random(seed), 1_700_000_000.0, []
    for index in range(length):
        time += rng.randint(1, 1000) / 1000
        visitor = index // 40 + rng.randrange(8)
        page = rng.choice(["home", "cart", "pay", f"p{visitor % 5}", f"p{rng.randrange(9)}"])
        timestamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
        events.append({"visitor": f"v{visitor}", "page": page, "time": timestamp})
    return events


def write_log(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def build_command(*arguments):
    return [sys.executable, "-m", "streamminer_consumers", *map(str, arguments)]


def compact_messages(messages):
    """Return the last value of each key in the pairs `messages`, without the deleted keys."""
    return {key: value for key, value in dict(messages).items() if value is not None}


def get_rule_key(rule):
    return rule["group"], tuple(rule["antecedent"]), tuple(rule["consequent"])


def has_moved(sent, rule):
    """Return whether a tracked measure of `rule` is more than 5% from that of `sent`."""
    return any(20 * abs(rule[m] - sent[m]) > sent[m] for m in ("count", "confidence", "lift"))


def assert_rules_topic_is_current(stage, topic, groups=(None,)):
    """Assert that the compacted `topic` holds exactly the latest rules of `groups`."""
    latest = {fields.get("group"): fields for fields in map(json.loads, stage.read_snapshots())}
    expected = {
        get_rule_key(rule | {"group": group}): rule
        for group in groups
        for rule in latest[group]["rules"]
    }
    table = compact_messages((m.key, m.value) for m in stage.broker.read_messages(topic))
    actual = {get_rule_key(json.loads(key)): json.loads(value) for key, value in table.items()}
    assert actual.keys() == expected.keys() != set() and len(actual) == len(table)
    assert [key for key in expected if has_moved(actual[key], expected[key])] == []


class Stage:
    """The topics and options of one stage."""

    def __init__(self, broker, directory, options, partitions=1):
        self.broker, self._directory, self.options = broker, directory, options
        self.topic = broker.create_topic(partitions)
        self.names = StageOptions(output_topic=f"{self.topic}-rules").resolve_names(self.topic)
        self.processes = []

    def build_arguments(self, *extra_arguments):
        topics = ["--topic", self.topic, "--output-topic", self.names.output]
        has_brokers = any(argument.startswith("--brokers") for argument in extra_arguments)
        brokers = [] if has_brokers else ["--brokers", self.broker.address]
        return ["run", *brokers, *topics, *self.options, *extra_arguments]

    def produce_values(self, values, partition=0, **settings):
        self.broker.produce_values(self.topic, values, partition, **settings)

    def run_to_end(self, *extra_arguments):
        """Run with `--until-end` in this process. Return the exit code."""
        return main(self.build_arguments("--until-end", *extra_arguments))

    def start(self, *extra_arguments, main_module=None, **environment):
        """Start a process in an empty directory. `main_module` replaces the command's module."""
        directory = self._directory / f"{self.topic}-{len(self.processes)}"
        directory.mkdir()
        command = build_command(*self.build_arguments("--metrics-port", "0", *extra_arguments))
        command[2] = main_module or command[2]
        self.processes.append(StageProcess(command, directory, environment))
        return self.processes[-1]

    def read_snapshots(self):
        return self.broker.read_snapshots(self.names.output)

    def read_dead_letters(self):
        return self.broker.read_json(self.names.dead_letters)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class StageProcess(subprocess.Popen):
    """A stage's subprocess, with access to its log and its metrics."""

    def __init__(self, command, directory, environment):
        self._log = directory / "log"
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)  # noqa: PTH100
        environment = os.environ | {"PYTHONPATH": path} | environment
        with self._log.open("wb") as log:
            super().__init__(command, cwd=directory, env=environment, stdout=log, stderr=log)

    def read_log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern, occurrence=1):
        def find_matches():
            has_exited, matches = self.poll() is not None, re.findall(pattern, self.read_log())
            assert len(matches) >= occurrence or not has_exited, self.read_log()
            return matches[occurrence - 1 :]

        return wait_until(find_matches)[0]

    def get_http(self, path):
        assert self.poll() is None, self.read_log()
        try:
            with urllib.request.urlopen(
                self.wait_for_log(r"(http://\S+)/metrics") + path
            ) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def read_metrics(self, **labels):
        """Return, for each metric, the sum of its series that match `labels`."""
        sums = Counter()
        for family in text_string_to_metric_families(self.get_http("/metrics")[1]):
            for sample in family.samples:
                if labels.items() <= sample.labels.items():
                    sums[sample.name] += sample.value
        return sums

    def read_metric(self, name, **labels):
        return self.read_metrics(**labels)[f"streamminer_{name}"]

    def wait_for_commit(self, record_count):
        """Wait until this process has committed `record_count` records."""
        wait_until(lambda: self.read_metric("records_total") >= record_count)

    def stop(self):
        self.terminate()
        assert self.wait(60) == 0, self.read_log()
