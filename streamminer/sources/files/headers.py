"""Locating a table's header in its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from streamminer.errors import InputError
from streamminer.options import detect_separator
from streamminer.sources.formats.delimited import split_cells
from streamminer.sources.formats.fields import find_column
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.tables import TableSchema

MAX_PREAMBLE_LINES = 50
"""The maximum number of title lines before a header."""

_NUMBER = re.compile(r"[-+]?[0-9][-+0-9.,:/TZ ]*")
_BOOLEAN = re.compile("true|false", re.IGNORECASE)
_FIELD_WORD = re.compile(
    r"(^|[ _.#])(id|(user|session|visitor|customer|order|transaction|basket|item|product)s?(id)?"
    r"|time(stamp)?|ts|date|page|url|path|event|sku|tid)$"
)


def find_table(
    lines: Sequence[str], layout: RecordLayout, separator: str | None
) -> tuple[TableSchema, int]:
    """Return the schema of the table in `lines`, and the number of lines before its first row."""
    default_separator = separator or detect_separator(lines) or " "
    named_fields = [field for field in layout.required_fields if not field.name.isdecimal()]
    best, max_matches = (TableSchema(default_separator, ()), 0), 0
    for candidate in separator or dict.fromkeys(default_separator + "\t;,|"):
        for index, line in enumerate(lines[:MAX_PREAMBLE_LINES]):
            names = _split_header(line, candidate)
            match_count = sum(
                any(find_column(key, names) for key in field.get_root_keys())
                for field in named_fields
            )
            if match_count > max_matches:
                names = _strip_comment_marker(names, split_row(lines[-1], candidate))
                best, max_matches = (TableSchema(candidate, names), index + 1), match_count
    headerless = TableSchema.from_layout(layout, default_separator)
    if headerless and headerless.names:
        if max_matches < max(len(named_fields), 1):  # A cell may happen to hold one field's name.
            return headerless, 0
        return headerless if layout.options.columns else best[0], best[1]
    if max_matches and not headerless:
        return best
    rows = [_split_header(line, default_separator) for line in lines]
    index = find_first_full_row(rows)
    if headerless:
        return headerless, index + 1 if is_header(rows[index], rows[index + 1 :]) else 0
    return TableSchema(default_separator, rows[index] or [""]), index + 1


def _strip_comment_marker(names: list[str], row: list[str]) -> list[str]:
    """Remove a marker such as `#Fields:` from the header `names`. It has no cell in `row`."""
    if names[0].lower() in ("#fields:", "#fields") or (names[0] == "#" and len(names) > len(row)):
        return names[1:]
    return [names[0].removeprefix("#Fields:").lstrip(), *names[1:]]


def split_row(line: str, separator: str) -> list[str]:
    """Return the cells of `line`, or none if it is blank or malformed."""
    if separator == " ":
        line = " ".join(line.split())
    try:
        return split_cells(line, separator) if line.strip(" \r") else []
    except InputError:
        return []


def trim_row(cells: list[str]) -> list[str]:
    """Return `cells` without the trailing empty ones."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _split_header(line: str, separator: str) -> list[str]:
    """Return the cells of `line` as `TableReader` splits them, without trailing empty ones."""
    try:
        return trim_row(split_cells(line, separator))
    except InputError:
        return []


def find_first_full_row(rows: Sequence[list[str]], min_width: int | None = None) -> int:
    """Return the index of the first of `rows` with `min_width` cells, by default the modal number.

    Titles are narrower.
    """
    widths = [len(trim_row(row)) for row in rows]
    if min_width is None:
        counts = Counter(filter(None, widths))
        min_width = max(counts, key=counts.__getitem__, default=0)
    return next(index for index, width in enumerate(widths) if width >= min_width)


def is_field_name(cell: str) -> bool:
    """Return whether `cell` ends in a word that is typical of column names, such as `id`."""
    return bool(_FIELD_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower()))


def is_header(header: list[str], body: Sequence[list[str]], *, is_uniform: bool = True) -> bool:
    """Return whether the cells of `header` look like column names and never recur in `body`.

    If the rows have one width (`is_uniform`), numeric or categorical columns are evidence too.
    """
    body_cells = {cell for row in body if row != header for cell in row}
    if any(cell in body_cells or _NUMBER.fullmatch(cell) for cell in header if cell):
        return False
    if any(map(is_field_name, header)):
        return True
    indices = range(len(header)) if is_uniform else ()
    column_values = [{row[index] for row in body if len(row) > index} for index in indices]
    # In baskets, items move between columns. In a table, each column has values of its own.
    has_own_values = 2 * len(body_cells) > sum(map(len, column_values)) and len(body_cells) > len(
        header
    )
    is_categorical = all(1 < len(values) <= len(body) / 2 for values in column_values)
    if is_uniform and len(body) >= 10 and has_own_values and is_categorical:
        return True
    return any(
        column_matches(pattern, index, body) for index in indices for pattern in (_NUMBER, _BOOLEAN)
    )


def column_matches(pattern: re.Pattern[str], index: int, rows: Sequence[list[str]]) -> bool:
    """Return whether `pattern` matches 90% of the non-empty cells in column `index` of `rows`."""
    filled = (row[index] for row in rows if len(row) > index and row[index])
    cells = list(islice(filled, 3))
    cells += filled if any(map(pattern.fullmatch, cells)) else []
    match_count = sum(bool(pattern.fullmatch(cell)) for cell in cells)
    return len(cells) > 1 and match_count >= 0.9 * len(cells)
