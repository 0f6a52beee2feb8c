"""FP-growth, restricted to closed sets as in CLOSET (Pei, Han and Mao, DMKD 2000).

The log becomes a prefix tree of transactions, with the most frequent items first. The prefix paths
of an item's nodes form its conditional tree, which is mined recursively. An item that is on all
those paths is merged into the itemset instead of entering the tree.

A *weight* packs two sums over transactions: their count in the low 32 bits, and a pseudo-random
fingerprint in the high bits. Sets with the same cover have the same weight.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamminer.core.arrays import (
    BoolArray,
    Int64Array,
    RaggedArray,
    inline_kernel,
    kernel,
    to_int64,
)
from streamminer.mining.batch.blocks import transpose_rows
from streamminer.mining.batch.closed import (
    CAPACITY_EXCEEDED,
    LIMIT_EXCEEDED,
    ClosedItemsetTable,
    attach_generators,
    collect_closed_sets,
)
from streamminer.mining.batch.task import MiningResult, MiningTask

MEMORY_FACTOR = 14
"""Peak memory relative to the log. At worst each occurrence becomes a node, 11 times its size."""

ROOT = 0
"""The root of every tree. It belongs to header 0, which has no item."""


_NODE = np.dtype(
    [
        ("weight", np.int64),
        ("conditional_weight", np.int64),  # The weight that enters the next conditional tree.
        ("header", np.int32),
        ("parent", np.int32),
        ("last_child", np.int32),
        ("next_on_path", np.int32),  # The header's next node with a conditional weight, or 0.
        ("conditional_node", np.int32),  # The end of this node's path in that tree.
    ],
    align=True,
)
"""An FP-tree node. The trees form a stack, and the nodes of one header are contiguous."""

_HEADER = np.dtype(
    [
        ("weight", np.int64),
        ("conditional_weight", np.int64),
        ("item", np.int32),
        ("start", np.int32),  # Its nodes end at the next header's start.
        ("first_on_path", np.int32),
    ],
    align=True,
)
"""An entry of a header table. The tables also form a stack."""

_Nodes = NDArray[Any]
_Headers = NDArray[Any]


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Load the log in one pass, and mine its FP-tree."""
    covers = transpose_rows(task.load_log(MEMORY_FACTOR), task.item_count)
    weights = np.random.default_rng(0).integers(0, 2**31, task.size) << 32 | 1

    def run_search(table: ClosedItemsetTable, capacity: int) -> int:
        nodes = np.zeros(task.occurrences + capacity + 1, _NODE)
        headers = np.zeros(2 * task.item_count + capacity // 16 + 2, _HEADER)
        _build_tree(covers, weights, nodes, headers)
        return _grow_patterns(task.item_count, task.min_count, nodes, headers, table)

    return attach_generators(
        collect_closed_sets(run_search, task.size, task.limits.max_patterns, task.stats), task
    )


@inline_kernel
def _get_count(weight: int) -> int:
    return weight & 0xFFFFFFFF


@inline_kernel
def _add_weights(weight: int, other_weight: int) -> int:
    """Return the sum of two weights modulo 2^63, without signed overflow."""
    return ((weight - 2**62) + (other_weight - 2**62)) & (2**63 - 1)


@inline_kernel
def _insert_child(parent: int, header: int, weight: int, nodes: _Nodes, headers: _Headers) -> int:
    """Add `weight` to the child of `parent` under `header`, the newest, and return the child."""
    child = nodes[parent]["last_child"]
    if child < headers[header]["start"]:
        child = nodes[parent]["last_child"] = headers[header + 1]["start"]
        headers[header + 1]["start"] += 1
        nodes[child]["header"], nodes[child]["parent"] = header, parent
        nodes[child]["weight"] = nodes[child]["last_child"] = 0
    nodes[child]["weight"] = _add_weights(nodes[child]["weight"], weight)
    return child  # type: ignore[no-any-return]


@kernel
def _build_tree(covers: RaggedArray, weights: Int64Array, nodes: _Nodes, headers: _Headers) -> None:
    """Build the initial FP-tree, inserting one item at a time for all its transactions."""
    item_count, current_nodes = len(covers.offsets) - 1, np.full(len(weights), ROOT, np.int32)
    headers[1]["start"] = ROOT + 1
    for header in range(1, item_count + 1):
        item = headers[header]["item"] = item_count - header
        headers[header + 1]["start"] = headers[header]["start"]
        for row in covers.values[covers.offsets[item] : covers.offsets[item + 1]]:
            current_nodes[row] = _insert_child(
                current_nodes[row], header, weights[row], nodes, headers
            )
            headers[header]["weight"] = _add_weights(headers[header]["weight"], weights[row])


@inline_kernel
def _propagate_to_parent(
    node: int, conditional_weight: int, nodes: _Nodes, headers: _Headers
) -> None:
    """Add `conditional_weight` to the parent of `node`, and chain the parent to its header."""
    parent = nodes[node]["parent"]
    if parent != ROOT:
        header = nodes[parent]["header"]
        if nodes[parent]["conditional_weight"] == 0:
            nodes[parent]["next_on_path"] = headers[header]["first_on_path"]
            headers[header]["first_on_path"] = parent
        nodes[parent]["conditional_weight"] = _add_weights(
            nodes[parent]["conditional_weight"], conditional_weight
        )


@kernel
def _build_conditional_tree(
    base_header: int, first: int, stop: int, min_count: int, nodes: _Nodes, headers: _Headers
) -> tuple[int, int]:
    """Push the conditional tree of `base_header`, which is in the header table `first:stop`.

    Weights are propagated up the prefix paths, then the paths are copied top down. The nodes'
    conditional weights are 0 before and after. Returns the end of the new header table, and the
    number of items on the paths.
    """
    for node in range(headers[base_header]["start"], headers[base_header + 1]["start"]):
        _propagate_to_parent(node, nodes[node]["weight"], nodes, headers)
    for header in range(base_header - 1, first - 1, -1):
        node, total_weight = headers[header]["first_on_path"], 0
        while node:
            total_weight = _add_weights(total_weight, nodes[node]["conditional_weight"])
            _propagate_to_parent(node, nodes[node]["conditional_weight"], nodes, headers)
            node = nodes[node]["next_on_path"]
        headers[header]["conditional_weight"] = total_weight
    nodes[ROOT]["last_child"] = path_item_count = 0
    for header in range(first, base_header):
        node, total_weight = headers[header]["first_on_path"], headers[header]["conditional_weight"]
        is_in_tree = (
            min_count <= _get_count(total_weight) < _get_count(headers[base_header]["weight"])
        )
        headers[stop]["item"], headers[stop]["weight"] = headers[header]["item"], total_weight
        headers[stop + 1]["start"], headers[header]["first_on_path"] = headers[stop]["start"], 0
        while node:
            conditional_node = nodes[nodes[node]["parent"]]["conditional_node"]
            if is_in_tree:
                conditional_node = _insert_child(
                    conditional_node, stop, nodes[node]["conditional_weight"], nodes, headers
                )
            nodes[node]["conditional_node"], nodes[node]["conditional_weight"] = conditional_node, 0
            node = nodes[node]["next_on_path"]
        stop, path_item_count = stop + is_in_tree, path_item_count + (total_weight > 0)
    return stop, path_item_count


@kernel
def _is_subsumed(
    weight: int, closed_set: int, contains: BoolArray, length: int, table: ClosedItemsetTable
) -> bool:
    """Return whether a set in the chain from `closed_set` subsumes the current itemset.

    It must have the same `weight`, and all `length` items marked in `contains`.
    """
    while closed_set:
        if table.keys[closed_set] == weight:
            missing_count = length
            for item in table.items[table.offsets[closed_set] : table.offsets[closed_set + 1]]:
                missing_count -= contains[item]
            if missing_count == 0:
                return True
        closed_set = table.previous[closed_set]
    return False


@kernel
def _grow_patterns(
    item_count: int, min_count: int, nodes: _Nodes, headers: _Headers, table: ClosedItemsetTable
) -> int:
    """Mine each header table depth first, starting from its least frequent item.

    The table at depth `d` is `table_starts[d]:table_starts[d + 1]`, and its prefix has `lengths[d]`
    items. Returns the number of closed sets, `CAPACITY_EXCEEDED` or `LIMIT_EXCEEDED`.
    """
    prefix, contains = np.empty(item_count + 1, np.int32), np.zeros(item_count, np.bool_)
    table_starts, cursors = np.ones(item_count + 2, np.int64), np.empty(item_count + 1, np.int64)
    lengths = np.zeros(item_count + 1, np.int64)
    depth = length = closed_count = to_int64(0)
    table_starts[1] = cursors[0] = item_count + 1
    while depth >= 0:
        for item in prefix[lengths[depth] : length]:
            contains[item] = False
        length, base_header, stop = lengths[depth], cursors[depth] - 1, table_starts[depth + 1]
        if base_header < table_starts[depth]:
            depth -= 1
            continue
        cursors[depth], weight = base_header, headers[base_header]["weight"]
        prefix[length], contains[headers[base_header]["item"]], length = (
            headers[base_header]["item"],
            True,
            length + 1,
        )
        slot = (weight >> 32) & (len(table.heads) - 1)
        if _is_subsumed(weight, table.heads[slot], contains, length, table):
            continue

        if closed_count + 1 == len(table.counts):
            return LIMIT_EXCEEDED
        start, max_new_nodes = (
            table.offsets[closed_count + 1],
            headers[base_header]["start"] - headers[table_starts[depth]]["start"],
        )
        lacks_nodes = headers[stop]["start"] + max_new_nodes > len(nodes)
        if (
            lacks_nodes
            or stop + item_count + 1 > len(headers)
            or start + item_count > len(table.items)
        ):
            return CAPACITY_EXCEEDED
        end, path_item_count = _build_conditional_tree(
            base_header, table_starts[depth], stop, min_count, nodes, headers
        )
        table.candidate_counts[1 if depth else 0] += path_item_count
        for header in range(table_starts[depth], base_header):
            if headers[header]["conditional_weight"] == weight:
                prefix[length], contains[headers[header]["item"]] = headers[header]["item"], True
                length += 1

        closed_count += 1
        for index, item in enumerate(prefix[:length]):
            table.items[start + index] = item
        table.offsets[closed_count + 1], table.counts[closed_count] = (
            start + length,
            _get_count(weight),
        )
        table.keys[closed_count], table.previous[closed_count], table.heads[slot] = (
            weight,
            table.heads[slot],
            closed_count,
        )
        depth += 1
        table_starts[depth + 1], cursors[depth], lengths[depth] = end, end, length
    return closed_count
