"""Parsers for the values of the Kafka options. Each raises `ValueError` with the constraint."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from streamminer.options import parse_text

_NAME_PATTERN = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_ADDRESS_PATTERN = re.compile(r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")


def parse_name(value: Any) -> str:
    """Return `value` if it is a valid topic or group name."""
    if not _NAME_PATTERN.fullmatch(parse_text(value)):
        raise ValueError("must be up to 249 letters, digits, dots, dashes and underscores")
    return parse_text(value)


def parse_required_name(value: Any) -> str:
    """Parse a name that may be empty. `validate_options` then reports it as missing."""
    return "" if value == "" else parse_name(value)


def parse_addresses(value: Any) -> str:
    """Return the comma-separated broker addresses in `value`, without spaces."""
    addresses = [address.strip() for address in parse_text(value).split(",")]
    for match in map(_ADDRESS_PATTERN.fullmatch, addresses):
        if not match or not 0 < int(match[1] or 1) < 2**16:
            raise ValueError("must be HOST:PORT, or a comma-separated list of them")
    return ",".join(addresses)


def parse_setting(value: Any) -> str:
    """Return `value` if it has the form `NAME=VALUE`."""
    if not re.match(r"[A-Za-z][A-Za-z0-9._]*=", parse_text(value)):
        raise ValueError("must be NAME=VALUE")
    return parse_text(value)


def parse_url(value: Any) -> str:
    """Return the HTTP URL `value` without a trailing slash. Errors never quote it."""
    if not re.fullmatch(r"https?://[!-~]+", parse_text(value)):
        raise ValueError("must start with http:// or https://")
    try:
        is_valid = urlsplit(parse_text(value)).netloc.count("@") == parse_text(value).count("@")
    except ValueError:  # Its message may quote the password.
        is_valid = False
    if not is_valid:
        raise ValueError("must be a valid URL, with / ? # [ and ] percent-encoded in its password")
    return parse_text(value).rstrip("/")


def parse_token_url(value: Any) -> str:
    """Return the HTTP URL `value` unchanged, if it has no credentials."""
    if "@" in parse_url(value):
        raise ValueError("must have no credentials: use sasl_username and sasl_password")
    return parse_text(value)


def parse_start(value: Any) -> str:
    """Return `earliest`, `latest`, or the time `value` in ISO 8601 with an offset."""
    if value in ("earliest", "latest"):
        return str(value)
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("must be earliest, latest or a time such as 2026-03-01T12:00Z") from None
    return time.replace(tzinfo=time.tzinfo or UTC).isoformat()
