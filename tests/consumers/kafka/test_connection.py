"""Connection options, secrets and unreachable servers."""

import json

import pytest

from streamminer import OptionError
from streamminer_consumers.cli import main
from streamminer_consumers.kafka import clients
from streamminer_consumers.options.kafka import StageOptions
from tests.consumers.kafka.brokers import find_free_port, make_settings
from tests.consumers.kafka.mock_servers import SECRET

LOGIN = ["--sasl-username", "stage", "--sasl-password", SECRET]


@pytest.mark.parametrize(
    ("extra_arguments", "cause"),
    [
        ([], "no response from the brokers at 127.0.0.1"),
        (LOGIN, "no response from the brokers"),
        (["--brokers", "kafka://x:1"], "must be HOST:PORT"),
        (["--topic", "a/b"], "topic must be up to 249"),
        (["--start", "soon"], "start must be earliest"),
        (["--sasl-username", "stage"], "SASL needs"),
        ([*LOGIN, "--security-protocol", "PLAINTEXT"], "needs a SASL security_protocol"),
        (["--ssl-ca", "missing.pem"], "missing.pem"),
        (["--kafka-setting", SECRET], "must be NAME=VALUE"),
        (["--kafka-setting", f"ssl_pasword={SECRET}"], "Did you mean 'ssl_password'?"),
        (["--kafka-setting", "isolation.level=read_uncommitted"], "reserved by streamminer"),
        (["--confluent-setting", "auto.offset.reset=latest"], "reserved by streamminer"),
        (["--schema-registry", f"ftp://a:{SECRET}@127.0.0.1"], "must start with http"),
    ],
)
def test_errors_name_the_cause_without_secrets(capfd, extra_arguments, cause):
    arguments = [
        "--brokers",
        f"127.0.0.1:{find_free_port()}",
        "--topic",
        "in",
        "--output-topic",
        "out",
    ]
    assert main(["run", *arguments, "--connect-timeout", "1ms", *extra_arguments]) == 2
    message = capfd.readouterr().err
    assert cause in message and SECRET not in message


def test_json_log_format_applies_to_the_fatal_error(capfd):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "--output-topic", "out", "--log-format", "json"])
    line = json.loads(capfd.readouterr().err)
    assert line["level"] == "error" and "--brokers" in line["message"]


def test_both_clients_get_credentials_and_their_own_settings(tmp_path):
    (tmp_path / "password").write_text(SECRET + "\n")
    settings = make_settings(
        "127.0.0.1:1",
        sasl_username="stage",
        sasl_password_file=tmp_path / "password",
        kafka_setting=["linger.ms=7", "check_crcs=False", f"ssl_password={SECRET}"],
        confluent_setting=["fetch.max.bytes=5000000"],
    )

    class Client(dict):
        DEFAULT_CONFIG = ("security_protocol", "sasl_plain_password", "linger_ms", "check_crcs")
        DEFAULT_CONFIG += ("ssl_password",)

    assert settings.create_client(Client, linger_ms=1) == dict(
        zip(Client.DEFAULT_CONFIG, ["SASL_SSL", SECRET, 7, False, SECRET], strict=True)
    )
    expected = {"security.protocol": "SASL_SSL", "sasl.password": SECRET}
    assert (expected | {"fetch.max.bytes": "5000000"}).items() <= settings.build_confluent_config(
        {}
    ).items()


def test_confluent_is_the_default_unless_it_lacks_a_connection_setting():
    assert clients.choose_client(make_settings("127.0.0.1:1")).NAME == "confluent-kafka"
    settings = make_settings("127.0.0.1:1", kafka_setting="ssl_check_hostname=false")
    assert clients.choose_client(settings).NAME == "kafka-python"


def test_unrelated_stages_get_different_groups():
    pairs = [("a-b", "c"), ("a", "b-c"), ("a", "c"), ("x" * 249, "c"), ("x" * 248, "c")]
    names = [StageOptions(output_topic=output).resolve_names(topic) for topic, output in pairs]
    assert len({name.group for name in names}) == len(pairs)
    assert max(len(name.state) for name in names) <= 249


def test_invalid_setting_value_is_redacted():
    settings = make_settings("127.0.0.1:1", confluent_setting=f"sasl.oauthbearer.method={SECRET}")
    with pytest.raises(OptionError, match=r"sasl\.oauthbearer\.method") as raised:
        clients.choose_client(settings).Writer(settings, "topic")
    assert SECRET not in str(raised.value)
