"""Closed itemsets from the counters of the generators, usually without further counting.

Generators that occur in the same transactions form an equivalence class. Its closed set is the
union of its generators and of the items that they imply. A generator implies an item if adding the
item leaves the count unchanged.
"""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    Int32Array,
    Int64Array,
    RaggedArray,
    count_common_bits,
    count_trailing_zeros,
    get_row_range,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
    wrapping_add,
    wrapping_multiply,
)
from streamminer.errors import PatternLimitError
from streamminer.mining.dic.lattice import Lattice
from streamminer.mining.dic.tables import ROOT, Nodes, SubsetLinks, SupersetLinks
from streamminer.mining.store import CandidateSets

_NO_IMPLIED_ITEMS, _ONLY_INHERITED_ITEMS = -2, -1
"""Sentinels for a node's first link to an implied item: it has none, or only its subsets'."""


_SLOT = np.dtype(
    [("fingerprint", np.int64), ("count", np.int32), ("class_index", np.int32)], align=True
)


class Closures(NamedTuple):
    """The closed frequent itemsets, unordered. They include the empty set if it is closed."""

    sets: RaggedArray
    """Items are indices into the lattice's sorted names, ascending within a set."""
    counts: Int64Array
    class_of: Int32Array
    """The index of the closed set of each box, or -1 for other nodes."""


class _ImpliedItems(NamedTuple):
    """A sparse bitmap of item ranks per node: the nonzero `words` and their `columns`."""

    offsets: Int64Array
    columns: Int32Array
    words: Int64Array


class _GeneratorClasses(NamedTuple):
    """The classes in which a generator implies an item, indexed by count and fingerprint."""

    table: np.ndarray
    """An open-addressing hash table of `_SLOT` records. An empty slot has count 0."""
    bloom_filter: Int64Array
    """One bit per class, selected by its fingerprint. It avoids most lookups in `table`."""
    representatives: Int32Array
    """For each class, the generator that has the most items together with its implied items."""
    next_member: Int32Array
    """For each node, the next generator of its class, or -1."""


def compute_closures(lattice: Lattice, min_count: int, max_items: int) -> Closures:
    """Return the closed sets of `lattice`, which must have been grown at `min_count`.

    Raises `PatternLimitError` if they have more than `max_items` items in total.
    """
    tables, ranks = lattice.tables, lattice.items.ranks
    graph = tables.nodes, tables.links, tables.supersets
    while True:
        offsets, items, counts, class_of, unverified = _compute_closures(
            tables.node_count, min_count, max_items, *graph, tables.counters.fingerprints, ranks
        )
        if len(items) > max_items:
            raise PatternLimitError
        closures = Closures(RaggedArray(offsets, items), counts, class_of)
        if not len(unverified) or _verify_closures(lattice, closures, unverified):
            return closures
        lattice.seed += 1  # Two classes had the same fingerprint.
        lattice.recount_window()


def list_generators(lattice: Lattice, closures: Closures) -> tuple[RaggedArray, Int64Array]:
    """Return the generators, including the empty set, and the index of each one's closed set."""
    boxes = (closures.class_of >= 0).nonzero()[0]
    sets = lattice.tables.sets.take(boxes).map_values(lattice.items.ranks)
    return sets, closures.class_of[boxes].astype(np.int64)


def _verify_closures(lattice: Lattice, closures: Closures, unverified: Int64Array) -> bool:
    """Count the `unverified` closed sets, and return whether each has its generators' count."""
    candidates, totals = CandidateSets.from_sets(
        lattice.items.get_ids_by_rank(), closures.sets, unverified
    )
    lattice.store.count_window(candidates._replace(seed=lattice.seed), totals)
    return bool((totals.counts == closures.counts[unverified]).all())


