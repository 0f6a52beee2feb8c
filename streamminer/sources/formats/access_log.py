"""Reading the access logs of web servers, proxies and load balancers."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from streamminer.errors import InputError
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.field_columns import FieldColumns, coalesce_columns
from streamminer.sources.formats.fields import Field, describe_unknown_field
from streamminer.sources.formats.frames import FrameReader
from streamminer.sources.formats.json_lines import JsonReader
from streamminer.sources.formats.log_fields import LogFields, list_log_fields
from streamminer.sources.formats.log_formats import (
    BUILTIN_FORMATS,
    FIELDS_DIRECTIVE,
    parse_log_format,
)
from streamminer.sources.formats.log_scanner import LogScanner

FORMAT_ADVICE = "give the server's log_format or LogFormat string with --access-log-format"

_LOG_LINE = re.compile(
    r'[^"]* \[[^\[\]"]+\] "[^"]*" [0-9]{3} '
    r'|(\w+ )?[0-9-]{10}T\S+Z \S+ \S+:[0-9]+ ([-0-9a-f.:]+ ){8}"'
)
_MISPLACED_AGENT = re.compile(r'" [0-9]{3} \S+ ("|"[^"]*" "(?!Mozilla/)[^"]*" .*")Mozilla/')
_ENVELOPE_FIELD = Field.from_name("log|message|MESSAGE|textPayload|line", is_optional=True)
"""Where Docker, Fluentd, journald, Cloud Logging and Loki put the line in their JSON."""


def is_access_log(line: str) -> bool:
    """Return whether `line` resembles one of the built-in formats."""
    return '"' in line and _LOG_LINE.match(line) is not None


def find_fields_directive(lines: Sequence[str]) -> str | None:
    """Return the first W3C `#Fields:` directive of a web log in `lines`."""
    return next(
        (line for line in lines if line.startswith(FIELDS_DIRECTIVE) and "cs-" in line), None
    )


def check_builtin_format(lines: Sequence[str]) -> None:
    """Raise `InputError` if `lines` match the combined format with its fields in another order."""
    if 2 * sum(bool(_MISPLACED_AGENT.search(line)) for line in lines) > len(lines):
        raise InputError(f"the user agent is not where the combined format has it: {FORMAT_ADVICE}")


def unwrap_lines(block: RecordBlock) -> RecordBlock:
    """Replace each JSON envelope of a log collector in `block` with the line that it holds."""
    if ord("{") not in block.get_edge_bytes()[0]:
        return block
    lines = JsonReader([_ENVELOPE_FIELD]).read_fields(block).columns[_ENVELOPE_FIELD]
    lines = coalesce_columns([lines, block.to_polars()])
    return RecordBlock.from_strings(lines.str.strip_chars_end("\r\n"))


class _LineParser:
    """Reads `fields` from lines in `log_format`, or in any built-in format if that is None."""

    def __init__(self, fields: Sequence[Field], log_format: str | None) -> None:
        self._scanner = LogScanner(
            [parse_log_format(log_format)] if log_format else BUILTIN_FORMATS
        )
        self.names = list_log_fields(self._scanner.names)
        matches = (name for field in fields for name in field.match_columns(self.names))
        self._schema = pl.Schema(dict.fromkeys(matches, pl.String))
        self._frame_reader = FrameReader(self._schema, fields)
        for field in self._frame_reader.missing:
            raise InputError(
                f"in the log's format, {describe_unknown_field(field.name, self.names)}"
            )
        self._mismatch = (
            "the line does not match the log's format"
            if log_format
            else f"the line is not in a built-in access log format: {FORMAT_ADVICE}"
        )

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        lines = self._scanner.scan_lines(block)
        log_fields = LogFields(lines)
        frame = pl.DataFrame({name: log_fields.get_field(name) for name in self._schema})
        values = self._frame_reader.read_fields(frame)
        values.errors = dict.fromkeys(lines.unmatched_rows.tolist(), self._mismatch)
        values.blank_rows = [row for row in values.errors if not block.get_record(row).strip()]
        return values


class AccessLogReader:
    """Reads `fields` from log lines in `log_format`, or in the built-in formats if it is None.

    With `follows_directives`, a W3C `#Fields:` line sets the format of the lines after it.
    """

    def __init__(
        self, fields: Sequence[Field], log_format: str | None, *, follows_directives: bool = False
    ) -> None:
        self._fields, self.follows_directives = fields, follows_directives
        self._log_format, self._parser = log_format, _LineParser(fields, log_format)

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the fields of each line of `block`. Comments count as blank lines."""
        if not (self._log_format or "").startswith("{"):
            block = unwrap_lines(block)
        comment_rows = np.flatnonzero(block.get_edge_bytes()[0] == ord("#")).tolist()
        parts, start = [], 0
        for row in comment_rows if self.follows_directives else ():
            directive = find_fields_directive([block.get_record(row).decode()])
            if directive and directive != self._log_format:
                rows, start = np.arange(start, row), row
                parts.append((rows, self._parser.read_fields(block.take(rows))))
                self._log_format, self._parser = directive, _LineParser(self._fields, directive)
        rows = np.arange(start, len(block))
        values = self._parser.read_fields(block.take(rows))
        if parts:
            values = FieldColumns.merge_parts(len(block), [*parts, (rows, values)])
        values.blank_rows += comment_rows
        return values

    def get_field_names(self, block: RecordBlock) -> list[str]:
        """See `FormatReader.get_field_names`."""
        return self._parser.names
