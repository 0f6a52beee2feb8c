"""A sliding log of transactions, with a linked list of each item's occurrences."""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    ByteArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    ensure_capacity,
    get_row_range,
    inline_kernel,
    kernel,
    to_int64,
    wrapping_add,
    wrapping_multiply,
)

SEPARATOR = -1
"""The log entry before and after each transaction."""

FINGERPRINT_SPAN = 8
"""A fingerprint depends on this many consecutive transactions."""

_MULTIPLIER = 0x2545F4914F6CDD1D


class Occurrences(NamedTuple):
    """The log by position, and the lists' heads by item id.

    Item `i` occurs at `heads[i]`, and an occurrence at `p` is preceded by one at `p - gaps[p]`.
    Only the first `counts[i]` links are in the window, so eviction unlinks nothing.
    """

    items: Int32Array
    gaps: Int32Array
    heads: Int64Array
    counts: Int64Array
    versions: Int64Array
    """The index's version when a transaction with the item last entered or left."""
    name_hashes: Int64Array
    """Orders items with equal scores. Ids cannot, because they differ after a restart."""


class OccurrenceIndex:
    """The window's transactions as item ids. A slide costs O(1) per item that enters or leaves.

    An id may be reused for another name once its count is 0. Without `ordered`, repeats of an item
    within a transaction are dropped.
    """

    def __init__(self, *, ordered: bool) -> None:
        self.ordered = ordered
        self.occurrences = Occurrences(
            np.full(1, SEPARATOR, np.int32), np.zeros(1, np.int32), *np.zeros((4, 0), np.int64)
        )
        self.transaction_count = self.evicted_count = self.version = 0
        # Transaction t lies between the separators at _offsets[t] and _offsets[t + 1].
        self._offsets = np.zeros(1, np.int64)
        self._fingerprints = np.zeros(1, np.int64)

    @property
    def occurrence_count(self) -> int:
        """The sum of all items' counts."""
        entry_count = self._offsets[self.transaction_count] - self._offsets[0]
        return int(entry_count) - self.transaction_count

    @property
    def fingerprints(self) -> Int64Array:
        """For each transaction, a hash of the names in it and in its immediate predecessors."""
        return self._fingerprints[1 : self.transaction_count + 1]

    def set_name_hashes(self, ids: Int64Array, name_hashes: Int64Array) -> None:
        """Declare `ids`, before the first `append` that uses them for these names."""
        items, gaps, *columns = self.occurrences
        capacity = int(ids.max(initial=-1)) + 1
        self.occurrences = Occurrences(
            items, gaps, *(ensure_capacity(c, capacity) for c in columns)
        )
        self.occurrences.name_hashes[ids] = name_hashes

    def append(self, transactions: RaggedArray) -> None:
        """Add `transactions` at the window's end."""
        self._reserve_capacity(transactions.size, len(transactions.values) + transactions.size)
        self.version += 1
        first = self.transaction_count
        offsets, fingerprints = self._offsets[first:], self._fingerprints[first:]
        _link_occurrences(
            transactions, self.occurrences, offsets, fingerprints, self.version, self.ordered
        )
        self.transaction_count += transactions.size

    def evict_oldest(self, count: int) -> None:
        """Remove the oldest `count` transactions."""
        if not 0 <= count <= self.transaction_count:
            raise ValueError(f"count must be from 0 to {self.transaction_count}, got {count}")
        self.version += 1
        _subtract_counts(self.occurrences, self._offsets[0], self._offsets[count], self.version)
        self._offsets, self._fingerprints = self._offsets[count:], self._fingerprints[count:]
        self.transaction_count -= count
        self.evicted_count += count

    def copy_transactions(self, start: int, stop: int) -> RaggedArray:
        """Return the transactions from `start` up to `stop`, counted from the window's start."""
        offsets = self._offsets[start : stop + 1]
        entries = self.occurrences.items[offsets[0] : offsets[-1]]
        return RaggedArray(
            offsets - offsets[0] - np.arange(len(offsets)), entries[entries != SEPARATOR]
        )

    def _reserve_capacity(self, transaction_count: int, entry_count: int) -> None:
        """Make space after the window, discarding evicted entries when the arrays are full."""
        required = self.transaction_count + transaction_count + 1
        self._offsets = ensure_capacity(self._offsets, required)
        self._fingerprints = ensure_capacity(self._fingerprints, required)
        start, stop = int(self._offsets[0]), int(self._offsets[self.transaction_count]) + 1
        items, gaps, heads, *_ = self.occurrences
        if stop + entry_count > len(items):
            required = stop - start + entry_count
            items, gaps = (
                ensure_capacity(column[start:stop], required) for column in (items, gaps)
            )
            self.occurrences = self.occurrences._replace(items=items, gaps=gaps)
            heads -= start
            self._offsets -= start


@inline_kernel
def _mix_bits(word: int) -> int:
    word = wrapping_multiply(word ^ (word >> 29), _MULTIPLIER)
    return word ^ (word >> 32)


@kernel
def hash_names(bounds: Int64Array, data: ByteArray) -> Int64Array:
    """Return a hash of each UTF-8 name that is the same in every process."""
    hashes = np.empty(len(bounds) - 1, np.int64)
    for name in range(len(hashes)):
        word = _MULTIPLIER
        for position in get_row_range(bounds, name):
            word = _mix_bits(word ^ to_int64(data[position]))
        hashes[name] = word
    return hashes


@kernel
def _link_occurrences(
    transactions: RaggedArray,
    occurrences: Occurrences,
    offsets: Int64Array,
    fingerprints: Int64Array,
    version: int,
    ordered: bool,
) -> None:
    """Write `transactions` after the separator at `offsets[0]`, and fill both arrays from 1 on."""
    items, gaps, heads, counts, versions, name_hashes = occurrences
    position = offsets[0] + 1
    for row in range(len(transactions.offsets) - 1):
        hash_sum = 1
        for index in get_row_range(transactions.offsets, row):
            item = transactions.values[index]
            if not ordered and counts[item] and heads[item] > offsets[row]:
                continue
            items[position], gaps[position] = item, position - heads[item] if counts[item] else 0
            heads[item], versions[item] = position, version
            counts[item] += 1
            hash_sum = wrapping_add(hash_sum, name_hashes[item])
            position += 1
        items[position], offsets[row + 1] = SEPARATOR, position
        position += 1
        shifted = wrapping_multiply(fingerprints[row], 1 << (64 // FINGERPRINT_SPAN))
        fingerprints[row + 1] = wrapping_add(shifted, _mix_bits(hash_sum))


@kernel
def _subtract_counts(occurrences: Occurrences, start: int, stop: int, version: int) -> None:
    for item in occurrences.items[start:stop]:
        if item != SEPARATOR:
            occurrences.counts[item] -= 1
            occurrences.versions[item] = version
