"""Eclat's vertical search, restricted to closed sets as in CHARM (Zaki and Hsiao, SDM 2002).

Each set has a cover, the transactions that contain it, and is extended by intersecting covers. The
bitmaps in an item's branch span only that item's transactions, so they are short.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    count_common_bits,
    count_trailing_zeros,
    kernel,
    to_int64,
    wrapping_add,
)
from streamminer.core.patterns import ItemsetTable
from streamminer.mining.batch.blocks import transpose_rows
from streamminer.mining.batch.closed import (
    CAPACITY_EXCEEDED,
    LIMIT_EXCEEDED,
    ClosedItemsetTable,
    attach_generators,
    collect_closed_sets,
)
from streamminer.mining.batch.task import MiningResult, MiningStats, MiningTask

MEMORY_FACTOR = 5
"""Peak memory relative to the log: its original, vertical and sorted layouts, plus bitmaps."""

_Spans = NDArray[np.uint64]


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Load the log in one pass, and search it depth first."""
    block, max_patterns = task.load_log(MEMORY_FACTOR), task.limits.max_patterns
    return attach_generators(
        find_closed_sets(block, task.item_count, task.min_count, max_patterns, task.stats), task
    )


def find_closed_sets(
    block: RaggedArray, item_count: int, min_count: int, max_patterns: int, stats: MiningStats
) -> ItemsetTable:
    """Return the closed sets of `block`. It is fastest with items indexed by ascending count."""
    covers = transpose_rows(block, item_count)
    rows = transpose_rows(covers, block.size)

    def run_search(table: ClosedItemsetTable, capacity: int) -> int:
        stack_items, counts = np.empty((2, capacity + item_count), np.int32)
        stack = _ClassStack(stack_items, counts, np.empty(capacity, np.int64))
        path = _SearchPath(
            np.empty(item_count, np.int32),
            np.zeros(item_count, np.bool_),
            *np.empty((3, item_count + 1), np.int64),
        )
        return _search_branches(rows, covers, min_count, stack, path, table)

    return collect_closed_sets(run_search, block.size, max_patterns, stats)


class _ClassStack(NamedTuple):
    """A stack of CHARM's equivalence classes. A class lists the items that extend one prefix.

    Member `m` has its cover at `words[m * width:(m + 1) * width]`. Count 0 marks a pruned member.
    """

    items: Int32Array
    counts: Int32Array
    words: Int64Array


class _SearchPath(NamedTuple):
    """The current itemset, as the list `items` and the mask `contains`.

    At depth `d`, the members `cursors[d]:stops[d]` remain, and the prefix has `lengths[d]` items.
    """

    items: Int32Array
    contains: BoolArray
    cursors: Int64Array
    stops: Int64Array
    lengths: Int64Array


@kernel
def _search_branches(
    rows: RaggedArray,
    covers: RaggedArray,
    min_count: int,
    stack: _ClassStack,
    path: _SearchPath,
    table: ClosedItemsetTable,
) -> int:
    """Search the branch of each item, and return the number of closed sets or an error code.

    `rows` is sorted within each row. `tails` holds, for each transaction of the branch's `head`
    item, the range of the items after `head`.
    """
    item_count, closed_count = len(covers.offsets) - 1, to_int64(0)
    pair_counts, partner_items = np.zeros(item_count, np.int32), np.empty(item_count + 1, np.int32)
    starts, stops = rows.offsets[:-1].copy(), rows.offsets[1:]
    tails = np.empty((len(starts), 2), np.uint64)
    for head in range(item_count):
        cover = covers.values[covers.offsets[head] : covers.offsets[head + 1]]
        for index, row in enumerate(cover):
            # Earlier heads have been skipped, so `head` is the first remaining item of the row.
            starts[np.uint32(row)] += rows.values[starts[np.uint32(row)]] == head
            tails[index, 0], tails[index, 1] = starts[np.uint32(row)], stops[np.uint32(row)]
        if len(cover) >= min_count and closed_count >= 0:
            head_tails = tails[: len(cover)]
            partners = partner_items[
                : _count_partners(head_tails, rows.values, pair_counts, partner_items)
            ]
            table.candidate_counts[0] += len(partners)
            stop = _push_first_class(head, len(cover), min_count, pair_counts, partners, stack)
            if not _set_cover_bits(stop, head_tails, rows.values, pair_counts, stack):
                return CAPACITY_EXCEEDED
            closed_count = _explore_branch(stop, cover, min_count, stack, path, table, closed_count)
    return closed_count


@kernel
def _count_partners(
    tails: _Spans, items: Int32Array, pair_counts: Int32Array, partner_items: Int32Array
) -> int:
    """Count the items in `tails`, list the distinct ones in `partner_items`, return how many."""
    partner_count = 0
    for index in range(len(tails)):
        for position in range(tails[index, 0], tails[index, 1]):
            item = np.uint32(items[position])
            partner_items[np.uint64(partner_count)] = item
            partner_count += pair_counts[item] == 0
            pair_counts[item] += 1
    return partner_count


