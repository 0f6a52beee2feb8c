"""Options for the live page and the report."""

from dataclasses import dataclass
from typing import Any

from streamminer.options import OptionGroup, Repeated, declare_option, is_address, parse_text

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8765


def _parse_address(value: Any) -> str | None:
    """Return `value` as `HOST:PORT`, or None for off. The host defaults to the loopback.

    >>> _parse_address(True), _parse_address(":80"), _parse_address("[::1]:0")
    ('127.0.0.1:8765', '127.0.0.1:80', '[::1]:0')
    """
    text = str(value).strip().lower()
    if text in ("false", "no", "off"):
        return None
    host, _, port = (str(_DEFAULT_PORT) if text in ("true", "yes", "on", "1") else text).rpartition(
        ":"
    )
    if not is_address(f"{host or _DEFAULT_HOST}:{port}"):
        raise ValueError("must be PORT or HOST:PORT (put a bare --serve after the files)")
    return f"{host or _DEFAULT_HOST}:{int(port)}"


def _parse_report_path(value: Any) -> str:
    """Require an HTML suffix, so that `--report` without a value cannot overwrite an input."""
    if not parse_text(value).lower().endswith((".html", ".htm")):
        raise ValueError("must be a file name that ends in .html")
    return str(value)


@dataclass(kw_only=True, eq=False)
class DashboardOptions(OptionGroup):
    """The page's address and allowed host names, and the report's path."""

    title = "dashboard"

    serve: str | None = declare_option(
        None,
        _parse_address,
        f"serve a live page and a JSON API on PORT or HOST:PORT; alone, on {_DEFAULT_HOST}:{_DEFAULT_PORT}; "
        "port 0 takes any free one",
        "[ADDRESS]",
    )
    allow_host: Repeated[str] = declare_option(
        (),
        parse_text,
        "a host name by which the page may be reached, beside localhost and IP addresses; "
        "may be repeated",
        "NAME",
        repeated=True,
    )
    report: str | None = declare_option(
        None,
        _parse_report_path,
        "at the end, write the page as one self-contained HTML file",
        "FILE",
    )
