"""Maps a request's path and query string to the function that answers it."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from streamminer.errors import InputError, format_suggestion
from streamminer.options import make_choice_parser, make_integer_parser
from streamminer_consumers.dashboard.api import LISTINGS, DashboardApi, NotFoundError
from streamminer_consumers.dashboard.page import to_script_json
from streamminer_consumers.dashboard.report import render_report

RECOMMEND_PATH = "/api/recommend"
_MAX_SEARCH_LENGTH = 2_000
_REPEATED_PARAMETERS = ("antecedent", "consequent", "item")


class Content(NamedTuple):
    """A response's text and its media type. With a `file_name`, a browser saves it."""

    text: str
    media_type: str = "application/json"
    file_name: str | None = None


def _parse_search(value: str) -> str:
    if len(value) > _MAX_SEARCH_LENGTH:
        raise ValueError(f"must be at most {_MAX_SEARCH_LENGTH:,} characters")
    return value


_parse_boolean_text = make_choice_parser("true", "false")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "listing": make_choice_parser(*LISTINGS),
    "search": _parse_search,
    "order": make_choice_parser("asc", "desc"),
    "offset": make_integer_parser(0),
    "limit": make_integer_parser(1, 1_000),
    "sequence": make_integer_parser(0),
    "k": make_integer_parser(1, 1_000),
    "exclude_seen": lambda value: _parse_boolean_text(value) == "true",
}


def parse_query(query: str, names: Collection[str]) -> dict[str, Any]:
    """Parse the query string `query`, whose parameters must be among `names`."""
    arguments = {}
    for name, values in parse_qs(query, keep_blank_values=True).items():
        if name not in names:
            raise InputError(f"there is no parameter {name!r}.{format_suggestion(name, names)}")
        try:
            is_repeated = name in _REPEATED_PARAMETERS
            arguments[name] = values if is_repeated else _PARSERS.get(name, str)(values[-1])
        except ValueError as error:
            raise InputError(f"{name} {error}, got {values[-1][:40]!r}") from None
    return arguments


def route_request(api: DashboardApi, path: str, query: str) -> Content:
    """Return the content at `path` and `query`, or raise `NotFoundError` or `InputError`."""
    # The parameter names of these functions are the documented query parameters.
    routes: dict[str, Callable[..., Any]] = {
        "/api/status": api.get_status,
        "/api/incidents": api.get_incidents,
        "/api/alerts": api.get_alerts,
        "/api/findings": api.get_findings,
        "/api/funnels": api.get_funnels,
        "/api/rules": api.get_rules,
        "/api/rules.csv": api.export_rules,
        "/api/history": api.get_history,
        "/api/comparison": api.get_comparison,
        "/api/paths": api.get_paths,
        "/api/groups": api.get_groups,
        "/api/snapshot": api.get_snapshot,
        "/report.html": lambda: render_report(api.state),
    }
    if path not in routes:
        paths = ", ".join(["/", RECOMMEND_PATH, *routes])
        raise NotFoundError(f"the path must be one of {paths}, got {path!r}")
    result = routes[path](**parse_query(query, inspect.signature(routes[path]).parameters))
    if isinstance(result, str):
        file_name = path.rpartition("/")[2]
        return Content(result, f"text/{file_name.partition('.')[2]}; charset=utf-8", file_name)
    return Content(to_script_json(result) if isinstance(result, dict) else result.to_json())
