"""The terminal output format: the top patterns of a snapshot as tables."""

import math
import sys
from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Self

import polars as pl
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamminer.snapshot import Findings, Funnel, FunnelSegment, PatternSequence, Snapshot
from streamminer.text import escape_controls, format_items, format_percentage
from streamminer_consumers.output.hints import format_hint
from streamminer_consumers.output.screen import Screen
from streamminer_consumers.sinks import Sink

_DEFAULT_ROWS = 15
_PREVIEW_ROWS = 8
_MAX_ITEMS = 12


def print_renderable(renderable: RenderableType) -> None:
    """Print `renderable` to stdout without trailing spaces, escaping unencodable characters."""
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    with console.capture() as captured:
        console.print(renderable)
    lines = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    sys.stdout.write(
        lines.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
    )


class TableOutput(Sink):
    """A sink that previews each snapshot, and prints the last one of each group on exit."""

    def __init__(self, screen: Screen, max_rows: int | None) -> None:
        self._screen, self._max_rows = screen, max_rows or _DEFAULT_ROWS
        self._latest: dict[str | None, Snapshot] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self._screen.close()
        if exception_type in (None, KeyboardInterrupt):
            for group in sorted(self._latest, key=lambda group: group or ""):
                print_renderable(_SnapshotView(self._latest[group], self._max_rows))

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """See `Sink.publish_snapshot`."""
        self._latest[snapshot.group] = snapshot
        self._screen.show_panel("latest", _SnapshotView(snapshot, _PREVIEW_ROWS, _PREVIEW_ROWS))


class _SnapshotView:
    """A rich renderable that lays out a snapshot only when it is drawn."""

    def __init__(self, snapshot: Snapshot, max_rows: int, max_findings: int | None = None) -> None:
        self._snapshot, self._max_rows, self._max_findings = snapshot, max_rows, max_findings

    def __rich__(self) -> RenderableType:
        return Group(*self._iter_renderables())

    def _iter_renderables(self) -> Iterator[RenderableType]:
        snapshot = self._snapshot
        yield Text(f"Snapshot {snapshot.format_summary()}", style="bold")
        if snapshot.start and snapshot.end:
            yield Text(
                f"{snapshot.start:%Y-%m-%d %H:%M:%S} to {snapshot.end:%Y-%m-%d %H:%M:%S} UTC"
            )
        if snapshot.findings is not None:
            yield from (Text(), _build_findings_table(snapshot.findings, self._max_findings))
        for funnel in snapshot.funnels or ():
            yield from (Text(), _build_funnel_table(funnel, self._max_rows))
        sequences = snapshot.get_sequences()
        has_answers = [sequences.pop(name, None) is not None for name in ("findings", "funnels")]
        if len(snapshot.rules) or any(has_answers):
            del sequences["itemsets"]
        for name, sequence in sequences.items():
            if len(sequence):
                yield Text()
                yield _build_table(name, sequence, self._max_rows)
        if snapshot.hint:
            yield from (Text(), Text(format_hint(snapshot.hint)))
        elif not len(snapshot.rules) and not len(snapshot.itemsets):
            yield Text(
                "The most frequent patterns alone exceed --max-patterns. Raise it, or use "
                "--exclude, --rules none or --max-length."
                if snapshot.limited
                else "Nothing is frequent. A lower --min-support or --min-count finds more."
            )


def _create_table(title: str) -> Table:
    return Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        title=Text(title, "table.title"),
        title_justify="left",
        min_width=len(title),  # A narrower table would wrap its title.
    )


def _build_findings_table(findings: Findings, max_rows: int | None) -> RenderableType:
    if not findings:
        return Text("No findings: nothing occurs together more, or less, than chance explains.")
    table = _create_table("Findings, strongest first")
    table.add_column("#", justify="right")
    for column in ("items", "what the transactions show"):
        table.add_column(column, overflow="fold")
    for rank, finding in enumerate(findings[:max_rows], 1):
        items = _format_cell("items", list(finding.items), is_ordered=False)
        table.add_row(str(rank), Text(items), Text(str(finding)))
    return table


def _build_funnel_table(funnel: Funnel, max_rows: int) -> Table:
    """Return a table with a column per step, and a row for all visitors and for each segment."""
    table = _create_table("Funnel")
    table.add_column("visitors", overflow="fold")
    for index, step in enumerate(funnel.steps):
        table.add_column(
            Text("→ " * (index > 0) + escape_controls(step)), justify="right", overflow="fold"
        )
    table.add_column("completed", justify="right")
    rows: list[tuple[str, Funnel | FunnelSegment]] = [("all", funnel)]
    for _, segments in groupby(funnel.segments, attrgetter("field")):
        rows += [(f"{s.field}={s.value}", s) for s in islice(segments, max_rows)]
    for label, row in rows:
        cells = [
            f"{count:,}"
            if rate is None
            else f"{count:,} ({format_percentage(rate)}, {lost:,} lost)"
            for count, rate, lost in zip(row.counts, row.conversion, row.drop_off, strict=True)
        ]
        completed = format_percentage(row.counts[-1] / row.counts[0]) if row.counts[0] else ""
        table.add_row(Text(escape_controls(label)), *cells, completed)
    return table


def _build_table(name: str, sequence: PatternSequence[Any], max_rows: int) -> Table:
    frame, title = sequence[:max_rows].to_polars(), name.replace("_", " ")
    is_cut = len(sequence) > max_rows
    table = _create_table(
        f"The first {max_rows} of {len(sequence):,} {title}" if is_cut else title.capitalize()
    )
    for column, dtype in frame.schema.items():
        table.add_column(column, justify="left" if dtype == pl.List else "right", overflow="fold")
    is_ordered = name in ("paths", "next_steps")
    for row in frame.iter_rows(named=True):
        table.add_row(
            *(Text(_format_cell(column, value, is_ordered)) for column, value in row.items())
        )
    return table


def _format_cell(column: str, value: Any, is_ordered: bool) -> str:
    if isinstance(value, list):
        hidden_count = len(value) - _MAX_ITEMS
        items = value[:_MAX_ITEMS] + [f"… {hidden_count:,} more"] * (hidden_count > 0)
        text = " › ".join(map(escape_controls, items)) if is_ordered else format_items(items)
        return f"→ {text}" if column == "consequent" else text
    if isinstance(value, int):
        return f"{value:,}"
    if column in ("support", "confidence"):
        return f"{value:.2%}" if column == "support" else f"{value:.0%}"
    return f"{value:,.2f}" if 0.1 <= abs(value) < math.inf else f"{value:.2g}"
