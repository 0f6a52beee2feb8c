"""Expanding directories, glob patterns and object store URLs to files, and opening those."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from streamminer.errors import InputError
from streamminer.text import escape_controls

STDIN = "-"
InputPaths = Iterable[str | os.PathLike[str]]

_URL = re.compile(r"(s3|gs)://([^/]*)/?(.*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?[]")
_GCS_RETRY_LIMIT_S = 30  # The client's default is 15 minutes.


class ListedPath(str):
    """The path or URL of a regular file, with the metadata that its listing returned."""

    location: str
    """The absolute path, or the URL."""
    size: int
    modified_ns: int


def is_url(path: str) -> bool:
    """Return whether `path` is an `s3://` or `gs://` URL."""
    return _URL.fullmatch(path) is not None


def expand_paths(paths: InputPaths) -> list[str]:
    """Replace each directory, URL prefix and glob pattern in `paths` by its files in name order.

    Directories are listed recursively, without the names that start with `.` or `_`. A path that
    exists is never read as a pattern. Raises `InputError` if a listing is empty.
    """
    expanded: list[str] = []
    for path in [os.fspath(path) for path in paths]:
        if path == STDIN or isinstance(path, ListedPath):
            expanded.append(path)
        elif files := _list_url(path) if is_url(path) else _list_local_path(path):
            expanded += sorted(files)
        else:
            raise InputError(f"cannot read {escape_controls(path)}: it matches no file")
    return expanded


def open_url(url: str) -> Any:
    """Open the object `url` as a seekable PyArrow file. Raises `OSError` if that fails."""
    filesystem, bucket, key = _connect_url(url)
    return filesystem.open_input_file(f"{bucket}/{key}")


def _create_listed_path(path: str, location: str, size: int, modified_ns: int) -> ListedPath:
    listed = ListedPath(path)
    listed.location, listed.size, listed.modified_ns = location, size, modified_ns
    return listed


def _is_visible(name: str) -> bool:
    """Return whether `name` is neither hidden nor a job's metadata, such as `_SUCCESS`."""
    return not name.startswith((".", "_"))


def _list_local_path(path: str) -> list[str]:
    if os.path.lexists(path) or not _WILDCARD.search(path):
        return _list_local_files(path)
    matches = glob.glob(path, recursive=True)  # noqa: PTH207
    return list({file for match in matches for file in _list_local_files(match)})


def _list_local_files(path: str) -> list[str]:
    """Return the files below the directory `path`, or else `path` itself."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:  # Opening it reports the cause.
        return [path]
    if stat.S_ISREG(status.st_mode):
        location = str(Path(path).absolute())
        return [_create_listed_path(path, location, status.st_size, status.st_mtime_ns)]
    if not stat.S_ISDIR(status.st_mode):
        return [path]
    with _translate_errors(path):
        children = [child for child in Path(path).iterdir() if _is_visible(child.name)]
    return [file for child in children for file in _list_local_files(str(child))]


def _list_url(url: str) -> list[str]:
    from pyarrow import fs

    with _translate_errors(url):
        filesystem, bucket, key = _connect_url(url)
        pattern = PurePosixPath(bucket, key)
        infos = [filesystem.get_file_info(str(pattern))]
        if not infos[0].is_file:
            prefix = PurePosixPath(bucket, _WILDCARD.split(key)[0].rpartition("/")[0])
            prefix = prefix if _WILDCARD.search(key) else pattern
            selector = fs.FileSelector(str(prefix), allow_not_found=True, recursive=True)
            infos = [
                info
                for info in filesystem.get_file_info(selector)
                if info.is_file and _matches_pattern(PurePosixPath(info.path), prefix, pattern)
            ]
    scheme = url.partition("://")[0]
    urls = [f"{scheme}://{info.path}" for info in infos]
    return [
        _create_listed_path(file_url, file_url, info.size, info.mtime_ns or 0)
        for file_url, info in zip(urls, infos, strict=True)
    ]


def _matches_pattern(path: PurePosixPath, prefix: PurePosixPath, pattern: PurePosixPath) -> bool:
    """Return whether `path` or a parent matches `pattern`, with visible names after `prefix`."""
    is_visible = all(map(_is_visible, path.relative_to(prefix).parts))
    return is_visible and (path.full_match(pattern) or path.full_match(pattern / "**"))


def _connect_url(url: str) -> tuple[Any, str, str]:
    """Return the PyArrow file system, the bucket and the key of `url`."""
    match = _URL.fullmatch(url)
    assert match is not None
    scheme, bucket, key = match.groups()
    if not re.fullmatch(r"[\w.-]+", bucket):  # It may hold credentials, so it is not quoted.
        raise InputError(
            f"the URL must have the form {scheme}://BUCKET/KEY, with a literal bucket name. "
            "Credentials come from the environment"
        )
    environment = os.environ
    if scheme == "gs":
        return _connect_gcs(environment.get("STORAGE_EMULATOR_HOST")), bucket, key
    endpoint = environment.get("AWS_ENDPOINT_URL_S3") or environment.get("AWS_ENDPOINT_URL")
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
    access_key = environment.get("AWS_ACCESS_KEY_ID")
    return _connect_s3(bucket, endpoint, region, access_key), bucket, key


@cache
def _connect_s3(bucket: str, endpoint: str | None, region: str | None, _access_key: object) -> Any:
    """Return a client with the SDK's default credentials. `_access_key` only keys the cache."""
    from pyarrow import fs

    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


@cache
def _connect_gcs(emulator_url: str | None) -> Any:
    from pyarrow import fs

    settings: dict[str, Any] = {"retry_time_limit": timedelta(seconds=_GCS_RETRY_LIMIT_S)}
    if emulator_url:
        scheme, _, host = emulator_url.rpartition("://")
        settings |= {"anonymous": True, "scheme": scheme or "http", "endpoint_override": host}
    return fs.GcsFileSystem(**settings)


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        if isinstance(error, InputError):
            raise
        reason = getattr(error, "strerror", None) or str(error)
        raise InputError(f"cannot read {escape_controls(path)}: {reason}") from None
