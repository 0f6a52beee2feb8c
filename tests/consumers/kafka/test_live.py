"""Long-running stages in subprocesses: takeover, outages and idle input."""

import json
import signal
import time

from kafka import TopicPartition

from tests.consumers.kafka.brokers import wait_until
from tests.consumers.kafka.stages import (
    BASKETS,
    EVENTS,
    QUICK_TAKEOVER,
    assert_rules_topic_is_current,
    generate_baskets,
    generate_clicks,
)


def test_a_standby_takes_over_from_a_crash_and_from_a_stop(new_stage, replay):
    records, stage = generate_baskets(900), new_stage([*BASKETS, *QUICK_TAKEOVER], partitions=1)
    first = stage.start()
    stage.produce_values(records[:330])
    first.wait_for_commit(330)
    second = stage.start()
    second.wait_for_log("Standing by")
    assert (first.get_http("/readyz"), second.get_http("/readyz")) == (
        (200, "leading\n"),
        (200, "standby\n"),
    )
    stage.produce_values(records[330:420])
    first.wait_for_commit(420)
    assert second.read_metric("records_total") == first.read_metric("interruptions_total") == 0
    assert stage.run_to_end("--reset") == 2
    first.kill()
    stage.produce_values(records[420:610])
    second.wait_for_commit(190)
    third = stage.start()
    third.wait_for_log("Standing by")
    second.stop()
    stage.produce_values(records[610:])
    third.wait_for_commit(290)
    assert stage.read_snapshots() == replay(records, BASKETS)


def test_paused_leader_publishes_nothing_after_a_takeover(new_stage, replay):
    records, stage = generate_baskets(900), new_stage([*BASKETS, *QUICK_TAKEOVER])
    rules_topic = f"{stage.topic}-table"
    stage.options += ["--rules-topic", rules_topic]
    first = stage.start()
    stage.produce_values(records[:330])
    first.wait_for_commit(330)
    second = stage.start()
    second.wait_for_log("Standing by")
    first.send_signal(signal.SIGSTOP)
    stage.produce_values(records[330:610])
    second.wait_for_commit(280)
    first.send_signal(signal.SIGCONT)
    first.wait_for_log("Fenced|Waiting to resume")
    first.wait_for_log("Standing by")
    stage.produce_values(records[610:])
    second.wait_for_commit(570)
    assert first.read_metric("records_total") == 330
    assert stage.read_snapshots() == replay(records, BASKETS)
    assert_rules_topic_is_current(stage, rules_topic)


def test_stage_resumes_after_a_broker_restart(new_stage, own_broker, replay):
    events, stage = generate_clicks(1_000), new_stage([*EVENTS, *QUICK_TAKEOVER], broker=own_broker)
    process = stage.start("--log-format", "json", "--idle-timeout", "1h")
    stage.produce_values(events[:500])
    process.wait_for_commit(500)
    own_broker.kill()
    process.wait_for_log("Waiting to resume from the last commit")
    assert (process.get_http("/healthz")[0], process.get_http("/readyz")[0]) == (200, 503)
    own_broker.start()
    stage.produce_values(events[500:])
    process.wait_for_commit(1_000)
    process.stop()
    assert {json.loads(line)["level"] for line in process.read_log().splitlines()} == {
        "info",
        "warning",
    }
    assert stage.run_to_end() == 0
    assert stage.read_snapshots() == replay(events, EVENTS)


def test_sigterm_commits(new_stage):
    stage = new_stage(BASKETS)
    process = stage.start("--commit-interval", "1h")
    stage.produce_values(generate_baskets(20))
    wait_until(lambda: process.read_metric("watermark_delay_seconds") > 0)  # It has read them.
    assert process.read_metric("records_total") == 0
    process.stop()
    with stage.broker.open_admin() as admin:
        offsets = admin.list_group_offsets(stage.names.group)[stage.names.group]
    assert offsets[TopicPartition(stage.topic, 0)].offset == 20


def test_added_partition_is_read(new_stage, client):
    stage = new_stage([*BASKETS, "--idle-timeout", "500ms"])
    process = stage.start("--kafka-client", client)
    stage.produce_values([["old"]] * 30)
    process.wait_for_commit(30)
    with stage.broker.open_admin() as admin:
        admin.create_partitions({stage.topic: 2})
    process.wait_for_log("has grown to 2 partitions")
    stage.produce_values([["new"]] * 20, partition=1)
    [line] = wait_until(stage.read_snapshots)
    assert [(row["items"], row["count"]) for row in json.loads(line)["itemsets"]] == [
        (["old"], 30),
        (["new"], 20),
    ]


def test_sessions_close_when_the_traffic_stops(new_stage):
    options = ["--session", "visitor", "--item", "page", "--session-gap", "1s", "--grace", "0s"]
    stage = new_stage([*options, "--every", "1s", "--min-count", "2", "--idle-timeout", "2s"])
    process = stage.start()
    process.wait_for_log("results lag by the session gap of 1s")
    process.wait_for_log("Leading")
    events = [{"visitor": n, "page": page} for n in range(10) for page in ("cart", "pay")]
    stage.produce_values([*events[:-1], b"{", None])
    wait_until(lambda: process.read_metric("snapshot_size", of="transactions") == 10)
    assert json.loads(stage.read_snapshots()[-1])["itemsets"][1]["items"] == ["cart", "pay"]
    outcomes = {
        o: process.read_metric("records_total", outcome=o) for o in ("used", "filtered", "rejected")
    }
    assert outcomes == {"used": 19, "filtered": 1, "rejected": 1}
    wait_until(lambda: process.read_metric("counters", kind="box") > 0)
    assert process.read_metric("open_sessions") == process.read_metric("lag_records") == 0
    assert (
        process.read_metric("publication_seconds_count")
        == process.read_metric("snapshots_total")
        > 0
    )
    assert process.read_metric("state_bytes") > 0


def test_partition_with_an_open_transaction_is_not_idle(new_stage):
    options = ["--grace", "0s", "--max-lateness", "0s", "--idle-timeout", "200ms"]
    events, stage = generate_clicks(200), new_stage([*EVENTS, *options])
    stage.produce_values(events[:100])
    producer = stage.broker.create_producer(**{"transactional.id": stage.topic})
    producer.init_transactions()
    producer.begin_transaction()
    for event in events[100:]:
        producer.produce(stage.topic, json.dumps(event))
    producer.flush()
    process = stage.start()
    process.wait_for_commit(100)
    time.sleep(2.5)  # If the watermark advanced meanwhile, the next events would be late.
    producer.commit_transaction()
    process.wait_for_commit(200)
    assert stage.read_dead_letters() == []
