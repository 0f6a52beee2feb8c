"""Opening compressed files and archives."""

import lzma
import re
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from streamminer.errors import InputError

DECOMPRESSION_ERRORS = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)

_CODECS = {
    re.compile(rb"\x1f\x8b"): "gzip",
    re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"): "zstd",  # Or a skippable frame.
    re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"): "bz2",  # A block, or the end of an empty stream.
    re.compile(rb"\xfd7zXZ\0"): "xz",
    re.compile(rb"PK\x03\x04"): "zip",
}


class Content(NamedTuple):
    """The decompressed content of an input."""

    file: Any
    codec: str | None = None
    name: str | None = None
    """The name of the member, if the input is an archive."""


def open_content(file: Any, head: bytes) -> Content:
    """Open the content of the binary `file`, which starts with `head`."""
    codec = next((name for magic, name in _CODECS.items() if magic.match(head)), None)
    if codec == "zip":
        return _open_only_member(file)
    if codec == "xz":
        return Content(lzma.LZMAFile(file), codec)
    return Content(pa.CompressedInputStream(file, codec) if codec else file, codec)


def _open_only_member(file: Any) -> Content:
    if not file.seekable():
        raise InputError("a zip archive cannot be read from a pipe: name the file, or use unzip -p")
    try:
        archive = zipfile.ZipFile(file)
        if "[Content_Types].xml" in (names := archive.namelist()) or "mimetype" in names:
            raise InputError("the file is a spreadsheet or document: save it as CSV")
        # macOS adds hidden files to an archive.
        names = [name for name in names if name[-1:] != "/" and PurePosixPath(name).name[:1] != "."]
        if len(names) != 1:
            raise InputError(
                f"the zip archive holds {len(names):,} files, expected 1: extract it, and name them"
            )
        return Content(archive.open(names[0]), "zip", names[0])
    except (*DECOMPRESSION_ERRORS, NotImplementedError, RuntimeError, UnicodeError) as error:
        raise InputError(f"cannot open the zip archive or spreadsheet: {error}") from None
