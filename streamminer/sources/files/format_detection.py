"""Detecting a file's format from its name and its first lines."""

import codecs
import re
from collections.abc import Sequence
from pathlib import PurePath

from streamminer.errors import InputError
from streamminer.sources.formats.access_log import is_access_log
from streamminer.sources.formats.assembly import NOT_UTF8
from streamminer.sources.formats.block import RecordBlock

PARQUET_MAGIC = b"PAR1"
_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".avro": "avro",
}
_COMPRESSION_SUFFIXES = re.compile(r"(\.(gz|gzip|zst|zstd|bz2|xz|zip|[0-9]+))+$")
_JSON_START = re.compile(
    r'\s*(\{\s*("(?:[^"\\]|\\.)*+("\s*(:|$)|\\?$)|\}|$)|\[\s*(["\[\]{]|$|[-0-9.]+\s*[,\]]))'
)
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_ENVELOPED_LOG_LINE = re.compile(
    r'"(log|message|MESSAGE|textPayload|line)": ?"[^"]* \[[^\[\]"]+\] \\"[^"]*" [0-9]{3} '
)
_BINARY_SIGNATURES = {
    re.compile(rb".{257}ustar[\0 ]", re.DOTALL): "a tar archive: extract it, and name its files",
    re.compile(rb"7z\xbc\xaf|Rar!\x1a"): "a 7z or RAR archive: extract it, and name its files",
    re.compile(rb"PK\x03\x04|\x1f\x8b|PAR1\x15"): "compressed twice: decompress it once",
    re.compile(rb"\xd0\xcf\x11\xe0"): "a spreadsheet: save it as CSV",
}


def detect_format_by_name(path: str) -> str | None:
    """Return the format for the suffix of `path`, such as `csv` for `clicks.csv.gz`."""
    return _BY_SUFFIX.get(PurePath(_COMPRESSION_SUFFIXES.sub("", path.lower())).suffix)


def has_access_log_name(path: str) -> bool:
    """Return whether `path` is named like an access log."""
    return re.search(r"access.*[._]log", PurePath(path).name.lower()) is not None


def detect_format_by_content(lines: Sequence[str], *, has_named_fields: bool) -> str | None:
    """Return `jsonl` or `access-log` if `lines`, the start of a file, have that format."""
    lines = [line for line in lines if line.strip()]
    if not lines:
        return None
    if 2 * sum(bool(_JSON_START.match(line)) for line in lines[:50]) >= len(lines[:50]):
        is_log = not has_named_fields and any(map(_ENVELOPED_LOG_LINE.search, lines))
        return "access-log" if is_log else "jsonl"
    # A container's log also has start-up and error messages.
    log_line_count = sum(is_access_log(line[:10_000]) for line in lines)
    if log_line_count >= (len(lines) / 2 if has_named_fields else 1):
        return "access-log"
    return "jsonl" if lines[0].strip() in ("[", "{") else None


def check_text(block: RecordBlock) -> None:
    """Raise `InputError` if `block`, the start of a file, is binary or in another encoding."""
    data = block.data
    for magic, kind in _BINARY_SIGNATURES.items():
        if magic.match(data):
            raise InputError(f"the file is {kind}")
    head = data[:4096]
    if data.startswith(_WIDE_BOMS) or 0.4 < head.count(0) / len(head) < 0.6:
        raise InputError("the file is not UTF-8: name its encoding with --encoding, such as utf-16")
    invalid_rows = block.find_invalid_utf8()
    control_count = len(head) - len(head.translate(None, bytes(range(9)) + bytes(range(14, 27))))
    if control_count > len(head) / 25 and (2 * len(invalid_rows) >= len(block) or len(block) == 1):
        raise InputError("the file is binary data, not text in a known --format and --encoding")
    if len(invalid_rows) > max(1, len(block) / 100):
        raise InputError(
            f"line {invalid_rows[0] + 1} and {len(invalid_rows) - 1:,} more: {NOT_UTF8}"
        )


def check_json_lines(lines: Sequence[str]) -> None:
    """Raise `InputError` if `lines` are one JSON document instead of one record per line."""
    nonblank = [line.strip() for line in lines if line.strip()]
    is_indented = nonblank and nonblank[0] in ("[", "{") and not nonblank[-1].startswith('{"')
    is_array = (
        nonblank
        and re.match(r"\[\s*[\[{]", nonblank[0])
        and (len(nonblank) == 1 or nonblank[0][-1] != "]")
    )
    if (
        is_indented
        or is_array
        or (nonblank[:1] == ["["] and nonblank[1:2] and nonblank[1].endswith(","))
    ):
        raise InputError(
            "the file is JSON, but neither one record per line nor an array of records: "
            "extract the records with jq -c '.[]' or jq -c '.KEY[]'"
        )
