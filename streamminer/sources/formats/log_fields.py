"""Deriving the standard fields of an access log from the variables of its format."""

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from string import ascii_letters, digits

import polars as pl

from streamminer.sources.formats.addresses import (
    PRIVATE_ADDRESS,
    find_public_address,
    parse_forwarded_header,
    parse_peer,
)
from streamminer.sources.formats.field_columns import coalesce_columns
from streamminer.sources.formats.log_scanner import TAIL, ScannedLines

_SOURCES = {
    "host": "client_prefix|remote_addr|remote_socket|realip_remote_addr|c-ip",
    "time": "time_local|time_iso8601|time_custom|msec|date",
    "method": "request|request_method|cs-method",
    "path": "request|request_uri|host_uri|uri|document_uri|cs-uri-stem|cs-uri",
    "status": "status|sc-status",
    "referer": r"http_referer|cs\(referr?er\)",
    "agent": r"http_user_agent|cs\(user-agent\)",
    "forwarded_for": r".*(forwarded[-_]for|real[-_]ip|connecting[-_]ip|client[-_]ip|originalip)\)?",
}
"""The variables that each standard field comes from, as a pattern of their names."""

_FRAGMENT_OR_PROTOCOL = re.compile(r"#.*| HTTP/[^ ]*$")
_ORIGIN = re.compile(r"^(https?|wss?)://[^/]*/?")
_SESSION_ID = re.compile(
    r";(jsessionid|phpsessid|sessionid|sid)=[^/;]*|/\(([asf]\([a-z0-9_-]+\))+\)", re.IGNORECASE
)
"""Servlet containers put it in a path parameter, and ASP.NET in a path segment."""

_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_UNRESERVED = frozenset(ascii_letters + digits + "-._~")
_BARE_HOST = r"^([0-9A-Za-z][-.0-9A-Za-z]*|[0-9a-f]*:[0-9a-f]*:[.:0-9a-f]*)$"
_IPV4_ADDRESS = r"^[0-9]{1,3}(\.[0-9]{1,3}){3}$"
_POSSIBLE_ADDRESS = r"[0-9]\.[0-9]+\.[0-9]+\.[0-9]|[0-9a-f]:[0-9a-f]*:"


def list_log_fields(variables: Iterable[str]) -> list[str]:
    """Return the names of the fields of a log with `variables`, the standard ones first."""
    names = tuple(variables)
    standard = [name for name in _SOURCES if _find_sources(name, names) or name == "agent"]
    if _find_sources("forwarded_for", names) or "client_prefix" in names:
        standard += ["host", "forwarded_for"]
    raw = (name for name in names if name not in _SOURCES and name not in (TAIL, "client_prefix"))
    return list(dict.fromkeys([*standard, *raw]))


@cache
def _find_sources(field: str, variables: tuple[str, ...]) -> list[str]:
    return [name for name in variables if re.fullmatch(_SOURCES[field], name, re.IGNORECASE)]