@kernel
def _compute_closures(
    node_count: int,
    min_count: int,
    max_items: int,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    fingerprints: Int64Array,
    ranks: Int32Array,
) -> tuple[Int64Array, Int32Array, Int64Array, Int32Array, Int64Array]:
    """Return the arrays of `Closures`, and the closed sets that only a fingerprint supports."""
    capacity = to_int64(2 * node_count + len(ranks))
    while True:
        implied = _find_implied_items(
            node_count, min_count, nodes, links, supersets, ranks, capacity
        )
        if implied.offsets[-1] >= 0:
            break
        capacity *= 4
    classes, max_class_items = _group_generators(node_count, nodes, fingerprints, implied)
    table, bloom_filter, representatives, next_member = classes
    offsets, counts = np.empty(node_count + 1, np.int64), np.empty(node_count, np.int64)
    items, class_of = (
        np.empty(
            nodes.offsets[node_count] + min(max_class_items, max_items + len(ranks)), np.int32
        ),
        np.empty(node_count, np.int32),
    )
    class_count = end = offsets[0] = to_int64(0)
    for node in range(node_count):  # In sparse data, most boxes are their own closures.
        class_of[node] = -1
        if not nodes.is_box[node] or implied.offsets[node + 1] > implied.offsets[node]:
            continue
        fingerprint = fingerprints[to_uint64(nodes.counters[node])]
        fingerprint_hash = _hash_fingerprint(fingerprint)
        if (
            bloom_filter[to_uint64(fingerprint_hash >> 6 & (len(bloom_filter) - 1))]
            >> (fingerprint_hash & 63)
            & 1
        ):
            slot = _find_slot(table, fingerprint, nodes.counts[node])
            if table[slot]["count"]:
                representative = representatives[table[slot]["class_index"]]
                next_member[node], next_member[representative] = next_member[representative], node
                continue
        for link in get_row_range(nodes.offsets, node):
            items[to_uint64(end)], end = ranks[to_uint64(links.items[link])], end + 1
        class_of[node], counts[to_uint64(class_count)], class_count = (
            class_count,
            nodes.counts[node],
            class_count + 1,
        )
        offsets[to_uint64(class_count)] = end
    closures = Closures(RaggedArray(offsets, items), counts, class_of)
    unverified = _merge_classes(
        classes, nodes, links, ranks, implied, closures, class_count, max_items
    )
    class_count += len(classes.representatives)
    return (
        offsets[: class_count + 1],
        items[: offsets[class_count]],
        counts[:class_count],
        class_of,
        unverified,
    )


