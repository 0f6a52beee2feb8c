"""A columnar batch of transactions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from streamminer.core.arrays.arrow import StringArray, build_list_array, build_series
from streamminer.core.arrays.jit import Int64Array
from streamminer.core.arrays.ragged import compute_offsets

MAX_BASKET_ITEMS = 10_000
"""The maximum number of distinct items in a transaction."""


@dataclass(frozen=True, slots=True)
class Baskets:
    """Transaction `i` has the items `offsets[i]` to `offsets[i + 1]` of `items`.

    Items keep their order and their duplicates. No item is null or empty.
    """

    offsets: Int64Array
    items: StringArray
    times: Int64Array | None = None
    """Each transaction's time in microseconds since the Unix epoch, non-decreasing."""
    context: Baskets | None = None
    """Further items of each transaction, such as `device=phone`, that are not steps of a path."""
    lateness_us: Int64Array | None = None
    """For the events of sessions: how far each one's own timestamp is before `times`."""
    segments: Baskets | None = None
    """Each transaction's segment values as `field=value`. Itemsets and rules ignore them."""

    @classmethod
    def create_empty(cls) -> Self:
        """Return a batch with no transactions."""
        zero = np.zeros(1, np.int64)
        return cls(zero, StringArray(zero, np.zeros(0, np.uint8)), zero[:0])

    @classmethod
    def create_blank(cls, count: int) -> Self:
        """Return `count` transactions without items."""
        return cls(np.zeros(count + 1, np.int64), cls.create_empty().items)

    @classmethod
    def from_polars(cls, column: pl.Series) -> Self:
        """Convert a `column` of string lists or single strings, dropping null and empty items."""
        if column.dtype == pl.String:
            offsets, items = np.arange(len(column) + 1), column
        else:
            offsets = compute_offsets(column.list.len().fill_null(0).to_numpy())
            items = column.explode(empty_as_null=False, keep_nulls=False)
        item_offsets, data = StringArray.from_strings(
            items.fill_null("") if items.has_nulls() else items
        )
        is_nonempty = item_offsets[1:] > item_offsets[:-1]
        if not is_nonempty.all():
            offsets, item_offsets = (
                compute_offsets(is_nonempty)[offsets],
                item_offsets[np.append(True, is_nonempty)],
            )
        return cls(offsets, StringArray(item_offsets, data))

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Baskets:
        """Convert a `frame` with the column `items`, and any others that `to_frame` writes."""
        columns = frame.columns
        return replace(
            cls.from_polars(frame["items"]),
            times=frame["time"].to_numpy(writable=True) if "time" in columns else None,
            context=cls.from_polars(frame["context"]) if "context" in columns else None,
            segments=cls.from_polars(frame["segments"]) if "segments" in columns else None,
            lateness_us=(
                frame["lateness_us"].fill_null(0).to_numpy() if "lateness_us" in columns else None
            ),
        )

    def to_frame(self) -> pl.DataFrame:
        """Return the frame that `from_frame` reads."""
        columns = [self.to_polars()]
        if self.times is not None:
            columns.append(pl.Series("time", self.times))
        if self.context is not None:
            columns.append(self.context.to_polars().alias("context"))
        if self.lateness_us is not None:
            columns.append(pl.Series("lateness_us", self.lateness_us))
        if self.segments is not None:
            columns.append(self.segments.to_polars().alias("segments"))
        return pl.DataFrame(columns)

    @classmethod
    def from_keyed_frame(cls, frame: pl.DataFrame) -> tuple[StringArray, Baskets]:
        """Return the keys and the baskets in a `frame` made by `to_keyed_frame`."""
        return StringArray.from_strings(frame["key"]), cls.from_frame(frame)

    def to_keyed_frame(self, keys: StringArray) -> pl.DataFrame:
        """Return `to_frame()` with the session `keys` as the column `key`."""
        return self.to_frame().with_columns(keys.to_polars().alias("key"))

    def to_polars(self) -> pl.Series:
        """Return the items as a List(String) series named `items`."""
        items, offsets = self.get_items().to_arrow(), self.offsets - self.offsets[0]
        return build_series("items", build_list_array(pa.large_list(items.type), offsets, items))

    def get_items(self) -> StringArray:
        """Return the items of only these transactions. A slice shares `items` with its batch."""
        return StringArray(
            self.items.offsets[self.offsets[0] : self.offsets[-1] + 1], self.items.data
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def slice(self, start: int, stop: int) -> Baskets:
        """Return the transactions from `start` up to `stop`, without copying."""
        times = None if self.times is None else self.times[start:stop]
        context = None if self.context is None else self.context.slice(start, stop)
        lateness_us = None if self.lateness_us is None else self.lateness_us[start:stop]
        segments = None if self.segments is None else self.segments.slice(start, stop)
        return Baskets(
            self.offsets[start : stop + 1], self.items, times, context, lateness_us, segments
        )

    def take(self, indices: Int64Array) -> Baskets:
        """Return the transactions at `indices`, in that order."""
        return Baskets.from_frame(self.to_frame()[indices])

    def with_context(self, extra: Baskets) -> Baskets:
        """Return a copy in which the items of `extra` are added to each transaction's context."""
        return replace(
            self,
            context=extra
            if self.context is None
            else replace(self.context, context=extra).merge_context(),
        )

    def merge_context(self) -> Baskets:
        """Return a copy in which the context items are ordinary items."""
        if self.context is None:
            return self
        lists = self.to_polars().list.concat(self.context.to_polars())
        return replace(Baskets.from_polars(lists), times=self.times)

    def find_oversized(self) -> list[int]:
        """Return the indices of the transactions with over `MAX_BASKET_ITEMS` distinct items."""
        ends = self.offsets if self.context is None else self.offsets + self.context.offsets
        if ends[-1] - ends[0] <= MAX_BASKET_ITEMS:
            return []
        candidates = np.flatnonzero(ends[1:] - ends[:-1] > MAX_BASKET_ITEMS).tolist()
        return [
            index
            for index in candidates
            if self.slice(index, index + 1).merge_context().to_polars()[0].n_unique()
            > MAX_BASKET_ITEMS
        ]
