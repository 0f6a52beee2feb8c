"""The options that determine how stored state is interpreted. Others may change between runs."""

import json
import zlib
from typing import Any

from streamminer.errors import StateError
from streamminer.options import (
    InputOptions,
    PipelineOptions,
    parse_duration_us,
)
from streamminer.sources import PRESETS

_VERSION = 2
_UNRECORDED_IN_VERSION_1 = (
    *("include", "exclude", "where", "keep", "time_format"),
    *("format", "encoding", "separator", "item_separator", "columns"),
)
"""Release 0.2.0 had these options but did not store them, so their previous values are unknown."""

_UNORDERED_OPTIONS = ("include", "exclude", "where", "keep")
_FORMAT_OPTIONS = (
    "format",
    "encoding",
    "separator",
    "item_separator",
    "columns",
    "access_log_format",
)
_ITEM_OPTIONS = ("ordered", "paths", "taxonomy", "category", "with_", "bin")
_SESSION_OPTIONS = ("session_gap", "max_session_duration", "max_sessions")


def extract_state_options(options: PipelineOptions, has_sessions: bool) -> dict[str, Any]:
    """Return the values in `options` that determine the stored transactions and sessions."""
    values = options.to_dict() | {"max_session_duration": options.effective_max_session_duration}
    if options.parents is not None:
        table = json.dumps(options.parents, sort_keys=True).encode()
        values["taxonomy"] = f"a table with checksum {zlib.crc32(table):08x}"
    values["ordered"] = options.is_ordered and not options.paths  # `paths` implies it.
    names = (*_ITEM_OPTIONS, *(_SESSION_OPTIONS if has_sessions else ()), "window")
    selected = {name.removesuffix("_"): values[name] for name in names if values.get(name)}
    return (
        {"version": _VERSION} | _select_input_options(InputOptions.from_values(values)) | selected
    )


def _select_input_options(options: InputOptions) -> dict[str, Any]:
    """Return every input option that differs from its default, in a canonical form.

    A topic may move between JSON and Avro, or to a new Avro schema: fields are read by name.
    """
    values: dict[str, Any] = options.to_dict() | {"avro_schema": None}
    if options.format in ("jsonl", "avro", options.preset):
        values["format"] = None
    if not options.drop_query and not (options.preset and PRESETS[options.preset].drop_query):
        values["drop_query"] = None
    values |= {name: tuple(sorted(set(values[name]))) for name in _UNORDERED_OPTIONS}
    return {
        option.external_name: values[option.name]
        for option in options.iter_options()
        if values[option.name] != option.default
    }


def check_state_options(
    stored: bytes, options: dict[str, Any], *, is_same_source: bool = True
) -> None:
    """Raise `StateError` if state written with the `stored` options is invalid under `options`."""
    previous, current = json.loads(stored), json.loads(json.dumps(options))
    if "version" not in previous:
        previous |= {
            name: current[name]
            for name in ("version", *_UNRECORDED_IN_VERSION_1)
            if name in current
        }
        if current.get("drop_query") is False:  # Version 1 omitted false values.
            previous.setdefault("drop_query", False)
    if "ordered" not in current:  # The order of clicks can be discarded, but not recovered.
        previous.pop("ordered", None)
    changed = [
        name for name in sorted({*previous, *current}) if previous.get(name) != current.get(name)
    ]
    if not is_same_source:
        changed = [name for name in changed if name not in _FORMAT_OPTIONS]
    if "window" in changed and _can_resize(previous["window"], current["window"]):
        changed.remove("window")
    if changed:
        detail = "; ".join(
            f"{name} was {previous.get(name, 'not set')!r} and is {current.get(name, 'not set')!r}"
            for name in changed
        )
        raise StateError(f"the stored state was made with other options: {detail}")


def _can_resize(previous: int | str, current: int | str) -> bool:
    """Return whether `window` may change. A time window cannot grow: it has evicted the past."""
    if isinstance(previous, int) or previous == "all":
        return isinstance(current, int) or current == "all"
    return (
        isinstance(current, str)
        and current != "all"
        and parse_duration_us(current) <= parse_duration_us(previous)
    )
