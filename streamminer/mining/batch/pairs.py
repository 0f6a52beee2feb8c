"""Counting of all item pairs, which are too many for the tree. Only frequent pairs enter it."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamminer.core.arrays import Int64Array, RaggedArray, compute_offsets, kernel, to_int64
from streamminer.mining.batch.task import MiningTask

CHUNK_SIZE = 2**16
"""The approximate number of pairs per chunk."""


def iter_pairs(block: RaggedArray) -> Iterator[Int64Array]:
    """Yield each transaction's pairs as `lower << 32 | higher`, in chunks that share a buffer."""
    max_length = int(block.get_lengths().max(initial=0))
    pairs, row, position = (
        np.empty(min(CHUNK_SIZE, max_length * len(block.values)) + max_length, np.int64),
        0,
        0,
    )
    while row < block.size:
        row, position, pair_count = _list_pairs(block, row, position, pairs)
        yield pairs[:pair_count]


@kernel
def _list_pairs(
    block: RaggedArray, first_row: int, position: int, pairs: Int64Array
) -> tuple[int, int, int]:
    """Fill `pairs` from `position` on. Return the next row and position, and the pair count."""
    offsets, items = block
    pair_count = 0
    for row in range(first_row, len(offsets) - 1):
        while position < offsets[row + 1]:
            if pair_count + position - offsets[row] > len(pairs):
                return row, position, pair_count
            item = items[position]
            for other_item in items[offsets[row] : position]:
                pairs[np.uint64(pair_count)] = to_int64(min(item, other_item)) << 32 | to_int64(
                    max(item, other_item)
                )
                pair_count += 1
            position += 1
    return len(offsets) - 1, position, pair_count


class PairCounter:
    """The cells `start:stop` of a triangular matrix with one counter per pair of items."""

    def __init__(self, item_count: int, start: int, stop: int) -> None:
        self._row_starts = compute_offsets(np.arange(item_count)) - start
        """The first cell of the pairs with each higher item."""
        self._counts = np.zeros(stop - start, np.int32)

    def count_block(self, block: RaggedArray) -> None:
        """Add the pairs of `block` to the counts."""
        for pairs in iter_pairs(block):
            cells = self._row_starts[pairs & 0xFFFFFFFF] + (pairs >> 32)
            np.add.at(self._counts, cells[(cells >= 0) & (cells < len(self._counts))], np.int32(1))

    def count_lazily(self, blocks: Iterable[RaggedArray]) -> Iterator[RaggedArray]:
        """Yield `blocks`, counting each one first."""
        for block in blocks:
            self.count_block(block)
            yield block

    def find_pairs(self, min_count: int) -> tuple[Int64Array, Int64Array]:
        """Return the pairs whose count is at least `min_count`, and their counts."""
        cells = np.flatnonzero(self._counts >= min_count)
        higher = self._row_starts.searchsorted(cells, side="right") - 1
        return (cells - self._row_starts[higher]) << 32 | higher, self._counts[cells].astype(
            np.int64
        )


def iter_pair_counters(task: MiningTask) -> Iterator[PairCounter]:
    """Yield one counter per pass, each within `table_bytes`, covering all frequent items' pairs."""
    cell_count, cells_per_pass = (
        task.item_count * (task.item_count - 1) // 2,
        task.limits.table_bytes // 4,
    )
    for start in range(0, cell_count, cells_per_pass):
        task.stats.pairs += min(cells_per_pass, cell_count - start)
        yield PairCounter(task.item_count, start, min(start + cells_per_pass, cell_count))
