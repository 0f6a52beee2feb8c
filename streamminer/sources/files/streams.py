"""Reading a file or a pipe as blocks of complete UTF-8 lines."""

import codecs
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamminer.errors import InputError
from streamminer.sources.files.containers import DECOMPRESSION_ERRORS, open_content
from streamminer.sources.files.json_documents import split_json_documents
from streamminer.sources.files.locations import STDIN, ListedPath, is_url, open_url
from streamminer.sources.files.prefetch import PrefetchIterator
from streamminer.sources.formats.block import MAX_RECORD_BYTES, RecordBlock
from streamminer.sources.formats.delimited import SAMPLE_LINES
from streamminer.text import escape_controls

BLOCK_BYTES = 4 * 2**20
MAX_BLOCK_LINES = 2**16
"""Decoding takes memory per line as well as per byte, however short the lines are."""

MAX_KEPT_BLANK_LINES = 50
"""A longer run of blank lines at the start of an input is only counted."""

IDLE_TIMEOUT_S = 0.2
"""A live stream that is idle for this long yields an empty block."""


def get_display_name(path: str) -> str:
    """Return the name of the input `path` for use in messages."""
    return "standard input" if path == STDIN else escape_controls(path)


def get_file_size(path: str) -> int | None:
    """Return the size of `path` in bytes, or None for a pipe. Raise `InputError` if unreadable."""
    if path == STDIN:
        return None
    if isinstance(path, ListedPath):
        return path.size
    try:
        status = Path(path).stat()
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {get_display_name(path)}: {_describe_error(error)}"
        ) from None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


class _CountingReader(io.RawIOBase):
    """A file or standard input that counts the bytes read and supports peeking."""

    def __init__(self, path: str) -> None:
        self.bytes_read, self._head, self._owns_file = 0, b"", path != STDIN
        if path == STDIN and sys.stdin is None:
            raise OSError("standard input is closed")
        # A thread blocked in a buffered reader would prevent interpreter shutdown.
        stdin = None if self._owns_file else getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        self._file: Any = stdin or (open_url(path) if is_url(path) else io.FileIO(path))

    def peek_head(self) -> bytes:
        self._head = self._head or self._file.read(4096)
        return self._head

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._owns_file and bool(self._file.seekable())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset -= len(self._head) if whence == os.SEEK_CUR else 0
        self._head, self.bytes_read = b"", int(self._file.seek(offset, whence))
        return self.bytes_read

    def read(self, size: int = -1) -> bytes:
        data = self._head[:size] or self._file.read(size)
        self._head = self._head[size:]
        self.bytes_read += len(data)
        return bytes(data)

    def close(self) -> None:
        if self._owns_file and hasattr(self, "_file"):
            self._file.close()


