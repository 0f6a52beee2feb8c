"""Open transactions, lost tombstones, replication and consumer groups."""

import json
import zipfile

import confluent_kafka
import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import InvalidReplicationFactorError, UnknownTopicOrPartitionError

from streamminer import StateError
from streamminer_consumers.kafka.admin import TopicInfo
from streamminer_consumers.kafka.clients import confluent
from streamminer_consumers.kafka.stage.store import StateStore
from tests.consumers.kafka.stages import BASKETS, generate_baskets
from tests.consumers.kafka.test_format_1 import FIXTURE, create_pipeline

DAY_MS = 86_400_000


def get_topic_configs(broker, topic):
    with broker.open_admin() as admin:
        response = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    return {key: config["value"] for key, config in response["topic"][topic].items()}


def test_restore_waits_for_a_foreign_transaction_on_the_state_topic(new_stage, replay):
    records, stage = generate_baskets(500), new_stage(BASKETS)
    stage.produce_values(records[:200])
    leader = stage.start()
    leader.wait_for_commit(200)
    producer = stage.broker.create_producer(
        **{"transactional.id": f"{stage.topic}-foreign", "transaction.timeout.ms": 600_000}
    )
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(stage.names.state, b"value", b"foreign", partition=0)
    producer.flush()
    stage.produce_values(records[200:])
    leader.wait_for_commit(500)
    leader.stop()

    blocked = stage.start()
    assert blocked.wait_for_log("open transaction|Leading") == "open transaction"
    blocked.stop()
    successor = stage.start("--until-end")
    successor.wait_for_log("open transaction")
    producer.commit_transaction()
    assert successor.wait(120) == 0, successor.read_log()
    assert stage.read_snapshots() == replay(records, BASKETS)


def test_resurrected_keys_do_not_affect_the_restore(new_stage, replay):
    records, stage = generate_baskets(600), new_stage(BASKETS)
    for start in (0, 200):
        stage.produce_values(records[start : start + 200])
        assert stage.run_to_end() == 0
    messages = stage.broker.read_messages(stage.names.state)
    last_values = {message.key: message.value for message in messages if message.value}
    deleted_keys = {k for k, v in {m.key: m.value for m in messages}.items() if v is None}
    assert deleted_keys
    producer = stage.broker.create_producer()
    for key in deleted_keys:
        producer.produce(stage.names.state, last_values[key], key, partition=0)
    producer.flush()
    stage.produce_values(records[400:])
    assert stage.run_to_end() == 0
    assert stage.read_snapshots() == replay(records, BASKETS)
    latest = {m.key: m.value for m in stage.broker.read_messages(stage.names.state)}
    assert all(latest[key] is None for key in deleted_keys)


def test_surplus_records_in_format_1_do_not_advise_a_reset():
    with zipfile.ZipFile(FIXTURE) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    records["deleted#0"] = records["options#0"]
    with pytest.raises(StateError, match="another replica") as raised:
        StateStore("state").restore_state(
            records, create_pipeline(), "clicks", TopicInfo(None, [0, 1])
        )
    assert "--reset" not in str(raised.value)


@pytest.mark.parametrize("exists", [False, True])
def test_the_state_topic_keeps_tombstones_for_a_day(new_stage, exists):
    stage = new_stage(BASKETS)
    if exists:
        configs = {"cleanup.policy": "compact", "delete.retention.ms": "3600000"}
        with stage.broker.open_cluster() as cluster:
            cluster.ensure_topics({stage.names.state: configs})
    assert stage.run_to_end() == 0
    configs = get_topic_configs(stage.broker, stage.names.state)
    assert (int(configs["delete.retention.ms"]), configs["cleanup.policy"]) == (DAY_MS, "compact")


@pytest.mark.parametrize(
    ("broker_count", "options", "expected"),
    [
        (1, [], (1, "1")),
        (2, [], (2, "1")),
        (5, [], (3, "2")),
        (5, ["--replication-factor", "4"], (4, "2")),
        (5, ["--replication-factor", "1"], (1, "1")),
    ],
)
def test_created_topics_are_replicated(new_stage, monkeypatch, broker_count, options, expected):
    stage, requested = new_stage(BASKETS), {}
    create_topics = KafkaAdminClient.create_topics

    def create_with_one_replica(admin, topics):
        for name, topic in topics.items():
            if topic["replication_factor"] > broker_count:
                raise InvalidReplicationFactorError(name)
            requested[name] = topic["replication_factor"], topic["configs"]["min.insync.replicas"]
            topic["replication_factor"], topic["configs"]["min.insync.replicas"] = 1, "1"
        return create_topics(admin, topics)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", create_with_one_replica)
    assert stage.run_to_end(*options) == 0
    names = stage.names
    assert requested == dict.fromkeys([names.state, names.output, names.dead_letters], expected)


def test_a_replication_factor_above_the_broker_count_is_refused(new_stage, capfd):
    assert new_stage(BASKETS).run_to_end("--replication-factor", "999") == 2
    assert "replication_factor must not exceed the broker count" in capfd.readouterr().err


def test_stale_topic_metadata_is_retried(broker, monkeypatch):
    def inject_response(method_name, response):
        def respond_once(*_, **__):
            monkeypatch.undo()
            return response

        monkeypatch.setattr(KafkaAdminClient, method_name, respond_once)

    name = f"{broker.create_topic()}-state"
    with broker.open_cluster() as cluster:
        cluster.ensure_topics({name: {"cleanup.policy": "compact"}})
        inject_response("describe_configs", {"topic": {name: {}}})
        assert cluster.get_cleanup_policy(name) == "compact"
        inject_response("describe_topics", [{"error_code": UnknownTopicOrPartitionError.errno}])
        assert cluster.get_topic(name).partitions == [0]


def test_the_confluent_reader_uses_the_group_of_the_stage(new_stage, monkeypatch):
    groups, stage = set(), new_stage(BASKETS)

    def create_consumer(settings):
        groups.add(settings["group.id"])
        return confluent_kafka.Consumer(settings)

    monkeypatch.setattr(confluent, "Consumer", create_consumer)
    stage.produce_values(generate_baskets(50))
    assert stage.run_to_end("--kafka-client", "confluent-kafka") == 0
    assert groups == {stage.names.group}
    assert json.loads(stage.read_snapshots()[-1])["seen"] == 50
