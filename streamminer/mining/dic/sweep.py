"""The sweep, which retires all counters that mining from scratch would not start."""

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    RaggedArray,
    compute_compacted_indices,
    compute_offsets,
)
from streamminer.mining.dic import extension
from streamminer.mining.dic.items import ItemRegistry
from streamminer.mining.dic.tables import (
    ROOT,
    Counters,
    Families,
    LatticeTables,
    Nodes,
    SubsetLinks,
    SupersetLinks,
)


def sweep_tables(tables: LatticeTables, items: ItemRegistry, min_count: int) -> None:
    """Compact `tables` and `items`. The counters must have been classified at `min_count`."""
    is_needed = extension.mark_needed_nodes(
        tables.node_count, min_count, tables.nodes, tables.links
    )
    item_nodes = items.nodes[: len(items)]
    kept_items = is_needed[item_nodes] & (item_nodes != ROOT)
    item_indices, node_indices = map(compute_compacted_indices, (kept_items, is_needed))
    _compact_nodes(tables, is_needed, item_indices, node_indices)
    _compact_counters(tables, item_indices, node_indices)
    items.retain_items(kept_items, node_indices)


def _compact_nodes(
    tables: LatticeTables, is_needed: BoolArray, item_indices: Int32Array, node_indices: Int32Array
) -> None:
    old_nodes, kept = tables.nodes, is_needed.nonzero()[0]
    sets, subsets = (
        tables.sets.take(kept),
        RaggedArray(old_nodes.offsets, tables.links.subsets).take(kept),
    )
    lengths, is_box = sets.get_lengths(), old_nodes.is_box[kept]
    empty_superset_lists = np.zeros(len(kept), np.int64), np.zeros(len(kept), np.int32)
    tables.links = SubsetLinks(item_indices.take(sets.values), node_indices.take(subsets.values))
    tables.nodes = Nodes(
        sets.offsets,
        old_nodes.counters[kept],
        old_nodes.counts[kept],
        is_box,
        lengths < 2,
        *empty_superset_lists,
    )
    tables.node_count = len(kept)
    extended = np.flatnonzero(old_nodes.is_extended[kept] & is_box & (lengths >= 2))
    capacity = 4 * int(lengths[extended].sum())
    tables.supersets = SupersetLinks(np.empty(capacity, np.int32), np.empty(capacity, np.int32))
    tables.supersets_end = extension.rebuild_superset_links(
        extended, tables.nodes, tables.links, tables.supersets
    )


def _compact_counters(
    tables: LatticeTables, item_indices: Int32Array, node_indices: Int32Array
) -> None:
    (parents, offsets), nodes = tables.get_families_from(0), tables.nodes
    families, is_needed = Families(node_indices[parents], offsets), np.zeros(offsets[-1], np.bool_)
    extensions, counts, fingerprints, _ = tables.counters
    extension.mark_needed_counters(
        families, extensions, item_indices, nodes, tables.links, tables.supersets, is_needed
    )
    is_needed[nodes.counters] = True
    kept, new_indices = is_needed.nonzero()[0], compute_offsets(is_needed)
    nodes.counters[:] = new_indices[nodes.counters]
    has_node = np.zeros(len(kept), np.bool_)
    has_node[nodes.counters] = True
    extensions = np.append(np.int32(0), item_indices.take(extensions[kept[1:]]))
    tables.counters = Counters(extensions, counts[kept], fingerprints[kept], has_node)
    offsets = new_indices[offsets]
    nonempty_families = np.flatnonzero(offsets[1:] > offsets[:-1])
    tables.families = Families(
        families.parents[nonempty_families], np.append(offsets[nonempty_families], len(kept))
    )
    tables.family_count = len(nonempty_families)
