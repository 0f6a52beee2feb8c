"""Malformed, aborted, deleted and oversized records, with either client."""

import base64
import json
import random

import pytest
from kafka import TopicPartition

from streamminer_consumers.cli import main
from streamminer_consumers.kafka import read_snapshots
from tests.consumers.kafka.stages import BASKETS, EVENTS, generate_baskets, generate_clicks


def test_poison_records_become_dead_letters(new_stage, replay, client, capfd):
    valid, stage = generate_baskets(120), new_stage(BASKETS)
    oversized = json.dumps([f"item-number-{n}" for n in range(10_001)]).encode()
    poison = [b'["cut', b"\xff\xfe\x00", b"[" * 50_000, oversized]
    stage.produce_values([*valid[:60], *poison, None, *valid[60:]])
    assert stage.run_to_end("--kafka-client", client, "--dead-letter-values") == 0
    assert "125 records read: 120 used, 1 filtered (1 tombstones)" in capfd.readouterr().err
    assert stage.read_snapshots() == replay(valid, BASKETS)
    dead_letters = sorted(stage.read_dead_letters(), key=lambda dead_letter: dead_letter["offset"])
    assert [
        (row["topic"], row["partition"], row["offset"], row["size"]) for row in dead_letters
    ] == [(stage.topic, 0, 60 + index, len(value)) for index, value in enumerate(poison)]
    assert [row["kind"] for row in dead_letters] == ["malformed"] * 3 + ["oversized"]
    assert all(row["reason"] for row in dead_letters)
    assert dead_letters[0]["value"] == '["cut'
    assert base64.b64decode(dead_letters[1]["value_base64"]) == poison[1]
    assert dead_letters[3]["value"] == oversized[:100_000].decode()


def test_late_event_is_dead_lettered_once(new_stage):
    events, stage = generate_clicks(200), new_stage([*EVENTS, "--dead-letter-values"])
    late = events[0] | {"time": "2023-11-12T22:00:00Z"}
    stage.produce_values([*events[:3], late])  # They stay buffered until the run ends.
    assert stage.run_to_end() == 0
    assert [(row["offset"], row["kind"]) for row in stage.read_dead_letters()] == [(3, "late")]
    stage.produce_values([*events[3:], late])
    assert stage.run_to_end() == 0
    assert [(row["offset"], json.loads(row["value"])) for row in stage.read_dead_letters()] == [
        (3, late),
        (201, late),
    ]


def test_aborted_input_is_not_counted(new_stage, replay, client):
    stage = new_stage(BASKETS)
    producer = stage.broker.create_producer(**{"transactional.id": stage.topic})
    producer.init_transactions()
    for item in ("aborted", "kept", "aborted", "kept", "aborted"):
        producer.begin_transaction()
        for _ in range(40):
            producer.produce(stage.topic, json.dumps([item]))
        producer.flush()
        producer.commit_transaction() if item == "kept" else producer.abort_transaction()
    assert stage.run_to_end("--kafka-client", client) == 0
    assert stage.read_snapshots() == replay([["kept"]] * 80, BASKETS)


def test_offsets_lost_to_retention_stop_the_stage(new_stage, capfd):
    stage = new_stage(BASKETS)
    stage.produce_values(generate_baskets(50))
    assert stage.run_to_end() == 0
    stage.produce_values(generate_baskets(50))
    with stage.broker.open_admin() as admin:
        admin.delete_records({TopicPartition(stage.topic, 0): 80})
    capfd.readouterr()
    assert stage.run_to_end() == 2
    message = capfd.readouterr().err
    assert "offsets 50 to 79 of partition 0" in message and "--skip-lost" in message
    assert stage.run_to_end("--skip-lost") == 0
    assert "warning The offsets 50 to 79" in capfd.readouterr().err
    assert json.loads(stage.read_snapshots()[-1])["seen"] == 70


def test_ten_megabyte_snapshot_is_split(new_stage, replay, capfd):
    rng = random.Random(4)
    names = [f"/shop/{'é' * 140}/{index}" for index in range(24)]
    records = [rng.sample(names, 9) for _ in range(300)]
    options = ["--window", "300", "--every", "300", "--min-count", "5"]
    stage = new_stage(options)
    stage.produce_values(records)
    assert stage.run_to_end() == 0
    [line], messages = replay(records, options), stage.broker.read_messages(stage.names.output)
    assert len(line.encode()) > 10_000_000
    assert max(len(message.value) for message in messages) < 1_000_000
    assert [json.loads(m.value)["part"] for m in messages] == list(range(1, len(messages) + 1))
    [latest] = read_snapshots(stage.broker.address, stage.names.output)
    assert latest.to_json() == line


def test_tail_shows_the_latest_snapshot_of_each_group(new_stage, replay, capfd):
    records = [
        {"site": "abc"[n % 3], "items": items} for n, items in enumerate(generate_baskets(900))
    ]
    options = [*BASKETS, "--group-by", "site", "--items", "items"]
    stage = new_stage(options)
    stage.produce_values(records)
    assert stage.run_to_end() == 0
    lines, tail = replay(records, options), ["tail", "--brokers", stage.broker.address, "--topic"]
    for extra_arguments, expected in (([], lines[-3:]), (["--from-start"], lines)):
        assert main([*tail, stage.names.output, *extra_arguments]) == 0
        assert capfd.readouterr().out.splitlines() == expected
    assert main([*tail, stage.topic]) == 2
    assert "not a part of a snapshot" in capfd.readouterr().err


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_input_equals_replay(new_stage, replay, client, codec):
    records, stage = generate_baskets(100), new_stage(BASKETS)
    stage.produce_values(records, **{"compression.type": codec})
    assert stage.run_to_end("--kafka-client", client) == 0
    assert stage.read_snapshots() == replay(records, BASKETS)


def test_dead_letters_and_logs_hold_no_record_values_by_default(new_stage, capfd):
    secret, stage = "token=s3cret", new_stage(EVENTS)
    event = generate_clicks(1)[0] | {"page": f"/reset?{secret}"}
    invalid = [event | {"time": secret}, event | {"visitor": None}, event | {"page": {secret: 1}}]
    values = [json.dumps(record).encode() for record in (*invalid, secret, [secret])]
    values += [f'{{"page": "{secret}'.encode(), secret.encode() + b"\xff"]
    stage.produce_values([*values, *generate_clicks(20)])
    assert stage.run_to_end() == 0
    dead_letters = sorted(stage.read_dead_letters(), key=lambda dead_letter: dead_letter["offset"])
    assert [dead_letter["size"] for dead_letter in dead_letters] == list(map(len, values))
    for dead_letter in dead_letters:
        assert dead_letter.keys() == {"topic", "partition", "offset", "kind", "reason", "size"}
    assert "s3cret" not in json.dumps(dead_letters) + capfd.readouterr().err
