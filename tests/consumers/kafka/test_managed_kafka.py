"""OAUTHBEARER, MSK IAM, and services that reject topic settings."""

import base64
import os
import time
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from kafka import KafkaAdminClient, errors

from streamminer import OptionError
from streamminer_consumers.cli import main
from streamminer_consumers.kafka import BrokerError, clients, tokens
from streamminer_consumers.kafka.admin import ClusterAdmin
from tests.consumers.kafka.brokers import make_settings, wait_until
from tests.consumers.kafka.mock_servers import SECRET, SaslHandler, run_server, run_token_endpoint
from tests.consumers.kafka.stages import BASKETS, generate_baskets, write_log
from tests.consumers.kafka.test_durability import get_topic_configs

OAUTH_BROKERS = os.environ.get("STREAMMINER_TEST_OAUTH_BROKERS")
"""A SASL_PLAINTEXT listener of the test cluster, on which the subject `stage` may do anything."""


@pytest.fixture(autouse=True)
def isolate_aws_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


@pytest.fixture
def endpoint():
    with run_token_endpoint() as server:
        yield server


def build_oauth_options(endpoint):
    return {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_username": "stage",
        "sasl_password": SECRET,
        "oauth_token_url": f"http://{endpoint.address}/token",
    }


def format_flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def capture_sasl_message(client, **options):
    """Return the OAUTHBEARER message that `client` sends to a listener which rejects it."""
    with run_server(SaslHandler) as listener:
        settings = make_settings(listener.address, kafka_client=client, **options)
        with pytest.raises(BrokerError, match="refused"):
            if client == "kafka-python":
                ClusterAdmin(settings)
            with closing(
                clients.choose_client(settings).Reader(settings, "a", False, "g")
            ) as reader:
                wait_until(lambda: reader.read_batch(1, 0.05)[0], 30)
        return listener.requests[0]


def test_both_clients_send_the_oidc_token_and_extensions(endpoint, client):
    options = {"oauth_scope": "a b", "oauth_audience": "kafka", "oauth_extension": "cluster=lkc-1"}
    message = capture_sasl_message(client, **build_oauth_options(endpoint), **options)
    assert message == f"n,,\x01auth=Bearer {endpoint.tokens[0]}\x01cluster=lkc-1\x01\x01"
    expected = {"grant_type": "client_credentials", "scope": "a b", "audience": "kafka"}
    assert endpoint.requests == [expected]


def test_both_clients_send_a_signed_msk_token(client, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    options = {"sasl_mechanism": "AWS_MSK_IAM", "security_protocol": "SASL_PLAINTEXT"}
    token = capture_sasl_message(client, **options).split("\x01")[1].removeprefix("auth=Bearer ")
    query = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query))
    assert query["Action"] == "kafka-cluster:Connect" and query["X-Amz-Signature"]
    assert query["X-Amz-Credential"].split("/")[::2] == ["testing", "eu-west-1", "aws4_request"]


@pytest.mark.parametrize(
    "host", ["b-1.shop.abc.c2.kafka.us-east-2", "boot-abc.c1.kafka-serverless.us-east-2"]
)
def test_msk_region_comes_from_the_host_name(monkeypatch, host):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setattr(tokens, "_sign_msk_token", lambda region: tokens.Token(region, 2e10))
    settings = make_settings(f"{host}.amazonaws.com:9098", sasl_mechanism="AWS_MSK_IAM")
    config = settings.build_confluent_config({})  # It makes no connection.
    assert (config["oauth_cb"]("")[0], config["security.protocol"]) == ("us-east-2", "SASL_SSL")


