"""Renders the report's static summary, which needs neither scripts nor the style sheet.

It is built as an element tree, so every name from the data is escaped when it is serialized.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element, tostring

from streamminer.text import escape_controls, format_items

Json = dict[str, Any]

MAX_LISTED_INCIDENTS, MAX_CHARTS, MAX_LISTED_RULES = 30, 3, 10
_MAX_LISTED_ITEMS = 12
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 730, 26, 170  # The plot area, in pixels.
_LINE_COLOR, _REFERENCE_COLOR = "#1592a3", "#7d8a96"


def render_summary(report: Json) -> str:
    """Return the HTML of the summary of `report`, the data that the page embeds."""
    status, incidents = report["status"], report["incidents"]
    outcome = "running" if status["state"] in ("live", "warming") else status["state"]
    elements = [
        _create_element("h1", f"streamminer report: {status['title']}"),
        _create_element(
            "p",
            f"Written {_format_time(report['written'])}. Stream: {outcome}. "
            f"{status['records']['read']:,} records read, "
            f"{sum(status['records']['rejected'].values()):,} rejected; "
            f"{status['transactions']:,} transactions.",
        ),
        _create_element("h2", f"Incidents: {incidents['total'] or 'none'}"),
    ]
    chart_count = 0
    for incident in incidents["incidents"][:MAX_LISTED_INCIDENTS]:
        elements.append(_render_incident(incident))
        if (
            chart_count < MAX_CHARTS
            and (chart := _render_incident_chart(incident, report)) is not None
        ):
            elements.append(chart)
            chart_count += 1
    for window in report["windows"][:1]:
        elements += _render_window(window, needs_chart=not chart_count)
    hint = "Open this file in a browser with JavaScript for all groups, incidents and rules."
    elements.append(_create_element("p", hint))
    return "".join(tostring(element, "unicode", method="html") for element in elements)


def _render_incident(incident: Json) -> Element:
    if incident["severity"] == "break":
        text = incident["summary"]
    else:
        labels = {"before": "before", "after": "at detection", "latest_confidence": "last"}
        levels = ((incident[name], label) for name, label in labels.items())
        confidences = ", ".join(
            f"{level:.1%} {label}" for level, label in levels if level is not None
        )
        text = (
            f"{_format_rule(incident)} {incident['kind']}: confidence {confidences}; "
            f"{incident['observed_count']:,} transactions, {incident['expected_count']:,} expected."
        )
    time = incident["started_at"] or incident["time"]
    facts = [
        incident["state"].capitalize(),
        *([f"group {incident['group']}"] if "group" in incident else []),
        f"began {_format_time(time)}" if time else f"snapshot {incident['sequence']:,}",
    ]
    heading = _create_element("strong", f"{', '.join(facts)}. ")
    heading.tail = escape_controls(text)
    return _create_element("p", children=[heading])


def _render_incident_chart(incident: Json, report: Json) -> Element | None:
    if (series := incident.get("series")) and series["time"]:
        title = f"Clicks per {series['minutes']} min: observed (solid) and expected (dashed)"
        labels = [_format_time(series["time"][index]) for index in (0, -1)]
        observed = series["observed_count"]
        return _render_chart(
            title, range(len(observed)), labels, observed, series["expected_count"]
        )
    for window in report["windows"]:
        if window["snapshot"].get("group") == incident.get("group"):
            return _render_history_chart(window, incident)
    return None


def _render_history_chart(window: Json, rule: Json) -> Element | None:
    axis, sides = window["axis"], (tuple(rule["antecedent"]), tuple(rule["consequent"]))
    labels = [
        _format_time(axis["end"][index])
        if axis["end"][index]
        else f"snapshot {axis['sequence'][index]:,}"
        for index in (0, -1)
    ]
    for history in window["rules"]["histories"]:
        if (history["antecedent"], history["consequent"]) == sides:
            values = [value and 100 * value for value in history["confidence"]]
            title = f"Confidence of {_format_rule(rule)}, in percent"
            return _render_chart(title, axis["sequence"], labels, values)
    return None


def _render_window(window: Json, *, needs_chart: bool) -> Iterator[Element]:
    snapshot = window["snapshot"]
    scope = f" in group {snapshot['group']}" if "group" in snapshot else ""
    for funnel in window.get("funnels", {}).get("funnels", ()):
        steps, counts = funnel["steps"], funnel["counts"]
        drops = ["", *(f" ({before - after:,} drop off)" for before, after in pairwise(counts))]
        lines = [
            f"{step}: {count:,}{drop}"
            for step, count, drop in zip(steps, counts, drops, strict=True)
        ]
        yield from _render_list(f"Funnel{scope}", lines)
    findings = [finding["rule"] for finding in window.get("findings", {}).get("findings", ())]
    rules = (findings or window["rules"]["rules"])[:MAX_LISTED_RULES]
    lines = [
        f"{rule['confidence']:.1%} of transactions with {_format_side(rule['antecedent'])} also "
        f"have {_format_side(rule['consequent'])}: {rule['lift']:.3g} times the overall rate."
        for rule in rules
    ]
    title = "Findings" if findings else f"The top {len(rules)} of {snapshot['rules']:,} rules"
    yield from _render_list(
        f"{title}{scope}, from the last {snapshot['transactions']:,} transactions", lines
    )
    if needs_chart and rules and (chart := _render_history_chart(window, rules[0])) is not None:
        yield chart


def _render_list(title: str, lines: Sequence[str]) -> Iterator[Element]:
    yield _create_element("h2", title)
    yield _create_element("ol", children=[_create_element("li", line) for line in lines])


def _render_chart(
    title: str,
    xs: Sequence[int],
    x_labels: Sequence[str],
    values: Sequence[float | None],
    reference: Sequence[float] = (),
) -> Element:
    """Plot `values` and `reference` against `xs`, with `x_labels` at the two ends of the axis."""
    max_y = max(1, *(value or 0 for value in (*values, *reference)))

    def render_line(ys: Sequence[float | None], color: str, dashes: str) -> Element:
        path, command = "", "M"
        for x, y in zip(xs, ys, strict=False):
            if y is not None:
                left = _LEFT + (_RIGHT - _LEFT) * (x - xs[0]) / max(xs[-1] - xs[0], 1)
                path += f"{command}{left:.1f},{_BOTTOM - (_BOTTOM - _TOP) * y / max_y:.1f}h.1"
            command = "M" if y is None else "L"
        style = {"stroke-width": 2, "stroke-linecap": "round", "stroke-dasharray": dashes}
        return _create_element("path", d=path, fill="none", stroke=color, **style)

    def render_label(text: str, x: int, y: int, anchor: str) -> Element:
        style = {"text-anchor": anchor, "font-size": 12, "font-family": "sans-serif"}
        return _create_element("text", text, x=x, y=y, fill="currentColor", **style)

    axes = f"M{_LEFT},{_TOP}V{_BOTTOM}H{_RIGHT}"
    children = [
        render_label(title, _LEFT, 14, "start"),
        render_label(f"{max_y:,.0f}", _LEFT - 6, _TOP + 4, "end"),
        render_label("0", _LEFT - 6, _BOTTOM + 4, "end"),
        render_label(x_labels[0], _LEFT, _BOTTOM + 18, "start"),
        render_label(x_labels[1], _RIGHT, _BOTTOM + 18, "end"),
        _create_element("path", d=axes, fill="none", stroke=_REFERENCE_COLOR),
        render_line(reference, _REFERENCE_COLOR, "3 5"),
        render_line(values, _LINE_COLOR, "none"),
    ]
    return _create_element("svg", children=children, viewBox="0 0 740 196", width=740, height=196)


def _create_element(tag: str, text: str = "", /, **attributes: Any) -> Element:
    """Create an element. The keyword `children` lists its children, and the rest are attributes."""
    children = attributes.pop("children", ())
    element = Element(tag, {name: str(value) for name, value in attributes.items()})
    element.text = escape_controls(text)
    element.extend(children)
    return element


def _format_time(iso_time: str) -> str:
    return f"{iso_time[:10]} {iso_time[11:16]} UTC"


def _format_side(items: Sequence[str]) -> str:
    return format_items(items[:_MAX_LISTED_ITEMS]) + (", …" if items[_MAX_LISTED_ITEMS:] else "")


def _format_rule(rule: Json) -> str:
    return f"{_format_side(rule['antecedent'])} → {_format_side(rule['consequent'])}"
