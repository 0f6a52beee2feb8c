"""Reading baskets from lines of delimited items."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streamminer.core.arrays import BoolArray, ByteArray, Int64Array, StringArray, kernel
from streamminer.core.baskets import Baskets
from streamminer.errors import InputError
from streamminer.options import detect_separator
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.delimited import (
    SAMPLE_LINES,
    WHITESPACE,
)
from streamminer.sources.formats.field_columns import FieldColumns
from streamminer.sources.formats.fields import Field
from streamminer.sources.formats.list_literals import COMMA_OR_SPACE, LITERAL_START, split_basket
from streamminer.sources.formats.objects import BASKET_FIELD, read_objects

COMMENT = r"^(#+|%+|//|--)(\s|$)"
"""The start of a comment line. An item such as a hashtag has no space after the marker."""

_CODE = re.compile(r"[0-9/_=]|^.$")
_OPERATOR = re.compile(r"[-=]*>+|→")
_SPACE, _COMMA, _QUOTE, _BRACKET = b' ,"['
_WHITESPACE_BYTES = tuple(WHITESPACE.encode())


def detect_item_separator(lines: Sequence[str]) -> str | None:
    """Return the separator of the items in `lines`, or None if no line has two items."""
    lines = [line.strip(WHITESPACE) for line in lines]
    separator = detect_separator(lines)
    delimited_count = sum(separator in line for line in lines) if separator else 0
    spaced_count = sum(" " in line and not (separator and separator in line) for line in lines)
    if (
        separator == "\t"
        and spaced_count
        and not any(" " in line for line in lines if separator in line)
    ):
        return " "
    return (
        separator
        if delimited_count and 4 * delimited_count >= spaced_count
        else " "
        if spaced_count
        else None
    )


def are_space_separated(lines: Sequence[str]) -> bool:
    """Return whether the words of `lines` are items, rather than parts of one name per line.

    They are if nearly all are codes, such as numbers and paths, or most occur in several baskets.
    """
    counts = Counter(
        word for basket in {frozenset(line.split()) for line in lines} for word in basket
    )
    if any(_OPERATOR.fullmatch(word) for word in counts):
        return False
    code_count = sum(bool(_CODE.search(word)) for word in counts)
    recurring_count = sum(count > 1 for count in counts.values())
    return code_count >= 0.9 * len(counts) or 2 * recurring_count > len(counts)


class LineSyntax(NamedTuple):
    """What the lines of a file hold besides items."""

    has_comments: bool = False
    is_quoted: bool = False
    """A line with several items is one quoted CSV cell."""
    padding: str | None = None


class BasketReader:
    """Splits lines into items. If `separator` is None, the first multi-item lines decide it."""

    def __init__(
        self, separator: str | None, field: Field = BASKET_FIELD, syntax: LineSyntax | None = None
    ) -> None:
        self._separator, self._field, self._syntax = separator, field, syntax or LineSyntax()

    @property
    def is_separator_known(self) -> bool:
        """Whether the separator is known, so that no block affects how the next is read."""
        return self._separator is not None

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the basket in each record of `block`."""
        if self._syntax.has_comments or self._syntax.is_quoted:
            block = RecordBlock.from_strings(self._clean_lines(block.to_polars()))
        if self._separator is None:
            self._separator = detect_item_separator(_sample_delimited_lines(block.to_polars()))
        values = _split_block(block, self._separator or " ")
        baskets = values.columns[BASKET_FIELD]
        if self._syntax.padding:
            baskets = baskets.list.filter(pl.element() != self._syntax.padding)
        values.columns = {self._field: baskets}
        return values

    def get_field_names(self, block: RecordBlock) -> list[str]:
        """See `FormatReader.get_field_names`."""
        return []

    def split_column(self, column: pl.Series) -> FieldColumns:
        """Return the basket in each cell of `column`, or null for an empty cell."""
        if (
            self._separator is None
            and detect_item_separator(_sample_delimited_lines(column)) == " "
        ):
            cells = column.filter(~column.str.contains(LITERAL_START)).head(SAMPLE_LINES).to_list()
            if not are_space_separated(cells + _sample_delimited_lines(column)):
                raise InputError(
                    f"the separator of the items in {self._field.name!r} is unclear: give it with "
                    "--item-separator, such as space, or comma if each cell is one item"
                )
        values = self.read_fields(RecordBlock.from_strings(column))
        if values.blank_rows:
            indices = pl.int_range(len(column), eager=True).scatter(values.blank_rows, None)
            values.columns[self._field] = values.columns[self._field].gather(indices)
        return values

    def _clean_lines(self, lines: pl.Series) -> pl.Series:
        line = pl.first().str.strip_chars(WHITESPACE)
        if self._syntax.has_comments:
            line = pl.when(~line.str.contains(COMMENT)).then(line)
        if self._syntax.is_quoted:
            unquoted = line.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
            line = pl.when(line.str.contains('^"([^"]|"")*"$')).then(unquoted).otherwise(line)
        return lines.to_frame().select(line).to_series()