class InputStream:
    """One input, read and decompressed on a thread in blocks sized by `memory_bytes`."""

    def __init__(self, path: str, encoding: str, memory_bytes: int) -> None:
        self._block_bytes = min(BLOCK_BYTES, max(memory_bytes // 256, 2**16))
        self.path, self._encoding, self._is_live = path, encoding, path == STDIN
        self._chunks: PrefetchIterator[bytes] | None = None
        self.skipped_line_count = 0
        """The number of blank lines that precede `read_first_block` and are not in it."""
        self.unterminated_line: int | None = None
        """The number of the last line, once it has been read, if it has no line ending."""
        self._is_file = get_file_size(path) is not None
        try:
            self._raw = _CountingReader(path)
            self.head = self._raw.peek_head()
            self._content = open_content(self._raw, self.head)
        except OSError as error:
            raise InputError(f"read failed: {_describe_error(error)}") from None

    @property
    def content_name(self) -> str:
        """The name that tells the format: that of an archive's member, or else the path."""
        return self._content.name or self.path

    @property
    def bytes_read(self) -> int:
        """The number of bytes read so far, before decompression."""
        return self._raw.bytes_read

    def iter_blocks(self, *, split_json: bool = False) -> Iterator[RecordBlock]:
        """Yield the lines. An oversized line is truncated, but stays long enough to be rejected.

        With `split_json`, each record of a JSON document counts as a line.
        """
        remainder, line_count, chunks = b"", 0, self._iter_full_chunks()
        for chunk in split_json_documents(chunks) if split_json else chunks:
            if len(remainder) > MAX_RECORD_BYTES:
                chunk = chunk[chunk.find(b"\n") :] if b"\n" in chunk else b""
            end = chunk.rfind(b"\n") + 1
            block = RecordBlock.from_lines(
                b"".join([remainder, memoryview(chunk)[:end]]) if end else b""
            )
            line_count += len(block)
            yield from block.split_records(MAX_BLOCK_LINES)
            remainder = chunk[end:] if end else remainder + chunk
        if remainder:
            self.unterminated_line = line_count + 1
            yield RecordBlock.from_lines(remainder + b"\n")

    def read_first_block(self, blocks: Iterator[RecordBlock]) -> RecordBlock:
        """Join enough of `blocks` to detect the format. On a live stream, use what has arrived."""
        data, line_count, blank_count = b"", 0, 0
        for block in blocks:
            text = block.data
            if not data:
                start = text.rfind(b"\n", 0, len(text) - len(text.lstrip())) + 1
                blank_count, text = blank_count + text.count(b"\n", 0, start), text[start:]
            data, line_count = data + text, line_count + text.count(b"\n")
            if data and (self._is_live or line_count >= SAMPLE_LINES or len(data) >= BLOCK_BYTES):
                break
        if blank_count <= MAX_KEPT_BLANK_LINES:
            data = b"\n" * blank_count + data
        else:
            self.skipped_line_count = blank_count
        return RecordBlock.from_lines(data)

    def close(self) -> None:
        """Stop the reading thread and close the file."""
        if self._chunks is not None:
            self._chunks.close(10 if self._is_file else 0)
        self._raw.close()

    def _iter_full_chunks(self) -> Iterator[bytes]:
        """Yield chunks of the block size, or on a live stream whatever has arrived."""
        chunks = self._chunks = PrefetchIterator(
            self._iter_text_chunks(), 2 if self._is_file else 32
        )
        parts: list[bytes] = []
        size, initial_timeout_s = 0, IDLE_TIMEOUT_S / 4
        with suppress(EOFError):
            while True:
                chunk = chunks.get(initial_timeout_s if parts and self._is_live else IDLE_TIMEOUT_S)
                if chunk:
                    parts.append(chunk)
                    size += len(chunk)
                must_flush = self._is_live and (
                    not chunk or (initial_timeout_s and len(parts) >= 8)
                )
                if size >= self._block_bytes or must_flush:
                    yield b"".join(parts)
                    parts, size, initial_timeout_s = [], 0, 0
                elif not chunk:  # Lets a caller that waits on a named pipe be interrupted.
                    yield b""
        yield b"".join(parts)

    def _iter_text_chunks(self) -> Iterator[bytes]:
        """Yield UTF-8 chunks without a byte-order mark, with line feeds as line endings."""
        chunks = self._decompress_chunks()
        if self._encoding != "utf-8":
            chunks = self._transcode_chunks(chunks)
        is_first, follows_cr, is_cr_delimited = True, False, False
        for chunk in chunks:
            if is_first:
                chunk = chunk.removeprefix(codecs.BOM_UTF8)
                is_first, is_cr_delimited = False, b"\r" in chunk and b"\n" not in chunk
            if follows_cr:
                chunk = chunk.removeprefix(b"\n")
            follows_cr = chunk.endswith(b"\r")
            if b"\r" in chunk:
                chunk = (chunk + b"\n" * follows_cr).replace(b"\r\n", b"\n")
                chunk = chunk.replace(b"\r", b"\n") if is_cr_delimited else chunk
            yield chunk

    def _decompress_chunks(self) -> Iterator[bytes]:
        file, codec, _ = self._content
        try:
            while chunk := file.read(self._block_bytes):
                yield chunk
        except DECOMPRESSION_ERRORS as error:
            problem = f"truncated or corrupt {codec} data" if codec else "read failed"
            raise InputError(f"{problem}: {_describe_error(error)}") from None

    def _transcode_chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from (text.encode() for text in codecs.iterdecode(chunks, self._encoding))
        except UnicodeError:
            raise InputError(
                f"the text is not valid {self._encoding}: give another --encoding"
            ) from None


def _describe_error(error: Exception) -> str:
    error_number = getattr(error, "errno", None)
    return os.strerror(error_number) if error_number else str(error)
