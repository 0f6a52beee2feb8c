"""Options for a command's output, the replay speed and the demo."""

from dataclasses import dataclass
from typing import Any

from streamminer.options import (
    OptionGroup,
    declare_option,
    make_choice_parser,
    parse_boolean,
    parse_text,
    to_fraction,
)


@dataclass(kw_only=True, eq=False)
class OutputOptions(OptionGroup):
    """The format and verbosity of the output."""

    title = "output"

    output: str | None = declare_option(
        None,
        make_choice_parser("table", "jsonl", "csv"),
        "table, jsonl or csv (default: a table on a terminal, otherwise jsonl)",
        "FORMAT",
    )
    quiet: bool = declare_option(
        False, parse_boolean, "print only warnings and errors on standard error"
    )


@dataclass(kw_only=True, eq=False)
class LogOptions(OptionGroup):
    """The files that receive the results and the rejected records."""

    title = "output files"

    export: str | None = declare_option(
        None, parse_text, "also write the results as Parquet files in this directory", "DIRECTORY"
    )
    rejects: str | None = declare_option(
        None, parse_text, "list every rejected record in this file, as JSON lines", "FILE"
    )


def _parse_speed(value: Any) -> float:
    speed = to_fraction(str(value).rstrip("xX×"))
    if speed <= 0:
        raise ValueError("must be a factor above zero, such as 60x")
    return float(speed)


@dataclass(kw_only=True, eq=False)
class ReplayOptions(OptionGroup):
    """The speed of a replay."""

    title = "replay speed"

    speed: float | None = declare_option(
        None,
        _parse_speed,
        "replay at this multiple of event time, such as 60x (default: unthrottled)",
        "X",
    )


@dataclass(kw_only=True, eq=False)
class ResumeOptions(OptionGroup):
    """The state that a replay keeps between runs."""

    title = "resumable replay"

    state_dir: str | None = declare_option(
        None,
        parse_text,
        "resume from the state in this directory, skip the input that it contains, and save it",
        "DIRECTORY",
    )


@dataclass(kw_only=True, eq=False)
class DemoOptions(OptionGroup):
    """The modes of the demo."""

    title = "demo"

    events: bool = declare_option(
        False, parse_boolean, "print the clicks as JSON lines, instead of mining them"
    )
    live: bool = declare_option(False, parse_boolean, "generate clicks in real time, without end")
