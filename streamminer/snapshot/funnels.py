"""The funnels of a snapshot."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import polars as pl

from streamminer.snapshot.chart import Bar, draw_bars
from streamminer.snapshot.records import RecordSequence
from streamminer.text import escape_controls, format_percentage

_COUNTS_SCHEMA: dict[str, Any] = {
    "counts": pl.List(pl.Int64),
    "conversion": pl.List(pl.Float64),
    "drop_off": pl.List(pl.Int64),
}
_STEP_SCHEMA = {
    **dict.fromkeys(("funnel", "field", "value"), pl.String),
    "index": pl.Int64,
    "step": pl.String,
    "count": pl.Int64,
    "conversion": pl.Float64,
    "drop_off": pl.Int64,
}


class _StepCounts:
    """The measures that follow from a funnel's `counts`."""

    counts: tuple[int, ...]

    @property
    def conversion(self) -> tuple[float | None, ...]:
        """Each step's count divided by the previous step's. None if that is absent or 0."""
        return None, *(
            after / before if before else None for before, after in pairwise(self.counts)
        )

    @property
    def drop_off(self) -> tuple[int, ...]:
        """The number of transactions that reach the previous step but not this one."""
        return 0, *(before - after for before, after in pairwise(self.counts))

    def _format_counts(self) -> dict[str, Any]:
        return {
            "counts": list(self.counts),
            "conversion": list(self.conversion),
            "drop_off": list(self.drop_off),
        }


@dataclass(frozen=True)
class FunnelSegment(_StepCounts):
    """A funnel's counts among the transactions in which the segment `field` has `value`."""

    field: str
    value: str
    counts: tuple[int, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {"field": self.field, "value": self.value, **self._format_counts()}


@dataclass(frozen=True)
class Funnel(_StepCounts):
    """`counts[i]` transactions contain `steps[0]` to `steps[i]` in that order, adjacent or not.

    Examples
    --------
    >>> funnel = Funnel(("/cart", "/checkout", "/pay"), (200, 100, 80))
    >>> funnel.conversion, funnel.drop_off
    ((None, 0.5, 0.8), (0, 100, 20))
    >>> print(funnel)
    /cart 200 → /checkout 100 (50%) → /pay 80 (80%)
    """

    steps: tuple[str, ...]
    counts: tuple[int, ...]
    segments: tuple[FunnelSegment, ...] = ()
    """Ordered by field, then by descending `counts[0]`, then by value."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        segments = [segment.to_dict() for segment in self.segments]
        return {"steps": list(self.steps), **self._format_counts(), "segments": segments}

    def to_polars(self) -> pl.DataFrame:
        """See `Funnels.to_polars`."""
        return Funnels([self]).to_polars()

    def __str__(self) -> str:
        return " → ".join(
            f"{escape_controls(step)} {count:,}"
            + ("" if rate is None else f" ({format_percentage(rate)})")
            for step, count, rate in zip(self.steps, self.counts, self.conversion, strict=True)
        )

    def _repr_html_(self) -> str:
        bars, entered = [], max(self.counts[0], 1)
        for step, count, rate, lost in _iter_steps(self.steps, self):
            note = (
                "" if rate is None else f": {format_percentage(rate)} continue, {lost:,} drop off"
            )
            bars.append(Bar(step, count / entered, (count + lost) / entered, f"{count:,}{note}"))
        return draw_bars(" → ".join(self.steps), bars)


class Funnels(RecordSequence[Funnel]):
    """A sequence of `Funnel`, in the order of the option `funnel`."""

    json_schema = {  # noqa: RUF012
        "steps": pl.List(pl.String),
        **_COUNTS_SCHEMA,
        "segments": pl.List(pl.Struct({"field": pl.String, "value": pl.String, **_COUNTS_SCHEMA})),
    }

    def to_polars(self) -> pl.DataFrame:
        """Return one row per funnel, segment and step. The overall rows have a null `field`."""
        rows = [
            (" -> ".join(funnel.steps), field, value, index, *step)
            for funnel in self
            for field, value, counts in [
                (None, None, funnel),
                *((segment.field, segment.value, segment) for segment in funnel.segments),
            ]
            for index, step in enumerate(_iter_steps(funnel.steps, counts))
        ]
        return pl.DataFrame(rows, schema=_STEP_SCHEMA, orient="row")

    def _repr_html_(self) -> str:
        return "".join(f"<div>{funnel._repr_html_()}</div>" for funnel in self)

    def _iter_names(self) -> Iterator[str]:
        for funnel in self:
            yield from (*funnel.steps, *(segment.value for segment in funnel.segments))


def _iter_steps(
    steps: tuple[str, ...], counts: _StepCounts
) -> Iterator[tuple[str, int, float | None, int]]:
    return zip(steps, counts.counts, counts.conversion, counts.drop_off, strict=True)
