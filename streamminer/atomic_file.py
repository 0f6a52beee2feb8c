"""Replacing a file so that a crash or a failed write leaves its previous content."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def is_special_file(path: Path) -> bool:
    """Return whether `path` exists but cannot be replaced, such as a pipe or `/dev/stderr`."""
    is_descriptor = path.absolute().parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    return path.exists() and (is_descriptor or not path.is_file())


@contextmanager
def name_errors_after(path: Path) -> Iterator[None]:
    """Set `path` as the file name of a system error, instead of a temporary name or none."""
    try:
        yield
    except OSError as error:
        if error.errno:
            error.filename = str(path)
        raise


@contextmanager
def open_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` if the block ends without an exception.

    A symbolic link is followed, and the file keeps its permissions. A special file is written
    directly.
    """
    path = Path(path)
    if is_special_file(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()
    temporary = target.with_name(f".streamminer-{secrets.token_hex(8)}.tmp")
    with name_errors_after(path):
        try:
            with temporary.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
