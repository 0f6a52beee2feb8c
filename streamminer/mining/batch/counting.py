"""Candidate counting by traversal of a prefix tree with each transaction."""

from typing import NamedTuple, Self

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, compute_offsets, kernel
from streamminer.mining.batch.tree import CandidateTree

_NO_ITEM_HITS = np.zeros(0, np.int32)


class CountingTrie(NamedTuple):
    """A picklable prefix tree of selected `CandidateTree` nodes, laid out for counting.

    Branch 0 is the empty set, branch `i + 1` is item `i`, and siblings are contiguous.
    """

    children: Int64Array
    """Branch `b` has the children `children[b]:children[b + 1]`, sorted by item."""
    items: Int32Array
    requested: Int64Array
    """The branch of each requested node."""

    @classmethod
    def from_tree(cls, tree: CandidateTree, nodes: Int64Array) -> Self:
        """Build the trie of `nodes` and their prefixes in `tree`."""
        is_needed, level = np.arange(tree.size) <= tree.item_count, nodes
        while len(level := level[~is_needed[level]]):
            is_needed[level] = True
            level = tree.links[tree.sets.offsets[level + 1] - 1].astype(np.int64)
        is_needed_key = is_needed[tree.nodes[:-1]]
        keys, branch_by_node = tree.keys[:-1][is_needed_key], np.zeros(tree.size, np.int64)
        # Index the branches breadth first, so that children are ordered like their parents.
        needed_nodes, parents = tree.nodes[:-1][is_needed_key], keys >> 32
        lengths, order = tree.sets.get_lengths()[needed_nodes], [np.zeros(0, np.int64)]
        for length in range(1, lengths.max(initial=0) + 1):
            level = np.flatnonzero(lengths == length)
            level = level[np.argsort(branch_by_node[parents[level]], kind="stable")]
            branch_by_node[needed_nodes[level]] = 1 + sum(map(len, order)) + np.arange(len(level))
            order.append(level)
        children = 1 + compute_offsets(
            np.bincount(branch_by_node[parents], minlength=len(needed_nodes) + 1)
        )
        items = np.append(0, keys[np.concatenate(order)] & 0xFFFFFFFF).astype(np.int32)
        return cls(children, items, branch_by_node[nodes])


def count_block(
    trie: CountingTrie, block: RaggedArray, item_hits: Int32Array = _NO_ITEM_HITS, length: int = 0
) -> Int64Array:
    """Return the number of transactions in `block` that contain each requested node of `trie`.

    For each of `block.values`, adds to `item_hits` the number of branches of `length` items that
    contain the item and occur in its transaction.
    """
    counts = np.zeros(len(trie.items), np.int64)
    _traverse_trie(trie.children, trie.items, block, counts, item_hits, length)
    counts[0] = block.size
    return counts[trie.requested]


@kernel
def _traverse_trie(
    children: Int64Array,
    items: Int32Array,
    block: RaggedArray,
    counts: Int64Array,
    item_hits: Int32Array,
    length: int,
) -> None:
    """Apriori's subset function: count each branch that a transaction contains, breadth first.

    An item is in the current transaction if `position_by_item[item] >= start`. A branch's children
    are scanned if they are few, and otherwise binary-searched for each item.
    """
    position_by_item = np.full(children[1], -1, np.int64)
    queue, queue_parents = np.empty(len(items) + 1, np.int32), np.empty(len(items) + 1, np.int32)
    for row in range(len(block.offsets) - 1):
        start, stop = block.offsets[row], block.offsets[row + 1]
        for position in range(start, stop):
            position_by_item[block.values[position]] = position
            queue[position - start] = block.values[position] + 1
        queue_head, end = 0, stop - start
        depth, depth_end = 1, end
        while queue_head < end:
            if queue_head == depth_end:
                depth, depth_end = depth + 1, end
            branch = queue[queue_head]
            counts[branch] += 1
            first, last = children[branch], children[branch + 1]
            if last - first <= 16 * (stop - start):
                for child in range(np.uint64(first), np.uint64(last)):
                    queue[np.uint64(end)], queue_parents[np.uint64(end)] = child, queue_head
                    end += position_by_item[np.uint32(items[child])] >= start
            else:
                for position in range(start, stop):
                    child, size = first, last - first
                    while size > 1:
                        half = size >> 1
                        child += half * (items[child + half] <= block.values[position])
                        size -= half
                    queue[end], queue_parents[end] = child, queue_head
                    end += items[child] == block.values[position]
            ancestor = queue_head
            for _ in range(length if depth == length else 0):
                item_hits[position_by_item[items[queue[ancestor]]]] += 1
                ancestor = queue_parents[ancestor]
            queue_head += 1
