"""Kernels that classify DIC counters as boxes (frequent generators) or circles."""

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    get_row_range,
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


@kernel
def classify_counters(
    min_count: int,
    first_counter: int,
    first_node: int,
    node_count: int,
    family_count: int,
    counters: Counters,
    families: Families,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    item_nodes: Int32Array,
    ranks: Int32Array,
) -> tuple[int, int, int, int, Int64Array]:
    """Add nodes for the newly frequent counters, and classify the nodes from `first_node` on.

    Returns the new node and link counts, followed by the result of `_find_boxes`. If `nodes` or
    `links` lacks capacity, nothing is modified and the box count is -1.
    """
    frequent = _find_newly_frequent(
        first_counter, families.offsets[family_count], min_count, counters
    )
    parents, link_count = np.empty(len(frequent), np.int32), nodes.offsets[node_count]
    family = 0
    for index, counter in enumerate(frequent):
        step = 1
        while step:  # Galloping search for the counter's family, which may be near or far.
            is_past_counter = (
                family + step >= family_count or families.offsets[family + step] > counter
            )
            family, step = (family, step >> 1) if is_past_counter else (family + step, 2 * step)
        parent = parents[index] = families.parents[family]
        link_count += nodes.offsets[parent + 1] - nodes.offsets[parent] + 1
    stop = node_count + len(frequent)
    if stop >= len(nodes.counts) or link_count >= len(links.items):
        return stop, link_count, -1, 0, frequent
    _add_nodes(frequent, parents, node_count, counters, nodes, links, supersets, item_nodes, ranks)
    box_count, idle_count, new_boxes = _find_boxes(
        first_node, stop, min_count, counters.counts, nodes, links
    )
    return stop, link_count, box_count, idle_count, new_boxes


@inline_kernel
def _find_newly_frequent(first: int, stop: int, min_count: int, counters: Counters) -> Int64Array:
    """Return the counters in `first:stop` that have `min_count` but no node.

    Each block of 64 is first tested with a vectorizable loop, because few blocks have any.
    """
    frequent, found_count, threshold = (
        np.empty(stop - first + 1, np.int64),
        0,
        np.int32(min(min_count, 2**31 - 1)),
    )
    for start in range(first, stop, 64):
        block, has_new = range(to_uint64(start), to_uint64(min(start + 64, stop))), False
        for counter in block:
            has_new |= (counters.counts[counter] >= threshold) > counters.has_node[counter]
        if has_new:
            for counter in range(to_uint64(start), to_uint64(min(start + 64, stop))):
                frequent[to_uint64(found_count)] = counter
                found_count += (counters.counts[counter] >= threshold) > counters.has_node[counter]
    return frequent[:found_count]


@inline_kernel
def _add_nodes(
    frequent: Int64Array,
    parents: Int32Array,
    first_node: int,
    counters: Counters,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    item_nodes: Int32Array,
    ranks: Int32Array,
) -> None:
    """Append a node for each of the `frequent` counters, linked to all its immediate subsets.

    The subset without the new item is the parent. Each other subset is found among the `supersets`
    of the parent's subset. Links stay sorted by `ranks`.
    """
    for index, counter in enumerate(frequent):
        node, parent, item = first_node + index, parents[index], counters.extensions[counter]
        start, stop = nodes.offsets[parent], nodes.offsets[parent + 1]
        first_link = item_link = nodes.offsets[node]
        for link in range(start, stop):
            subset = item_nodes[item]
            if stop - start > 1:
                superset_link = nodes.superset_starts[links.subsets[link]]
                while supersets.items[superset_link] != item:
                    superset_link += 1
                subset = supersets.nodes[superset_link]
            precedes_item = ranks[links.items[link]] < ranks[item]
            new_link = first_link + link - start + (not precedes_item)
            links.items[new_link], links.subsets[new_link] = links.items[link], subset
            item_link += precedes_item
        links.items[item_link], links.subsets[item_link] = item, parent
        nodes.offsets[node + 1] = first_link + stop - start + 1
        nodes.counters[node] = counter
        nodes.is_extended[node] = parent == ROOT  # The store finds an item's frequent pairs.
        counters.has_node[counter] = True
        if parent == ROOT:
            item_nodes[item] = node


@inline_kernel
def _find_boxes(
    first: int, stop: int, min_count: int, counts: Int32Array, nodes: Nodes, links: SubsetLinks
) -> tuple[int, int, Int64Array]:
    """Refresh the counts and `is_box` of the nodes in `first:stop`.

    Returns the numbers of boxes and idle nodes, excluding the empty set, and the unextended boxes
    as `-count << 32 | node`. These keys sort by descending count, so that the parent of a new
    counter is its rarest subset.
    """
    new_boxes, box_count, idle_count, found_count = np.empty(stop - first + 1, np.int64), 0, 0, 0
    for node in range(to_uint64(first), to_uint64(stop)):
        count = nodes.counts[node] = counts[to_uint64(nodes.counters[node])]
        is_box = count >= min_count
        for link in get_row_range(nodes.offsets, node):
            is_box &= nodes.counts[to_uint64(links.subsets[link])] > count
        nodes.is_box[node], new_boxes[to_uint64(found_count)] = (
            is_box,
            -to_int64(count) << 32 | to_int64(node),
        )
        found_count += is_box > nodes.is_extended[node]
        box_count += is_box and node != ROOT
        idle_count += (count < min_count or is_box < nodes.is_extended[node]) and node != ROOT
    return box_count, idle_count, new_boxes[:found_count]
