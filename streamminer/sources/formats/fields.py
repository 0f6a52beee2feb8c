"""Field names: `page.path`, `items[].id`, `params[key=page].value` and `a|b`."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, product
from typing import Any, Literal, NamedTuple, Self

from streamminer.errors import format_suggestion
from streamminer.text import escape_controls


class ArrayLookup(NamedTuple):
    """The first element of an array whose `key` has this `value`."""

    key: str
    value: str


EACH = None
PathStep = str | int | ArrayLookup | None
"""An object key, an array index, a lookup, or `EACH` element."""

FieldPath = tuple[PathStep, ...]
FieldKind = Literal["text", "list", "time", "key"]
"""A `key` is text that identifies a visitor, so its alternatives skip `PLACEHOLDERS`."""

PLACEHOLDERS = (
    *("-", "\\N", "null", "NULL", "(null)", "None", "undefined", "nan", "NaN", "N/A", "<NA>"),
    *("(not set)", "00000000-0000-0000-0000-000000000000"),
)
"""What loggers, databases and trackers write in place of a missing visitor ID."""

NEEDS_FIELDS = (
    "the input is a table, so name its fields: --session and --item for events, "
    "or --items for a basket in each record."
)

_STEP = re.compile(r"(?:^|\.)([^.\[\]]+)|\[([0-9]{0,9})\]|\[([^=\]]+)=([^\]]*)\]")
_ALTERNATIVE = re.compile(r"(?:\[[^\[\]]*\]|[^|])+")
_MAX_NAMES = 60
_MAX_JOINED_DOTS = 6


@dataclass(frozen=True)
class Field:
    """A value to read from each record: the first of `paths` that leads to one."""

    name: str
    kind: FieldKind
    paths: tuple[FieldPath, ...] = field(compare=False)
    is_optional: bool = field(default=False, compare=False)
    """It is null, and no error, if the input lacks it or holds an object or array there."""
    separator: str | None = field(default=None, compare=False)
    """For a list: what separates its items if a record holds them as text."""

    @classmethod
    def from_name(cls, name: str, kind: FieldKind = "text", *, is_optional: bool = False) -> Self:
        """Parse `name`. A key that equals the whole name takes precedence over a nested path.

        >>> Field.from_name("cart[].id", "list").paths
        (('cart[].id', None), ('cart', None, 'id'))
        """
        paths = [
            (name,),
            *(
                path
                for part in split_alternatives(name)
                for path in ((part,), _parse_segments(part))
            ),
        ]
        if kind == "list":
            paths = [path if EACH in path else (*path, EACH) for path in paths]
        return cls(name, kind, tuple(dict.fromkeys(paths)), is_optional)

    @property
    def is_multivalued(self) -> bool:
        """Whether a path iterates over an array."""
        return any(EACH in path for path in self.paths)

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The values that do not count when choosing among alternatives."""
        return PLACEHOLDERS if self.kind == "key" else ()

    @cached_property
    def all_paths(self) -> tuple[FieldPath, ...]:
        """`paths`, and then their variants in which a dot is part of a key."""
        variants = () if self.is_optional else chain.from_iterable(map(_join_keys, self.paths))
        return tuple(dict.fromkeys([*self.paths, *variants]))

    def get_root_keys(self) -> list[str]:
        """Return the distinct first keys of `all_paths`."""
        return list(dict.fromkeys(str(path[0]) for path in self.all_paths))

    def is_embedded(self, names: Collection[str], text_names: Collection[str]) -> bool:
        """Return whether an alternative is not among `names`, but inside one of `text_names`."""
        return find_column(self.name, names) is None and any(
            find_column(name, names) is None
            and any(find_column(key, text_names) for key in Field.from_name(name).get_root_keys())
            for name in split_alternatives(self.name)
        )

    def match_columns(self, names: Iterable[str]) -> list[str]:
        """Return the column `names` that this field refers to, ignoring case and spacing."""
        unique_names = list(names)
        found = (
            find_column(name, unique_names) for name in (self.name, *split_alternatives(self.name))
        )
        return list(dict.fromkeys(name for name in found if name is not None))


