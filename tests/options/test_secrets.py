"""No secret reaches an error message, a repr or a pickle."""

import pytest

from streamminer import EventMiner, OptionError
from streamminer_consumers.cli import main
from streamminer_consumers.options.config import LOADER, Config

SECRET = "s3cret"
URLS = [
    f"sasl_ssl://user:{SECRET}@host:9093",
    f"a:9092,sasl_ssl://user:{SECRET}@b:9092",
    f"user:{SECRET}@host:9093",
    f"kafka://{SECRET}@host",
    f"kafka://user:a/b@c, {SECRET}@host",
    f"kafka://user:{SECRET * 50}@host",
    f"kafka://host:9093?sasl.password={SECRET}",
    f"Endpoint=sb://host/;SharedAccessKeyName=a;SharedAccessKey={SECRET}",
]


@pytest.mark.parametrize("url", URLS, ids=range(len(URLS)))
@pytest.mark.parametrize("name", ["brokers", "cluster", "serve", "topic", "window"])
def test_a_refused_url_is_shown_without_credentials(name, url):
    with pytest.raises(OptionError, match=f"{name} must .*host|b:9092") as raised:
        Config.load(environment={f"STREAMMINER_{name.upper()}": url + "/"})
    assert SECRET not in repr(raised.value)


RUN = ["run", "--brokers", "127.0.0.1:1", "--topic", "in", "--output-topic", "out"]
URL = f"https://user:{SECRET}@127.0.0.1/file"


@pytest.mark.parametrize(
    "arguments",
    [
        ["replay", URL],
        ["replay", "-", "--config", URL],
        ["replay", "-", "--taxonomy", URL],
        [*RUN, URL],
        [*RUN, "--ssl-ca", URL],
        [*RUN, "--ssl-ca", URL, "--log-format", "json"],
        [*RUN, "--schema-registry", f"https://user:{SECRET}/a@127.0.0.1"],
        [*RUN, "--schema-registry", f"https://user:[{SECRET}]@127.0.0.1"],
        ["--sasl-password", SECRET, *RUN],
    ],
    ids=lambda arguments: " ".join(arguments[-4:]),
)
def test_command_errors_hold_no_credentials(arguments, capfd):
    try:
        exit_code = main(arguments)
    except SystemExit as error:
        exit_code = error.code
    message = capfd.readouterr().err
    assert exit_code == 2 and message and SECRET not in message
    assert "no response from the brokers" not in message


@pytest.mark.parametrize(
    "name", [name for name, option in LOADER.options_by_name.items() if option.secret]
)
def test_event_miner_rejects_secret_options(name):
    value = f"ssl_password={SECRET}" if name.endswith("_setting") else URL
    with pytest.raises(OptionError, match="there is no option") as caught:
        EventMiner(session="user", item="page", time="at", **{name: value})
    assert SECRET not in str(caught.value)
