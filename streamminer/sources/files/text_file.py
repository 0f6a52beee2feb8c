"""Reading one text input in any supported format."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from streamminer.core import EventBatch, Rejection
from streamminer.errors import InputError
from streamminer.options import PipelineOptions
from streamminer.sources.files import format_detection
from streamminer.sources.files.backslash_escapes import count_tsv_columns, quote_escaped_rows
from streamminer.sources.files.basket_columns import NotBasketsError
from streamminer.sources.files.basket_detection import detect_basket_format
from streamminer.sources.files.headers import find_table, split_row
from streamminer.sources.files.quotes import NumberedBlock, join_quoted_lines
from streamminer.sources.files.streams import MAX_BLOCK_LINES, InputStream
from streamminer.sources.formats.access_log import (
    AccessLogReader,
    check_builtin_format,
    find_fields_directive,
)
from streamminer.sources.formats.assembly import (
    NOT_UTF8,
    EventAssembler,
    FormatReader,
    RecordOrigins,
)
from streamminer.sources.formats.basket_lines import BasketReader
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.delimited import sample_lines
from streamminer.sources.formats.field_columns import FieldColumns
from streamminer.sources.formats.fields import iter_field_names
from streamminer.sources.formats.json_lines import JsonReader
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.tables import TableReader


class TextFile:
    """A text input. The constructor reads the first lines to detect the format.

    A file without a complete line, as just after a log rotation, is too short for detection. It has
    the format that `get_fallback_format` returns, if any, and is one bad record if it does not fit.
    """

    def __init__(
        self,
        stream: InputStream,
        format_name: str | None,
        options: PipelineOptions,
        allow_tables: bool,
        get_fallback_format: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._allow_tables = allow_tables
        self._stream = stream
        self._blocks = stream.iter_blocks(split_json=format_name in (None, "jsonl"))
        self._first_block = stream.read_first_block(self._blocks)
        lines = sample_lines(self._first_block)
        self.is_empty = not self._first_block.data.strip()
        self.is_fragment = not self.is_empty and stream.unterminated_line == 1
        fallback_format = get_fallback_format() if self.is_fragment else None
        if not self.is_empty and not fallback_format:
            format_detection.check_text(self._first_block)
        self._directive = find_fields_directive(lines)
        self.format_name = self._detect_format(lines, format_name, fallback_format, options)
        self.layout = RecordLayout(options, self.format_name, self._directive)
        self._skipped_line_count = 0
        self._quoted_separator: str | None = None
        self._tsv_column_count = 0
        self._fragment_error: str | None = None
        self.reader: FormatReader = JsonReader([])
        try:
            self.reader = self.reader if self.is_empty else self._choose_reader(lines)
        except InputError as error:
            if not fallback_format:
                raise
            self._fragment_error = f"the file's only line is incomplete: {error}"

    @property
    def unterminated_line(self) -> int | None:
        """See `InputStream.unterminated_line`."""
        return self._stream.unterminated_line

    @property
    def bytes_read(self) -> int:
        """The number of bytes read so far, before decompression."""
        return self._stream.bytes_read

    @property
    def is_stateful(self) -> bool:
        """Whether the next block may affect how later ones are read, and so cannot be skipped."""
        if isinstance(self.reader, AccessLogReader):
            return self.reader.follows_directives
        return (
            isinstance(self.reader, BasketReader | TableReader)
            and not self.reader.is_separator_known
        )

    def iter_records(self) -> Iterator[NumberedBlock]:
        """Yield the records after the header, with their line numbers."""
        blocks = self._iter_lines()
        if not self._quoted_separator:
            return blocks
        names = self.reader.table.names if isinstance(self.reader, TableReader) else ()
        blocks = join_quoted_lines(blocks, self._quoted_separator, len(names))
        return (
            quote_escaped_rows(blocks, self._tsv_column_count) if self._tsv_column_count else blocks
        )

    def decode_batches(
        self, assembler: EventAssembler, partition: int, block_mask: Iterator[bool] | None = None
    ) -> Iterator[EventBatch]:
        """Yield the events of each block, or only of those for which `block_mask` is true."""
        if self._fragment_error:
            if block_mask is None or next(block_mask):
                origins = RecordOrigins(np.zeros(0, np.int32), np.zeros(0, np.int64))
                rejection = Rejection(partition, 1, "malformed", self._fragment_error)
                yield assembler.assemble_events(
                    FieldColumns.create_empty(self.layout.fields), origins, [rejection]
                )
            return
        for block, lines in self.iter_records():
            origins = RecordOrigins(np.full(len(block), partition, np.int32), lines)
            if block_mask is None or (len(block) and next(block_mask)):
                yield assembler.decode_block(self.reader, block, origins)
            elif self.is_stateful:
                assembler.decode_block(self.reader, block, origins)

    def get_field_names(self) -> list[str]:
        """Return the names of the fields in the first records."""
        return self.reader.get_field_names(self._first_block)

    def _iter_lines(self) -> Iterator[NumberedBlock]:
        skipped_count = self._stream.skipped_line_count
        for start in range(0, skipped_count, MAX_BLOCK_LINES):
            numbers = np.arange(start, min(start + MAX_BLOCK_LINES, skipped_count)) + 1
            yield RecordBlock.from_lines(b"\n" * len(numbers)), numbers
        line = skipped_count + self._skipped_line_count + 1
        body = self._first_block.take(np.arange(self._skipped_line_count, len(self._first_block)))
        for block in chain([body], self._blocks):
            yield block, np.arange(line, line + len(block))
            line += len(block)

    def _detect_format(
        self,
        lines: list[str],
        format_name: str | None,
        fallback_format: str | None,
        options: PipelineOptions,
    ) -> str:
        """Return the format. `format_name` is that of the options or of the file's name."""
        if self._directive and format_name in (None, "csv", "tsv"):
            return "access-log"
        has_named_fields = bool(
            options.item or options.items or options.preset not in (None, "access-log")
        )
        detected = format_detection.detect_format_by_content(
            lines, has_named_fields=has_named_fields
        )
        if detected == "access-log" and format_name == "jsonl" and not options.format:
            return detected  # A log collector has wrapped each line in JSON.
        is_log = not has_named_fields and format_detection.has_access_log_name(
            self._stream.content_name
        )
        default_format = options.preset or ("access-log" if is_log else "text")
        return format_name or detected or fallback_format or default_format

    def _choose_reader(self, lines: list[str]) -> FormatReader:
        layout, options = self.layout, self.layout.options
        if self.format_name in ("jsonl", "segment", "ga4"):
            format_detection.check_json_lines(lines)
            return JsonReader(layout.fields)
        if self.format_name == "access-log":
            if not (log_format := self._directive or options.access_log_format):
                check_builtin_format(lines)
            return AccessLogReader(
                layout.fields, log_format, follows_directives=bool(self._directive)
            )
        separator = options.separator
        if lines[0].lower().startswith("sep=") and len(lines[0]) == 5:  # Excel's declaration.
            separator = separator or lines[0][4]
            self._skipped_line_count, lines = 1, lines[1:] or [""]
        if layout.has_named_fields:
            return self._create_table_reader(lines, separator)
        try:
            baskets = detect_basket_format(
                lines, self.format_name, separator or options.item_separator, options
            )
        except NotBasketsError as error:
            if not self._allow_tables:
                raise
            self._skipped_line_count += error.skipped_line_count
            self._quoted_separator = error.table.separator
            return TableReader(error.table, [], None)
        self._skipped_line_count += baskets.header_line_count
        self._quoted_separator = baskets.separator if self.format_name in ("csv", "tsv") else None
        return baskets.reader

    def _create_table_reader(self, lines: list[str], separator: str | None) -> FormatReader:
        if self.format_name == "baskets":
            raise InputError("the format baskets has no fields: for a table, give --format csv")
        if self.format_name == "tsv" and any("\t" in line for line in lines):
            separator = separator or "\t"
        table, header_line_count = find_table(lines, self.layout, separator)
        self._skipped_line_count += header_line_count
        if (
            table.names
            and header_line_count
            and self._skipped_line_count - 1 in self._first_block.find_invalid_utf8()
        ):
            raise InputError(
                f"line {self._stream.skipped_line_count + self._skipped_line_count}: {NOT_UTF8}"
            )
        self._quoted_separator = table.separator if table.quoted else None
        if table.separator == "\t":
            self._tsv_column_count = len(table.names) or count_tsv_columns(lines)
        try:
            return TableReader(table, self.layout.fields, self.layout.options.item_separator)
        except InputError as error:
            cells = split_row("".join(lines[header_line_count:][:1]), table.separator)
            row = dict(zip(table.names, cells, strict=False))
            if nested := [name for name in iter_field_names(row) if name not in row]:
                raise InputError(
                    f"{error} Cells hold JSON with: {', '.join(map(repr, nested[:20]))}."
                ) from None
            raise
