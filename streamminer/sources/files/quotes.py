"""Joining the lines of table rows that have line breaks in quoted cells."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from streamminer.core.arrays import Int64Array
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.delimited import IRREGULAR, count_cells

NumberedBlock = tuple[RecordBlock, Int64Array]
"""A block, and the line number at which each of its records starts."""

_TSV_CELL = re.compile(r' *"((?:[^"]|"")*+)" *|[^\t]+')

_MAX_LINES = 1_000
"""A quote that is still open after this many lines makes its first line malformed."""


def join_quoted_lines(
    blocks: Iterable[NumberedBlock], separator: str, column_count: int
) -> Iterator[NumberedBlock]:
    """Yield `blocks` with one record per row. An unclosed quote affects only its own line.

    `column_count` is the width of the header, or 0 if there is none.
    """
    escaped = re.escape(separator).encode()
    cell = rb'(?: *"(?:[^"]|"")*+" *|(?! *")[^\n' + escaped + rb"]*+)"
    row_pattern = re.compile(rb"%b(?:%b%b)*+\n" % (cell, escaped, cell))
    open_row_pattern = re.compile(rb'(?:%b%b)*+ *"(?:[^"]|"")*+\Z' % (cell, escaped))
    pending, pending_lines = b"", np.zeros(0, np.int64)
    for block, lines in blocks:
        if pending:
            block, lines = (
                RecordBlock.from_lines(pending + block.data),
                np.append(pending_lines, lines),
            )
        starts, end = _find_row_starts(
            block, separator, column_count, row_pattern, open_row_pattern
        )
        pending, pending_lines = block.data[block.offsets[end] :], lines[end:]
        data = block.data[: block.offsets[end]]
        yield RecordBlock(data, block.offsets[np.append(starts, end)]), lines[starts]
    if pending:
        yield RecordBlock.from_lines(pending), pending_lines


def _find_row_starts(
    block: RecordBlock,
    separator: str,
    column_count: int,
    row_pattern: re.Pattern[bytes],
    open_row_pattern: re.Pattern[bytes],
) -> tuple[Int64Array, int]:
    """Return the lines of `block` that start a row, and the first line of an incomplete row."""
    is_row_start, offsets = np.ones(len(block), bool), block.offsets
    cell_counts = count_cells(block, separator) if b'"' in block.data else offsets[:0]
    for line in np.flatnonzero(cell_counts == IRREGULAR).tolist():
        if not is_row_start[line]:
            continue
        last = min(line + _MAX_LINES, len(block))
        if match := row_pattern.match(block.data, offsets[line], offsets[last]):
            if separator == "\t" and _has_stray_quote(match[0], column_count):
                continue
            is_row_start[line + 1 : np.searchsorted(offsets, match.end())] = False
        elif last < line + _MAX_LINES and open_row_pattern.match(block.data, offsets[line]):
            return np.flatnonzero(is_row_start[:line]), line
    return np.flatnonzero(is_row_start), len(block)


def _has_stray_quote(row: bytes, column_count: int) -> bool:
    """Return whether a quoted TSV cell spans other rows, rather than lines of one text.

    Most TSV writers never quote, so a cell may start with a literal quote. Joining up to a later
    quote then gives a row of the wrong width, or a cell with the tabs of a whole row.
    """
    text = row[:-1].decode(errors="replace")
    quoted_cells = [match[1] for match in _TSV_CELL.finditer(text) if match[1]]
    tab_counts = [cell.count("\t") for cell in quoted_cells if "\n" in cell]
    if not any(tab_counts):
        return False
    width = text.count("\t") - sum(cell.count("\t") for cell in quoted_cells) + 1
    return width != column_count or max(tab_counts) >= column_count - 1
