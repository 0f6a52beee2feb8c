"""`run --until-end` compared with `replay`, and the handling of stored state."""

import json
import random
import time
from datetime import UTC, datetime

import pytest

from streamminer_consumers.cli import main
from streamminer_consumers.kafka.stage import batches, leader
from tests.alerts.steps import support as step_support
from tests.consumers.kafka.brokers import EXTERNAL
from tests.consumers.kafka.stages import (
    BASKETS,
    EVENTS,
    generate_baskets,
    generate_clicks,
    write_log,
)
from tests.streams import get_shared_path


def feed_file(stage, path, *extra_arguments):
    arguments = ["--brokers", stage.broker.address, "--topic", stage.topic]
    assert main(["feed", str(path), *arguments, *extra_arguments]) == 0


def parse_lines(lines, *excluded_keys):
    return [{k: v for k, v in json.loads(line).items() if k not in excluded_keys} for line in lines]


@pytest.mark.parametrize("partitions", [1, 3])
def test_fed_basket_file_equals_replay(new_stage, replay, tmp_path, client, partitions):
    path = tmp_path / "baskets.txt"
    path.write_text("".join(" ".join(basket) + "\n" for basket in generate_baskets(1_020)))
    stage = new_stage(BASKETS, partitions=3)
    feed_file(stage, path, "--kafka-client", client, "--partitions", str(partitions))
    assert (
        len({message.partition for message in stage.broker.read_messages(stage.topic)})
        == partitions
    )
    assert stage.run_to_end("--kafka-client", client) == 0
    assert stage.read_snapshots() == replay(str(path), BASKETS) != []


def test_public_baskets_equal_replay(new_stage, replay):
    path = str(get_shared_path("data/retail.dat.gz"))
    options = ["--window", "20000", "--every", "5000", "--min-support", "0.5%"]
    stage = new_stage(options, partitions=3)
    feed_file(stage, path, "--partitions", "3")
    assert stage.run_to_end() == 0
    assert stage.read_snapshots() == replay(path, options)
    assert len(stage.read_snapshots()) == 18


def test_fed_log_out_of_order_within_grace_equals_replay(new_stage, replay, tmp_path):
    rng, events = random.Random(2), generate_clicks(2_000)
    for start in range(0, len(events), 8):
        events[start : start + 8] = rng.sample(events[start : start + 8], 8)
    path, stage = write_log(tmp_path / "clicks.jsonl", events), new_stage(EVENTS, partitions=2)
    feed_file(stage, path)
    assert stage.run_to_end() == 0
    assert stage.read_snapshots() == replay(path, EVENTS)
    assert stage.read_dead_letters() == []


def test_backpressure_does_not_change_output(new_stage, replay, client, monkeypatch):
    monkeypatch.setattr(leader, "MAX_WAITING_EVENTS", 50)
    for name, value in {
        "_INITIAL_BATCH_SIZE": 64,
        "MAX_BATCH_SIZE": 64,
        "_MAX_BURST_S": 0.02,
    }.items():
        monkeypatch.setattr(batches, name, value)
    events, stage = generate_clicks(1_000), new_stage(EVENTS, partitions=4)
    stage.produce_values(events, lambda index: index % 3)  # The fourth stays empty.
    assert stage.run_to_end("--kafka-client", client) == 0
    assert stage.read_snapshots() == replay(events, EVENTS)


def test_prefetching_does_not_change_output(new_stage, replay, client, monkeypatch):
    for name, value in {
        "_INITIAL_BATCH_SIZE": 16,
        "MAX_BATCH_SIZE": 64,
        "_MAX_BURST_S": 0.05,
    }.items():
        monkeypatch.setattr(batches, name, value)
    events, stage = (
        generate_clicks(3_000),
        new_stage([*EVENTS, "--commit-interval", "0s"], partitions=2),
    )
    for part in (events[:1_700], events[1_700:]):
        stage.produce_values([*part, b"{cut"], lambda index: index % 2)
        assert stage.run_to_end("--kafka-client", client) == 0
    latest = {
        snapshot["end"]: snapshot for snapshot in parse_lines(stage.read_snapshots(), "sequence")
    }
    assert list(latest.values()) == parse_lines(replay(events, EVENTS), "sequence")
    assert [dead_letter["size"] for dead_letter in stage.read_dead_letters()] == [len("{cut")] * 2