def find_column(name: str, names: Collection[str]) -> str | None:
    """Return `name` if it is in `names`, or the first that differs only in case and spacing."""
    return (
        name
        if name in names
        else next((other for other in names if normalize_name(other) == normalize_name(name)), None)
    )


def normalize_name(name: str) -> str:
    """Return `name` case-folded and with normalized whitespace."""
    return " ".join(name.casefold().split())


def parse_embedded_json(value: Any) -> Any:
    """Return the JSON object or array in `value` if it is such text, and otherwise `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def iter_field_names(record: Any, prefix: str = "", depth: int = 6) -> Iterator[str]:
    """Yield the field name of each leaf of `record`, down to `depth` levels."""
    record = parse_embedded_json(record) if prefix else record
    if isinstance(record, Mapping) and depth:
        for key, value in record.items():
            yield from iter_field_names(value, f"{prefix}.{key}" if prefix else str(key), depth - 1)
    elif isinstance(record, list) and depth and record and isinstance(record[0], Mapping):
        for element in record[:_MAX_NAMES]:
            is_key_value = isinstance(element, Mapping) and set(element) == {"key", "value"}
            step = f"[key={element['key']}].value" if is_key_value else "[]"
            yield from iter_field_names(
                element["value"] if is_key_value else element, prefix + step, depth - 1
            )
    elif prefix:
        yield prefix


def resolve_column_names(names: Sequence[str], fields: Iterable[Field]) -> list[str]:
    """Return a table's column `names`, and the other spellings by which `fields` refer to them."""
    aliases = (
        field.name for field in fields if field.match_columns(names) or field.name.isdecimal()
    )
    return list(dict.fromkeys([*names, *aliases]))


def format_field_list(names: Iterable[str]) -> str:
    """Return a sentence that lists the field `names`."""
    unique_names = list(dict.fromkeys(names))
    listing = ", ".join(escape_controls(name[:80]) for name in unique_names[:_MAX_NAMES])
    suffix = (
        f" and {len(unique_names) - _MAX_NAMES:,} more" if len(unique_names) > _MAX_NAMES else ""
    )
    return f"The fields are: {listing}{suffix}." if unique_names else ""


def describe_unknown_field(name: str, names: Iterable[str]) -> str:
    """Return the error message for a field `name` that is not among `names`."""
    unique_names = list(dict.fromkeys(names))
    if name in unique_names:
        return f"the field {name!r} is not a list. {format_field_list(unique_names)}"
    equivalent = [other for other in unique_names if normalize_name(other) == normalize_name(name)]
    hint = format_suggestion(equivalent[0] if equivalent else name, unique_names)
    return f"there is no field {name!r}.{hint} {format_field_list(unique_names)}".rstrip()


def split_alternatives(name: str) -> list[str]:
    """Split `name` at each `|` outside brackets."""
    return [part.strip() for part in _ALTERNATIVE.findall(name)]


def _join_keys(path: FieldPath) -> Iterator[FieldPath]:
    """Yield each path that results from joining some adjacent keys of `path` with dots."""
    gaps = [
        index
        for index in range(1, len(path))
        if all(isinstance(step, str) for step in path[index - 1 : index + 1])
    ]
    gaps = gaps[-_MAX_JOINED_DOTS:]
    for choices in product((False, True), repeat=len(gaps)):
        steps = list(path)
        for index, is_joined in zip(reversed(gaps), choices, strict=True):
            if is_joined:
                steps[index - 1 : index + 1] = [f"{steps[index - 1]}.{steps[index]}"]
        yield tuple(steps)


def _parse_segments(name: str) -> FieldPath:
    """Parse `name`. Between its dots, text that is not valid syntax is a literal key."""
    if (path := _parse_path(name)) != (name,):
        return path
    return tuple(chain.from_iterable(map(_parse_path, name.split("."))))


def _parse_path(name: str) -> FieldPath:
    matches = list(_STEP.finditer(name))
    if not matches or not matches[0][1] or "".join(match[0] for match in matches) != name:
        return (name,)
    return tuple(
        key or (ArrayLookup(lookup_key, value) if lookup_key else int(index) if index else EACH)
        for key, index, lookup_key, value in (match.groups() for match in matches)
    )
