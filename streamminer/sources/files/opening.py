"""Opening an input with the reader for its format."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from streamminer.errors import InputError, OptionError
from streamminer.options import PipelineOptions
from streamminer.sources.files.format_detection import PARQUET_MAGIC, detect_format_by_name
from streamminer.sources.files.locations import STDIN, InputPaths, expand_paths
from streamminer.sources.files.parquet_file import ParquetFile
from streamminer.sources.files.streams import InputStream, get_display_name, get_file_size
from streamminer.sources.files.text_file import TextFile

InputFile = TextFile | ParquetFile


def check_inputs(paths: InputPaths) -> dict[int, tuple[str, int | None]]:
    """Return the path and size of each file in `paths` by index. Raise if one is unreadable."""
    names = expand_paths(paths)
    if not names:
        raise OptionError("name a file, or - for standard input")
    if STDIN in names and len(names) > 1:
        raise OptionError("- is a live stream, and cannot be mixed with files")
    return {index: (name, get_file_size(name)) for index, name in enumerate(names)}


@contextmanager
def open_input(
    path: str, options: PipelineOptions, *, allow_tables: bool = False, siblings: InputPaths = ()
) -> Iterator[InputFile]:
    """Open `path`, and prefix the input's name to any `InputError` raised while it is open.

    With `allow_tables`, a table is accepted even if `options` names no fields. `siblings` are the
    inputs of the same run, which give their format to a file that has no complete line.
    """
    try:
        with closing(InputStream(path, options.encoding, options.memory_bytes)) as stream:
            format_name = "access-log" if options.access_log_format else options.format
            format_name = format_name or detect_format_by_name(stream.content_name)
            if format_name == "avro":
                raise InputError("Avro is read only from Kafka: convert the file to JSON lines")
            if format_name == "parquet" or stream.head.startswith(PARQUET_MAGIC + b"\x15"):
                with closing(ParquetFile(path, options)) as file:
                    yield file
            else:
                yield TextFile(
                    stream,
                    format_name,
                    options,
                    allow_tables,
                    partial(_find_format, siblings, options),
                )
    except InputError as error:
        raise InputError(f"{get_display_name(path)}: {error}") from None


def _find_format(paths: InputPaths, options: PipelineOptions) -> str | None:
    """Return the format of the first regular text file in `paths` that has a complete line."""
    for path, size in check_inputs(paths).values() if paths else ():
        if not size:
            continue
        # An unusable file raises its error when it is read.
        with suppress(InputError), open_input(path, options, allow_tables=True) as file:
            if isinstance(file, TextFile) and not (file.is_empty or file.is_fragment):
                return file.format_name
    return None
