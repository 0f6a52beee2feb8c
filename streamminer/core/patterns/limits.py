"""Limits on the number of patterns and on the items in them.

Every limited quantity is a sum over the patterns that are frequent at `min_count`, so it cannot
grow when `min_count` rises. `ThresholdSearch` relies on that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamminer.core.arrays.arrow import ItemNames
from streamminer.core.arrays.jit import Int64Array, get_row_range, kernel, to_uint64
from streamminer.core.arrays.ragged import RaggedArray
from streamminer.core.patterns.tables import ItemsetTable
from streamminer.errors import PatternLimitError

MIN_SCALE = 1_000_000
"""The item limits are proportional to `max_patterns`, or to this value if it is larger."""

MIN_ITEM_BYTES = 16
"""The minimum size of a published item, which stands for the memory that serializing it takes."""

_PUNCTUATION_BYTES = len('"",')

_MAX_DEFERRED = 4
"""A deferred chunk keeps its patterns in memory."""


class PatternLimits(NamedTuple):
    """The limits that follow from the `max_patterns` option."""

    max_patterns: int
    """Patterns of each kind."""
    max_items: int
    """Items in the patterns of each kind, published or not."""
    max_published_bytes: int
    """Total size of the items in all the lists of a snapshot."""
    max_frequent_counters: int = 3 * MIN_SCALE
    """Frequent sets whose subsets are all generators. Each takes about 100 bytes."""

    @classmethod
    def from_max_patterns(cls, max_patterns: int) -> Self:
        """Return the limits for a value of the option."""
        scale = max(max_patterns, MIN_SCALE)
        return cls(max_patterns, 20 * scale, 5 * MIN_ITEM_BYTES * scale, 3 * scale)


class Quota:
    """A limit on the total cost of patterns, which are added in chunks.

    `total` is exact if the limit is exceeded. Otherwise it may omit deferred chunks.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.total = limit, 0
        self._chunks: list[tuple[Int64Array, Int64Array | None]] = []
        self._deferred: list[tuple[Int64Array, Callable[[], Int64Array]]] = []
        self._deferred_bound = 0

    def add_patterns(self, counts: Int64Array, costs: Int64Array | None = None) -> None:
        """Add patterns with these support `counts` and `costs`. The default cost is 1 each."""
        self.total += len(counts) if costs is None else int(costs.sum())
        self._chunks.append((counts, costs))
        if self._deferred and self.total + self._deferred_bound > self.limit:
            self._add_deferred()

    def defer_patterns(
        self, counts: Int64Array, max_total: int, compute_costs: Callable[[], Int64Array]
    ) -> None:
        """Add patterns whose costs total at most `max_total`. Compute them only near the limit."""
        self._deferred.append((counts, compute_costs))
        self._deferred_bound += max_total
        if self.total + self._deferred_bound > self.limit or len(self._deferred) > _MAX_DEFERRED:
            self._add_deferred()

    def _add_deferred(self) -> None:
        deferred, self._deferred, self._deferred_bound = self._deferred, [], 0
        for counts, compute_costs in deferred:
            self.add_patterns(counts, compute_costs())

    def find_lower_bound(self) -> int:
        """Return the lowest `min_count` at which the added patterns fit, or 0 if all of them do."""
        if self.total <= self.limit:
            return 0
        lowest = min(int(counts.min()) for counts, _ in self._chunks if len(counts))
        highest = max(int(counts.max(initial=0)) for counts, _ in self._chunks)
        histogram = np.zeros(highest - lowest + 1)  # Indexed by `highest - count`.
        for counts, costs in self._chunks:
            histogram += np.bincount(highest - counts, costs, len(histogram))
        return highest + 1 - int(histogram.cumsum().searchsorted(self.limit, side="right"))


def check_quotas(quotas: Iterable[Quota], *, is_complete: bool = True) -> None:
    """Raise `PatternLimitError` if a quota is exceeded. `is_complete` means no pattern is missing."""
    if bounds := [quota.find_lower_bound() for quota in quotas if quota.total > quota.limit]:
        raise PatternLimitError(max(bounds), is_tight=is_complete)


class SnapshotBudget:
    """The quotas of one snapshot: patterns and items per list, and bytes over all lists."""

    def __init__(self, limits: PatternLimits) -> None:
        self._patterns = defaultdict[str, Quota](lambda: Quota(limits.max_patterns))
        self._items = defaultdict[str, Quota](lambda: Quota(limits.max_items))
        self._bytes = Quota(limits.max_published_bytes)

    def add_patterns(self, kind: str, counts: Int64Array, lengths: Int64Array) -> None:
        """Charge the list `kind` for patterns with these support `counts` and item `lengths`."""
        self._patterns[kind].add_patterns(counts)
        self._items[kind].add_patterns(counts, lengths)

    def add_published_itemsets(self, kind: str, table: ItemsetTable, names: ItemNames) -> None:
        """Charge the list `kind` for the itemsets of `table`, and the snapshot for their bytes."""
        sets, counts = table
        self._patterns[kind].add_patterns(counts)
        self._items[kind].defer_patterns(counts, len(sets.values), sets.get_lengths)
        measure_bytes = partial(measure_published_bytes, sets)
        self.add_published_bytes(counts, len(sets.values), names, measure_bytes)

    def add_published_bytes(
        self,
        counts: Int64Array,
        item_count: int,
        names: ItemNames,
        measure_bytes: Callable[[ItemNames], Int64Array],
    ) -> None:
        """Charge the snapshot for patterns with these `counts`, and `item_count` items in all."""
        max_item_bytes = max(names.max_name_bytes + _PUNCTUATION_BYTES, MIN_ITEM_BYTES)
        self._bytes.defer_patterns(
            counts, item_count * max_item_bytes, partial(measure_bytes, names)
        )

    def is_exceeded(self, factor: int = 1) -> bool:
        """Return whether any total is above `factor` times its limit."""
        return any(quota.total > factor * quota.limit for quota in self._get_quotas())

    def check_limits(self, *, is_complete: bool = True) -> None:
        """See `check_quotas`."""
        check_quotas(self._get_quotas(), is_complete=is_complete)

    def _get_quotas(self) -> list[Quota]:
        return [*self._patterns.values(), *self._items.values(), self._bytes]


def measure_published_bytes(
    sets: RaggedArray, names: ItemNames, indexes: Int64Array | None = None
) -> Int64Array:
    """Return the published size of the items in each of `sets`, or in those at `indexes`."""
    return _sum_item_bytes(
        sets, np.arange(sets.size) if indexes is None else indexes, names.string_array.offsets
    )


@kernel
def _sum_item_bytes(sets: RaggedArray, indexes: Int64Array, name_offsets: Int64Array) -> Int64Array:
    """Item `i` has a name of `name_offsets[i + 1] - name_offsets[i]` bytes."""
    sizes = np.empty(len(indexes), np.int64)
    for output_index, row in enumerate(indexes):
        size = 0
        for position in get_row_range(sets.offsets, row):
            item = sets.values[position]
            name_bytes = name_offsets[to_uint64(item + 1)] - name_offsets[to_uint64(item)]
            size += max(name_bytes + _PUNCTUATION_BYTES, MIN_ITEM_BYTES)
        sizes[output_index] = size
    return sizes
