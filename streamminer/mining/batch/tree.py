"""A prefix tree of candidate itemsets, with Apriori's join and prune steps."""

from collections.abc import Iterator

import numpy as np

from streamminer.core.arrays import BoolArray, Int32Array, Int64Array, RaggedArray, compute_offsets
from streamminer.errors import PatternLimitError
from streamminer.mining.dic.engine import MIN_COUNTER_LIMIT

JOIN_CHUNK_SIZE = 2**16
"""The approximate number of joined sets that are pruned at a time."""


class CandidateTree:
    """A downward-closed family of itemsets, with a count for each.

    Node 0 is the empty set, node `i + 1` is item `i`, and every node comes after its subsets. As in
    the streaming engine, a *box* is a frequent generator, and only boxes are extended.
    """

    def __init__(self, transaction_count: int, item_counts: Int64Array, max_patterns: int) -> None:
        self.item_count, self.max_patterns = len(item_counts), max_patterns
        self.max_candidates = max(10 * max_patterns, MIN_COUNTER_LIMIT)
        self.counts: Int64Array = np.append(transaction_count, item_counts)
        items = np.arange(self.item_count, dtype=np.int32)
        self.sets = RaggedArray(np.append(0, np.arange(self.item_count + 1)), items)
        """The items of each node, ascending."""
        self.links: Int32Array = np.zeros(self.item_count, np.int32)
        """For each of `sets.values`, the node without that item. A node's last link is its parent.
        """
        self.keys: Int64Array = np.append(np.arange(self.item_count), 2**62)
        """The sorted keys `parent << 32 | last_item`, followed by a sentinel."""
        self.nodes: Int64Array = np.append(np.arange(1, self.item_count + 1), -1)
        """The node of each key."""

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.counts)

    def find_nodes(self, parents: Int64Array, items: Int64Array) -> Int64Array:
        """Return the node of each of `parents` plus the corresponding one of `items`, or -1."""
        keys = parents << 32 | items
        positions = self.keys.searchsorted(keys)
        return np.where(self.keys[positions] == keys, self.nodes[positions], -1)

    def add_nodes(self, parents: Int64Array, items: Int64Array) -> Int64Array:
        """Like `find_nodes`, but add missing sets, which must be distinct and have all subsets."""
        nodes = self.find_nodes(parents, items)
        new_indices = np.flatnonzero(nodes < 0)
        if self.size + len(new_indices) > self.max_candidates:
            raise PatternLimitError
        if len(new_indices):
            new_indices = new_indices[
                np.argsort(parents[new_indices] << 32 | items[new_indices], kind="stable")
            ]
            nodes[new_indices] = np.arange(self.size, self.size + len(new_indices))
            self._append_nodes(parents[new_indices], items[new_indices])
        return nodes

    def add_pairs(self, pairs: Int64Array, counts: Int64Array) -> Int64Array:
        """Add pairs, each given as `lower << 32 | higher`, and set their counts."""
        nodes = self.add_nodes((pairs >> 32) + 1, pairs & 0xFFFFFFFF)
        self.counts[nodes] = counts
        return nodes

    def merge_tree(self, other: CandidateTree) -> Int64Array:
        """Add the sets of `other`, a tree over the same items, and return their nodes here."""
        node_mapping, lengths = np.zeros(other.size, np.int64), other.sets.get_lengths()
        for length in range(1, lengths.max() + 1):
            level = np.flatnonzero(lengths == length)
            last_links = other.sets.offsets[level + 1] - 1
            node_mapping[level] = self.add_nodes(
                node_mapping[other.links[last_links]],
                other.sets.values[last_links].astype(np.int64),
            )
        return node_mapping

    def reduce_links(self, link_mask: BoolArray) -> BoolArray:
        """Return for each node whether `link_mask` is true for all its links."""
        return np.append(True, np.logical_and.reduceat(link_mask, self.sets.offsets[1:-1]))

    def compare_with_subsets(self, counts: Int64Array) -> BoolArray:
        """Return for each link whether the subset has a higher value in `counts` than the node."""
        return counts[self.links] > counts.repeat(self.sets.get_lengths())

    def find_boxes(self, min_count: int) -> BoolArray:
        """Return a mask of the generators with `min_count`, checked by `check_limit`."""
        return self.check_limit(
            (self.counts >= min_count) & self.reduce_links(self.compare_with_subsets(self.counts))
        )

    def check_limit(self, boxes: BoolArray) -> BoolArray:
        """Return `boxes`. Raises `PatternLimitError` beyond `max_patterns` non-empty boxes."""
        if np.count_nonzero(boxes[1:]) > self.max_patterns:
            raise PatternLimitError
        return boxes

    def generate_candidates(
        self, boxes: BoolArray, max_new_nodes: int | None = None
    ) -> tuple[Int64Array, Int64Array]:
        """Return the parent and last item of each absent set whose subsets are all `boxes`.

        Only sets of three or more items are generated. Raises `PatternLimitError` beyond
        `max_new_nodes`, which defaults to the tree's remaining capacity.
        """
        remaining_capacity = (
            self.max_candidates - self.size if max_new_nodes is None else max_new_nodes
        )
        is_box = np.append(boxes, False)  # For the -1 of `find_nodes`.
        key_chunks = [np.zeros(0, np.int64)]
        for parents, items in self._join_siblings(is_box):
            is_new = self.find_nodes(parents, items) < 0
            key_chunks.append(self._prune_candidates(parents[is_new], items[is_new], is_box))
            remaining_capacity -= len(key_chunks[-1])
            if remaining_capacity < 0:
                raise PatternLimitError
        keys = np.concatenate(key_chunks)
        return keys >> 32, keys & 0xFFFFFFFF

    def extend_boxes(self, boxes: BoolArray, max_new_nodes: int | None = None) -> Int64Array:
        """Add the result of `generate_candidates` to the tree, and return the new nodes."""
        return self.add_nodes(*self.generate_candidates(boxes, max_new_nodes))

    def _join_siblings(self, is_box: BoolArray) -> Iterator[tuple[Int64Array, Int64Array]]:
        """Yield each box of two or more items with the last item of each later sibling box."""
        is_joinable = is_box[self.nodes] & (self.keys >> 32 > 0)
        nodes, keys = self.nodes[is_joinable], self.keys[is_joinable]
        later_sibling_counts = keys.searchsorted(keys | 0xFFFFFFFF) - np.arange(1, len(keys) + 1)
        join_offsets = compute_offsets(later_sibling_counts)
        chunk_starts = join_offsets.searchsorted(
            np.arange(JOIN_CHUNK_SIZE, join_offsets[-1], JOIN_CHUNK_SIZE)
        )
        for positions in np.split(np.arange(len(keys)), chunk_starts):
            left_positions = positions.repeat(later_sibling_counts[positions])
            sibling_distances = (
                np.arange(len(left_positions))
                + join_offsets[left_positions[:1]]
                - join_offsets[left_positions]
                + 1
            )
            yield nodes[left_positions], keys[left_positions + sibling_distances] & 0xFFFFFFFF

    def _prune_candidates(
        self, parents: Int64Array, items: Int64Array, is_box: BoolArray
    ) -> Int64Array:
        """Return the keys of the joined sets whose other immediate subsets are also boxes."""
        key_chunks, step = [parents[:0]], 0
        while len(parents):
            link = self.sets.offsets[parents] + step
            is_complete = link == self.sets.offsets[parents + 1] - 1
            key_chunks.append(parents[is_complete] << 32 | items[is_complete])
            is_pending = (
                ~is_complete & is_box[self.find_nodes(self.links[link].astype(np.int64), items)]
            )
            parents, items, step = parents[is_pending], items[is_pending], step + 1
        return np.concatenate(key_chunks)

    def _append_nodes(self, parents: Int64Array, items: Int64Array) -> None:
        prefixes = self.sets.take(parents)
        lengths, ends = prefixes.get_lengths(), prefixes.offsets[1:]
        parent_subsets = (
            RaggedArray(self.sets.offsets, self.links).take(parents).values.astype(np.int64)
        )
        subsets = self.find_nodes(parent_subsets, items.repeat(lengths)).astype(np.int32)
        self.links = np.append(self.links, np.insert(subsets, ends, parents))
        new_sets = RaggedArray(
            compute_offsets(lengths + 1), np.insert(prefixes.values, ends, items)
        )
        self.sets = RaggedArray.concatenate([self.sets, new_sets])
        keys = parents << 32 | items
        positions = self.keys.searchsorted(keys)
        self.keys = np.insert(self.keys, positions, keys)
        self.nodes = np.insert(self.nodes, positions, np.arange(self.size, self.size + len(keys)))
        self.counts = np.append(self.counts, np.zeros(len(keys), np.int64))
