"""The classification of client errors into retriable and fatal ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from streamminer.errors import StreamminerError

RESET_HINT = "To discard the state and start again, run once with --reset."


class BrokerError(StreamminerError):
    """A request to the brokers or to the schema registry failed."""


class RetriableError(BrokerError):
    """A transient failure. The stage resumes from its last commit."""


class FencedError(RetriableError):
    """This instance has lost its lease or its transactional id."""


class OffsetOutOfRangeError(RetriableError):
    """A partition does not have the requested offset."""


_FATAL_CAUSES = {
    errors.AuthorizationError: "the user lacks a permission",
    errors.SaslAuthenticationFailedError: "the brokers refused the SASL credentials",
    errors.UnsupportedSaslMechanismError: "sasl_mechanism is not enabled on the brokers",
    errors.MessageSizeTooLargeError: "a message is larger than the topic's max.message.bytes",
    errors.RecordListTooLargeError: "a message is larger than the topic's segment.bytes",
    errors.InvalidTransactionTimeoutError: "lower it with --kafka-setting transaction_timeout_ms=N",
    errors.UnsupportedCodecError: "the topic's compression codec is unsupported",
    errors.UnsupportedVersionError: "the broker version is unsupported",
    errors.KafkaConfigurationError: "kafka_setting is invalid",
    errors.InvalidTopicError: "a topic name is invalid",
    errors.InvalidReplicationFactorError: "replication_factor must not exceed the broker count",
    errors.InvalidConfigurationError: "a topic cannot be created",
    errors.PolicyViolationError: "a topic cannot be created",
    errors.InvalidRequestError: "the brokers do not support a request",
    errors.InvalidRecordError: "the broker rejected a message",
}


def translate_error(error: Exception) -> BrokerError:
    """Return the `BrokerError` for kafka-python's `error`."""
    if isinstance(error, errors.ProducerFencedError | errors.InvalidProducerEpochError):
        return FencedError("another instance has taken over, or a transaction timed out")
    if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
        return OffsetOutOfRangeError(str(error))
    for error_type, cause in _FATAL_CAUSES.items():
        if isinstance(error, error_type):
            return BrokerError(f"{cause} ({error})")
    return RetriableError(str(error))


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert kafka-python's errors in the block to `BrokerError`."""
    try:
        yield
    except errors.KafkaError as error:
        raise translate_error(error) from error
