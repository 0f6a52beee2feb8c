"""Horizontal bar charts as inline SVG, for notebooks."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from streamminer.text import escape_controls

_WIDTH, _BAR_WIDTH, _ROW_HEIGHT, _MAX_LABEL_LENGTH = 760, 380, 40, 110


class Bar(NamedTuple):
    """A labelled bar. `value` and `reference`, which is drawn in grey, are from 0 to 1."""

    label: str
    value: float
    reference: float
    note: str


def draw_bars(title: str, bars: Sequence[Bar]) -> str:
    """Return an `<svg>` element with `title` and one row per bar. All text is escaped."""
    elements = [_draw_text(0, 16, title, ' font-weight="bold"')]
    for index, (label, value, reference, note) in enumerate(bars):
        y = 38 + index * _ROW_HEIGHT
        elements += [
            _draw_text(0, y, label),
            f'<rect y="{y + 5}" width="{value * _BAR_WIDTH:.1f}" height="11" fill="#3b7dd8"/>',
            f'<rect y="{y + 17}" width="{reference * _BAR_WIDTH:.1f}" height="4" fill="#999"/>',
            _draw_text(_BAR_WIDTH + 10, y + 17, note),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{_escape_text(title)}" '
        f'width="{_WIDTH}" height="{28 + len(bars) * _ROW_HEIGHT}" font-family="sans-serif" '
        f'font-size="13" fill="currentColor">{"".join(elements)}</svg>'
    )


def _draw_text(x: int, y: int, text: str, attributes: str = "") -> str:
    shown = text if len(text) <= _MAX_LABEL_LENGTH else f"{text[: _MAX_LABEL_LENGTH - 1]}…"
    tooltip = "" if shown == text else f"<title>{_escape_text(text)}</title>"
    return f'<text x="{x}" y="{y}"{attributes}>{_escape_text(shown)}{tooltip}</text>'


def _escape_text(text: str) -> str:
    return html.escape(escape_controls(text))