@kernel
def _push_first_class(
    head: int,
    count: int,
    min_count: int,
    pair_counts: Int32Array,
    partner_items: Int32Array,
    stack: _ClassStack,
) -> int:
    """Push `head`, then its frequent partners by ascending count, and return the stack size.

    Resets `pair_counts` to 0.
    """
    items, counts, _ = stack
    items[0], counts[0], stop = head, count, 1
    for item in partner_items:
        if pair_counts[item] >= min_count:
            index = stop
            while index > 1 and counts[index - 1] > pair_counts[item]:
                items[index], counts[index] = items[index - 1], counts[index - 1]
                index -= 1
            items[index], counts[index], stop = item, pair_counts[item], stop + 1
        pair_counts[item] = 0
    return stop


@kernel
def _set_cover_bits(
    stop: int, tails: _Spans, items: Int32Array, member_by_item: Int32Array, stack: _ClassStack
) -> bool:
    """Build the covers of the first `stop` members, and return False if they do not fit.

    `member_by_item` is all 0 before and after. Non-members therefore set bits of the head, whose
    cover is all ones anyway.
    """
    words, width = stack.words, (len(tails) + 63) >> 6
    if stop * width > len(words):
        return False
    words[: stop * width] = 0
    for member in range(stop):
        member_by_item[stack.items[member]] = member
    for index in range(len(tails) if stop > 1 else 0):
        column, bit = index >> 6, np.int64(1) << (index & 63)
        for position in range(tails[index, 0], tails[index, 1]):
            words[np.uint64(member_by_item[np.uint32(items[position])] * width + column)] |= bit
    for member in range(stop):
        member_by_item[stack.items[member]] = 0
    words[:width] = -1
    words[width - 1] = ~(np.int64(-2) << ((len(tails) - 1) & 63))
    return True


@kernel
def _explore_branch(
    stop: int,
    cover: Int32Array,
    min_count: int,
    stack: _ClassStack,
    path: _SearchPath,
    table: ClosedItemsetTable,
    closed_count: int,
) -> int:
    """Add the closed sets that contain the first member to `table`, depth first.

    Returns the new `closed_count`, `CAPACITY_EXCEEDED` or `LIMIT_EXCEEDED`.
    """
    items, counts, words = stack
    width, depth, length = (len(cover) + 63) >> 6, 0, 0
    path.cursors[0], path.stops[0], path.lengths[0] = 0, stop, 0
    while True:
        while length > path.lengths[depth]:
            length -= 1
            path.contains[path.items[length]] = False
        member, stop = path.cursors[depth], path.stops[depth]
        if depth == 0 and member > 0:
            return closed_count
        if member == stop:
            depth -= 1
            continue
        path.cursors[depth] += 1
        count, member_start = counts[member], member * width
        if count == 0:
            continue
        path.items[length], path.contains[items[member]], length = items[member], True, length + 1

        # Subsumption check: a closed superset with the same count has the same subtree.
        key = _hash_cover(words[member_start : member_start + width], count, cover)
        slot = key & (len(table.heads) - 1)
        closed_set, shared_count = table.heads[slot], 0
        while closed_set and shared_count < length:
            shared_count = 0
            if table.keys[closed_set] == key and table.counts[closed_set] == count:
                for index in range(table.offsets[closed_set], table.offsets[closed_set + 1]):
                    shared_count += path.contains[table.items[index]]
            closed_set = table.previous[closed_set]
        if shared_count == length:
            continue

        if closed_count + 1 == len(table.counts):
            return LIMIT_EXCEEDED
        start, end = table.offsets[closed_count + 1], stop
        if (2 * stop - member) * width > len(words) or start + len(path.contains) > len(
            table.items
        ):
            return CAPACITY_EXCEEDED
        for other in range(member + 1, stop):
            if counts[other] == 0:
                continue
            joint_count, other_start, output_start = 0, other * width, end * width
            for column in range(width):
                word = (
                    words[np.uint64(member_start + column)] & words[np.uint64(other_start + column)]
                )
                words[np.uint64(output_start + column)] = word
                joint_count += count_common_bits(word, word)
            table.candidate_counts[1] += depth > 0
            if joint_count == count:  # Its cover contains this cover, so it is in the closure.
                path.items[length], path.contains[items[other]], length = (
                    items[other],
                    True,
                    length + 1,
                )
            elif joint_count >= min_count:
                items[end], counts[end], end = items[other], joint_count, end + 1
            if (
                joint_count == counts[other]
            ):  # This cover contains its cover, so its branch is redundant.
                counts[other] = 0

        closed_count += 1
        for index in range(length):
            table.items[start + index] = path.items[index]
        table.offsets[closed_count + 1], table.counts[closed_count], table.keys[closed_count] = (
            start + length,
            count,
            key,
        )
        table.previous[closed_count], table.heads[slot] = table.heads[slot], closed_count
        depth += 1
        path.cursors[depth], path.stops[depth], path.lengths[depth] = stop, end, length


@kernel
def _hash_cover(words: Int64Array, count: int, cover: Int32Array) -> int:
    """Hash a few evenly spaced transactions of the bitmap `words`, whose bits index `cover`."""
    key, stride = np.int64(count), count // 4 + 1
    skip = stride >> 1
    for column, word in enumerate(words):
        while skip < count_common_bits(word, word):
            for _ in range(skip):
                word &= wrapping_add(word, -1)
            row = cover[64 * column + count_trailing_zeros(word)]
            key, skip = (key * 1_000_003 + to_int64(row)) & (2**42 - 1), stride
        skip -= count_common_bits(word, word)
    return key ^ (key >> 21)  # type: ignore[return-value]
