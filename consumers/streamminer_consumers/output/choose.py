"""Selecting the sink for standard output."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from streamminer.options import MiningOptions
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.output import OutputOptions
from streamminer_consumers.output.lines import CsvOutput, JsonOutput
from streamminer_consumers.output.screen import Screen
from streamminer_consumers.sinks import Sink


def get_output_format(config: Config) -> str:
    """Return `table`, `jsonl` or `csv`. The default is a table only on a terminal."""
    return config[OutputOptions].output or ("table" if sys.stdout.isatty() else "jsonl")


@contextmanager
def open_output(config: Config, screen: Screen | None = None) -> Iterator[Sink]:
    """Yield a sink that writes to standard output in the format that `config` selects."""
    output_format = get_output_format(config)
    if output_format == "jsonl":
        yield JsonOutput(sys.stdout.buffer)
    elif output_format == "csv":
        list_name = "itemsets" if config[MiningOptions].rules == "none" else "rules"
        yield CsvOutput(sys.stdout.buffer, list_name)
    else:
        from streamminer_consumers.output.table import TableOutput  # Rich is slow to import.

        with TableOutput(screen or Screen(config), config.explicit_values.get("top")) as table:
            yield table
