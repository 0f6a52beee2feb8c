"""The values of the option `taxonomy`: a table of parents, a file that holds one, or `url`."""

import csv
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from streamminer.errors import OptionError
from streamminer.options.parsers import parse_text
from streamminer.options.separators import detect_separator

URL_TAXONOMY = "url"

MAX_LEVELS = 32
"""No item has a longer chain of ancestors. Deeper segments of a URL make no further level."""


class Parents(dict[str, list[str]]):
    """Each child's parents, known to have no cycle and at most `MAX_LEVELS` levels."""


class TaxonomyFile(str):
    """The name of a file of `child,parent` rows. It is read once, and pickles with its table."""

    _table: Parents | None = None

    @property
    def parents(self) -> Parents:
        """The file's table. A command that has no use for it need not have the file."""
        if self._table is None:
            self._table = _validate_table(_read_table(Path(self)))
        return self._table

    def __getstate__(self) -> dict[str, Parents | None]:
        return {"parents": self._table}

    def __setstate__(self, state: dict[str, Parents | None]) -> None:
        self._table = state["parents"]


def parse_taxonomy(value: Any) -> str | Parents:
    """Read a file's name, `url`, or a mapping from each child to its parent or parents."""
    if isinstance(value, Parents | TaxonomyFile):
        return value
    if value == URL_TAXONOMY:
        return URL_TAXONOMY
    if not isinstance(value, Mapping):
        return TaxonomyFile(parse_text(value))
    listed = {child: [up] if isinstance(up, str | int) else up for child, up in value.items()}
    if not all(isinstance(parents, list | tuple | set) for parents in listed.values()):
        raise ValueError("must map each child to its parent, or to a list of parents")
    return _validate_table(
        {parse_text(child): sorted(set(map(parse_text, up))) for child, up in listed.items()}
    )


def _validate_table(table: dict[str, list[str]]) -> Parents:
    depths: dict[str, int] = {}
    try:
        for item in TopologicalSorter(table).static_order():
            depths[item] = 1 + max((depths[parent] for parent in table.get(item, ())), default=0)
    except CycleError as error:
        raise OptionError(f"the taxonomy has a cycle: {' → '.join(error.args[1][::-1])}") from None
    if max(depths.values(), default=0) > MAX_LEVELS:
        raise OptionError(f"the taxonomy has more than {MAX_LEVELS} levels")
    return Parents(table)


def _read_table(path: Path) -> dict[str, list[str]]:
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise OptionError(f"cannot read the taxonomy {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise OptionError(f"the taxonomy {path} is not UTF-8: save it as CSV in UTF-8") from None
    delimiter = detect_separator(lines, "\t;,") or ","
    try:
        cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in cells]
    except csv.Error as error:
        raise OptionError(f"the taxonomy {path} is not CSV: {error}") from None
    folded = ([cell.lower() for cell in row] for row in rows)
    headers = ((n, row) for n, row in enumerate(folded, 1) if {"child", "parent"} <= set(row))
    start, header = next(headers, (0, ["child", "parent"]))
    parents: dict[str, list[str]] = {}
    for number, row in enumerate(rows[start:], start + 1):
        named = dict(zip(header, row, strict=False))
        child, parent, rest = named.get("child"), named.get("parent"), row[len(header) :]
        if any(rest) or (parent and not child):
            raise OptionError(f"{path}, line {number}: expected child,parent, not {row!r:.80}")
        if child and parent:
            parents.setdefault(child, []).append(parent)
    if not parents:
        raise OptionError(f"the taxonomy {path} has no child,parent rows")
    return {child: sorted(set(up)) for child, up in parents.items()}