@kernel
def _find_implied_items(
    node_count: int,
    min_count: int,
    nodes: Nodes,
    links: SubsetLinks,
    supersets: SupersetLinks,
    ranks: Int32Array,
    capacity: int,
) -> _ImpliedItems:
    """Return the items that each box implies, directly or through one of its subsets.

    A frequent circle with the same count as a subset shows that the subset implies the remaining
    item. `first_link` and `next_link` chain those links by subset. `union` is all 0 between nodes.
    The last offset is -1 if the result exceeds `capacity` words.
    """
    first_link = np.full(node_count, _NO_IMPLIED_ITEMS, np.int32)
    next_link = np.empty(nodes.offsets[node_count], np.int32)
    circles, circle_count = np.empty(node_count + 1, np.int32), 0
    for node in range(node_count):
        circles[to_uint64(circle_count)] = node
        circle_count += (nodes.counts[node] >= min_count) > nodes.is_box[node]
    for circle in circles[:circle_count]:
        count = nodes.counts[to_uint64(circle)]
        for link in get_row_range(nodes.offsets, circle):
            subset = to_uint64(links.subsets[link])
            previous_link = next_link[link] = first_link[subset]
            first_link[subset] = previous_link + (nodes.counts[subset] == count) * (
                to_int64(link) - previous_link
            )

    offsets = np.zeros(node_count + 1, np.int64)
    columns, words = np.empty(capacity + 1, np.int32), np.empty(capacity + 1, np.int64)
    union, end = np.zeros(len(ranks) // 64 + 1, np.int64), 0
    all_inherit = first_link[ROOT] >= 0
    for node in range(node_count):
        if (all_inherit or first_link[node] != _NO_IMPLIED_ITEMS) and nodes.is_box[node]:
            if end + len(union) > capacity:
                offsets[node_count] = -1
                break
            start, implied_link = end, first_link[node]
            while implied_link >= 0:
                item, implied_link = (
                    ranks[to_uint64(links.items[implied_link])],
                    next_link[implied_link],
                )
                columns[end] = item >> 6
                end += union[item >> 6] == 0
                union[item >> 6] |= to_int64(1) << (item & 63)
            for link in get_row_range(nodes.offsets, node):
                for position in get_row_range(offsets, links.subsets[link]):
                    column = columns[to_uint64(end)] = columns[position]
                    end += union[to_uint64(column)] == 0
                    union[to_uint64(column)] |= words[position]
            for position in range(to_uint64(start), to_uint64(end)):
                words[position], union[to_uint64(columns[position])] = (
                    union[to_uint64(columns[position])],
                    0,
                )
            if not all_inherit:
                first_superset_link = nodes.superset_starts[node]
                for superset_link in range(
                    to_uint64(first_superset_link),
                    to_uint64(first_superset_link + nodes.superset_counts[node]),
                ):
                    superset = to_uint64(supersets.nodes[superset_link])
                    first_link[superset] = max(first_link[superset], _ONLY_INHERITED_ITEMS)
        offsets[node + 1] = end
    return _ImpliedItems(offsets, columns, words)


@inline_kernel
def _hash_fingerprint(fingerprint: int) -> int:
    return wrapping_multiply(fingerprint ^ (fingerprint >> 32), 0x2545F4914F6CDD1D) >> 32


@kernel
def _find_slot(table: np.ndarray, fingerprint: int, count: int) -> int:
    """Return the slot of the class with `fingerprint` and `count`, or else an empty slot."""
    slot = _hash_fingerprint(fingerprint)
    while True:
        entry = table[to_uint64(slot & (len(table) - 1))]
        if entry["count"] == 0 or (entry["fingerprint"] == fingerprint and entry["count"] == count):
            return to_uint64(slot & (len(table) - 1))
        slot += 1


@kernel
def _group_generators(
    node_count: int, nodes: Nodes, fingerprints: Int64Array, implied: _ImpliedItems
) -> tuple[_GeneratorClasses, int]:
    """Group the boxes that imply an item by count and fingerprint.

    Every class with several generators contains such a box. Also returns an upper bound on the
    total number of items in the closed sets of these classes.
    """
    implying_nodes, implying_count = np.empty(node_count + 1, np.int64), 0
    for node in range(node_count):
        implying_nodes[to_uint64(implying_count)] = node
        implying_count += implied.offsets[node + 1] > implied.offsets[node]
    slot_count = 2
    while 2 * slot_count < 3 * implying_count + 1:
        slot_count *= 2
    table, representatives = np.zeros(slot_count, _SLOT), np.empty(implying_count, np.int32)
    bloom_filter, next_member = np.zeros(slot_count // 2, np.int64), np.empty(node_count, np.int32)
    closure_sizes, class_count, total_items = np.empty(implying_count, np.int64), 0, 0
    for member in implying_nodes[:implying_count]:
        length = nodes.offsets[member + 1] - nodes.offsets[member]
        for position in get_row_range(implied.offsets, member):
            length += count_common_bits(implied.words[position], -1)
        fingerprint, count = fingerprints[to_uint64(nodes.counters[member])], nodes.counts[member]
        slot, total_items = table[_find_slot(table, fingerprint, count)], total_items + length
        class_index = slot["class_index"]
        if not slot["count"]:
            fingerprint_hash = _hash_fingerprint(fingerprint)
            bloom_filter[to_uint64(fingerprint_hash >> 6 & (len(bloom_filter) - 1))] |= to_int64(
                1
            ) << (fingerprint_hash & 63)
            slot["fingerprint"], slot["count"], slot["class_index"] = (
                fingerprint,
                count,
                class_count,
            )
            (
                representatives[class_count],
                closure_sizes[class_count],
                next_member[member],
                class_count,
            ) = member, length, -1, class_count + 1
        elif length > closure_sizes[class_index]:
            next_member[member], representatives[class_index], closure_sizes[class_index] = (
                representatives[class_index],
                member,
                length,
            )
        else:
            representative = representatives[class_index]
            next_member[member], next_member[representative] = next_member[representative], member
    return _GeneratorClasses(
        table, bloom_filter, representatives[:class_count], next_member
    ), total_items


@kernel
def _merge_classes(
    classes: _GeneratorClasses,
    nodes: Nodes,
    links: SubsetLinks,
    ranks: Int32Array,
    implied: _ImpliedItems,
    closures: Closures,
    first_class: int,
    max_items: int,
) -> Int64Array:
    """Write each class's closed set from index `first_class` on, and return the unverified ones.

    A generator is proven to be a member if it is a subset of `union`, the items of the proven
    members and their implied items. If no further member can be proven, the rest are accepted on
    their fingerprint, and the class is unverified. Once more than `max_items` items are written,
    the remaining sets are left empty.
    """
    (offsets, items), counts, class_of = closures
    union = np.zeros(len(ranks) // 64 + 1, np.int64)
    unverified, unverified_count, end = (
        np.empty(len(classes.representatives), np.int64),
        0,
        offsets[first_class],
    )
    for class_index, representative in enumerate(classes.representatives, first_class):
        if end > max_items:
            offsets[class_index + 1] = end
            continue
        counts[class_index] = nodes.counts[to_uint64(representative)]
        has_unproven, has_progress, trusts_fingerprint = True, True, False
        while has_unproven:
            trusts_fingerprint = not has_progress
            member, has_unproven, has_progress = representative, False, False
            while member >= 0:
                if class_of[to_uint64(member)] < 0:
                    is_subset, is_accepted = 1, trusts_fingerprint or member == representative
                    for link in get_row_range(nodes.offsets, member):
                        item = ranks[to_uint64(links.items[link])]
                        is_subset &= union[to_uint64(item >> 6)] >> (item & 63)
                        union[to_uint64(item >> 6)] |= to_int64(is_accepted) << (item & 63)
                    if is_subset or is_accepted:
                        for position in get_row_range(implied.offsets, member):
                            union[to_uint64(implied.columns[position])] |= implied.words[position]
                        class_of[to_uint64(member)], has_progress = class_index, True
                    else:
                        has_unproven = True
                member = classes.next_member[to_uint64(member)]
        unverified[unverified_count] = class_index
        unverified_count += trusts_fingerprint

        for column in range(len(union)):
            word, union[column] = union[column], 0
            while word:
                items[to_uint64(end)] = 64 * column + count_trailing_zeros(word)
                word, end = word & wrapping_add(word, -1), end + 1
        offsets[class_index + 1] = end
    return unverified[:unverified_count]