def test_break_survives_a_restart_and_equals_replay(new_stage, replay, tmp_path):
    clicks = step_support.generate_clicks(240, 10)
    clicks = step_support.break_step(clicks, "/cart", "/pay", 120, 180, browser="safari")
    records = list(map(json.loads, step_support.to_events(clicks).write_ndjson().splitlines()))
    options = ["--session", "visitor", "--item", "page", "--time", "time", "--segment", "browser"]
    options += ["--every", "30m"]
    stage = new_stage(options)
    for part in (records[: len(records) * 2 // 3], records[len(records) * 2 // 3 :]):
        stage.produce_values(part)
        assert stage.run_to_end("--alert-topic", f"{stage.topic}-alerts") == 0
    alerts_path = tmp_path / "alerts.jsonl"
    replay(records, [*options, "--alerts", str(alerts_path)])
    # The final snapshots of the first run shift `sequence`.
    actual, expected = (
        [alert | {"sequence": None} for alert in alerts]
        for alerts in (
            stage.broker.read_json(f"{stage.topic}-alerts"),
            parse_lines(alerts_path.read_text().splitlines()),
        )
    )
    assert actual == expected
    assert [(alert["kind"], alert["segment"]) for alert in actual] == [
        ("weakened", {"browser": "safari"}),
        ("resolved", {"browser": "safari"}),
    ]


def test_groups_and_alerts_equal_replay(new_stage, replay, tmp_path):
    rng = random.Random(3)
    records = [
        {"site": rng.choice("ab"), "items": rng.choice([["x", "y"] if n < 3000 else ["x"], ["z"]])}
        for n in range(6_000)
    ]
    options = ["--group-by", "site", "--items", "items", "--window", "500", "--every", "100"]
    stage = new_stage(options)
    stage.produce_values(records)
    assert stage.run_to_end("--alert-topic", f"{stage.topic}-alerts") == 0
    alerts = tmp_path / "alerts.jsonl"
    assert stage.read_snapshots() == replay(records, [*options, "--alerts", str(alerts)])
    expected = parse_lines(alerts.read_text().splitlines())
    assert stage.broker.read_json(f"{stage.topic}-alerts") == expected != []


def test_until_end_leaves_sessions_open_for_a_later_run(new_stage, replay):
    events, stage = generate_clicks(1_500), new_stage(EVENTS)
    stage.produce_values(events[:700])
    assert stage.run_to_end() == 0
    first = stage.read_snapshots()
    assert first == replay(events[:700], EVENTS)
    assert stage.run_to_end() == 0
    assert stage.read_snapshots() == first
    stage.produce_values(events[700:])
    assert stage.run_to_end() == 0
    both = stage.read_snapshots()
    assert [snapshot["sequence"] for snapshot in parse_lines(both)] == list(range(1, len(both) + 1))
    latest = {snapshot["end"]: snapshot for snapshot in parse_lines(both, "sequence")}
    assert list(latest.values()) == parse_lines(replay(events, EVENTS), "sequence")


def test_changed_thresholds_apply_to_the_kept_window(new_stage, replay):
    records, stage = generate_baskets(520), new_stage(BASKETS)
    stage.produce_values(records)
    assert stage.run_to_end() == stage.run_to_end("--min-support", "1%") == 0
    before, after = parse_lines(stage.read_snapshots()[-2:], "sequence")
    assert after == parse_lines(replay(records, [*BASKETS, "--min-support", "1%"]), "sequence")[-1]
    assert (before["min_count"], after["min_count"]) == (15, 3)


def test_incompatible_options_require_reset(new_stage, replay, capfd):
    events, stage = generate_clicks(400), new_stage(EVENTS)
    stage.produce_values(events)
    assert stage.run_to_end() == 0
    before, other = stage.read_snapshots(), ["--session-gap", "5s"]
    assert stage.run_to_end(*other) == 2
    message = capfd.readouterr().err
    assert "session_gap was '30s' and is '5s'" in message and "--reset" in message
    assert stage.run_to_end(*other, "--reset") == stage.run_to_end(*other) == 0
    assert stage.read_snapshots() == before + replay(events, EVENTS + other)


def test_damaged_state_is_refused_until_it_is_reset(new_stage, capfd):
    stage = new_stage(BASKETS)
    stage.produce_values(generate_baskets(100))
    assert stage.run_to_end() == 0
    record = next(
        m for m in stage.broker.read_messages(stage.names.state)[::-1] if b"window/" in m.key
    )
    producer = stage.broker.create_producer()
    producer.produce(stage.names.state, record.value[:-1], record.key)
    producer.flush()
    assert stage.run_to_end() == 2
    assert "is damaged" in capfd.readouterr().err
    assert stage.run_to_end("--reset") == stage.run_to_end() == 0


def test_a_topic_without_a_usable_record_is_an_error(new_stage, capfd):
    stage = new_stage(BASKETS)
    stage.produce_values(generate_clicks(20))
    assert stage.run_to_end() == 2
    assert "no record is usable" in capfd.readouterr().err and len(stage.read_dead_letters()) == 20
    for record in (["a"], b"{cut"):
        stage.produce_values([record])
        assert stage.run_to_end() == 0


def test_start_option_selects_initial_offsets(new_stage):
    latest, timed = new_stage(BASKETS), new_stage(BASKETS)
    for stage in (latest, timed):
        stage.produce_values([["old"]] * 30)
    assert latest.run_to_end("--start", "latest") == 0
    time.sleep(0.01)
    start_time = datetime.now(UTC).isoformat()
    for stage, start in ((latest, "latest"), (timed, start_time)):
        stage.produce_values([["new"]] * 7)
        assert stage.run_to_end("--start", start) == 0
        last = parse_lines(stage.read_snapshots())[-1]
        assert (last["seen"], last["itemsets"][0]["items"]) == (7, ["new"])


def test_the_group_shows_the_committed_offsets(new_stage):
    stage = new_stage(BASKETS, partitions=2)
    stage.produce_values(generate_baskets(70), lambda index: int(index >= 30))
    assert stage.run_to_end() == 0
    with stage.broker.open_admin() as admin:
        offsets = admin.list_group_offsets(stage.names.group)[stage.names.group]
    assert [offsets[stage.topic, index].offset for index in (0, 1)] == [30, 40]
    with stage.broker.open_cluster() as cluster:
        assert cluster.get_cleanup_policy(stage.names.state) == "compact"


def test_unusable_topics_are_rejected(new_stage, broker, capfd):
    stage, compacted = new_stage(BASKETS), broker.create_topic(cleanup_policy="compact")
    producer = broker.create_producer()
    producer.produce(compacted, b"foreign value", b"theirs")
    producer.flush()
    for extra_arguments, cause in [
        (["--topic", stage.topic + "x"], f"topic '{stage.topic}x' does not exist"),
        (["--state-topic", broker.create_topic()], "must have cleanup.policy=compact"),
        (["--state-topic", compacted, "--reset"], "records of another program"),
        (["--output-topic", stage.topic], "must be distinct"),
        (["--alerts", "alerts.jsonl"], "--alert-topic"),
    ]:
        assert stage.run_to_end(*extra_arguments) == 2
        assert cause in capfd.readouterr().err
    assert [message.value for message in broker.read_messages(compacted)] == [b"foreign value"]


def test_recreated_input_topic_is_detected(new_stage, capfd):
    stage = new_stage(BASKETS)
    stage.produce_values(generate_baskets(60))
    assert stage.run_to_end() == 0
    with stage.broker.open_admin() as admin:
        admin.delete_topics([stage.topic])
    time.sleep(1 if EXTERNAL else 0)
    with stage.broker.open_cluster() as cluster:
        cluster.ensure_topics({stage.topic: {}})
    stage.produce_values(generate_baskets(20))
    assert stage.run_to_end() == 2
    assert "recreated" in capfd.readouterr().err
