"""Finding the visitor's address in the text of a log line."""

import re
from functools import lru_cache

PRIVATE_ADDRESS = (
    r"^((::ffff:)?(10|127|192\.168|169\.254|172\.(1[6-9]|2[0-9]|3[01])"
    r"|100\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7]))\.[0-9]"
    r"|::1$|f[cde][0-9a-f]{2}:|unix:|localhost$)"
)
"""A peer on the server's own network, which may be a proxy."""

_ADDRESS = re.compile(
    r"[0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}",
    re.IGNORECASE,
)
_PRIVATE_ADDRESS = re.compile(PRIVATE_ADDRESS)
_WORD = re.compile(r'[^\s",=+]+')
_LIST_TAIL = re.compile(r", ?[^ ,]+")
_MAX_CHARS = 300
"""A longer text is truncated, which bounds the matching time."""


def parse_peer(prefix: str) -> str | None:
    """Return the client in `prefix`, the text before the identity and user of a log line.

    That is its last word without a port, or the first word if only that is an address. Of a
    comma-separated list of addresses, only the first counts.

    >>> parse_peer("shop.example:443 192.0.2.1:5000")
    '192.0.2.1'
    """
    words = (_LIST_TAIL.sub("", prefix) if "," in prefix else prefix).split() or ["-"]
    first, last = words[0][:_MAX_CHARS], _strip_port(words[-1])[:_MAX_CHARS]
    if len(words) > 1 and _ADDRESS.fullmatch(first) and not _ADDRESS.fullmatch(last):
        return first
    return None if last == "-" else last


def parse_forwarded_header(header: str) -> str | None:
    """Return the first public address in `header`, or else the first private one.

    A private address with a port is an upstream server, not a client.
    """
    words = _WORD.findall(header[:_MAX_CHARS].replace("%20", " "))
    public = next(filter(_is_public, map(_strip_port, words)), None)
    return public or next(filter(_ADDRESS.fullmatch, words), None)


def find_public_address(text: str) -> str | None:
    """Return the first word of `text` that is a public address without a port."""
    return next(filter(_is_public, _WORD.findall(text[:_MAX_CHARS])), None)


@lru_cache(maxsize=2**14)
def _is_public(word: str) -> bool:
    return bool(_ADDRESS.fullmatch(word)) and not _PRIVATE_ADDRESS.match(word)


def _strip_port(address: str) -> str:
    host, _, port = address.rpartition(":")
    has_port = port.isdecimal() and host and (":" not in host or host.endswith("]"))
    return (host if has_port else address).strip("[]")
