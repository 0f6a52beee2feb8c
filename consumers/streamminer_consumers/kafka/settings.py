"""The translation of connection options into the settings of each Kafka client."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from streamminer.errors import OptionError, format_suggestion
from streamminer.options import parse_duration_us
from streamminer_consumers.kafka.tokens import create_token_provider
from streamminer_consumers.options.kafka import KafkaOptions

_KNOWN_NAMES = {
    *KafkaAdminClient.DEFAULT_CONFIG,
    *KafkaConsumer.DEFAULT_CONFIG,
    *KafkaProducer.DEFAULT_CONFIG,
}
_TEXT_PREFIXES = ("sasl_", "ssl_password", "ssl_ciphers", "client_id", "client_rack")
_CONNECTION_PREFIXES = ("security_", "ssl_", "sasl_", "proxy_", "socks5_")
_RESERVED_NAMES = {
    *("acks", "enable_idempotence", "transactional_id", "isolation_level", "group_id"),
    *("enable_auto_commit", "auto_offset_reset", "allow_auto_create_topics"),
    *("group_instance_id", "enable_partition_eof", "bootstrap_servers"),
}
_CONFLUENT_UNDERSCORE_NAMES = ("log_level", "enabled_events")
"""All other settings of librdkafka that take a text value have dots between their words."""
_CONFLUENT_NAMES = {
    "bootstrap_servers": "bootstrap.servers",
    "client_id": "client.id",
    "security_protocol": "security.protocol",
    "ssl_cafile": "ssl.ca.location",
    "ssl_certfile": "ssl.certificate.location",
    "ssl_keyfile": "ssl.key.location",
    "sasl_mechanism": "sasl.mechanism",
    "sasl_plain_username": "sasl.username",
    "sasl_plain_password": "sasl.password",
}


class ClientSettings:
    """The settings of both clients. They contain secrets, and must never be logged."""

    def __init__(self, options: KafkaOptions) -> None:
        self.brokers = ",".join(options.brokers)
        self.client = options.kafka_client
        self.connect_timeout_s = parse_duration_us(options.connect_timeout) / 1e6
        password = options.sasl_password
        if options.sasl_password_file:
            password = Path(options.sasl_password_file).read_text("utf-8", "replace").rstrip("\r\n")
        self._token_provider = create_token_provider(options, password)
        self._common = _build_connection_settings(options) | {"bootstrap_servers": self.brokers}
        if self._token_provider:
            self._common["sasl_mechanism"] = "OAUTHBEARER"  # MSK accepts IAM signatures as tokens.
        elif options.sasl_username:
            self._common |= {
                "sasl_plain_username": options.sasl_username,
                "sasl_plain_password": password,
            }
        self._confluent_overrides = {
            name if name in _CONFLUENT_UNDERSCORE_NAMES else name.replace("_", "."): value
            for name, value in _split_settings(options.confluent_setting)
        }
        self._python_overrides = {
            name: _parse_setting_value(name, value)
            for name, value in _split_settings(options.kafka_setting)
        }

    @property
    def supports_confluent(self) -> bool:
        """False if a TLS, SASL or proxy setting was given only to kafka-python."""
        return bool(self._confluent_overrides) or not any(
            n.startswith(_CONNECTION_PREFIXES) for n in self._python_overrides
        )

    def create_client(self, client_class: Any, **defaults: Any) -> Any:
        """Create a kafka-python `client_class`. The user's settings override `defaults`."""
        settings: dict[str, Any] = {
            "metrics_enabled": False,
            "allow_auto_create_topics": False,
            "reconnect_backoff_max_ms": 1_000,
            "bootstrap_timeout_ms": 5_000,
        }
        if self._token_provider:
            self._token_provider.get_token()  # The client would report a failure as a timeout.
            settings["sasl_oauth_token_provider"] = self._token_provider
        settings |= self._common | defaults | self._python_overrides
        settings["bootstrap_servers"] = self.brokers.split(",")
        try:
            return client_class(
                **{n: v for n, v in settings.items() if n in client_class.DEFAULT_CONFIG}
            )
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise OptionError(
                f"kafka_setting is invalid: {self.redact_values(str(error))}"
            ) from None

    def redact_values(self, message: str) -> str:
        """Remove the values of the user's client settings from the error `message`."""
        return redact_values(message, (self._python_overrides | self._confluent_overrides).values())

    def create_consumer(self) -> Any:
        """Create a `read_committed` consumer that neither commits nor resets its offsets."""
        return self.create_client(
            KafkaConsumer,
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="none",
            fetch_max_wait_ms=100,
            max_partition_fetch_bytes=4 * 2**20,
        )

    def build_confluent_config(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """Return a confluent-kafka configuration. The user's settings override `defaults`."""
        common = {_CONFLUENT_NAMES[name]: value for name, value in self._common.items()}
        if self._token_provider:
            self._token_provider.get_token()
            common["oauth_cb"] = self._token_provider.get_confluent_token
        return common | defaults | self._confluent_overrides


def redact_values(message: str, values: Iterable[object]) -> str:
    """Replace each word of `values` that the error `message` quotes."""
    words = {word for value in values if value for word in re.findall(r"[^\s=]{4,}", str(value))}
    for word in sorted(words, key=len, reverse=True):
        message = message.replace(word, "***")
    return message


def _build_connection_settings(options: KafkaOptions) -> dict[str, Any]:
    files = {
        "ssl_cafile": options.ssl_ca,
        "ssl_certfile": options.ssl_cert,
        "ssl_keyfile": options.ssl_key,
    }
    for path in filter(None, files.values()):
        Path(path).open("rb").close()  # The clients would only report a timeout.
    settings = files | {
        "client_id": "streamminer",
        "security_protocol": options.protocol,
        "sasl_mechanism": options.sasl_mechanism if "SASL" in options.protocol else None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _split_settings(settings: Iterable[str]) -> Iterable[tuple[str, str]]:
    for setting in settings:
        name, _, value = setting.partition("=")
        name = name.replace(".", "_")
        if name in _RESERVED_NAMES:
            raise OptionError(f"the client setting {name} is reserved by streamminer")
        yield name, value


def _parse_setting_value(name: str, value: str) -> Any:
    if name not in _KNOWN_NAMES:
        raise OptionError(
            f"kafka-python has no setting {name!r}.{format_suggestion(name, _KNOWN_NAMES)}"
        )
    if name.startswith(_TEXT_PREFIXES) or name == "api_version":
        return value
    try:
        return json.loads(value.lower())
    except ValueError:
        return value
