"""Splitting delimited text into cells, with CSV quoting."""

import csv
import re
from contextlib import suppress
from itertools import pairwise

import numpy as np

from streamminer.core.arrays import ByteArray, Int64Array, kernel
from streamminer.errors import InputError
from streamminer.sources.formats.block import MAX_RECORD_BYTES, RecordBlock

SAMPLE_LINES = 1_000
"""The number of leading lines used to detect the format and the separators."""

WHITESPACE = " \t\r\n"
"""The characters trimmed from cells and items."""

IRREGULAR = -1
_QUOTE, _SPACE, _LINE_FEED = b'" \n'
_WHITESPACE_BYTES = tuple(WHITESPACE.encode())
_CR_PLACEHOLDER = "\ud800"
"""Replaces a carriage return, at which the csv module would end the row."""

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')


def sample_lines(block: RecordBlock) -> list[str]:
    """Return the first `SAMPLE_LINES` records of `block` as text, truncating long ones."""
    offsets = block.offsets[: SAMPLE_LINES + 1].tolist()
    spans = pairwise(offsets)
    return [
        block.data[start : min(end - 1, start + 100_000)].decode(errors="replace")
        for start, end in spans
    ]


def split_cells(line: str, separator: str) -> list[str]:
    """Return the trimmed cells of `line`. Spaces are allowed around a quoted cell.

    In a line of TSV, a quote that does not enclose a whole cell is text.
    """
    if '"' not in line and "\n" not in line:
        return [cell.strip(WHITESPACE) for cell in line.split(separator)]
    if csv.field_size_limit() < MAX_RECORD_BYTES:
        csv.field_size_limit(MAX_RECORD_BYTES)
    line = line.replace("\r", _CR_PLACEHOLDER)
    unpadded = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line) if separator != " " else line
    for variant in (line, unpadded):
        with suppress(csv.Error):
            reader = csv.reader([variant], delimiter=separator, skipinitialspace=True, strict=True)
            return [cell.replace(_CR_PLACEHOLDER, "\r").strip(WHITESPACE) for cell in next(reader)]
    if separator == "\t" and "\n" not in line:
        cells = (
            cell.replace(_CR_PLACEHOLDER, "\r").strip(WHITESPACE) for cell in line.split(separator)
        )
        return [
            cell[1:-1].replace('""', '"').strip(WHITESPACE)
            if _QUOTED_CELL.fullmatch(cell)
            else cell
            for cell in cells
        ]
    raise InputError("unbalanced quotes" if '"' in line else "unquoted line break")


def count_cells(block: RecordBlock, separator: str, *, quoted: bool = True) -> Int64Array:
    """Return each record's number of cells, ignoring trailing empty ones.

    The count is `IRREGULAR` if a quote does not enclose a whole cell or a line break is unquoted.
    Polars would miscount those records, and cannot report which rows are too long.
    """
    data = np.frombuffer(block.data, np.uint8)
    return _count_cells(data, block.offsets, ord(separator), _QUOTE if quoted else -1)


@kernel
def _count_cells(data: ByteArray, offsets: Int64Array, separator: int, quote: int) -> Int64Array:
    """Implement `count_cells` for records `data[offsets[i]:offsets[i + 1]]`. `quote` may be -1."""
    counts = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(counts)):
        cell_number, last_filled, in_quotes, is_regular, previous = 1, 0, False, True, separator
        for byte in data[offsets[row] : offsets[row + 1] - 1]:
            if byte == quote:
                is_regular &= in_quotes or previous in (separator, quote)
                last_filled = cell_number if previous == quote and not in_quotes else last_filled
                in_quotes = not in_quotes
            elif byte == separator and not in_quotes:
                cell_number += 1
            else:
                is_regular &= in_quotes or (previous != quote and byte != _LINE_FEED)
                last_filled = (
                    cell_number if byte > _SPACE or byte not in _WHITESPACE_BYTES else last_filled
                )
            previous = byte
        counts[row] = last_filled if is_regular and not in_quotes else IRREGULAR
    return counts
