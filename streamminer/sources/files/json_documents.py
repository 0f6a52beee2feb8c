"""Splitting JSON that is not one record per line: an array, or concatenated or indented objects."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain

from streamminer.errors import InputError
from streamminer.sources.formats.block import MAX_RECORD_BYTES

_DECODER = json.JSONDecoder()
_ARRAY_OF_RECORDS = re.compile(r'\[\s*(\{\s*["}]|\[\s*(["\]]|-?[0-9.]+\s*[,\]]))')
_OPEN_ARRAY = re.compile(r"\[\s*([\[{][-0-9.\s]*)?\Z")
"""The start of an array, before it shows whether its elements are records."""

_WHITESPACE, _SEPARATOR = re.compile(r"\s*"), re.compile(r"[\s,]*")
_NEXT_OBJECT = re.compile(r"[ \t]*\{")


def split_json_documents(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the UTF-8 `chunks` with one record per line. Anything but such JSON is unchanged."""
    for head in chunks:
        if head.strip():
            break
        yield head
    else:
        return
    chunks = chain([head], chunks)
    yield from _RecordSplitter().split_chunks(chunks) if _is_document(head) else chunks


def _is_document(head: bytes) -> bool:
    """Return whether `head` starts with an array of records, or an object that is not one line."""
    if (head := head.lstrip())[:1] not in b"[{":
        return False
    text = head.decode(errors="replace")
    if text[0] == "[":
        return _ARRAY_OF_RECORDS.match(text) is not None
    try:
        _, end = _DECODER.raw_decode(text)
    except ValueError, RecursionError:
        return False
    return "\n" in text[:end] or _NEXT_OBJECT.match(text, end) is not None


class _RecordSplitter:
    """Finds each top-level value, or each element if that value is an array of records."""

    def __init__(self) -> None:
        self._in_array, self._record_count = False, 0

    def split_chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        decoder, remainder = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""
        for chunk in chunks:
            lines, remainder = self._split_text(remainder + decoder.decode(chunk))
            yield lines
            if len(remainder) > MAX_RECORD_BYTES:
                raise InputError(
                    f"JSON record {self._record_count + 1:,} is invalid or larger than "
                    f"{MAX_RECORD_BYTES >> 20} MiB: extract the records with jq -c"
                )
        if self._in_array:
            raise InputError(
                f"the JSON array is truncated or invalid after {self._record_count:,} records"
            )
        yield remainder.replace("\n", "\t").encode(errors="surrogateescape")

    def _split_text(self, text: str) -> tuple[bytes, str]:
        """Return the complete records in `text` as lines, and the remainder."""
        records: list[str] = []
        position = 0
        while True:
            gap = (_SEPARATOR if self._in_array else _WHITESPACE).match(text, position)
            position = gap.end() if gap else position
            if self._in_array and text.startswith("]", position):
                self._in_array, position = False, position + 1
            elif not self._in_array and _ARRAY_OF_RECORDS.match(text, position):
                self._in_array, position = True, position + 1
            elif (end := self._find_record_end(text, position)) is not None:
                records.append(text[position:end].replace("\n", "\t") + "\n")
                position, self._record_count = end, self._record_count + 1
            else:
                return "".join(records).encode(errors="surrogateescape"), text[position:]

    def _find_record_end(self, text: str, start: int) -> int | None:
        """Return the end of the value at `start`, or None if it may continue after `text`."""
        try:
            _, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # No token spans lines, so an error before a line ending is not due to truncation.
            if text.find("\n", getattr(error, "pos", start)) < 0 or _OPEN_ARRAY.match(text, start):
                return None
            if self._in_array:
                raise InputError(
                    f"element {self._record_count + 1:,} of the JSON array is invalid: "
                    f"{getattr(error, 'msg', 'it is nested too deeply or has too long a number')}"
                ) from None
            return text.index("\n", start)  # The reader rejects this line.
        return end if end < len(text) or text[-1] in "]}" else None
