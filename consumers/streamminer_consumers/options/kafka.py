"""Options for the Kafka commands."""

import zlib
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from streamminer.errors import OptionError
from streamminer.options import (
    SECOND_US,
    OptionGroup,
    Repeated,
    declare_option,
    make_choice_parser,
    make_duration_parser,
    make_integer_parser,
    parse_boolean,
    parse_duration_us,
    parse_text,
)
from streamminer_consumers.options.kafka_parsers import (
    parse_addresses,
    parse_name,
    parse_required_name,
    parse_setting,
    parse_start,
    parse_token_url,
    parse_url,
)


@dataclass(kw_only=True, eq=False)
class KafkaOptions(OptionGroup):
    """The topic to read or write, and how to reach it."""

    title = "Kafka"

    brokers: Repeated[str] = declare_option(
        (),
        parse_addresses,
        "the bootstrap servers, comma-separated",
        "HOST:PORT",
        repeated=True,
    )
    topic: str = declare_option("", parse_required_name, "the topic", "TOPIC")
    connect_timeout: str | timedelta = declare_option(
        "20s",
        make_duration_parser(),
        "exit if no broker responds within this time after the start",
        "TIME",
    )
    security_protocol: str | None = declare_option(
        None,
        make_choice_parser("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
        "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL "
        "(default: SASL_SSL with a user name, SSL with a certificate, otherwise PLAINTEXT)",
        "NAME",
    )
    ssl_ca: str | None = declare_option(
        None, parse_text, "the certificates to trust, as PEM (default: the system's)", "FILE"
    )
    ssl_cert: str | None = declare_option(
        None, parse_text, "this client's certificate, as PEM", "FILE"
    )
    ssl_key: str | None = declare_option(
        None, parse_text, "the key of that certificate, as PEM", "FILE"
    )
    sasl_mechanism: str = declare_option(
        "PLAIN",
        make_choice_parser(
            "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"
        ),
        "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, GSSAPI, OAUTHBEARER or AWS_MSK_IAM",
        "NAME",
    )
    sasl_username: str | None = declare_option(
        None, parse_text, "the SASL user, or the OAuth client id", "NAME"
    )
    sasl_password: str | None = declare_option(
        None,
        parse_text,
        "the password, or the OAuth client secret; give it in the environment",
        "SECRET",
        secret=True,
    )
    sasl_password_file: str | None = declare_option(
        None, parse_text, "a file that holds the password", "FILE"
    )
    oauth_token_url: str | None = declare_option(
        None, parse_token_url, "the OIDC token endpoint, for OAUTHBEARER", "URL"
    )
    oauth_scope: str | None = declare_option(None, parse_text, "the scope of the token", "TEXT")
    oauth_audience: str | None = declare_option(
        None, parse_text, "the audience of the token, for providers that need one", "TEXT"
    )
    oauth_extension: Repeated[str] = declare_option(
        (), parse_setting, "a SASL extension, such as logicalCluster", "NAME=VALUE", repeated=True
    )
    aws_region: str | None = declare_option(
        None,
        parse_text,
        "the region for AWS_MSK_IAM (default: from the brokers' host names, or AWS_REGION)",
        "NAME",
    )
    kafka_client: str = declare_option(
        "auto",
        make_choice_parser("auto", "kafka-python", "confluent-kafka"),
        "the client for the input records: kafka-python, confluent-kafka, "
        "or auto for confluent-kafka if it is installed",
        "NAME",
    )
    kafka_setting: Repeated[str] = declare_option(
        (), parse_setting, "any setting of kafka-python", "NAME=VALUE", repeated=True, secret=True
    )
    confluent_setting: Repeated[str] = declare_option(
        (),
        parse_setting,
        "any setting of confluent-kafka",
        "NAME=VALUE",
        repeated=True,
        secret=True,
    )

    def validate_options(self) -> None:
        if not self.brokers or not self.topic:
            raise OptionError("brokers and topic are required: --brokers HOST:PORT --topic TOPIC")
        if self.sasl_password and self.sasl_password_file:
            raise OptionError("sasl_password and sasl_password_file are mutually exclusive")
        password = self.sasl_password or self.sasl_password_file
        needs_user = password or (
            "SASL" in self.protocol and self.sasl_mechanism not in ("GSSAPI", "AWS_MSK_IAM")
        )
        if (needs_user or self.sasl_username) and not (self.sasl_username and password):
            raise OptionError("SASL needs sasl_username, and sasl_password or sasl_password_file")
        if self.sasl_username and "SASL" not in self.protocol:
            raise OptionError(f"sasl_username needs a SASL security_protocol, got {self.protocol}")
        if (self.ssl_ca or self.ssl_cert) and "SSL" not in self.protocol:
            raise OptionError(f"a certificate needs an SSL security_protocol, got {self.protocol}")
        if self.ssl_key and not self.ssl_cert:
            raise OptionError("ssl_key needs ssl_cert")
        self._validate_token_options()

    def _validate_token_options(self) -> None:
        mechanism, url = self.sasl_mechanism, self.oauth_token_url
        if mechanism in ("OAUTHBEARER", "AWS_MSK_IAM") and "SASL" not in self.protocol:
            raise OptionError(f"{mechanism} needs a SASL security_protocol, got {self.protocol}")
        if mechanism == "AWS_MSK_IAM" and self.sasl_username:
            raise OptionError("AWS_MSK_IAM uses the AWS credential chain, not sasl_username")
        if mechanism == "OAUTHBEARER" and not url:
            raise OptionError("sasl_mechanism OAUTHBEARER needs oauth_token_url")
        if url and mechanism != "OAUTHBEARER":
            raise OptionError(f"oauth_token_url needs sasl_mechanism OAUTHBEARER, got {mechanism}")
        if url and url.startswith("http:") and self.protocol != "SASL_PLAINTEXT":
            raise OptionError(f"oauth_token_url must use https with {self.protocol}, got {url}")

    @property
    def protocol(self) -> str:
        """The security protocol. A password is sent without TLS only on explicit request."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_username or self.sasl_mechanism != "PLAIN":
            return "SASL_SSL"
        return "SSL" if self.ssl_ca or self.ssl_cert else "PLAINTEXT"


class StageNames(NamedTuple):
    """A stage's consumer group and topics."""

    group: str
    input: str
    output: str
    state: str
    dead_letters: str
    alerts: str | None
    rules: str | None = None


@dataclass(kw_only=True, eq=False)
class StageOptions(OptionGroup):
    """Where a stage publishes, where it starts, and how it reports."""

    title = "the stage"

    output_topic: str = declare_option(
        "", parse_required_name, "the topic for the snapshots", "TOPIC"
    )
    alert_topic: str | None = declare_option(
        None, parse_name, "raise alerts, on this topic", "TOPIC"
    )
    rules_topic: str | None = declare_option(
        None, parse_name, "also publish one message per rule, on this compacted topic", "TOPIC"
    )
    dead_letter_topic: str | None = declare_option(
        None,
        parse_name,
        "the topic for rejected records (default: OUTPUT_TOPIC-dead-letters)",
        "TOPIC",
    )
    dead_letter_values: bool = declare_option(
        False,
        parse_boolean,
        "copy each rejected record, with any personal data in it, into its dead letter",
    )
    state_topic: str | None = declare_option(
        None,
        parse_name,
        "the compacted topic for the state (default: CONSUMER_GROUP-state)",
        "TOPIC",
    )
    consumer_group: str | None = declare_option(
        None,
        parse_name,
        "instances with one group are one stage (default: derived from topic and output_topic)",
        "NAME",
    )
    start: str = declare_option(
        "earliest",
        parse_start,
        "where a stage with no state starts: earliest, latest or a time",
        "WHEN",
    )
    initial_state: str | None = declare_option(
        None,
        parse_text,
        "a stage with no state starts from this --state-dir of a replay, and skips the events "
        "that it contains",
        "DIRECTORY",
    )
    until_end: bool = declare_option(
        False, parse_boolean, "stop at the topic's end, with a final snapshot"
    )
    reset: bool = declare_option(
        False, parse_boolean, "delete the stored state first, and start again"
    )
    skip_lost: bool = declare_option(
        False,
        parse_boolean,
        "continue with a warning if unread records were deleted, instead of stopping",
    )
    commit_interval: str | timedelta = declare_option(
        "1s",
        make_duration_parser(zero=True),
        "time between commits while catching up, or while there is nothing to publish",
        "TIME",
    )
    takeover_after: str | timedelta = declare_option(
        "8s",
        make_duration_parser(),
        "a standby takes over once the leader has been silent this long",
        "TIME",
    )
    schema_registry: str | None = declare_option(
        None,
        parse_url,
        "the Schema Registry for Avro, JSON Schema and Protobuf; it may contain USER:PASSWORD@",
        "URL",
        secret=True,
    )
    registry_setting: Repeated[str] = declare_option(
        (),
        parse_setting,
        "any setting of confluent-kafka's registry client, such as ssl.ca.location",
        "NAME=VALUE",
        repeated=True,
        secret=True,
    )
    metrics_port: int | None = declare_option(
        None,
        make_integer_parser(0, 65_535),
        "serve /metrics, /healthz and /readyz on this port",
        "PORT",
    )
    metrics_host: str = declare_option(
        "127.0.0.1", parse_text, "the address to serve them on", "HOST"
    )
    log_format: str = declare_option(
        "plain", make_choice_parser("plain", "json"), "plain or json", "FORMAT"
    )

    def validate_options(self) -> None:
        if not self.output_topic:
            raise OptionError("output_topic is required: --output-topic TOPIC")
        if parse_duration_us(self.takeover_after) < SECOND_US:
            raise OptionError(f"takeover_after must be at least 1s, got {self.takeover_after}")

    def resolve_names(self, topic: str) -> StageNames:
        """Return the names for the input `topic`, with the defaults filled in."""
        output = self.output_topic
        digest = zlib.crc32(f"{topic} {output}".encode())
        group = self.consumer_group or f"streamminer-{topic[:100]}-{output[:100]}-{digest:08x}"
        state = self.state_topic or f"{group}-state"
        dead_letters = self.dead_letter_topic or f"{output}-dead-letters"
        names = StageNames(
            group, topic, output, state, dead_letters, self.alert_topic, self.rules_topic
        )
        if duplicates := [name for name in names[1:] if name and names[1:].count(name) > 1]:
            raise OptionError(f"the stage's topics must be distinct, got {duplicates[0]} twice")
        return names


@dataclass(kw_only=True, eq=False)
class TopicOptions(OptionGroup):
    """How missing topics are created."""

    title = "new topics"

    replication_factor: int | None = declare_option(
        None,
        make_integer_parser(1, 32_767),
        "the replica count of created topics (default: 3, or the broker count if lower)",
        "N",
    )


@dataclass(kw_only=True, eq=False)
class FeedOptions(OptionGroup):
    """How `feed` partitions a log."""

    title = "feeding"

    partitions: int = declare_option(
        1,
        make_integer_parser(1, 100_000),
        "distribute the records over this many partitions, which a new topic also gets",
        "N",
    )


@dataclass(kw_only=True, eq=False)
class TailOptions(OptionGroup):
    """Which of a topic's snapshots to show."""

    title = "reading"

    follow: bool = declare_option(
        False, parse_boolean, "continue to show new snapshots as they are published"
    )
    from_start: bool = declare_option(
        False, parse_boolean, "show every snapshot, not only the latest"
    )


RUN = (KafkaOptions, StageOptions, TopicOptions)
FEED = (KafkaOptions, FeedOptions, TopicOptions)
TAIL = (KafkaOptions, TailOptions)
GROUPS: tuple[type[OptionGroup], ...] = (*RUN, FeedOptions, TailOptions)
