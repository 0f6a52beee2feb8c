"""Per-item properties that follow from the options: constraints, dimensions and ancestors."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from streamminer.core.arrays import BoolArray, Int32Array, Int64Array, ItemNames, RaggedArray
from streamminer.core.patterns import Thresholds
from streamminer.options import MinerOptions
from streamminer.text import compile_wildcards
from streamminer.transactions import Taxonomy

_DIMENSION = re.compile(r"[^=/?&]+=")


def parse_dimension(name: str, prefixes: Sequence[str]) -> str:
    """Return the `FIELD=` prefix of the item `name`, or "". Known `prefixes` take precedence."""
    match = _DIMENSION.match(name)
    return next(filter(name.startswith, prefixes), match[0] if match else "")


class ItemMetadata:
    """Lazily computed arrays that are indexed like `names`."""

    def __init__(self, names: ItemNames, options: MinerOptions, taxonomy: Taxonomy | None) -> None:
        self.names, self.taxonomy, self._options = names, taxonomy, options

    @cached_property
    def allowed_in_antecedent(self) -> BoolArray:
        """A mask of the items that may be in an antecedent."""
        return self._match_patterns(self._options.antecedent)

    @cached_property
    def allowed_in_consequent(self) -> BoolArray:
        """A mask of the items that may be in a consequent."""
        return self._match_patterns(self._options.consequent)

    @cached_property
    def dimensions(self) -> Int32Array:
        """An id for each item's `FIELD=` prefix. Items without a prefix share one id."""
        fields = tuple(f"{field}=" for field in self._options.get_field_names())
        id_by_dimension: dict[str, int] = {}
        ids = (
            id_by_dimension.setdefault(parse_dimension(name, fields), len(id_by_dimension))
            for name in self.names.strings
        )
        return np.fromiter(ids, np.int32)

    @cached_property
    def parents(self) -> RaggedArray:
        """The parents of each item."""
        return self._index_relatives(self.taxonomy.get_parents if self.taxonomy else lambda _: ())

    @cached_property
    def ancestors(self) -> RaggedArray:
        """The ancestors of each item."""
        return self._index_relatives(self.taxonomy.get_ancestors if self.taxonomy else lambda _: ())

    @cached_property
    def _levels(self) -> Int64Array:
        levels = map(self.taxonomy.get_level, self.names.strings) if self.taxonomy else ()
        return np.fromiter((-1 if level is None else level for level in levels), np.int64)

    def are_frequent(
        self, sets: RaggedArray, counts: Int64Array, thresholds: Thresholds, transaction_count: int
    ) -> BoolArray:
        """Return a mask of the non-empty `sets` that reach the lowest threshold of their levels."""
        level_counts = thresholds.get_level_counts(transaction_count)
        if len(level_counts) == 1 or not sets.size:
            return np.ones(sets.size, np.bool_)
        min_counts = level_counts[np.minimum(self._levels, len(level_counts) - 2)]
        is_frequent: BoolArray = counts >= np.minimum.reduceat(
            min_counts[sets.values], sets.offsets[:-1]
        )
        return is_frequent

    def _match_patterns(self, patterns: Sequence[str]) -> BoolArray:
        if not patterns:
            return np.ones(len(self.names), np.bool_)
        return np.fromiter(map(compile_wildcards(patterns), self.names.strings), np.bool_)

    def _index_relatives(self, get_relatives: Callable[[str], Iterable[str]]) -> RaggedArray:
        index_by_name = self.names.index_by_name
        return RaggedArray.from_lists(
            [
                [
                    index_by_name[relative]
                    for relative in get_relatives(name)
                    if relative in index_by_name
                ]
                for name in index_by_name
            ]
        )