class LogFields:
    """The fields of some scanned `lines`. Each variable is extracted at most once."""

    def __init__(self, lines: ScannedLines) -> None:
        self._lines = lines
        self._variables: dict[str, pl.Series] = {}

    def get_field(self, name: str) -> pl.Series:
        """Return the column of `name`, one of the results of `list_log_fields`."""
        match name:
            case "host":
                return self._get_visitors()
            case "agent":
                return self._get_standard_field(name).fill_null("-")
            case "path":
                return _normalize_paths(self._get_standard_field(name))
            case "forwarded_for":
                return self._get_forwarded_header()
        return self._get_standard_field(name) if name in _SOURCES else self._get_variable(name)

    def _get_variable(self, name: str) -> pl.Series:
        if name not in self._variables:
            column = self._lines.get_column(name)
            is_cell = "-" in name or name in ("date", "time")  # Only W3C cells keep their quotes.
            self._variables[name] = column.str.strip_chars('"') if is_cell else column
        return self._variables[name]

    def _get_standard_field(self, field: str) -> pl.Series:
        """Return the first value that a source of `field` has in each line."""
        columns = [
            self._convert_variable(name, field)
            for name in _find_sources(field, tuple(self._lines.names))
            if self._lines.has_values(name)
        ]
        if len(columns) == 1:
            return columns[0]
        return coalesce_columns(
            columns or [pl.Series(dtype=pl.String).clear(len(self._lines.ends))]
        )

    def _convert_variable(self, name: str, field: str) -> pl.Series:
        column = self._get_variable(name)
        match name.lower():
            case "request":
                return self._request_parts.to_series(0 if field == "method" else 1)
            case "host_uri":
                return column.str.replace("^[^/]*", "")
            case "remote_socket":
                return column.str.replace(":[0-9]+$", "")
            case "date" if "time" in self._lines.names:
                return column + " " + self._get_variable("time")
            case "cs(user-agent)":
                return column.str.replace_many(["+", "%20", "%2520"], [" "])
        return column

    @cached_property
    def _request_parts(self) -> pl.DataFrame:
        return self._get_variable("request").str.splitn(" ", 2).struct.unnest()

    def _get_forwarded_header(self) -> pl.Series:
        """Return the header's value. nginx's default format has it right after the user agent."""
        if "client_prefix" not in self._lines.names:
            return self._get_standard_field("forwarded_for")
        return self._get_variable(TAIL).str.splitn('"', 3).struct.unnest().to_series(1)

    def _get_visitors(self) -> pl.Series:
        """Return the peer's address, or the forwarded one if the peer is private or unknown."""
        prefixes = self._get_standard_field("host")
        peers = _update_rows(prefixes, ~prefixes.str.contains(_BARE_HOST), parse_peer)
        if not len(rows := peers.str.contains(PRIVATE_ADDRESS).fill_null(True).arg_true()):
            return peers
        headers = self._get_forwarded_header().gather(rows)
        visitors = _update_rows(
            headers, ~headers.str.contains(_IPV4_ADDRESS), parse_forwarded_header
        )
        if visitors.has_nulls():
            fallbacks = [peers.gather(rows)]
            if (
                "client_prefix" in self._lines.names
            ):  # Other formats log it beside the peer, or last.
                for column in (self._get_variable(TAIL).gather(rows), prefixes.gather(rows)):
                    column = column.set(~column.str.contains(_POSSIBLE_ADDRESS), None)
                    fallbacks.insert(0, _map_values(column, find_public_address))
            visitors = coalesce_columns([visitors, *fallbacks])
        return visitors if len(rows) == len(peers) else peers.clone().scatter(rows, visitors)


def _map_values(column: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    """Apply `convert` once to each distinct value of `column`."""
    if not len(distinct := column.drop_nulls().unique()):
        return column
    converted = pl.Series(list(map(convert, distinct.to_list())), dtype=pl.String)
    return column.replace_strict(distinct, converted, default=None)


def _update_rows(
    column: pl.Series, mask: pl.Series, convert: Callable[[str], str | None]
) -> pl.Series:
    """Apply `convert` to only those values of `column` that `mask` selects."""
    if not len(rows := mask.arg_true()):
        return column
    if len(rows) == len(column):
        return _map_values(column, convert)
    return column.clone().scatter(rows, _map_values(column.gather(rows), convert))


def _normalize_paths(targets: pl.Series) -> pl.Series:
    """Remove the protocol and the query of `targets`, and normalize the remaining paths."""
    targets = targets.str.strip_suffix(" HTTP/1.1").str.strip_suffix(" HTTP/2.0")
    paths = targets.str.splitn("?", 2).struct.unnest().to_series(0)
    return _update_rows(paths, paths.str.contains(r"^[^/]|[%;(# ]"), _normalize_path)


def _normalize_path(path: str) -> str:
    """Remove the origin and any session ID from `path`, and normalize its escapes by RFC 3986."""
    path = _FRAGMENT_OR_PROTOCOL.sub("", path)
    return _ESCAPE.sub(_normalize_escape, _SESSION_ID.sub("", _ORIGIN.sub("/", path)))


def _normalize_escape(match: re.Match[str]) -> str:
    character = chr(int(match[0][1:], 16))
    return character if character in _UNRESERVED else match[0].upper()
