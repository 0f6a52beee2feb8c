"""The rules topic, against a row-by-row reference and against the snapshots."""

import json
import random

import pytest

from streamminer import InputError, RuleMiner
from streamminer_consumers.kafka import read_rules, rules_topic
from streamminer_consumers.kafka.rules_topic import RulesTable
from streamminer_consumers.kafka.snapshot_messages import split_snapshot
from tests.consumers.kafka.stages import (
    BASKETS,
    EVENTS,
    assert_rules_topic_is_current,
    compact_messages,
    generate_baskets,
    generate_clicks,
    get_rule_key,
    has_moved,
)


def iter_snapshots(baskets, every, **options):
    miner = RuleMiner(**options)
    for start in range(0, len(baskets), every):
        miner.update(baskets[start : start + every])
        yield miner.snapshot()


def compute_expected_messages(table, snapshot):
    """Return the changes for `snapshot` by key, given the last value of each key in `table`."""
    fields = json.loads(snapshot.to_json())
    header = {name: fields.get(name) for name in ("group", "sequence", "end")}
    rules = {get_rule_key(header | rule): header | rule for rule in fields["rules"]}
    changed = {k: rule for k, rule in rules.items() if k not in table or has_moved(table[k], rule)}
    return dict.fromkeys(table.keys() - rules.keys()) | changed


@pytest.mark.parametrize("seed", range(6))
def test_messages_equal_the_reference_across_restores(seed):
    rng, log = random.Random(seed), []
    suffix = rng.choice(["", '"\\\n', "é\U0001f6d2"])
    baskets = [[item + suffix for item in basket] for basket in generate_baskets(600, seed)]
    options = {"window": 200, "min_count": 12, "measures": ["conviction"] if seed % 2 else []}
    restored, uninterrupted = RulesTable("rules", {}), RulesTable("rules", {})
    for snapshot in iter_snapshots([[], *baskets[:-1]], rng.choice([10, 30]), **options):
        table = compact_messages(log)
        if rng.random() < 0.3:
            restored = RulesTable("rules", table)
        messages = list(restored.apply_snapshot(snapshot))
        assert messages == list(uninterrupted.apply_snapshot(snapshot))
        sent = {get_rule_key(json.loads(key)): json.loads(value) for key, value in table.items()}
        actual = {get_rule_key(json.loads(k)): v and json.loads(v) for k, v in messages}
        assert actual == compute_expected_messages(sent, snapshot) and len(actual) == len(messages)
        log += messages
    assert {value is None for _, value in log} == {False, True}


def test_steady_stream_needs_under_a_tenth_of_the_snapshot_bytes():
    rng, table = random.Random(1), RulesTable("rules", {})
    patterns = [
        [f"/page/{rng.randrange(150)}" for _ in range(rng.randint(2, 5))] for _ in range(60)
    ]
    baskets = [
        [page for pattern in rng.sample(patterns, 2) for page in pattern if rng.random() < 0.8]
        for _ in range(30_000)
    ]
    miner = RuleMiner(window=20_000, min_support=0.005)
    miner.update(baskets[:19_800])
    rule_bytes = snapshot_bytes = 0
    for start in range(19_800, len(baskets), 200):
        miner.update(baskets[start : start + 200])
        snapshot = miner.snapshot()
        rule_bytes += sum(len(k) + len(v or b"") for k, v in table.apply_snapshot(snapshot))
        snapshot_bytes += sum(map(len, split_snapshot(snapshot)))
    assert len(snapshot.rules) > 200 and rule_bytes < snapshot_bytes / 10


def test_oversized_rule_is_omitted_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(rules_topic, "_MAX_KEY_BYTES", 100)
    [snapshot] = iter_snapshots([["a", "b"], ["c", "x" * 100]] * 5, 10, window=10, min_count=2)
    assert len(list(RulesTable("rules", {}).apply_snapshot(snapshot))) == 2
    assert "omits 2 rules" in caplog.text


@pytest.mark.parametrize(
    "records", [{b"user-1": b"{}"}, {b'{"group":1}': b"text"}, {b'{"group":1}': b'{"a":1}'}]
)
def test_foreign_records_are_refused(records):
    with pytest.raises(InputError, match="not rules"):
        RulesTable("rules", records)


def test_topic_is_current_after_until_end_a_run_without_it_and_reset(new_stage):
    events, stage = generate_clicks(2_400), new_stage(EVENTS)
    topic = stage.broker.create_topic(partitions=3, cleanup_policy="compact")
    for start, is_enabled in ((0, True), (600, True), (1_200, False), (1_800, True)):
        stage.produce_values(events[start : start + 600])
        assert stage.run_to_end(*["--rules-topic", topic] * is_enabled) == 0
        if is_enabled:
            assert_rules_topic_is_current(stage, topic)
    message_count = len(stage.broker.read_messages(topic))
    assert stage.run_to_end("--rules-topic", topic) == 0
    assert len(stage.broker.read_messages(topic)) == message_count
    assert stage.run_to_end("--rules-topic", topic, "--reset", "--group-by", "page") == 0
    assert read_rules(stage.broker.address, topic).is_empty()  # Each group has a single item.


def test_rules_of_retired_groups_are_deleted(new_stage):
    events = [e | {"site": "abcd"[index // 400]} for index, e in enumerate(generate_clicks(1_600))]
    stage = new_stage([*EVENTS, "--group-by", "site", "--max-groups", "2"])
    topic = f"{stage.topic}-table"
    for start, groups in ((0, "ab"), (800, "cd")):
        stage.produce_values(events[start : start + 800])
        assert stage.run_to_end("--rules-topic", topic) == 0
        assert_rules_topic_is_current(stage, topic, groups)
        assert set(read_rules(stage.broker.address, topic)["group"]) == set(groups)


def test_unusable_rules_topics_are_refused_and_left_unchanged(new_stage, broker, capfd):
    stage, compacted = new_stage(BASKETS), broker.create_topic(cleanup_policy="compact")
    producer = broker.create_producer()
    producer.produce(compacted, b"value", b"foreign")
    producer.flush()
    for topic, cause in [
        (compacted, "not rules"),
        (broker.create_topic(), "must have cleanup.policy=compact"),
        (stage.names.output, "must be distinct"),
    ]:
        assert stage.run_to_end("--rules-topic", topic) == 2
        assert cause in capfd.readouterr().err
    assert [message.value for message in broker.read_messages(compacted)] == [b"value"]
