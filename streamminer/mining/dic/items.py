"""The registry of the items that have DIC counters."""

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    ItemNames,
    StringArray,
    compute_compacted_indices,
    ensure_capacity,
    kernel,
)
from streamminer.mining.store import TransactionStore


class ItemRegistry:
    """Indexes items in order of admission, and keeps their names sorted."""

    def __init__(self, store: TransactionStore) -> None:
        self._store = store
        self.ids: Int64Array = np.zeros(0, np.int64)
        """The store's id of each item."""
        self.index_by_id: Int32Array = np.zeros(0, np.int32)
        """The item index of each store id, or -1."""
        self.nodes: Int32Array = np.zeros(0, np.int32)
        """Each item's node, or `ROOT` until the item has been frequent."""
        self.names = ItemNames(StringArray(np.zeros(1, np.int64), np.zeros(0, np.uint8)))
        self.ranks: Int32Array = np.zeros(0, np.int32)
        """Each item's index in `names`."""

    def __len__(self) -> int:
        return len(self.ids)

    def get_ids_by_rank(self) -> Int64Array:
        """Return the store id of each of `names`."""
        ids = np.empty_like(self.ids)
        ids[self.ranks] = self.ids
        return ids

    def add_items(self, ids: Int64Array) -> Int64Array:
        """Register the unknown ones among the ascending store `ids`, and return their indices."""
        self.index_by_id = ensure_capacity(self.index_by_id, int(ids[-1]) + 1, fill=-1)
        new_ids = ids[self.index_by_id[ids] < 0]
        new_names = self._store.get_names(new_ids)
        strings = new_names.to_list()
        name_order = np.array(sorted(range(len(new_ids)), key=strings.__getitem__))
        indices = np.arange(len(self.ids), len(self.ids) + len(new_ids))
        self.ranks = _merge_ranks(self.ranks, self.names.string_array, new_names, name_order)
        self.ids = np.concatenate([self.ids, new_ids])
        self.index_by_id[new_ids] = indices
        self.nodes = ensure_capacity(self.nodes, len(self.ids))
        self.names = ItemNames(self._store.get_names(self.get_ids_by_rank()))
        return indices

    def retain_items(self, mask: BoolArray, node_indices: Int32Array) -> None:
        """Keep the items where `mask` is true, and remap their nodes through `node_indices`."""
        mask_by_rank = np.zeros_like(mask)
        mask_by_rank[self.ranks] = mask
        self.ranks = compute_compacted_indices(mask_by_rank)[self.ranks[mask]]
        self.index_by_id[self.ids] = compute_compacted_indices(mask)
        self.ids, self.nodes = self.ids[mask], node_indices[self.nodes[: len(mask)][mask]]
        self.names = ItemNames(self._store.get_names(self.get_ids_by_rank()))
        self._store.retain_items(self.ids)


@kernel
def _merge_ranks(
    ranks: Int32Array, old_names: StringArray, added_names: StringArray, name_order: Int64Array
) -> Int32Array:
    """Return the updated `ranks` of the old items, followed by the ranks of `added_names`.

    `old_names` is sorted, and `name_order` sorts `added_names`. Comparing UTF-8 bytes gives code
    point order.
    """
    merged_ranks, shifts = (
        np.empty(len(ranks) + len(name_order), np.int32),
        np.zeros(len(ranks) + 1, np.int32),
    )
    for new_rank, index in enumerate(name_order):
        low, high = 0, len(ranks)
        while low < high:
            middle = (low + high) >> 1
            old_position, old_end = old_names.offsets[middle], old_names.offsets[middle + 1]
            added_position, added_end = added_names.offsets[index], added_names.offsets[index + 1]
            while (
                old_position < old_end
                and added_position < added_end
                and old_names.data[old_position] == added_names.data[added_position]
            ):
                old_position, added_position = old_position + 1, added_position + 1
            is_before = added_position < added_end and (
                old_position == old_end
                or old_names.data[old_position] < added_names.data[added_position]
            )
            low, high = (middle + 1, high) if is_before else (low, middle)
        merged_ranks[len(ranks) + index] = low + new_rank
        shifts[low] += 1
    for rank in range(len(ranks)):
        shifts[rank + 1] += shifts[rank]
    for index, rank in enumerate(ranks):
        merged_ranks[index] = rank + shifts[rank]
    return merged_ranks
