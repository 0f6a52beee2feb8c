"""Derivation of closed, maximal, generator and all frequent itemsets from equivalence classes."""

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    compute_offsets,
    count_common_bits,
    kernel,
    to_int64,
)
from streamminer.core.patterns import EquivalenceClasses, ItemsetTable, SupersetIndex
from streamminer.errors import PatternLimitError


def derive_itemsets(classes: EquivalenceClasses, kind: str, max_itemsets: int) -> ItemsetTable:
    """Return the non-empty itemsets of `kind` (closed, generators or all) in publication order."""
    table = classes.closed
    if kind != "closed":
        table = (
            enumerate_frequent_itemsets(classes, max_itemsets)
            if kind == "all"
            else classes.generators[0]
        )
        table = table.take(table.get_publication_order())
    if len(table.counts) and table.items.offsets[1] == 0:
        return ItemsetTable(
            RaggedArray(table.items.offsets[1:], table.items.values), table.counts[1:]
        )
    return table


def select_maximal(closed: ItemsetTable, item_count: int) -> ItemsetTable:
    """Return the non-empty `closed` itemsets that have no proper superset among them."""
    supersets = SupersetIndex(closed, item_count).find_first_supersets(
        closed.items, np.arange(len(closed.counts)) + 1
    )
    return closed.take(np.flatnonzero(supersets < 0))


def enumerate_frequent_itemsets(classes: EquivalenceClasses, max_itemsets: int) -> ItemsetTable:
    """Return all frequent itemsets, including the empty one, unordered.

    Raises `PatternLimitError` if more than `max_itemsets` are non-empty.
    """
    closed, (generators, generator_offsets) = classes.closed, classes.generators
    max_length = int(closed.items.get_lengths().max(initial=0))
    if 2**max_length - 1 > max_itemsets:
        raise PatternLimitError
    class_indices, masks, lengths = np.empty((3, max_itemsets + 2), np.int64)
    visited_by = np.full(2**max_length, -1, np.int32)
    set_count = _enumerate_class_members(
        closed.items, generators.items, generator_offsets, visited_by, class_indices, masks, lengths
    )
    if set_count == len(class_indices):
        raise PatternLimitError
    offsets = compute_offsets(lengths[:set_count])
    items = RaggedArray(offsets, np.empty(offsets[-1], np.int32))
    _expand_masks(closed.items, class_indices[:set_count], masks, items.values)
    return ItemsetTable(items, closed.counts[class_indices[:set_count]])


@kernel
def _enumerate_class_members(
    closed: RaggedArray,
    generators: RaggedArray,
    offsets: Int64Array,
    visited_by: Int32Array,
    class_indices: Int64Array,
    masks: Int64Array,
    lengths: Int64Array,
) -> int:
    """Enumerate the itemsets between each generator and its closure, and return their number.

    Itemset `i` is written as `class_indices[i]`, a bit mask `masks[i]` over that closed itemset's
    items, and `lengths[i]`. `visited_by[mask]` is the last class that produced `mask`. The
    enumeration stops when the output arrays are full.
    """
    set_count = 0
    for class_index in range(len(offsets) - 1):
        start, stop = closed.offsets[class_index], closed.offsets[class_index + 1]
        for generator in range(offsets[class_index], offsets[class_index + 1]):
            generator_mask, position = 0, generators.offsets[generator]
            for closed_position in range(start, stop):
                if position < generators.offsets[generator + 1]:
                    is_shared = to_int64(
                        closed.values[closed_position] == generators.values[position]
                    )
                    generator_mask, position = (
                        generator_mask | is_shared << (closed_position - start),
                        position + is_shared,
                    )
            mask = generator_mask
            while mask < 1 << (stop - start):
                if visited_by[mask] != class_index:
                    visited_by[mask] = class_index
                    class_indices[set_count], masks[set_count], lengths[set_count] = (
                        class_index,
                        mask,
                        count_common_bits(mask, -1),
                    )
                    set_count += 1
                    if set_count == len(class_indices):
                        return set_count
                mask = (mask + 1) | generator_mask
    return set_count


@kernel
def _expand_masks(
    closed: RaggedArray, class_indices: Int64Array, masks: Int64Array, items: Int32Array
) -> None:
    """Write to `items` the items that `masks[i]` selects from `closed[class_indices[i]]`."""
    end = 0
    for row, class_index in enumerate(class_indices):
        start = closed.offsets[class_index]
        for closed_position in range(closed.offsets[class_index + 1] - start):
            if masks[row] >> closed_position & 1:
                items[end] = closed.values[start + closed_position]
                end += 1
