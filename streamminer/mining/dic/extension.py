"""Kernels for DIC's rule: count a set once all its immediate subsets are boxes."""

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
)
from streamminer.mining.dic.tables import (
    ROOT,
    Counters,
    Families,
    Nodes,
    SubsetLinks,
    SupersetLinks,
)


@inline_kernel
def _find_extensions(
    box: int,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    subset_hits: Int32Array,
    found_items: Int32Array,
) -> int:
    """Run Apriori's join and prune for `box`, and return the number of `found_items`.

    An item is found if adding it to each immediate subset of `box` gives an extended node.
    `subset_hits` is scratch space with one element per item.
    """
    start, stop = nodes.offsets[box], nodes.offsets[box + 1]
    smallest_subset = links.subsets[start]
    for link in range(start + 1, stop):
        if nodes.superset_counts[links.subsets[link]] < nodes.superset_counts[smallest_subset]:
            smallest_subset = links.subsets[link]
    first, size = nodes.superset_starts[smallest_subset], nodes.superset_counts[smallest_subset]
    if size == 0:
        return 0
    for superset_link in range(to_uint64(first), to_uint64(first + size)):
        subset_hits[to_uint64(supersets.items[superset_link])] = 0
    for link in range(start, stop):
        first_link = nodes.superset_starts[links.subsets[link]]
        for superset_link in range(
            to_uint64(first_link),
            to_uint64(first_link + nodes.superset_counts[links.subsets[link]]),
        ):
            subset_hits[to_uint64(supersets.items[superset_link])] += 1
    count = 0
    for superset_link in range(to_uint64(first), to_uint64(first + size)):
        found_items[to_uint64(count)] = supersets.items[superset_link]
        count += subset_hits[to_uint64(supersets.items[superset_link])] == stop - start
    return count


@inline_kernel
def _link_to_subsets(
    box: int, nodes: Nodes, links: SubsetLinks, supersets: SupersetLinks, end: int
) -> int:
    """Append `box` to the superset list of each of its subsets, and return the new `end`.

    A list's capacity is a power of two, at least 4. A full list is moved to `end` and doubled.
    """
    for link in range(nodes.offsets[box], nodes.offsets[box + 1]):
        subset = links.subsets[link]
        start, size = nodes.superset_starts[subset], nodes.superset_counts[subset]
        if size == 0 or (size >= 4 and size & (size - 1) == 0):
            for index in range(size):
                supersets.items[end + index] = supersets.items[start + index]
                supersets.nodes[end + index] = supersets.nodes[start + index]
            start, end = end, end + max(2 * size, 4)
        supersets.items[start + size], supersets.nodes[start + size] = links.items[link], box
        nodes.superset_starts[subset], nodes.superset_counts[subset] = start, size + 1
    nodes.is_extended[box] = True
    return end


@kernel
def extend_boxes(
    boxes: Int64Array,
    item_count: int,
    max_new_counters: int,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    supersets_end: int,
    families: Families,
    family: int,
    counters: Counters,
) -> tuple[int, int, int]:
    """Start a counter for each superset of one of `boxes` whose subsets are all extended.

    The last subset to be extended starts the counter, so it starts exactly once. Stops after
    `max_new_counters`, or before a table could overflow. Returns the number of boxes processed, the
    new `supersets_end` and the new family count.
    """
    subset_hits, found_items = np.zeros(item_count, np.int32), np.empty(item_count + 1, np.int32)
    extensions, first = counters.extensions, families.offsets[family]
    for box_index, key in enumerate(boxes):
        box, end = key & 0xFFFFFFFF, families.offsets[family]
        required_links = (nodes.offsets[box + 1] - nodes.offsets[box]) * (2 * item_count + 4)
        is_full = end + item_count > len(extensions) or supersets_end + required_links > len(
            supersets.items
        )
        if is_full or family >= len(families.parents) - 1 or end - first >= max_new_counters:
            return box_index, supersets_end, family
        extension_count = _find_extensions(box, nodes, links, supersets, subset_hits, found_items)
        for index in range(extension_count):
            extensions[end + index] = found_items[index]
        families.parents[family], families.offsets[family + 1] = box, end + extension_count
        family += extension_count > 0
        supersets_end = _link_to_subsets(box, nodes, links, supersets, supersets_end)
    return len(boxes), supersets_end, family


@kernel
def mark_needed_nodes(
    node_count: int, min_count: int, nodes: Nodes, links: SubsetLinks
) -> BoolArray:
    """Mark the nodes that mining from scratch would create: frequent, with only box subsets."""
    is_needed = np.ones(node_count, np.bool_)
    for node in range(ROOT + 1, node_count):
        start, stop = nodes.offsets[node], nodes.offsets[node + 1]
        is_needed[node] = nodes.counts[node] >= min_count
        for link in range(start, stop if stop - start > 2 else start):
            is_needed[node] &= nodes.is_box[links.subsets[link]]
    return is_needed


@kernel
def rebuild_superset_links(
    boxes: Int64Array, nodes: Nodes, links: SubsetLinks, supersets: SupersetLinks
) -> int:
    """Fill the empty table `supersets` with the links to `boxes`, and return its used length."""
    end = to_int64(0)
    for box in boxes:
        end = _link_to_subsets(box, nodes, links, supersets, end)
    return end


@kernel
def mark_needed_counters(
    families: Families,
    extensions: Int32Array,
    item_indices: Int32Array,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    is_needed: BoolArray,
) -> None:
    """Set `is_needed` for the counters of three or more items whose subsets are all extended.

    `families.parents` holds the compacted node indices, or -1 for a removed node. `extensions`
    holds the old item indices, which `item_indices` maps to the new ones.
    """
    subset_hits, found_items = (
        np.zeros(len(item_indices), np.int32),
        np.empty(len(item_indices) + 1, np.int32),
    )
    valid_family = np.full(len(item_indices), -1, np.int64)
    for family, parent in enumerate(families.parents):
        if parent < 0 or nodes.offsets[parent + 1] - nodes.offsets[parent] < 2:
            continue
        if nodes.is_extended[parent]:
            for index in range(
                _find_extensions(
                    to_int64(parent), nodes, links, supersets, subset_hits, found_items
                )
            ):
                valid_family[found_items[index]] = family
            for counter in range(families.offsets[family], families.offsets[family + 1]):
                item = item_indices[extensions[counter]]
                is_needed[counter] = item >= 0 and valid_family[item] == family
