"""Exactly-once output across SIGKILL. `STREAMMINER_TEST_KILLS=50` is the full test."""

import json
import os
import random
import signal
import time

import pytest

from tests.consumers.kafka.crash_injection import CRASH_POINTS
from tests.consumers.kafka.stages import (
    BASKETS,
    EVENTS,
    assert_rules_topic_is_current,
    generate_baskets,
    generate_clicks,
)

KILL_COUNT = int(os.environ.get("STREAMMINER_TEST_KILLS", 4))
PARTITION_COUNT = 4


class Traffic:
    """Sends `records` to random partitions, with 1% of malformed records between them."""

    def __init__(self, stage, records, rng):
        self._topic, self._records, self._rng = stage.topic, records, rng
        self._producer = stage.broker.create_producer(**{"enable.idempotence": True})
        self._timestamp_ms = int(time.time() * 1000)
        self.valid, self.malformed = [], []

    def send_records(self, count):
        for record in self._records[len(self.valid) :][:count]:
            self.valid.append(record)
            self._send_value(json.dumps(record))
            if self._rng.random() < 0.01:
                self.malformed.append(f"[cut {len(self.malformed)}")
                self._send_value(self.malformed[-1])
        self._producer.flush()

    def _send_value(self, value):
        self._timestamp_ms += 1
        partition = self._rng.randrange(PARTITION_COUNT)
        self._producer.produce(
            self._topic, value, partition=partition, timestamp=self._timestamp_ms
        )


@pytest.mark.parametrize(
    ("generate_records", "options"),
    [(generate_baskets, BASKETS), (generate_clicks, EVENTS)],
    ids=["baskets", "events"],
)
def test_output_after_kills_equals_replay(new_stage, replay, tmp_path, generate_records, options):
    rng, stage = random.Random(5), new_stage(options, PARTITION_COUNT)
    traffic = Traffic(stage, generate_records(10_000 * KILL_COUNT), rng)
    rules_topic = f"{stage.topic}-table"
    stage_options = [
        "--dead-letter-values",
        "--rules-topic",
        rules_topic,
        "--alert-topic",
        f"{stage.topic}-alerts",
        "--idle-timeout",
        "1h",
        "--takeover-after",
        "1s",
    ]
    for run_index in range(KILL_COUNT):
        crash_at = f"{CRASH_POINTS[run_index % len(CRASH_POINTS)]} {rng.randint(2, 5)} {rng.random() * 0.004}"
        client = rng.choice(["kafka-python", "confluent-kafka"])
        process = stage.start(
            *stage_options,
            "--kafka-client",
            client,
            main_module="tests.consumers.kafka.crash_injection",
            CRASH_AT=crash_at,
        )
        process.wait_for_log("Leading")
        deadline = time.monotonic() + 240
        while process.poll() is None and time.monotonic() < deadline:
            traffic.send_records(rng.randint(1, 120))
            time.sleep(0.05 if len(traffic.valid) < 5_000 * (run_index + 1) else 1)
        assert process.poll() == -signal.SIGKILL, process.read_log()
    assert stage.read_snapshots(), "the killed stages committed nothing"
    assert stage.run_to_end(*stage_options) == 0
    alerts = tmp_path / "alerts.jsonl"
    assert stage.read_snapshots() == replay(traffic.valid, [*options, "--alerts", str(alerts)])
    expected = [json.loads(line) for line in alerts.read_text().splitlines()]
    assert stage.broker.read_json(f"{stage.topic}-alerts") == expected
    assert sorted(dead_letter["value"] for dead_letter in stage.read_dead_letters()) == sorted(
        traffic.malformed
    )
    assert_rules_topic_is_current(stage, rules_topic)
    assert stage.run_to_end(*stage_options, "--reset", "--min-confidence", "0.7") == 0
    assert_rules_topic_is_current(stage, rules_topic)
