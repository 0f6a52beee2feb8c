"""Kernels that start the counters of single items and of pairs."""

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, kernel, to_int64, to_uint64
from streamminer.mining.dic.tables import Families


@kernel
def find_new_pairs(
    pairs: Int64Array,
    index_by_id: Int32Array,
    item_nodes: Int32Array,
    node_counts: Int32Array,
    known_keys: Int64Array,
) -> Int64Array:
    """Return a `start_counters` key for each of the id `pairs` that is not in `known_keys`.

    The rarer item becomes the parent. `known_keys` is sorted, and may hold a pair in either order.
    """
    keys, key_count = np.empty(len(pairs) + 1, np.int64), 0
    for pair in range(len(pairs)):
        a, b = to_int64(index_by_id[pairs[pair, 0]]), to_int64(index_by_id[pairs[pair, 1]])
        if (node_counts[item_nodes[a]], a) > (node_counts[item_nodes[b]], b):
            a, b = b, a
        key, reversed_key = to_int64(item_nodes[a]) << 32 | b, to_int64(item_nodes[b]) << 32 | a
        keys[key_count] = key
        key_count += not (_contains_key(known_keys, key) or _contains_key(known_keys, reversed_key))
    return keys[:key_count]


@kernel
def _contains_key(sorted_keys: Int64Array, key: int) -> bool:
    """Return whether `key` is in `sorted_keys`, by branch-free binary search."""
    low, size = 0, len(sorted_keys)
    while size > 1:
        low += size // 2 * (sorted_keys[to_uint64(low + size // 2)] <= key)
        size -= size // 2
    return size > 0 and sorted_keys[low] == key


@kernel
def start_counters(
    keys: Int64Array, families: Families, family: int, extensions: Int32Array
) -> int:
    """Append a counter per distinct key, from index `family` on. Return the new family count.

    `keys` is sorted, and each key is `parent_node << 32 | item`.
    """
    previous_key = -1
    for key in keys:
        if key >> 32 != previous_key >> 32:
            families.parents[family], family = key >> 32, family + 1
            families.offsets[family] = families.offsets[family - 1]
        extensions[families.offsets[family]] = key & 0xFFFFFFFF
        families.offsets[family] += key != previous_key
        previous_key = key
    return family