def test_token_is_renewed_at_half_its_lifetime_and_outlasts_an_outage(endpoint, monkeypatch):
    settings, start = make_settings("127.0.0.1:1", **build_oauth_options(endpoint)), time.time()
    callback = settings.build_confluent_config({})["oauth_cb"]

    def get_token_after(elapsed_s):
        monkeypatch.setattr(time, "time", lambda: start + elapsed_s)
        return endpoint.tokens.index(callback("")[0])

    assert [get_token_after(elapsed_s) for elapsed_s in (0, 1_700, 2_000)] == [0, 0, 1]
    endpoint.failures = [503, 503]
    assert get_token_after(5_000) == 1
    with pytest.raises(BrokerError, match="HTTP 503"):
        get_token_after(5_700)
    assert get_token_after(5_700) == 2


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sasl_username": "other"}, "returned HTTP 401 (invalid_client)"),
        ({"oauth_token_url": "http://127.0.0.1:1"}, "no response from oauth_token_url"),
        ({"oauth_token_url": f"https://a:{SECRET}@127.0.0.1:1"}, "must have no credentials"),
        ({"security_protocol": "SASL_SSL"}, "must use https"),
        ({"sasl_mechanism": "PLAIN"}, "needs sasl_mechanism OAUTHBEARER"),
    ],
)
def test_oauth_errors_name_the_cause_without_the_secret(endpoint, capfd, changes, cause):
    flags = format_flags(build_oauth_options(endpoint) | changes)
    assert (
        main(["tail", "--brokers=127.0.0.1:1", "--topic=a", "--connect-timeout=1ms", *flags]) == 2
    )
    message = capfd.readouterr().err
    assert cause in message and SECRET not in message


def test_msk_errors_name_the_missing_region_or_credentials():
    with pytest.raises(OptionError, match="aws_region"):
        make_settings("127.0.0.1:1", sasl_mechanism="AWS_MSK_IAM")
    settings = make_settings("127.0.0.1:1", sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1")
    with pytest.raises(BrokerError, match="no usable AWS credentials"):
        ClusterAdmin(settings, 0)


@pytest.mark.skipif(not OAUTH_BROKERS, reason="needs STREAMMINER_TEST_OAUTH_BROKERS")
def test_stage_outlives_token_expiry_and_a_provider_outage(new_stage, replay, tmp_path, client):
    records, stage = generate_baskets(450), new_stage(BASKETS)

    def feed_records(start):
        path = write_log(tmp_path / "baskets.jsonl", records[start : start + 150])
        assert main(["feed", path, "--topic", stage.topic, *flags]) == 0
        process.wait_for_commit(start + 150)

    with run_token_endpoint(lifetime_s=8) as endpoint:
        options = {"brokers": OAUTH_BROKERS, "kafka_client": client, "oauth_extension": "a=b"}
        flags = format_flags(build_oauth_options(endpoint) | options)
        process = stage.start(*flags)
        feed_records(0)
        time.sleep(16)
        feed_records(150)
        assert process.read_metric("interruptions_total") == 0, process.read_log()
        endpoint.failures = [503] * 10**6
        process.wait_for_log("Waiting to resume")
        time.sleep(8)
        endpoint.failures = []
        feed_records(300)
        process.stop()
    assert stage.read_snapshots() == replay(records, BASKETS)


@pytest.mark.parametrize(
    "error",
    [errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError],
)
def test_topics_are_created_without_rejected_settings(new_stage, monkeypatch, capfd, error):
    stage, rejected = new_stage(BASKETS), {"segment.bytes", "min.insync.replicas"}
    create_topics, alter_configs = KafkaAdminClient.create_topics, KafkaAdminClient.alter_configs

    def create_unless_rejected(admin, topics):
        if any(rejected & topic["configs"].keys() for topic in topics.values()):
            raise error("not settable")
        return create_topics(admin, topics)

    def alter_unless_rejected(admin, resources, **keywords):
        if rejected & resources[0].configs.keys():
            return {"topic": {resources[0].name: "not settable"}}
        return alter_configs(admin, resources, **keywords)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", create_unless_rejected)
    monkeypatch.setattr(KafkaAdminClient, "alter_configs", alter_unless_rejected)
    assert stage.run_to_end() == 0
    assert "rejected segment.bytes=" in capfd.readouterr().err
    config = get_topic_configs(stage.broker, stage.names.state)
    assert (config["cleanup.policy"], config["max.message.bytes"]) == ("compact", "1048588")


def test_confluent_setting_names_keep_librdkafka_spelling():
    settings = make_settings("127.0.0.1:1", confluent_setting=["log_level=3", "linger_ms=5"])
    assert {"log_level": "3", "linger.ms": "5"}.items() <= settings.build_confluent_config(
        {}
    ).items()
    clients.choose_client(settings).Writer(settings, "topic").close()
