"""The interface between the DIC counters and the transactions that they count."""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, StringArray

EARLY_ADMISSION_RATIO = 0.8
"""When an item becomes frequent, items with this fraction of `min_count` are admitted with it.

Admitting several items costs little more than admitting one, and they are likely to be next.
"""


class CandidateSets(NamedTuple):
    """Itemsets to count, grouped into families that share all items but one.

    Family `f` has the candidates `offsets[f]:offsets[f + 1]`. Its candidate `c` is the set
    `sets.get_row(parents[f])` plus the item `extensions[c]`. Items are indices into `items`.
    """

    items: Int64Array
    """The store's id of each item."""
    sets: RaggedArray
    parents: Int32Array
    offsets: Int64Array
    extensions: Int32Array
    seed: int = 0
    """The seed of the transaction weights in the fingerprints."""

    @classmethod
    def from_sets(
        cls, items: Int64Array, sets: RaggedArray, set_indices: Int64Array
    ) -> tuple[Self, CandidateCounts]:
        """Return the non-empty `sets` at `set_indices` as one family each, and zeroed counts."""
        first_items, size = sets.values[sets.offsets[set_indices]], len(set_indices)
        candidates = cls(
            items, sets, set_indices.astype(np.int32), np.arange(size + 1), first_items
        )
        return candidates, CandidateCounts.create_zeros(size)


class CandidateCounts(NamedTuple):
    """For each candidate, two sums over the transactions that contain it."""

    counts: Int32Array
    fingerprints: Int64Array
    """The sum of a pseudo-random weight per transaction. Equal for sets with the same cover."""

    @classmethod
    def create_zeros(cls, size: int) -> Self:
        """Return zeroed counts for `size` candidates."""
        return cls(np.zeros(size, np.int32), np.zeros(size, np.int64))


def compute_admission_count(min_count: int) -> int:
    """Return the count from which an item is admitted early: see `EARLY_ADMISSION_RATIO`."""
    return math.ceil(EARLY_ADMISSION_RATIO * min_count)


class TransactionStore(Protocol):
    """Transactions that can be counted. Counts and fingerprints are additive across shards.

    An id returned by `find_frequent_items` stays valid until a call of `retain_items` omits it.
    """

    @property
    def size(self) -> int:
        """The number of transactions."""

    def count_slide(
        self, min_count: int, candidates: CandidateSets, totals: CandidateCounts
    ) -> bool:
        """Begin a checkpoint: add the new transactions to `totals`, and subtract the evicted.

        Returns False if `totals` is invalid and must be recomputed with `count_window`.
        """

    def count_window(self, candidates: CandidateSets, totals: CandidateCounts) -> None:
        """Add the counts of `candidates` in all transactions to `totals`."""

    def find_frequent_items(self, min_count: int) -> Int64Array:
        """Return the ascending ids of the items in at least `min_count` transactions."""

    def find_frequent_pairs(self, min_count: int, max_pairs: int, *, only_new: bool) -> Int64Array:
        """Return the id pairs in at least `min_count` transactions, possibly with duplicates.

        With `only_new`, pairs that had `min_count` at the previous checkpoint may be omitted. May
        raise `PatternLimitError` if there are more than `max_pairs`.
        """

    def get_names(self, items: Int64Array) -> StringArray:
        """Return the names of the ids `items`."""

    def retain_items(self, items: Int64Array) -> None:
        """Release all ids except `items`, which the counters still use."""
