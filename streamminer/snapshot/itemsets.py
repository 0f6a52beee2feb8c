"""The itemsets of a snapshot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from streamminer.core.patterns import ItemsetTable
from streamminer.snapshot.listing import TableSequence
from streamminer.text import format_items

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class Itemset:
    """A set of items with its frequency in the window.

    Examples
    --------
    >>> print(Itemset(("cart", "pay"), count=2, support=0.5))
    {cart, pay} (count 2, support 0.5)
    """

    items: tuple[str, ...]
    count: int
    """The number of transactions that contain all of `items`."""
    support: float
    """`count` as a fraction of the window's transactions."""

    def __str__(self) -> str:
        return f"{self._format_items()} (count {self.count:,}, support {self.support:.3g})"

    def _format_items(self) -> str:
        return f"{{{format_items(self.items)}}}"


class Itemsets(TableSequence[Itemset, ItemsetTable]):
    """A sequence of `Itemset`, sorted by descending count."""

    element_type = Itemset

    def to_polars(self) -> pl.DataFrame:
        """Return a frame with the columns `items`, `count` and `support`."""
        items, counts = self.table
        return self.names.build_frame(
            {"items": items, "count": counts, "support": counts / self.transactions}
        )

    def to_mlxtend(self) -> pd.DataFrame:
        """Return a pandas frame with the columns of mlxtend's `apriori`."""
        frame = self.to_pandas()
        return frame.assign(itemsets=frame["items"].map(frozenset))[["support", "itemsets"]]

    def _build_element(self, index: int) -> Itemset:
        count = int(self.table.counts[index])
        return self.element_type(
            self._get_item_names(self.table.items, index), count, count / self.transactions
        )
