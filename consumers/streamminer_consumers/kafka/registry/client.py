"""Schema lookups through confluent-kafka's registry client, with the stage's error classes."""

import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError
from httpx2 import TransportError

from streamminer.errors import OptionError
from streamminer_consumers.kafka.errors import BrokerError, RetriableError
from streamminer_consumers.kafka.settings import redact_values

_SCHEMA_NOT_FOUND, _SUBJECT_NOT_FOUND, _VERSION_NOT_FOUND = 40403, 40401, 40402
_TRANSIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_NUMERIC_SUFFIXES = ("timeout", "retries", ".ms", ".sec", ".capacity")
_PROTOBUF_FORMAT = "serialized"
"""A base64 `FileDescriptorProto`, instead of `.proto` source."""


class RegistryClient:
    """A client of the registry at `url`. `settings` are `NAME=VALUE` for confluent-kafka's client.

    Its methods raise `LookupError` only if the registry itself reports a schema as unknown. They
    raise `RetriableError` in an outage, and `BrokerError` for any other failure.
    """

    def __init__(self, url: str, settings: Iterable[str] = ()) -> None:
        parts, system_paths = urlsplit(url), ssl.get_default_verify_paths()
        credentials, _, host = parts.netloc.rpartition("@")
        self._url = f"{parts.scheme}://{host}{parts.path}"
        config: dict[str, Any] = {
            "url": self._url,
            "timeout": 10,
            "max.retries": 0,  # The stage retries, and stays responsive to signals meanwhile.
            "ssl.ca.location": system_paths.cafile or system_paths.capath,
        }
        if credentials:
            user, _, password = credentials.partition(":")
            config["basic.auth.user.info"] = f"{unquote(user)}:{unquote(password)}"
        overrides = dict(setting.split("=", 1) for setting in settings)
        try:
            for name, value in overrides.items():
                config[name] = float(value) if name.endswith(_NUMERIC_SUFFIXES) else value
            self._client: Any = SchemaRegistryClient(config)
        except (ValueError, TypeError, OSError) as error:
            cause = redact_values(str(error), overrides.values())
            raise OptionError(f"registry_setting is invalid: {cause}") from None

    def fetch_schema(self, schema_id: int | UUID) -> Schema:
        """Return the schema that has the numeric id or the GUID `schema_id`."""
        schema = self._request_schema(schema_id, None)
        if schema.schema_type != "PROTOBUF":
            return schema
        self._client.clear_caches()  # They do not distinguish formats.
        return self._request_schema(schema_id, _PROTOBUF_FORMAT)

    def fetch_references(self, schema: Schema) -> dict[str, str]:
        """Return the schemas that `schema` needs by name, each after those that it needs itself."""
        schema_format = _PROTOBUF_FORMAT if schema.schema_type == "PROTOBUF" else None
        references: dict[str, str] = {}
        for reference in schema.references or ():
            subject, version = str(reference.subject), int(reference.version or 0)
            with self._translate_errors(f"subject {subject}, version {version}"):
                target = self._client.get_version(subject, version, True, schema_format).schema
            references |= self.fetch_references(target)
            references[str(reference.name)] = str(target.schema_str)
        return references

    def _request_schema(self, schema_id: int | UUID, schema_format: str | None) -> Schema:
        with self._translate_errors(f"schema {schema_id}"):
            if isinstance(schema_id, UUID):
                schema: Schema = self._client.get_schema_by_guid(str(schema_id), schema_format)
            else:
                schema = self._client.get_schema(schema_id, fmt=schema_format)
            if not isinstance(schema.schema_str, str):
                raise TypeError("the response has no schema")
            return schema

    @contextmanager
    def _translate_errors(self, resource: str) -> Iterator[None]:
        registry = f"the schema registry at {self._url}"
        try:
            yield
        except SchemaRegistryError as error:
            if error.error_code in (_SCHEMA_NOT_FOUND, _SUBJECT_NOT_FOUND, _VERSION_NOT_FOUND):
                raise LookupError(f"the registry has no {resource}") from None
            status = error.http_status_code
            is_transient = status >= 500 or status in _TRANSIENT_STATUSES
            error_type = RetriableError if is_transient else BrokerError
            raise error_type(f"{registry} returned HTTP {status} for {resource}") from None
        except TransportError as error:
            raise RetriableError(f"no response from {registry} ({error})") from None
        except OAuthTokenError:
            raise RetriableError(f"cannot get an OAuth token for {registry}") from None
        except ValueError, KeyError, TypeError, AttributeError:
            raise BrokerError(f"{registry} returned an invalid response for {resource}") from None
