"""Closed itemsets from counted generators, without another pass over the log.

The count of a non-generator is the minimum count of its subsets. The tree therefore determines the
count of each generator plus any one item, and the generator's closure adds the items that leave its
count unchanged (Titanic: Stumme, Taouil, Bastide, Pasquier and Lakhal, 2002).
"""

from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    compute_offsets,
    find_distinct_rows,
    kernel,
)
from streamminer.core.patterns import ItemsetTable
from streamminer.mining.batch.task import MiningResult
from streamminer.mining.batch.tree import CandidateTree

INITIAL_EXTENSIONS_PER_GENERATOR = 8
"""The initial capacity for frequent extensions, per generator."""


class _Extensions(NamedTuple):
    """Node `n` plus any of `items[offsets[n]:offsets[n + 1]]` is frequent, with that count."""

    offsets: Int64Array
    items: Int32Array
    counts: Int32Array
    is_box: BoolArray


def compute_closures(tree: CandidateTree, min_count: int) -> MiningResult:
    """Return the closed sets at `min_count`.

    `tree` must contain the count of every frequent set whose subsets are all boxes.
    """
    is_box = tree.find_boxes(min_count)
    boxes, counted = np.flatnonzero(is_box), _collect_counted_extensions(tree, is_box, min_count)
    capacity = INITIAL_EXTENSIONS_PER_GENERATOR * len(boxes)
    while True:
        items, counts = np.empty((2, capacity), np.int32)
        extensions = _Extensions(
            np.zeros(tree.size + 1, np.int64), items, counts, np.empty(capacity, bool)
        )
        links = RaggedArray(tree.sets.offsets, tree.links)
        if _infer_extensions(links, tree.counts, is_box, tree.item_count, counted, extensions):
            break
        capacity *= 4
    generators = tree.sets.take(boxes)
    implied_items = RaggedArray(*_select_implied_items(extensions, boxes, tree.counts))
    del extensions, items, counts
    closures = generators.concatenate_rowwise(implied_items)
    _sort_rows(closures)
    closed, closure_indices = find_distinct_rows(closures)
    closed_counts = np.empty(closed.size, np.int64)
    closed_counts[closure_indices] = tree.counts[boxes]
    return MiningResult(ItemsetTable(closed, closed_counts), lambda: (generators, closure_indices))


def _collect_counted_extensions(
    tree: CandidateTree, is_box: BoolArray, min_count: int
) -> _Extensions:
    """Return the frequent extensions that are themselves nodes of `tree`."""
    node_by_link = np.arange(tree.size).repeat(tree.sets.get_lengths())
    links = np.flatnonzero(tree.counts[node_by_link] >= min_count)
    links = links[np.argsort(tree.links[links])]
    offsets = compute_offsets(np.bincount(tree.links[links], minlength=tree.size))
    counts = tree.counts[node_by_link[links]].astype(np.int32)
    return _Extensions(offsets, tree.sets.values[links], counts, is_box[node_by_link[links]])


@kernel
def _infer_extensions(
    links: RaggedArray,
    counts: Int64Array,
    is_box: BoolArray,
    item_count: int,
    counted: _Extensions,
    extensions: _Extensions,
) -> bool:
    """Fill `extensions` for each box, and return False if its capacity is exceeded.

    A box has its `counted` extensions, plus each item that extends all its subsets and at least one
    of them to a circle. That set is no generator, so its count is the minimum over subsets.
    """
    subset_hits, min_counts = np.zeros(item_count, np.int32), np.empty(item_count, np.int32)
    has_circle, end = np.zeros(item_count, np.bool_), 0
    for node in range(len(counts)):
        subsets = links.values[links.offsets[node] : links.offsets[node + 1]]
        if is_box[node]:
            if end + item_count > len(extensions.items):
                return False
            for subset_index, subset in enumerate(subsets):
                for position in range(extensions.offsets[subset], extensions.offsets[subset + 1]):
                    item = extensions.items[position]
                    if subset_index == 0:
                        subset_hits[item], min_counts[item], has_circle[item] = (
                            0,
                            counts[node],
                            False,
                        )
                    subset_hits[item] += 1
                    min_counts[item] = min(min_counts[item], extensions.counts[position])
                    has_circle[item] |= not extensions.is_box[position]
            for position in range(counted.offsets[node], counted.offsets[node + 1]):
                extensions.items[end], extensions.counts[end] = (
                    counted.items[position],
                    counted.counts[position],
                )
                extensions.is_box[end], subset_hits[counted.items[position]] = (
                    counted.is_box[position],
                    0,
                )
                end += 1
            for subset in subsets[:1]:
                for item in extensions.items[
                    extensions.offsets[subset] : extensions.offsets[subset + 1]
                ]:
                    if subset_hits[item] == len(subsets) and has_circle[item]:
                        extensions.items[end], extensions.counts[end] = item, min_counts[item]
                        extensions.is_box[end] = False
                        end += 1
        extensions.offsets[node + 1] = end
    return True


@kernel
def _select_implied_items(
    extensions: _Extensions, boxes: Int64Array, counts: Int64Array
) -> tuple[Int64Array, Int32Array]:
    """Return, as rows, the extensions of each box that have the count of the box itself."""
    offsets, items = np.zeros(len(boxes) + 1, np.int64), np.empty(extensions.offsets[-1], np.int32)
    end = 0
    for index, box in enumerate(boxes):
        for position in range(extensions.offsets[box], extensions.offsets[box + 1]):
            items[end] = extensions.items[position]
            end += extensions.counts[position] == counts[box]
        offsets[index + 1] = end
    return offsets, items[:end]


@kernel
def _sort_rows(rows: RaggedArray) -> None:
    """Sort the values of each row in place."""
    for row in range(len(rows.offsets) - 1):
        rows.values[rows.offsets[row] : rows.offsets[row + 1]].sort()
