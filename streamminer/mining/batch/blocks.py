"""Operations on blocks: consecutive transactions, as rows of item indices."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, kernel


def compute_block_bytes(transaction_count: int, occurrence_count: int) -> int:
    """Return the size of a block: an int64 offset per transaction, an int32 per occurrence."""
    return 8 * transaction_count + 4 * occurrence_count


def rebalance_blocks(
    blocks: Iterable[RaggedArray], total_bytes: int, block_count: int
) -> Iterator[RaggedArray]:
    """Regroup `blocks`, of `total_bytes`, into at most `block_count` blocks of similar size."""
    pending: list[RaggedArray] = []
    consumed_bytes, block_number = 0, 1
    for block in blocks:
        start, block_bytes = 0, compute_block_bytes(block.size, len(block.values))
        if block_number * total_bytes // block_count < consumed_bytes + block_bytes:
            byte_offsets = consumed_bytes + 8 * np.arange(block.size + 1) + 4 * block.offsets
            while block_number * total_bytes // block_count < consumed_bytes + block_bytes:
                stop = int(byte_offsets.searchsorted(block_number * total_bytes // block_count))
                pending += [_slice_block(block, start, stop)] * (stop > start)
                start, block_number = stop, block_number + 1
                if pending:
                    yield _drain_blocks(pending)
        pending += [_slice_block(block, start, block.size)] * (block.size > start)
        consumed_bytes += block_bytes
    if pending:
        yield _drain_blocks(pending)


def _slice_block(block: RaggedArray, start: int, stop: int) -> RaggedArray:
    offsets = block.offsets[start : stop + 1]
    return RaggedArray(
        offsets - offsets[0] if start else offsets, block.values[offsets[0] : offsets[-1]]
    )


def _drain_blocks(pending: list[RaggedArray]) -> RaggedArray:
    block = pending[0] if len(pending) == 1 else RaggedArray.concatenate(pending)
    pending.clear()
    return block


def deduplicate_rows(
    block: RaggedArray, counts: Int64Array, latest: Int64Array, first_transaction: int
) -> RaggedArray:
    """Remove repeated items from each row of `block` in place, and add its items to `counts`.

    Row 0 is transaction `first_transaction`. `latest` holds each item's last transaction.
    """
    end = _drop_repeats(block, counts, latest, first_transaction)
    return (
        block if end == len(block.values) else RaggedArray(block.offsets, block.values[:end].copy())
    )


@kernel
def _drop_repeats(
    block: RaggedArray, counts: Int64Array, latest: Int64Array, first_transaction: int
) -> int:
    offsets, items = block
    start = end = 0
    for row in range(len(offsets) - 1):
        for position in range(np.uint64(start), np.uint64(offsets[row + 1])):
            item = np.uint32(items[position])
            is_new = latest[item] != first_transaction + row
            items[np.uint64(end)], latest[item] = item, first_transaction + row
            counts[item] += is_new
            end += is_new
        start, offsets[row + 1] = offsets[row + 1], end
    return end


@kernel
def select_items(block: RaggedArray, mapping: Int32Array) -> RaggedArray:
    """Return `block` with each item `i` replaced by `mapping[i]`, or omitted if that is -1."""
    offsets, items = np.zeros(len(block.offsets), np.int64), np.empty(len(block.values), np.int32)
    end = 0
    for row in range(len(offsets) - 1):
        for position in range(np.uint64(block.offsets[row]), np.uint64(block.offsets[row + 1])):
            mapped_item = mapping[np.uint32(block.values[position])]
            items[np.uint64(end)] = mapped_item
            end += mapped_item >= 0
        offsets[row + 1] = end
    return RaggedArray(offsets, items[:end])


@kernel
def transpose_rows(rows: RaggedArray, column_count: int) -> RaggedArray:
    """Return the vertical layout: the ascending row indices of each value below `column_count`."""
    ends, row_indices = np.zeros(column_count + 2, np.int64), np.empty(len(rows.values), np.int32)
    for value in rows.values:
        ends[np.uint32(value + 2)] += 1
    for column in range(column_count):
        ends[column + 2] += ends[column + 1]
    for row in range(len(rows.offsets) - 1):
        for position in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
            cursor = np.uint32(rows.values[position] + 1)
            row_indices[np.uint64(ends[cursor])] = row
            ends[cursor] += 1
    return RaggedArray(ends[:-1], row_indices)
