"""Recognizing headers, IDs, times, padding and one-hot columns in a basket file's first rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

from streamminer.core.baskets import get_numbering_prefix
from streamminer.errors import InputError
from streamminer.options import PipelineOptions
from streamminer.sources.files.headers import (
    MAX_PREAMBLE_LINES,
    column_matches,
    find_first_full_row,
    is_field_name,
    is_header,
    trim_row,
)
from streamminer.sources.formats.fields import NEEDS_FIELDS, format_field_list, normalize_name
from streamminer.sources.formats.one_hot import MISSING_VALUES, NOTATIONS, OneHotReader
from streamminer.sources.formats.tables import TableSchema

Rows = Sequence[list[str]]
"""The cells of some lines. A blank or malformed line has none."""

_MIN_NUMERIC_ROWS = 10
"""With fewer rows, numeric items may look like an index or a count by chance."""

_INTEGER = re.compile(r"-?[0-9]+(\.0)?:?")
_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{2,4}([T ][0-9]{1,2}:.*)?")
_EPOCH = re.compile(r"([89]|1[0-9]|20)[0-9]{8}([0-9]{3}|[0-9]{6}|\.[0-9]+)?")
_DECIMAL = re.compile(r"-?[0-9]+[.,][0-9]*[1-9]0?")
_ID_PATTERNS = (
    _INTEGER,
    _DATE,
    re.compile(
        r"(t|tid|txn?|trans(action)?|order|basket|invoice|id|u|user|session|visitor|cust(omer)?)"
        r"[-_ #]?[0-9]+:?",
        re.IGNORECASE,
    ),
    re.compile(r"[0-9a-f]{8}-?[-0-9a-f]{24,27}", re.IGNORECASE),
    re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}"),
)
_BASKET_COLUMN_NAME = re.compile(r"items|item\(s\)|itemsets?|baskets?|products|transactions?")
_ITEM_COLUMN_PREFIX = re.compile(r"(item|product|article|col|column|field|var|unnamed:)[ _.]?")
_ID_COLUMN_NAME = re.compile(r"index|invoice( ?no)?|unnamed: 0")
_ORANGE_TYPES = {"d", "discrete", "c", "continuous", "s", "string", "basket"}
_PADDING = ("nan", "NaN", "NA", "N/A", "#N/A", "<NA>", "None", "null", "NULL", "\\N", "?", "-")
_NUMERIC_PADDING = ("0", "-1")


class NotBasketsError(InputError):
    """The input was to be read as baskets, but is a table."""

    def __init__(self, table: TableSchema, skipped_line_count: int, field_list: str) -> None:
        super().__init__(
            f"{NEEDS_FIELDS} {field_list} Only if every cell of every line is an item, "
            "give --format baskets."
        )
        self.table, self.skipped_line_count = table, skipped_line_count


def find_one_hot_table(
    rows: Rows, separator: str, options: PipelineOptions
) -> tuple[OneHotReader, int] | None:
    """Return a reader and the number of header lines, if `rows` are a one-hot table."""
    filled_rows = [row for row in rows if row]
    is_matrix = len(filled_rows) > 2 and len(set(map(len, filled_rows))) == 1
    if is_matrix and _are_indicator_rows(filled_rows, is_header_textual=False):
        return _create_headerless_reader(separator, options)
    header, start = _find_one_hot_header(rows)
    body = [row for row in rows[start:] if row]
    if len(header) < 2 or not all(header[1:]) or not body:
        return None
    if max(len(trim_row(row)) for row in body) > len(header) or max(map(len, body)) < len(header):
        return None
    is_textual = not any(map(_INTEGER.fullmatch, header))
    if not is_textual and len({cell for row in body for cell in row}) < 2:
        return None  # Numeric baskets that repeat the item 1.
    is_id_name = is_field_name(header[0]) or _ID_COLUMN_NAME.fullmatch(header[0].lower())
    has_id_column = not header[0] or bool(is_id_name and not _are_indicator_rows(body, is_textual))
    if not _are_indicator_rows([row[has_id_column:] for row in body], is_textual):
        return None
    return OneHotReader(separator, header, has_id_column=has_id_column), start


def _create_headerless_reader(
    separator: str, options: PipelineOptions
) -> tuple[OneHotReader, int] | None:
    if options.columns:
        names = [name.strip() for name in options.columns.split(",")]
        return OneHotReader(separator, names, has_id_column=False), 0
    if options.format == "baskets":
        return None
    raise InputError(
        "the input seems to be a one-hot table without a header: name its items with "
        "--columns, as in --columns tea,milk,jam"
    )


def _find_one_hot_header(rows: Rows) -> tuple[list[str], int]:
    """Return the header if `rows` are a one-hot table, and the index of the first row of values."""
    max_width = max(len(trim_row(row)) for row in rows[:MAX_PREAMBLE_LINES])
    index = find_first_full_row(rows, min_width=max_width)
    follows_short_row = index and len(rows[index - 1]) == max_width - 1
    if follows_short_row and _are_indicator_rows([rows[index][1:]], is_header_textual=True):
        return ["", *rows[index - 1]], index  # R gives its row names no header.
    has_type_row = any(rows[index + 1 : index + 2]) and set(rows[index + 1]) <= _ORANGE_TYPES
    # Orange writes a row of types and a row of flags after the header.
    return trim_row(rows[index]), index + (3 if has_type_row else 1)


def _are_indicator_rows(rows: Rows, is_header_textual: bool) -> bool:
    """Return whether all cells of `rows` are true or false, in a way that items would not be."""
    values = {cell.lower() for row in rows for cell in row}.difference(MISSING_VALUES)
    for true_values, false_values in NOTATIONS:
        if values <= {*true_values, *false_values} and not values.isdisjoint(true_values):
            # A basket has no duplicate or empty item, and few sites have the items 0 and 1 alone.
            cells = list(map(trim_row, rows))
            has_gaps = any("" in row or len(set(row)) < len(row) for row in cells)
            return has_gaps or (is_header_textual and true_values[0] in ("1", "true"))
    return False


def count_header_lines(rows: Rows, separator: str) -> int:
    """Return the number of `rows` up to a header such as `item 1,item 2` or `0,1,2`, or 0."""
    index = next((index for index, row in enumerate(rows) if any(row)), 0)
    header, body = trim_row(rows[index]), [row for row in rows[index + 1 :] if any(row)]
    cells = [cell for row in body for cell in row if cell and cell not in _PADDING]
    if not header or not cells:
        return 0
    is_unique = set(header).isdisjoint(cells)
    if is_unique and all(_BASKET_COLUMN_NAME.fullmatch(normalize_name(cell)) for cell in header):
        return index + 1
    prefix = get_numbering_prefix(header)
    if prefix is None or (header != ["0"] and len(header) < max(map(len, map(trim_row, body)))):
        return 0
    if _ITEM_COLUMN_PREFIX.fullmatch(prefix.lower()):
        is_similar = any(
            cell.removeprefix(prefix).isdecimal() and cell.startswith(prefix) for cell in cells
        )
        return index + 1 if is_unique and (len(body) >= 20 or not is_similar) else 0
    if 2 * sum(cell[-1].isdigit() for cell in cells) < len(cells):
        return index + 1 if is_unique and (separator != " " or header[0] == "0") else 0
    if header[0] == "0" or prefix == "V":
        is_uniform = all(len(row) == len(header) for row in body)
        is_padded = is_uniform and len(cells) < len(header) * len(body)
        if is_padded and prefix:
            return index + 1
        if is_padded:
            raise InputError(
                "the first line may be the column numbers of a data frame: remove it with "
                "tail -n +2. If it is a basket, give --format baskets"
            )
    return 0


def find_padding(rows: Rows) -> str | None:
    """Return the value, such as `nan`, that fills the shorter baskets in `rows` to one width."""
    rows = [row for row in map(trim_row, rows) if row]
    full_rows = [row for row in rows if len(row) == max(map(len, rows))]
    if len(rows) - len(full_rows) > 2 or not full_rows or len(full_rows[0]) < 2:  # Allow a footer.
        return None
    for value in (*_PADDING, *_NUMERIC_PADDING):
        tails = [row[row.index(value) :] for row in full_rows if value in row]
        if tails and value in ("nan", "NaN"):
            return value
        is_trailing = tails and all(set(tail) == {value} for tail in tails)
        if not is_trailing or len(full_rows) <= len(rows) / 2:
            continue
        # In a table whose last column has this value, the other values stay in that column too.
        earlier_cells = {cell for row in full_rows for cell in row[:-1]}
        is_mixed = value in _PADDING and any(row[-1] in earlier_cells for row in full_rows)
        if is_mixed or max(map(len, tails)) > 1:
            return value
    return None


def check_columns(rows: Rows, separator: str) -> None:
    """Raise `InputError` if `rows` have a header or a column that does not hold items."""
    rows = list(map(trim_row, rows))
    header_index = find_first_full_row(rows)
    header, body = rows[header_index], [row for row in rows[header_index + 1 :] if row]
    is_uniform = sum(len(row) == len(header) for row in body) >= 0.9 * len(body)
    first, *others = [row for row in rows if row] or [[]]
    leading_count = _count_leading_columns(first, others)
    is_wide = get_numbering_prefix(first[leading_count:]) is not None
    if leading_count and (is_wide or not is_uniform):
        raise _create_column_error(leading_count, separator)
    if len(header) < 2 or not body or sum(len(row) > len(header) for row in body) > len(body) / 10:
        return
    if is_header(header, body, is_uniform=is_uniform):
        raise NotBasketsError(
            TableSchema(separator, header), header_index + 1, format_field_list(header)
        )
    has_event_columns = is_uniform and _has_event_columns([header, *body])
    has_unique_ids = len({row[0] for row in body}) == len(body)
    if leading_count and has_unique_ids and len(header) > 2 and not has_event_columns:
        raise _create_column_error(leading_count, separator)
    if leading_count or has_event_columns:
        numbers = [str(index + 1) for index in range(len(header))]
        field_list = f"Its columns have the numbers 1 to {len(header)}."
        raise NotBasketsError(TableSchema(separator, numbers), 0, field_list)
    cells = {cell for row in rows for cell in row}
    if numbers := sorted(cell for cell in cells if cell.isdecimal() and f"{cell}.0" in cells):
        number = numbers[0]
        raise InputError(
            f"the item {number} also occurs as {number}.0, as when a data frame pads its rows: "
            r"remove the decimals with sed -E 's/\.0\b//g'"
        )


def is_commented_header(comment: str, rows: Rows) -> bool:
    """Return whether `comment` has a field name for each column of `rows`."""
    names = re.findall(r"[\w.-]+", comment)
    return (
        len(names) > 1
        and all(len(row) == len(names) for row in rows)
        and sum(map(is_field_name, names)) > 1
    )


def _create_column_error(column_count: int, separator: str) -> InputError:
    delimiter = "" if separator == "\t" else f"-d '{separator}' "
    return InputError(
        f"column {column_count} seems to hold an index, ID, date or count, not an item: remove it "
        f"with cut {delimiter}-f {column_count + 1}-. "
        "Only if every cell is an item, give --format baskets"
    )


def _count_leading_columns(first: list[str], rows: Rows) -> int:
    """Return how many columns precede the items in `rows`. The row `first` may be a header."""
    if len(rows) < 2 or 2 * sum(len(row) > 1 for row in rows) <= len(rows):
        return 0
    is_constant = len({row[0] for row in [first, *rows]}) == 1
    for pattern in () if is_constant else _ID_PATTERNS:
        similar_count = sum(len(row) > 1 and bool(pattern.fullmatch(row[1])) for row in rows)
        if all(pattern.fullmatch(row[0]) for row in rows) and 10 * similar_count < len(rows):
            return 1
    if not first[0] and get_numbering_prefix(first[1:]) is not None:
        return 1
    if len({len(row) for row in rows}) > 1 and len(rows) >= _MIN_NUMERIC_ROWS // 2:
        for count in (1, 2, 3):  # IBM's generator writes two IDs before the number of items.
            if all(row[count - 1 : count] == [str(len(row) - count)] for row in rows):
                return count
    return int(len(rows) >= _MIN_NUMERIC_ROWS and _is_index(rows, 0) and not _is_index(rows, 1))


def _parse_integer_column(rows: Rows, index: int) -> list[int]:
    """Return column `index` of `rows`, or nothing if a row has no integer there."""
    cells = [row[index].removesuffix(":") if index < len(row) else "" for row in rows]
    is_numeric = all(cell.isdecimal() and len(cell) < 20 for cell in cells)
    return list(map(int, cells)) if is_numeric else []


def _is_index(rows: Rows, index: int) -> bool:
    numbers = _parse_integer_column(rows, index)
    return bool(numbers) and all(second == first + 1 for first, second in pairwise(numbers))


def _has_event_columns(rows: Rows) -> bool:
    """Return whether `rows`, all of one width, have times or amounts, or are grouped by an ID."""
    width = len(rows[0])
    for pattern in (_DATE, _EPOCH, _DECIMAL):
        count = sum(column_matches(pattern, index, rows) for index in range(width))
        if count and (pattern is _DATE or 2 * count <= width):
            return True
    ids = _parse_integer_column(rows, 0)
    is_grouped = ids == sorted(ids) and 2 < len(set(ids)) < len(ids)
    return is_grouped and width <= 5 and len(rows) >= _MIN_NUMERIC_ROWS
