"""Validating the first lines of an input that is to be read as baskets, and choosing its reader.

Any text can be split into items, so every check for something else is here or in `basket_columns`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamminer.errors import InputError
from streamminer.options import PipelineOptions, detect_separator
from streamminer.sources.files import basket_columns
from streamminer.sources.files.headers import split_row, trim_row
from streamminer.sources.formats.access_log import FORMAT_ADVICE
from streamminer.sources.formats.assembly import ROUNDED_NUMBER, ROUNDING_ADVICE
from streamminer.sources.formats.basket_lines import (
    COMMENT,
    BasketReader,
    LineSyntax,
    are_space_separated,
    detect_item_separator,
)

_SAMPLE_LINES = 100
_MAX_TITLE_LINES = 5
_MAX_SEARCHED_CHARS = 2_000
_CLOCK = r"[0-9]:[0-9]{2}:[0-9]{2}"
_COMMENT = re.compile(COMMENT)
_QUOTED_LINE = re.compile(r'\s*"((?:[^"]|"")*+)"\s*')
_OVERRIDE = "If its text really is items, give --format baskets"


class _Signature(NamedTuple):
    """A kind of file, of whose lines at least `min_ratio`, and at least one, have `pattern`."""

    pattern: str
    min_ratio: float
    message: str


_SIGNATURES = (
    _Signature(r"^```", 0, "the file has Markdown code fences: remove them with grep -v '^```'"),
    _Signature(
        r"(?i)^@(relation|attribute)\s",
        0,
        "the file is Weka's ARFF: save it as CSV with a header, as Weka's CSVSaver does",
    ),
    _Signature(
        r"(^| )-1 -2\s*$|^(<[0-9]+> )?[0-9]+( [0-9]+)* -1 [0-9<][-0-9<> ]* -[12]\s*$",
        0.3,
        "the file is in SPMF's sequence format: remove its markers with "
        r"""sed -E '/^[@#%]/d; s/<[0-9]+> //g; s/ -[12]//g'""",
    ),
    _Signature(
        r"^[0-9]+( [0-9]+)*(:-?[0-9.]+:-?[0-9][-0-9. ]*(:[0-9]+)?|\s*#[A-Z]+: .*)$"
        r"|^[0-9]+( [0-9]+)+\|[0-9]+$",
        0.3,
        "the file has SPMF's utilities, supports or times after its items: remove them with "
        "sed -E '/^[@#%]/d; s/[:|#].*//'",
    ),
    _Signature(
        r"^@(CONVERTED_FROM_\w+|ITEM=|ATTRIBUTE=|NAME=|RELATION_NAME=)",
        0,
        "the file has SPMF's metadata lines: remove them with grep -v '^@'",
    ),
    _Signature(
        r"(?i)^\s*(<\?xml |<!DOCTYPE |<html[ >]|%%MatrixMarket "
        r"|version https://git-lfs|INSERT INTO )",
        0,
        "the file is XML, HTML, SQL, Matrix Market or a Git LFS pointer: export the data as CSV",
    ),
    _Signature(
        r"^\s*[|+]?[ :]*-{3,}[ :]*([|+][ :]*-{3,}[ :]*)+[|+]?\s*$",
        0,
        "the file is a table formatted for display: export it as CSV",
    ),
    _Signature(
        rf'^(?=.*(?:{_CLOCK}|\b1[0-9]{{9}}\.)).*(?:^|[ "=])(GET|POST|HEAD) .*/',
        0.1,
        f"the file seems to be a web server's log: {FORMAT_ADVICE}. "
        "If it is a table, name its fields with --session and --item",
    ),
    _Signature(
        rf"(^|[\s,;|\"]){ROUNDED_NUMBER}($|[\s,;|\"])",
        0,
        f"a spreadsheet has rounded the items: {ROUNDING_ADVICE}",
    ),
)
_FALLBACK_SIGNATURES = (
    _Signature(
        rf"{_CLOCK}|^[0-9]+::[0-9]+::",
        0.5,
        f"the lines seem to be timed events. For a web server's log, {FORMAT_ADVICE}. "
        "For a table, name its fields with --session and --item",
    ),
)
"""These apply only to what is not recognized as a table, whose message is more specific."""


class BasketFormat(NamedTuple):
    """How to read a file of baskets."""

    reader: BasketReader
    separator: str | None
    header_line_count: int


def detect_basket_format(
    lines: Sequence[str], format_name: str, separator: str | None, options: PipelineOptions
) -> BasketFormat:
    """Return how to read the input that starts with `lines`, or raise `InputError` with a remedy.

    With the explicit format `baskets`, every line is a basket, unless the input is a one-hot table.
    """
    is_forced, is_quoted, has_comments = options.format == "baskets", False, False
    if not is_forced:
        _check_signatures(lines, _SIGNATURES)
        comments = list(filter(_COMMENT.match, lines))
        has_comments = bool(comments)
        lines = ["" if _COMMENT.match(line) else line for line in lines]
        if is_quoted := _is_one_quoted_column(lines):
            matches = zip(lines, map(_QUOTED_LINE.fullmatch, lines), strict=True)
            lines = [match[1].replace('""', '"') if match else line for line, match in matches]
    is_separator_given = separator is not None
    separator = separator or _detect_line_separator(lines, format_name)
    rows = [split_row(line, separator or " ") for line in lines[:_SAMPLE_LINES]]
    if one_hot := basket_columns.find_one_hot_table(rows, separator or " ", options):
        return BasketFormat(one_hot[0], None, one_hot[1])
    if is_forced:
        return BasketFormat(BasketReader(separator), separator, 0)
    header_line_count = basket_columns.count_header_lines(rows, separator or " ")
    padding = basket_columns.find_padding(rows[header_line_count:])
    body = [[cell for cell in row if cell != padding] for row in rows[header_line_count:]]
    _check_comments(body, comments)
    basket_columns.check_columns([[]] * header_line_count + body, separator or " ")
    if separator != " " and not header_line_count:
        _check_title(body)
    _check_signatures(lines, _FALLBACK_SIGNATURES)
    if separator == " " and not is_separator_given:
        _check_arrows(rows)
    reader = BasketReader(separator, syntax=LineSyntax(has_comments, is_quoted, padding))
    return BasketFormat(reader, None if is_quoted else separator, header_line_count)


def _check_signatures(lines: Sequence[str], signatures: Sequence[_Signature]) -> None:
    sample = [line[:_MAX_SEARCHED_CHARS] for line in lines if line.strip()][:_SAMPLE_LINES]
    for pattern, min_ratio, message in signatures:
        match_count = sum(map(bool, map(re.compile(pattern).search, sample)))
        if match_count and match_count >= min_ratio * len(sample):
            raise InputError(message)


def _is_one_quoted_column(lines: Sequence[str]) -> bool:
    """Return whether each of `lines` is one CSV cell, and a quoted one holds several items."""
    quoted = [line for line in lines if '"' in line]
    return (
        all(map(_QUOTED_LINE.fullmatch, quoted))
        and any(re.search("[,;|]", line) for line in quoted)
        and detect_separator(lines) is None
    )


def _detect_line_separator(lines: Sequence[str], format_name: str) -> str | None:
    """Return the separator of `lines`. In CSV and TSV, a space is part of an item."""
    if not (candidates := {"csv": ",;\t", "tsv": "\t"}.get(format_name)):
        return detect_item_separator(lines)
    if separator := detect_separator(lines, candidates) or detect_separator(lines):
        return separator
    has_spaces = any(" " in line.strip() and '"' not in line for line in lines)
    if has_spaces and are_space_separated(lines):
        raise InputError(
            "the lines have spaces but no other separator: give --separator space if they hold "
            "several items, or --separator comma if each is one item"
        )
    return candidates[0]


def _check_comments(rows: Sequence[list[str]], comments: Sequence[str]) -> None:
    """Refuse `rows` if they start with what may be a comment, or a comment is their header."""
    first, *others = [row for row in rows if any(row)] or [[""]]
    marker = first[0][:1]
    if others and marker in ("#", "%") and not any(cell.startswith(marker) for cell in others[-1]):
        marked_rows = [row for row in others if any(cell.startswith(marker) for cell in row)]
        if marked_rows == others[: len(marked_rows)]:
            raise InputError(
                f"the first line seems to be a comment or header: remove it with "
                f"grep -v '^{marker}'. {_OVERRIDE}"
            )
    for comment in comments:
        if basket_columns.is_commented_header(comment, [first, *others]):
            raise InputError(
                f"the comment {comment!r:.80} seems to be the header of a table: name its fields "
                "by their numbers, as in --session 1 --item 2, and remove the comments"
            )


def _check_title(rows: Sequence[list[str]]) -> None:
    """Refuse `rows` if a phrase starts them, and the only blank line among them follows it."""
    rows = list(map(trim_row, rows))
    blank_indices = [index for index, row in enumerate(rows[:-1]) if not row]
    if len(blank_indices) != 1 or not 0 < (count := blank_indices[0]) <= _MAX_TITLE_LINES:
        return
    title, body = rows[0], rows[count + 1 :]
    is_phrase = len(title) == 1 and " " in title[0] and not any(title[0] in row for row in body)
    if is_phrase and len(body) > count:
        raise InputError(
            f"{title[0]!r:.80} seems to be a title: remove it with tail -n +{count + 2}. "
            + _OVERRIDE
        )


def _check_arrows(rows: Sequence[list[str]]) -> None:
    """Refuse space-separated `rows` such as `home > cart`, whose second cell is the separator."""
    second_cells = {row[1] for row in rows if len(row) > 1}
    if len(second_cells) == 1 and re.fullmatch(r"[-=]*>+|[→+&/:]", arrow := second_cells.pop()):
        raise InputError(
            f"the items seem to be separated by {arrow!r}: replace it with a comma, as "
            f"sed 's, {arrow} ,\\,,g' does, and give --separator comma"
        )
