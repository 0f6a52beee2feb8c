"""Discretisation of numeric items: `price=35` becomes `price=[30,60)`."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from streamminer.core.arrays import FloatArray, StringArray
from streamminer.core.baskets import Baskets
from streamminer.options import parse_bin_spec

_log = logging.getLogger("streamminer")


class Bins:
    """The bin edges of each field. Equal-frequency edges are learned once and then fixed.

    A non-numeric value, such as `price=unknown`, stays unchanged. If it contains digits, such as
    `price=1,50`, one warning per field is logged.
    """

    def __init__(self, specs: Iterable[str]) -> None:
        self._specs = list(map(parse_bin_spec, specs))
        self.edges = {spec.field: list(spec.edges) for spec in self._specs if spec.edges}
        self._warned_fields: set[str] = set()

    @property
    def is_learning(self) -> bool:
        """Whether some field has no edges yet."""
        return any(spec.field not in self.edges for spec in self._specs)

    def learn_edges(self, sample: Sequence[Baskets]) -> bool:
        """Learn the missing edges from `sample`, and return whether any field got edges."""
        previous_count = len(self.edges)
        lists = [
            pl.Series(dtype=pl.List(pl.String)),
            *(baskets.merge_context().to_polars() for baskets in sample),
        ]
        items = pl.concat(lists).list.unique().explode(empty_as_null=False)
        for field, _, quantiles in self._specs:
            values = _parse_values(items, field) if field not in self.edges else np.zeros(0)
            values = np.sort(values[np.isfinite(values)])
            if len(values):
                indices = np.arange(1, quantiles) * len(values) // quantiles
                cuts, above_minimum = (
                    np.unique(values[indices]).tolist(),
                    values[values > values[0]],
                )
                inner_cuts = [cut for cut in cuts if cut > values[0]] or above_minimum[:1].tolist()
                self.edges[field] = [repr(cut).removesuffix(".0") for cut in inner_cuts or cuts]
        return len(self.edges) > previous_count

    def bin_baskets(self, baskets: Baskets) -> Baskets:
        """Return `baskets` with numeric values replaced by their bins, where edges exist."""
        if not self._specs:
            return baskets
        items = baskets.get_items().to_polars()
        for field in dict.fromkeys(spec.field for spec in self._specs):
            values = _parse_values(items, field)
            indices = np.flatnonzero(np.isfinite(values))
            self._warn_if_unparsed(items, field, values)
            if not (edges := self.edges.get(field)):
                continue
            labels = [f"{field}=[{low},{high})" for low, high in pairwise(["-inf", *edges, "inf"])]
            bins = np.array(edges, np.float64).searchsorted(values[indices], side="right")
            items = items.scatter(indices, pl.Series(labels).gather(bins))
        context = None if baskets.context is None else self.bin_baskets(baskets.context)
        offsets = baskets.offsets - baskets.offsets[0]
        return replace(
            baskets, offsets=offsets, items=StringArray.from_strings(items), context=context
        )

    def _warn_if_unparsed(self, items: pl.Series, field: str, values: FloatArray) -> None:
        if field in self._warned_fields:
            return
        unparsed = items.filter(items.str.starts_with(f"{field}=") & pl.Series(np.isnan(values)))
        unparsed = unparsed.filter(
            unparsed.str.strip_prefix(f"{field}=").str.contains(r"^[^\[]*[0-9]")
        )
        if len(unparsed):
            self._warned_fields.add(field)
            _log.warning("%.80r is not binned: bin requires numbers such as 1234.5.", unparsed[0])


def _parse_values(items: pl.Series, field: str) -> FloatArray:
    """Return the numeric value of each of the `items` of `field`, and NaN for the others."""
    number = (
        pl.first().str.strip_prefix(f"{field}=").str.strip_chars().cast(pl.Float64, strict=False)
    )
    values = pl.when(pl.first().str.starts_with(f"{field}=")).then(number)
    return items.to_frame().select(values).to_series().to_numpy()
