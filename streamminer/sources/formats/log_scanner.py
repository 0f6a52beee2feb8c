"""Matching log lines against compiled formats, and extracting the values of their variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.core.arrays import (
    BoolArray,
    ByteArray,
    Int64Array,
    StringArray,
    compute_offsets,
    kernel,
)
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.log_formats import LogFormat, Syntax, Tail

TAIL = "(tail)"
"""The name of the text that follows the end of a format."""

_SPACE, _TAB, _QUOTE, _BACKSLASH, _COMMA, _DASH, _ZERO, _NINE = b' \t"\\,-09'
_TEXT, _CELL, _SIZE, _STATUS = map(int, (Syntax.TEXT, Syntax.CELL, Syntax.SIZE, Syntax.STATUS))
_NO_TAIL, _UNQUOTED_TAIL = int(Tail.NOTHING), int(Tail.UNQUOTED)


class _CompiledFormat(NamedTuple):
    """A `LogFormat` in arrays. `literal_offsets` delimits the literals in `literals`."""

    literals: ByteArray
    literal_offsets: Int64Array
    syntaxes: Int64Array
    space_counts: Int64Array
    slots: Int64Array
    """The index in `LogScanner.names` of each variable, and then of the tail."""
    tail: int


class ScannedLines(NamedTuple):
    """Variable `names[slot]` of line `row` is `data[starts[row, slot]:ends[row, slot]]`."""

    data: ByteArray
    names: list[str]
    starts: Int64Array
    ends: Int64Array
    unmatched_rows: Int64Array

    def has_values(self, name: str) -> bool:
        """Return whether the variable `name` occurs in any line."""
        return bool(self.ends[:, self.names.index(name)].any())

    def get_column(self, name: str) -> pl.Series:
        """Return the values of the variable `name`, with null where it is empty or absent."""
        slot = self.names.index(name)
        starts = self.starts[:, slot].copy()
        lengths = self.ends[:, slot] - starts
        if not lengths.any():
            return pl.Series(dtype=pl.String).clear(len(lengths))
        offsets = compute_offsets(lengths)
        data = _gather_bytes(self.data, starts, offsets)
        column = StringArray(offsets, data).to_polars()
        if _BACKSLASH in data:  # Apache's escapes become those of nginx.
            column = column.str.replace_many(["\\\\", '\\"'], ["\\x5C", "\\x22"])
        return column if lengths.all() else column.scatter(np.flatnonzero(lengths == 0), None)


class LogScanner:
    """Matches each line against the first of `formats` that fits it."""

    def __init__(self, formats: Sequence[LogFormat]) -> None:
        names = (variable.name for log_format in formats for variable in log_format.variables)
        self.names = [*dict.fromkeys(names), TAIL]
        self._formats = list(map(self._compile_format, formats))

    def scan_lines(self, block: RecordBlock) -> ScannedLines:
        """Locate the variables in each record of `block`."""
        data, rows = np.frombuffer(block.data, np.uint8), np.arange(len(block))
        starts, ends = np.zeros((2, len(block), len(self.names)), np.int64)
        for compiled in self._formats:
            if len(rows):
                rows = rows[~_match_lines(data, block.offsets, rows, compiled, starts, ends)]
        return ScannedLines(data, self.names, starts, ends, rows)

    def _compile_format(self, log_format: LogFormat) -> _CompiledFormat:
        literals = [literal.encode() for literal in log_format.literals]
        names, syntaxes, space_counts = zip(*log_format.variables, strict=True)
        return _CompiledFormat(
            np.frombuffer(b"".join(literals), np.uint8),
            compute_offsets(np.array(list(map(len, literals)), np.int64)),
            np.array(syntaxes, np.int64),
            np.array(space_counts, np.int64),
            np.array([self.names.index(name) for name in (*names, TAIL)], np.int64),
            int(log_format.tail),
        )


@kernel
def _match_lines(
    data: ByteArray,
    line_offsets: Int64Array,
    rows: Int64Array,
    compiled: _CompiledFormat,
    starts: Int64Array,
    ends: Int64Array,
) -> BoolArray:
    """Return which of the lines `rows` match `compiled`, and set their `starts` and `ends`.

    The entries of a line that does not match stay zero, which denotes empty values.
    """
    is_match = np.zeros(len(rows), np.bool_)
    literals, literal_offsets = compiled.literals, compiled.literal_offsets
    for index, row in enumerate(rows):
        position, line_end = line_offsets[row], line_offsets[row + 1] - 1
        is_valid = _has_literal(data, position, line_end, literals, 0, literal_offsets[1])
        position += literal_offsets[1]
        for variable, syntax in enumerate(compiled.syntaxes):
            if not is_valid:
                break
            first, last = literal_offsets[variable + 1], literal_offsets[variable + 2]
            if syntax == _CELL or (syntax == _STATUS and compiled.tail == _NO_TAIL):
                end = _find_cell_end(data, position, line_end)
                is_valid = end > position and (end < line_end or first == last)
            else:
                space_count = -1 if syntax == _TEXT else compiled.space_counts[variable]
                end = _find_value_end(data, position, line_end, space_count, literals, first, last)
                is_valid = end >= 0
            if is_valid and syntax >= _SIZE:
                is_valid = _is_number(data, position, end, syntax == _STATUS)
            slot = compiled.slots[variable]
            starts[row, slot], ends[row, slot] = position, end
            position = end + last - first
        if is_valid and _is_valid_tail(data, position, line_end, compiled.tail):
            is_match[index] = True
            if position < line_end:
                starts[row, compiled.slots[-1]], ends[row, compiled.slots[-1]] = position, line_end
        else:
            for slot in compiled.slots:
                starts[row, slot] = ends[row, slot] = 0
    return is_match


@kernel
def _has_literal(
    data: ByteArray, position: int, line_end: int, literals: ByteArray, first: int, last: int
) -> bool:
    """Return whether `literals[first:last]` occurs at `position`, and ends by `line_end`."""
    if position + last - first > line_end:
        return False
    while first < last and data[position] == literals[first]:
        position, first = position + 1, first + 1
    return first == last


@kernel
def _find_value_end(
    data: ByteArray,
    position: int,
    line_end: int,
    space_count: int,
    literals: ByteArray,
    first: int,
    last: int,
) -> int:
    """Return where the literal `literals[first:last]` ends the value at `position`, or -1.

    The value has `space_count` spaces, or any number if that is negative.
    """
    terminator = literals[first] if first < last else _QUOTE
    while position < line_end:
        byte = data[position]
        if byte > _QUOTE and byte != terminator and byte != _BACKSLASH:
            pass
        elif byte == _BACKSLASH and data[position + 1] in (_QUOTE, _BACKSLASH):
            position += 1
        elif byte == _SPACE and space_count > 0:
            space_count -= 1
        elif byte == _SPACE and space_count == 0 and data[position - 1] == _COMMA:
            pass
        elif byte == terminator and _has_literal(data, position, line_end, literals, first, last):
            return position
        elif byte == _QUOTE or (space_count >= 0 and byte in (_SPACE, _TAB)):
            break
        position += 1
    return position if first == last else -1


@kernel
def _find_cell_end(data: ByteArray, position: int, line_end: int) -> int:
    """Return the index of the first space or tab from `position` that is outside a quoted cell."""
    is_quoted, in_quotes = position < line_end and data[position] == _QUOTE, False
    while position < line_end and (in_quotes or data[position] not in (_SPACE, _TAB)):
        in_quotes ^= is_quoted and data[position] == _QUOTE
        position += 1
    return position


@kernel
def _is_number(data: ByteArray, start: int, end: int, is_status: bool) -> bool:
    """Return whether `data[start:end]` is a dash or digits, of which a status has three."""
    position = start
    while position < end and _ZERO <= data[position] <= _NINE:
        position += 1
    if position == end:
        return end - start == 3 if is_status else end > start
    return end - start == 1 and data[start] == _DASH


@kernel
def _is_valid_tail(data: ByteArray, start: int, line_end: int, tail: int) -> bool:
    """Return whether the `Tail` value `tail` allows `data[start:line_end]` after the format."""
    for position in range(start, line_end):
        byte = data[position]
        if byte > _SPACE and (position == start or tail == _NO_TAIL):
            return False
        if byte == _QUOTE and tail == _UNQUOTED_TAIL:
            return False
    return True


@kernel
def _gather_bytes(data: ByteArray, starts: Int64Array, offsets: Int64Array) -> ByteArray:
    """Concatenate the values at `starts` in `data`. `offsets` are their positions in the result."""
    result = np.empty(offsets[-1], np.uint8)
    for row, start in enumerate(starts):
        target = result[offsets[row] : offsets[row + 1]]
        source = data[start : start + len(target)]
        for index in range(len(target)):
            target[index] = source[index]
    return result
