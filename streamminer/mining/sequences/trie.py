"""The path counters as a trie in flat arrays, and the kernels that update them."""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    inline_kernel,
    kernel,
    to_int64,
    wrapping_multiply,
)

ROOT = 0


class PathTrie(NamedTuple):
    """One counter per path. Every path comes after its prefix and its suffix."""

    prefixes: Int32Array
    """The path without its last step."""
    suffixes: Int32Array
    """The path without its first step."""
    last_items: Int32Array
    lengths: Int32Array
    counts: Int32Array
    is_extended: BoolArray
    """Whether the path has been frequent, so that its extensions are counted."""
    marks: Int64Array
    """The mark of the last transaction that changed the count, so that each changes it once."""


class ClickLog(NamedTuple):
    """The window's clicks. Transaction `t` has the positions `offsets[t]:offsets[t + 1]`."""

    offsets: Int64Array
    items: Int32Array
    deepest: Int32Array
    """The longest counted path that starts at each position."""


@inline_kernel
def _find_slot(
    table: Int32Array, prefixes: Int32Array, last_items: Int32Array, prefix: int, item: int
) -> int:
    """Return the slot of the path `prefix` plus `item` in `table`, or else an empty slot (0)."""
    mask = len(table) - 1
    slot = (wrapping_multiply(to_int64(prefix) << 32 | item, 0x2545F4914F6CDD1D) >> 32) & mask
    while table[slot] and (prefixes[table[slot]] != prefix or last_items[table[slot]] != item):
        slot = (slot + 1) & mask
    return slot


@kernel
def build_index(trie: PathTrie, size: int, table: Int32Array) -> None:
    """Insert the first `size` paths of `trie` into the empty hash table `table`."""
    prefixes, last_items = trie.prefixes, trie.last_items
    for path in range(ROOT + 1, size):
        table[_find_slot(table, prefixes, last_items, prefixes[path], last_items[path])] = path


@kernel
def extend_paths(
    clicks: ClickLog,
    first: int,
    first_mark: int,
    trie: PathTrie,
    size: int,
    table: Int32Array,
    max_length: int,
) -> tuple[int, int]:
    """Count each path whose prefix and suffix are extended, from transaction `first` on.

    Only paths that occur get a counter. Stops early if the trie is full. Returns the transaction at
    which to resume, and the new `size`.
    """
    offsets, items, deepest = clicks
    prefixes, suffixes, last_items, lengths, counts, is_extended, marks = trie
    for transaction in range(first, len(offsets) - 1):
        start, stop = offsets[transaction], offsets[transaction + 1]
        max_suffix_length = 0  # The longest extended path at the next position.
        for position in range(stop - 1, start - 1, -1):
            if size + min(stop - position, max_length) > len(counts):
                return transaction, size
            path = deepest[position]
            while (
                lengths[path] <= max_suffix_length
                and is_extended[path]
                and lengths[path] < max_length
            ):
                item = items[position + lengths[path]]
                slot = _find_slot(table, prefixes, last_items, path, item)
                if not table[slot]:
                    suffix = table[_find_slot(table, prefixes, last_items, suffixes[path], item)]
                    prefixes[size], suffixes[size], last_items[size] = path, suffix, item
                    lengths[size], table[slot], size = lengths[path] + 1, size, size + 1
                path = deepest[position] = table[slot]
                counts[path] += marks[path] != first_mark + transaction
                marks[path] = first_mark + transaction
            max_suffix_length = lengths[path] - (not is_extended[path])
    return len(offsets) - 1, size


@kernel
def decrement_counts(clicks: ClickLog, first_mark: int, trie: PathTrie) -> None:
    """Subtract the transactions of `clicks` from the counts of their paths."""
    offsets, _, deepest = clicks
    for transaction in range(len(offsets) - 1):
        for position in range(offsets[transaction], offsets[transaction + 1]):
            path = deepest[position]
            while path != ROOT and trie.marks[path] != first_mark + transaction:
                trie.counts[path] -= 1
                trie.marks[path], path = first_mark + transaction, trie.prefixes[path]


@kernel
def compact_indices(prefixes: Int32Array, mask: BoolArray) -> Int32Array:
    """Return each path's index after filtering by `mask`, or that of its longest kept prefix."""
    indices, size = np.zeros(len(mask), np.int32), 0
    for path in range(len(mask)):
        indices[path] = size if mask[path] else indices[prefixes[path]]
        size += mask[path]
    return indices


@kernel
def fill_steps(trie: PathTrie, paths: Int64Array, steps: RaggedArray) -> None:
    """Write the items of `paths` to `steps.values`, at the precomputed `steps.offsets`."""
    for index, full_path in enumerate(paths):
        path = full_path
        for position in range(steps.offsets[index + 1] - 1, steps.offsets[index] - 1, -1):
            steps.values[position], path = trie.last_items[path], trie.prefixes[path]
