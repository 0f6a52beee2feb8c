"""Parsing nginx `log_format` strings, Apache `LogFormat` strings and W3C `#Fields:` directives."""

import re
import shlex
from enum import IntEnum
from typing import NamedTuple

from streamminer.errors import OptionError

FIELDS_DIRECTIVE = "#Fields:"


class Syntax(IntEnum):
    """What the value of a variable may contain."""

    WORD = 0
    """No quote, and no whitespace except after a comma and the variable's `space_count` spaces."""
    TEXT = 1
    """Anything but an unescaped quote."""
    CELL = 2
    """Anything. If it starts with a quote, it extends at least to the next one."""
    SIZE = 3
    """Digits or a dash."""
    STATUS = 4
    """Three digits or a dash."""


class Tail(IntEnum):
    """What may follow the end of the format, after whitespace."""

    NOTHING = 0
    UNQUOTED = 1
    ANYTHING = 2


class Variable(NamedTuple):
    """A value in a log line, named as in nginx or in the W3C directive."""

    name: str
    syntax: Syntax
    space_count: int = 0


class LogFormat(NamedTuple):
    """A line is `literals[0]`, `variables[0]`, `literals[1]` and so on, and ends with a literal."""

    literals: list[str]
    variables: list[Variable]
    tail: Tail


_VARIABLE = re.compile(
    r"\$\{(?P<braced>\w+)\}|\$(?P<nginx>\w+)"
    r"|%[<>!,0-9]*(?:\{(?P<argument>[^}]*)\})?(?P<apache>[A-Za-z])"
)
_APACHE_NAMES = {
    "a": "remote_addr",
    "h": "remote_addr",
    "l": "remote_ident",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "H": "server_protocol",
    "s": "status",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
    "v": "server_name",
    "V": "http_host",
    "p": "server_port",
    "T": "request_time",
    "D": "request_time_us",
}
_APACHE_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_"}
_SYNTAX_BY_NAME = {
    "status": Syntax.STATUS,
    "sc-status": Syntax.STATUS,
    "body_bytes_sent": Syntax.SIZE,
    "client_prefix": Syntax.TEXT,
    "remote_user": Syntax.TEXT,
}
_SPACE_COUNTS = {"time_local": 1, "request": 2}
_REWRITES = {
    # `host` is the field that names the visitor.
    r"\$host\b|\$\{host\}": "${virtual_host}",
    r"(?<!%)%t": "[${time_local}]",
    # These pairs have no unambiguous boundary, so each is read as one value.
    r"(\$remote_addr|%[ah]):(\$remote_port|%\{remote\}p)": "${remote_socket}",
    r"(\$uri|\$document_uri|%U)(\$is_args|\$args|\$query_string|%q)+": "${request_uri}",
    r"(\$\{virtual_host\}|\$http_host|\$server_name|%[vV])\$\{?(request_)?uri\b\}?": "${host_uri}",
}


def parse_log_format(text: str, tail: Tail = Tail.ANYTHING) -> LogFormat:
    """Parse the format `text`, which may be the server's whole configuration directive.

    >>> [variable.name for variable in parse_log_format('%h %t "%r" %{Referer}i').variables]
    ['remote_addr', 'time_local', 'request', 'http_referer']
    """
    if text.startswith(FIELDS_DIRECTIVE):
        return _parse_fields_directive(text)
    pattern = _strip_directive(text).replace('\\"', '"').replace("\\t", "\t")
    for old, new in _REWRITES.items():
        pattern = re.sub(old, new, pattern)
    matches = list(_VARIABLE.finditer(pattern))
    literals = [part.replace("%%", "%") for part in _VARIABLE.sub("\0", pattern).split("\0")]
    if not matches or not all(literals[1:-1]):
        raise OptionError(
            "access_log_format must be an nginx log_format or Apache LogFormat string, "
            f"with text between any two variables, got {text!r:.200}"
        )
    variables = []
    for match, terminator in zip(matches, literals[1:], strict=True):
        name = match["braced"] or match["nginx"] or _get_apache_name(match)
        is_text = terminator[:1] != " " if terminator else name == "http_user_agent"
        syntax = _SYNTAX_BY_NAME.get(name, Syntax.TEXT if is_text else Syntax.WORD)
        space_count = _SPACE_COUNTS.get(name, (match["argument"] or "").count(" "))
        variables.append(Variable(name, syntax, space_count))
    return LogFormat(literals, variables, tail)


def _strip_directive(text: str) -> str:
    """Return the format in a `log_format NAME '...';` or `LogFormat "..." NAME` directive."""
    if not re.match(r"\s*(log_format|LogFormat)\s", text):
        return text
    try:
        keyword, *words = shlex.split(text.strip().removesuffix(";"))
    except ValueError:
        raise OptionError(f"access_log_format has an unclosed quote: {text!r:.200}") from None
    if keyword == "LogFormat":
        return "".join(words[:1])
    return "".join(word for word in words[1:] if not word.startswith("escape="))


def _get_apache_name(match: re.Match[str]) -> str:
    """Return the nginx name of the Apache variable in `match`."""
    letter, argument = match["apache"], (match["argument"] or "").lower().replace("-", "_")
    if letter == "t":
        return "time_fraction" if argument.endswith("_frac") else "time_custom"
    if letter in _APACHE_PREFIXES:
        return _APACHE_PREFIXES[letter] + argument
    return _APACHE_NAMES.get(letter, argument or letter)


def _parse_fields_directive(text: str) -> LogFormat:
    """Parse a W3C directive. A space in the result's literals also matches a tab."""
    names = text.removeprefix(FIELDS_DIRECTIVE).split() or ["-"]
    variables = [Variable(name, _SYNTAX_BY_NAME.get(name, Syntax.CELL)) for name in names]
    return LogFormat(["", *[" "] * (len(names) - 1), ""], variables, Tail.NOTHING)


_REQUEST = '[$time_local] "$request" $status $body_bytes_sent'
_LOAD_BALANCER = (
    "$time_iso8601 $elb $remote_socket $upstream_addr $request_time $upstream_response_time "
    '$response_time $status $upstream_status $request_length $body_bytes_sent "$request" '
    '"$http_user_agent"'
)
# `client_prefix` is the address and whatever precedes it: a virtual host, or a syslog header.
_CLIENTS = ("$client_prefix - -", "$client_prefix - $remote_user", "$remote_addr $ident $user")

BUILTIN_FORMATS = [
    *(
        parse_log_format(f"{client} {_REQUEST}{headers}", tail)
        for client in _CLIENTS
        for headers, tail in (
            (' "$http_referer" "$http_user_agent"', Tail.ANYTHING),
            ("", Tail.UNQUOTED),  # A quote means that a combined line was truncated.
        )
    ),
    parse_log_format(f"$scheme {_LOAD_BALANCER}"),
    parse_log_format(_LOAD_BALANCER),
]
"""The combined and common formats, and those of AWS's application and classic load balancers."""
