"""Reading TSV in which a backslash escapes a tab or a line break, as Adobe and MySQL write it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from streamminer.sources.files.quotes import NumberedBlock
from streamminer.sources.formats.block import RecordBlock

_CELL = re.compile(rb"((?:[^\\\t]|\\.|\\\Z)*+)(?:\t|\Z)", re.DOTALL)
_ESCAPE = re.compile(rb"\\([\\\t\n])")
_MAX_LINES = 100
"""The maximum number of lines in one row."""


def count_tsv_columns(lines: Sequence[str]) -> int:
    """Return the width of the rows that hold most cells, among `lines` without a backslash."""
    widths = Counter(line.count("\t") + 1 for line in lines if line.strip() and "\\" not in line)
    return max(widths, key=lambda width: (width > 1, widths[width] * width), default=0)


def quote_escaped_rows(
    blocks: Iterable[NumberedBlock], column_count: int
) -> Iterator[NumberedBlock]:
    """Yield `blocks` with CSV quoting in place of escapes.

    A backslash may also be text, as at the end of a Windows path. It is an escape only if that
    gives its row `column_count` cells.
    """
    pending: list[bytes] = []
    pending_lines = np.zeros(0, np.int64)
    for block, lines in blocks:
        data = block.data
        if not pending and (b"\\" not in data or not re.search(rb"\\[\t\n]", data)):
            yield block, lines
            continue
        records, lines = pending + block.to_list(), np.append(pending_lines, lines)
        rows, starts, index = [], [], 0
        while index < len(records) and (found := _read_row(records, index, column_count)):
            rows.append(found[0])
            starts.append(index)
            index += found[1]
        pending, pending_lines = records[index:], lines[index:]
        yield RecordBlock.from_records(rows), lines[starts]
    if pending:
        yield RecordBlock.from_records(pending), pending_lines


def _read_row(records: list[bytes], start: int, column_count: int) -> tuple[bytes, int] | None:
    """Return the row at `records[start]` and its number of lines, or None if it needs more."""
    text = records[start]
    if b"\\\t" not in text and not text.endswith(b"\\"):
        return text, 1
    for line_count in range(1, _MAX_LINES):
        cells = _CELL.findall(text + b"\t")[:-1]
        is_continued = (len(text) - len(text.rstrip(b"\\"))) % 2
        cells = _CELL.findall(text + b"\n\t")[:-1] if is_continued else cells
        if len(cells) > column_count:
            break
        if not is_continued:
            if len(cells) < column_count:
                break
            quoted = (b'"%b"' % _ESCAPE.sub(rb"\1", cell).replace(b'"', b'""') for cell in cells)
            return b"\t".join(quoted), line_count
        if start + line_count == len(records):
            return None
        text += b"\n" + records[start + line_count]
    return records[start], 1
