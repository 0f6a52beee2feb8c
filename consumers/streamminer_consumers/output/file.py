"""Output files. A run that is refused, fails or is killed leaves the previous files intact."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import combinations, product
from pathlib import Path
from typing import IO, Self

from streamminer.atomic_file import is_special_file, name_errors_after, open_atomically
from streamminer.errors import OptionError
from streamminer.sources import STDIN, get_display_name
from streamminer_consumers.options.config import Config

_EXPORTED_LISTS_BY_OPTION = {
    "paths": ["paths", "next_steps"],
    "findings": ["findings"],
    "funnel": ["funnels"],
}


def is_failure(exception_type: type[BaseException] | None) -> bool:
    """Return whether a run ended by an error, rather than by its input, a signal or its reader."""
    if exception_type is None or issubclass(exception_type, BrokenPipeError):
        return False
    return issubclass(exception_type, Exception)


def open_staging_file(path: Path) -> IO[bytes]:
    """Open an anonymous file for the next content of `path`, which not even SIGKILL leaves behind.

    Raises `OSError` if `path` or its directory is not writable.
    """
    with name_errors_after(path):
        if path.exists():
            path.open("ab").close()
        return tempfile.TemporaryFile(dir=path.resolve().parent)


def commit_staging_files(files: Iterable[tuple[IO[bytes], Path]]) -> None:
    """Replace each path by its staging file's content. None is replaced until all are written."""
    with ExitStack() as replacements:
        for staging_file, path in files:
            stream = replacements.enter_context(open_atomically(path))
            staging_file.seek(0)
            shutil.copyfileobj(staging_file, stream)
            stream.flush()


class OutputFile:
    """A text file that is replaced atomically when its block ends without an error.

    With `is_live` it is replaced at the first `flush`, and each later `flush` appends all of its
    text or none. With `append` every `flush` appends, and syncs the file. A file that cannot be
    written is refused at once.
    """

    def __init__(self, name: str, *, is_live: bool = False, append: bool = False) -> None:
        self._path, self._is_live = Path(name), is_live or append
        self._is_special = is_special_file(self._path)
        self._stream = self._path.open("ab") if self._is_special else open_staging_file(self._path)
        self._has_result, self._is_appending = False, append
        self._is_committed = append and self._path.exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            if exception_type is None or (self._has_result and not is_failure(exception_type)):
                self._publish_text()
        finally:
            with suppress(OSError):  # Closing would repeat a write that has failed.
                self._stream.close()

    def write(self, text: str) -> None:
        """Append `text` in UTF-8."""
        with name_errors_after(self._path):
            self._stream.write(text.encode())

    def flush(self) -> None:
        """Mark the text so far as a complete result, even if it is empty."""
        self._has_result = True
        if self._is_live or self._is_special:
            self._publish_text()

    def _publish_text(self) -> None:
        with name_errors_after(self._path):
            self._stream.flush()
            if self._is_special or (self._is_committed and not self._stream.tell()):
                return
            if self._is_committed:
                self._append_staged_text()
            else:
                commit_staging_files([(self._stream, self._path)])
            self._is_committed = True
            self._stream.seek(0)
            self._stream.truncate()

    def _append_staged_text(self) -> None:
        size = self._path.stat().st_size if self._path.exists() else 0
        try:
            with self._path.open("ab") as stream:
                self._stream.seek(0)
                shutil.copyfileobj(self._stream, stream)
                if self._is_appending:
                    stream.flush()
                    os.fsync(stream.fileno())
        except BaseException:
            os.truncate(self._path, size)
            raise


def check_output_paths(inputs: Sequence[str], config: Config) -> None:
    """Raise `OptionError` if an output is one of the inputs, or is another output too."""
    input_paths = [*map(Path, inputs), *_get_paths(config, "taxonomy", "avro_schema").values()]
    stdin = [sys.stdin] * (get_display_name(STDIN) in inputs)
    check_inputs_preserved([*input_paths, *stdin], config)
    for (name, target), (other_name, path) in combinations(_list_output_paths(config), 2):
        if target.resolve() == path.resolve() and not is_special_file(target):
            raise OptionError(f"--{name} and --{other_name} would both write {target}")


def check_inputs_preserved(sources: Sequence[Path | IO[str]], config: Config) -> None:
    """Raise `OptionError` if an output of `config`, or standard output, is one of `sources`."""
    for (name, target), source in product(_list_output_paths(config), sources):
        if _is_same_file(target, source):
            raise OptionError(f"--{name} would overwrite the input {target}")
    for source in sources:
        if _is_same_file(sys.stdout, source):
            label = source if isinstance(source, Path) else "on standard input"
            raise OptionError(f"standard output is redirected to the input {label}")


def _list_output_paths(config: Config) -> list[tuple[str, Path]]:
    """Return each file that the run writes, with the name of its option."""
    exports = [("export", path) for path in _list_export_paths(config)]
    return [*_get_paths(config, "alerts", "report", "rejects").items(), *exports]


def _list_export_paths(config: Config) -> list[Path]:
    list_names = ["itemsets", "rules"]
    for option, names in _EXPORTED_LISTS_BY_OPTION.items():
        list_names += names if config.explicit_values.get(option) else []
    directory = config.explicit_values.get("export")
    return [Path(directory, f"{name}.parquet") for name in list_names] if directory else []


def _is_same_file(first: Path | IO[str], second: Path | IO[str]) -> bool:
    """Return whether two paths or open streams refer to one regular file."""
    try:
        statuses = [
            file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
            for file in (first, second)
        ]
    except OSError, ValueError:  # A missing path, or a stream without a descriptor.
        return False
    return stat.S_ISREG(statuses[0].st_mode) and os.path.samestat(*statuses)


def _get_paths(config: Config, *names: str) -> dict[str, Path]:
    return {
        name: Path(path)
        for name in names
        if isinstance(path := config.explicit_values.get(name), str)
    }
