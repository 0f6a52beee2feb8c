"""`streamminer diff`."""

import logging
import sys
from collections import deque
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from streamminer.alerts import compare_snapshots
from streamminer.errors import InputError
from streamminer.options import ChangeOptions, to_fraction
from streamminer.snapshot import Snapshot, to_csv
from streamminer.text import format_items
from streamminer_consumers.options.config import Config
from streamminer_consumers.output.choose import get_output_format

_log = logging.getLogger("streamminer")
_MAX_TABLE_ROWS = 30


def main(config: Config, files: list[str]) -> None:
    """Print the rules that differ between two snapshots by more than chance."""
    options = config[ChangeOptions]
    before, after = map(_read_last_snapshot, files)
    if before.group != after.group:
        _log.warning(
            "The snapshots belong to different groups: %r and %r.", before.group, after.group
        )
    differences = compare_snapshots(before, after, float(to_fraction(options.min_change)))
    significant = differences.filter(
        pl.col("p_value").fill_null(0) <= float(to_fraction(options.false_alarms))
    )
    output_format = get_output_format(config)
    if output_format != "table":
        sys.stdout.buffer.write(
            (to_csv(significant) if output_format == "csv" else significant.write_ndjson()).encode()
        )
    elif len(significant):
        _print_table(significant)
    sys.stdout.flush()
    hidden_count = len(differences) - len(significant)
    hint = (
        f"; {hidden_count:,} more may be chance, and --false-alarms 1 lists them"
        if hidden_count
        else ""
    )
    _log.info("Rules that differ: %s%s.", f"{len(significant):,}", hint)


def _read_last_snapshot(name: str) -> Snapshot:
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as lines:
        last_lines = deque(filter(bytes.strip, lines), maxlen=1)
    try:
        if not last_lines:
            raise InputError("the file contains no snapshot")
        return Snapshot.from_json(last_lines[0])
    except InputError as error:
        raise InputError(f"{name}{', last line' * bool(last_lines)}: {error}") from None


def _print_table(differences: pl.DataFrame) -> None:
    from rich import box  # Rich is slow to import.
    from rich.table import Table
    from rich.text import Text

    from streamminer_consumers.output.table import print_renderable

    caption = (
        f"first {_MAX_TABLE_ROWS} of {len(differences):,}"
        if len(differences) > _MAX_TABLE_ROWS
        else None
    )
    headings = "change", "rule", "confidence", "support", "p_value"
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in differences[:_MAX_TABLE_ROWS].iter_rows(named=True):
        cells = (
            row["kind"],
            f"{format_items(row['antecedent'])} → {format_items(row['consequent'])}",
            " to ".join(_format_cell(row[period], ".0%") for period in ("before", "after")),
            " to ".join(
                _format_cell(row[f"support_{period}"], ".2%") for period in ("before", "after")
            ),
            _format_cell(row["p_value"], ".1g"),
        )
        table.add_row(*map(Text, cells))
    print_renderable(table)


def _format_cell(number: float | None, format_spec: str) -> str:
    return "?" if number is None else format(number, format_spec)
