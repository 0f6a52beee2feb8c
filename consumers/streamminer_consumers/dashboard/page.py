"""Inlines the static files into one page, whose policy forbids every other resource."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

_SCRIPTS = (
    *("format", "dom", "search", "view", "source", "export", "chart", "status", "tiles"),
    *("incidents", "findings", "funnels", "table", "history", "flow", "layout", "graph"),
    *("app", "controls"),
)
_STYLES = ("base", "page", "lists", "results", "figures")
_NO_SCRIPT_SUMMARY = (
    '<noscript>The live page needs JavaScript. <a href="report.html">The report</a> does not.'
    "</noscript>"
)


class Page(NamedTuple):
    """The page's HTML, and the Content-Security-Policy that it declares."""

    html: str
    policy: str


def to_script_json(value: Any) -> str:
    """Serialize `value` as strict JSON, with `<` escaped so that it is safe in a script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def build_page(report: dict[str, Any] | None = None, summary: str = _NO_SCRIPT_SUMMARY) -> Page:
    """Build the live page, which fetches its data, or a page that embeds `report`.

    `summary` is the HTML that is displayed if scripts do not run.
    """
    script = "\n".join(['"use strict";', *(_read_static(f"{name}.js") for name in _SCRIPTS)])
    style = "\n".join(_read_static(f"{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src {_compute_csp_hash(script)}; style-src {_compute_csp_hash(style)}; "
        f"img-src data:; connect-src '{'none' if report else 'self'}'; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'"
    )
    parts = {"policy": policy, "style": style, "script": script, "report": to_script_json(report)}
    return Page(Template(_read_static("index.html")).substitute(parts, summary=summary), policy)


def _read_static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")


def _compute_csp_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