def _sample_delimited_lines(lines: pl.Series) -> list[str]:
    """Return the first of `lines` that have a possible separator and are not list literals."""
    lines = lines.str.strip_chars(WHITESPACE)
    is_literal = lines.str.contains(LITERAL_START + r"(?s).*[\])}]$")
    return lines.filter(lines.str.contains(r"[ \t;,|]") & ~is_literal).head(SAMPLE_LINES).to_list()


def _split_block(block: RecordBlock, separator: str) -> FieldColumns:
    """Split the plain lines of `block` in a kernel, and those with quotes or lists in Python."""
    offsets, item_offsets, data, needs_parser = _split_lines(
        np.frombuffer(block.data, np.uint8),
        block.offsets,
        _COMMA if separator == COMMA_OR_SPACE else ord(separator),
        separator == COMMA_OR_SPACE,
    )
    baskets = Baskets(offsets, StringArray(item_offsets, data)).to_polars()
    blank_rows = np.flatnonzero(offsets[1:] == offsets[:-1]).tolist()
    values = FieldColumns(len(block), {BASKET_FIELD: baskets}, blank_rows=blank_rows)
    candidates = np.flatnonzero(np.isin(block.get_edge_bytes()[1], list(b")]} \t")))
    if len(candidates) and any(bracket in block.data for bracket in b"([{"):
        needs_parser[candidates] |= (
            block.take(candidates).to_polars().str.contains(LITERAL_START).to_numpy()
        )
    if not len(rows := np.flatnonzero(needs_parser)):
        return values
    lines = [record.decode().strip(WHITESPACE) for record in block.take(rows).to_list()]
    parsed = read_objects([_parse_line(line, separator) for line in lines], [BASKET_FIELD])
    blanks = '" ' + ("," if separator == COMMA_OR_SPACE else separator)
    parsed.blank_rows = [row for row, line in enumerate(lines) if not line.strip(blanks)]
    return FieldColumns.merge_parts(len(block), [(np.arange(len(block)), values), (rows, parsed)])


def _parse_line(line: str, separator: str) -> list[Any] | InputError:
    try:
        return split_basket(line, separator)
    except InputError as error:
        return error


@kernel
def _split_lines(
    data: ByteArray, line_offsets: Int64Array, separator: int, fall_back_to_spaces: bool
) -> tuple[Int64Array, Int64Array, ByteArray, BoolArray]:
    """Split the lines `data[line_offsets[i]:line_offsets[i + 1]]` into trimmed, non-empty items.

    Return the arrays of a `Baskets` (basket offsets, item offsets and item bytes), and a flag for
    each line that has a quote, a NUL or a leading bracket and needs `split_basket`.
    `text[start:end]` is the current item, and `trimmed_end` its end without trailing whitespace.
    """
    line_count = len(line_offsets) - 1
    offsets, needs_parser = np.zeros(line_count + 1, np.int64), np.zeros(line_count, np.bool_)
    item_offsets, text = np.empty(len(data) // 2 + 2, np.int64), np.empty(len(data) + 1, np.uint8)
    item_offsets[0] = item_count = start = end = 0
    for row in range(line_count):
        line = data[line_offsets[row] : line_offsets[row + 1]]
        line_separator, has_special_byte, trimmed_end = separator, False, end
        if fall_back_to_spaces:
            line_separator = _SPACE
            for byte in line:
                line_separator = separator if byte == separator else line_separator
        for index, byte in enumerate(line):
            text[end] = byte
            if byte > _QUOTE and byte != line_separator:
                trimmed_end = end = end + 1
                continue
            is_space = byte in _WHITESPACE_BYTES
            if (
                byte == line_separator
                or (is_space and line_separator == _SPACE)
                or index == len(line) - 1
            ):
                item_count += trimmed_end > start
                item_offsets[item_count] = start = end = trimmed_end
            elif is_space:
                end += end > start
            else:
                has_special_byte |= byte == _QUOTE or byte == 0
                trimmed_end = end = end + 1
        offsets[row + 1] = item_count
        needs_parser[row] = has_special_byte or (
            item_count > offsets[row] and text[item_offsets[offsets[row]]] == _BRACKET
        )
    return offsets, item_offsets[: item_count + 1], text[:end], needs_parser
