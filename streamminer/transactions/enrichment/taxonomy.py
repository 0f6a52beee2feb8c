"""The hierarchy of items, from a parent table or from the segments of their names."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import polars as pl

from streamminer.core import Vocabulary
from streamminer.core.arrays import RaggedArray, StringArray, compute_offsets
from streamminer.core.baskets import Baskets
from streamminer.options import MAX_LEVELS, URL_TAXONOMY, ItemOptions

_HOST = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://|/")
_CACHE_SIZE = 2**16


class Taxonomy:
    """Parents from a table, or from a name's segments: `shoes/red` is under `shoes/*`."""

    def __init__(self, parents: Mapping[str, Sequence[str]], max_segments: int = 0) -> None:
        self._parents, self._max_segments = parents, max_segments
        self._internal_nodes = {
            parent for item_parents in parents.values() for parent in item_parents
        }
        self.get_ancestors = lru_cache(_CACHE_SIZE)(self._compute_ancestors)
        self.get_level = lru_cache(_CACHE_SIZE)(self._compute_level)

    @classmethod
    def from_options(cls, options: ItemOptions) -> Taxonomy | None:
        """Return the taxonomy of `options`, or None if they have none."""
        if options.parents is not None:
            return cls(options.parents)
        max_segments = MAX_LEVELS if options.taxonomy == URL_TAXONOMY else len(options.category)
        return cls({}, max_segments) if max_segments else None

    def get_parents(self, item: str) -> Sequence[str]:
        """Return the direct parents of `item`."""
        if not self._max_segments:
            return self._parents.get(item, ())
        start = host.end() if (host := _HOST.match(item)) else 0
        parent_segments = (
            item[start:].partition("?")[0].removesuffix("/*").split("/", self._max_segments)[:-1]
        )
        return [item[:start] + "/".join([*parent_segments, "*"])] if parent_segments else ()

    def are_inner_nodes(self, items: pl.Series) -> pl.Series:
        """Return a mask of the `items` that are the parent of another item."""
        if self._max_segments:
            return items.str.ends_with("/*")
        return items.is_in(list(self._internal_nodes))

    def add_ancestors(self, baskets: Baskets) -> Baskets:
        """Return `baskets` with ancestors as context. A parent table also covers the context."""
        vocabulary, source = (
            Vocabulary(),
            baskets if self._max_segments else baskets.merge_context(),
        )
        items = RaggedArray(
            source.offsets - source.offsets[0], vocabulary.intern_names(source.get_items())
        )
        ancestors = list(
            map(self.get_ancestors, vocabulary.get_names(np.arange(vocabulary.size)).to_list())
        )
        ancestor_ids = vocabulary.intern_names(
            StringArray.from_strings(list(chain.from_iterable(ancestors)))
        )
        offsets, ids = items.expand_values(
            RaggedArray(compute_offsets(np.fromiter(map(len, ancestors), np.int64)), ancestor_ids)
        )
        return baskets.with_context(Baskets(offsets, vocabulary.get_names(ids.astype(np.int64))))

    def _compute_ancestors(self, item: str) -> tuple[str, ...]:
        lineages = ((parent, *self.get_ancestors(parent)) for parent in self.get_parents(item))
        return tuple(dict.fromkeys(chain.from_iterable(lineages)))

    def _compute_level(self, item: str) -> int | None:
        """Return the depth of `item`: 0 for a root, and None outside the taxonomy."""
        if parents := self.get_parents(item):
            return 1 + max(self.get_level(parent) or 0 for parent in parents)
        return (
            0
            if item in self._internal_nodes or (self._max_segments and item.endswith("/*"))
            else None
        )
