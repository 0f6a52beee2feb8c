"""Recent transactions in blocks, in which rules are counted before and after a change."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from streamminer.alerts.changes.bitmap_cache import BitmapCache, VerticalBlock
from streamminer.core import Vocabulary
from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, compute_offsets
from streamminer.core.baskets import Baskets
from streamminer.core.state import (
    StateEntries,
    iter_segments,
    pack_frame,
    pack_json,
    select_prefix,
    unpack_frame,
    unpack_json,
)
from streamminer.mining import VOCABULARY_SLACK

MAX_BLOCKS = 40
MAX_BLOCK_SIZE = 50_000
"""Of the transactions between two checkpoints, only this many of the latest are retained."""
_MAX_WARMUP_BLOCKS = 5
"""The maximum number of blocks that are discarded at the start of a stream."""
_MIN_FULL_SIZE, _MAX_FULL_SIZE = 50, 10_000
"""A block is full at a twentieth of the window's size, clamped to these bounds."""
_MIN_RETAINED_BLOCKS, _MIN_RETAINED_TRANSACTIONS = 8, 20_000
"""Above both of these, the history is limited to twice the window's size."""


class _Block(NamedTuple):
    start: int
    """The stream position of the first transaction."""
    rows: RaggedArray
    time_us: int | None
    """The time of the first transaction since the previous block, if it is known."""

    @property
    def stop(self) -> int:
        return self.start + self.rows.size


class BlockHistory:
    """Blocks of transactions that end at checkpoints, numbered from the start of the stream.

    The history is longer than the window: a rule can take a whole window to become frequent, and
    only earlier transactions show whether it is new.
    """

    def __init__(self) -> None:
        self.seen_count = 0
        """The number of transactions since the start of the stream."""
        self.latest_time_us: int | None = None
        """The time of the latest transaction, if transactions have times."""
        self.first_block = 0
        """The number of the oldest retained block."""
        self.block_offsets: Int64Array = np.zeros(1, np.int64)
        """The number of retained transactions before each block, followed by their total."""
        self.pinned_ids: Int32Array = np.zeros(0, np.int32)
        """Item ids that must not be recycled, even if no retained transaction has them."""
        self.bitmap_cache = BitmapCache([])
        """Bitmaps over all blocks."""
        self.vocabulary = Vocabulary()
        self._blocks: list[_Block] = []
        self.vertical_blocks: list[VerticalBlock] = []
        self._is_last_block_full = True
        self._pending: list[RaggedArray] = []  # The transactions since the last checkpoint.
        self._pending_time_us: int | None = None
        self._pending_count = self._collected_vocabulary_size = 0

    @property
    def stop_block(self) -> int:
        """The number of the next block."""
        return self.first_block + len(self._blocks)

    def find_block(self, position: int) -> int:
        """Return the number of the block that contains, or is nearest to, stream `position`."""
        return self.first_block + sum(block.stop <= position for block in self._blocks[:-1])

    def get_block_start(self, block: int) -> int:
        """Return the stream position of the first retained transaction in or after `block`."""
        blocks = self._blocks[max(block - self.first_block, 0) :]
        return blocks[0].start if blocks else self.seen_count

    def get_block_time(self, block: int) -> int | None:
        """Return the time in microseconds at which `block`, or the nearest retained one, starts."""
        return self._blocks[min(max(block - self.first_block, 0), len(self._blocks) - 1)].time_us

    def add_baskets(self, baskets: Baskets, times_us: Int64Array | None) -> RaggedArray:
        """Add `baskets` to the pending transactions, and return them as rows of item ids."""
        if times_us is not None:
            self.latest_time_us = int(times_us[-1])
            if not self._pending_count:
                self._pending_time_us = int(times_us[0])
        self._collect_unused_names()
        rows = self.intern_baskets(baskets)
        if baskets.context is not None:
            rows = rows.concatenate_rowwise(self.intern_baskets(baskets.context))
        self._pending.append(rows)
        self.seen_count += rows.size
        self._pending_count += rows.size
        if self._pending_count > 2 * MAX_BLOCK_SIZE:
            self._merge_pending()
        return rows

    def close_block(self, window_size: int, *, is_filling: bool) -> bool:
        """Move the pending transactions to the last block or a new one. Return False if none.

        While the window `is_filling`, the oldest quarter of the blocks is discarded: the first
        sessions to close are the shortest, and would bias the baseline.
        """
        if not self._pending_count:
            return False
        block, blocks = self._merge_pending(), self._blocks
        if not self._is_last_block_full and blocks[-1].stop == block.start:
            last = blocks.pop()
            block = last._replace(rows=RaggedArray.concatenate([last.rows, block.rows]))
            self.vertical_blocks.pop()
        blocks.append(block)
        self.vertical_blocks.append(VerticalBlock.from_transactions(block.rows))
        self._pending, self._pending_count = [], 0
        full_size = min(max(window_size // 20, _MIN_FULL_SIZE), _MAX_FULL_SIZE)
        self._is_last_block_full = block.rows.size >= full_size
        sizes = [block.rows.size for block in blocks]
        warmup_blocks = min(self.stop_block // 4, _MAX_WARMUP_BLOCKS) if is_filling else 0
        retained_count = max(2 * window_size, _MIN_RETAINED_TRANSACTIONS)
        while (
            self.first_block < warmup_blocks
            or len(sizes) > MAX_BLOCKS
            or (len(sizes) > _MIN_RETAINED_BLOCKS and sum(sizes[1:]) >= retained_count)
        ):
            del blocks[0], self.vertical_blocks[0], sizes[0]
            self.first_block += 1
        self.block_offsets = compute_offsets(np.array(sizes))
        self.bitmap_cache.slide_blocks(self.vertical_blocks)
        return True

    def intern_baskets(self, baskets: Baskets) -> RaggedArray:
        """Convert `baskets` to rows of item ids."""
        ids = self.vocabulary.intern_names(baskets.get_items())
        return RaggedArray(baskets.offsets - baskets.offsets[0], ids)

    def to_baskets(self, rows: RaggedArray) -> Baskets:
        """Convert `rows` of item ids to baskets of names."""
        return Baskets(rows.offsets, self.vocabulary.get_names(rows.values.astype(np.int64)))

    def save_state(self) -> StateEntries:
        """Return the state. Blocks that can still grow are split into immutable segments."""
        blocks, entries = [*self._blocks, self._merge_pending()], StateEntries()
        for index, block in enumerate(blocks):
            can_grow = index >= len(self._blocks) - (not self._is_last_block_full)
            span = block.start, block.stop
            for start, stop in iter_segments(*span) if can_grow else [span]:
                start = max(start, block.start)
                entries[f"rows/{start:015}-{stop}"] = partial(
                    self._pack_segment, block, start, stop
                )
        spans = [(block.start, block.rows.size) for block in blocks]
        entries["times"] = pack_json([self.latest_time_us, *(block.time_us for block in blocks)])
        return entries | {"blocks": pack_json([self.first_block, self._is_last_block_full, spans])}

    def restore_state(self, entries: Mapping[str, bytes]) -> None:
        """Restore the state from the `entries` that `save_state` returned."""
        self.first_block, self._is_last_block_full, spans = unpack_json(entries["blocks"])
        segments = map(self.unpack_rows, select_prefix("rows", entries).values())
        rows = RaggedArray.concatenate([RaggedArray.from_lists([]), *segments])
        offsets = compute_offsets(np.array([size for _, size in spans]))
        if rows.size != offsets[-1]:
            raise ValueError(f"alert history lists {offsets[-1]} transactions, found {rows.size}")
        # Release 0.2.0 stored no times.
        self.latest_time_us, *times_us = (
            unpack_json(entries["times"]) if "times" in entries else [None] * len(offsets)
        )
        *self._blocks, pending = (
            _Block(start, rows.take(np.arange(offset, offset + size)), time_us)
            for (start, size), offset, time_us in zip(spans, offsets, times_us, strict=False)
        )
        self._pending_time_us = pending.time_us
        self.vertical_blocks = [VerticalBlock.from_transactions(b.rows) for b in self._blocks]
        self.seen_count, self.block_offsets = pending.stop, offsets[:-1]
        self.bitmap_cache = BitmapCache(self.vertical_blocks)
        self._pending, self._pending_count = [pending.rows], pending.rows.size

    def unpack_rows(self, data: bytes) -> RaggedArray:
        """Convert the stored baskets in `data` to rows of item ids."""
        return self.intern_baskets(Baskets.from_frame(unpack_frame(data)))

    def _pack_segment(self, block: _Block, start: int, stop: int) -> bytes:
        rows = block.rows.take(np.arange(start, stop) - block.start)
        return pack_frame(self.to_baskets(rows).to_frame())

    def _merge_pending(self) -> _Block:
        """Concatenate the pending transactions, and retain the last `MAX_BLOCK_SIZE`."""
        pending = self._pending or [RaggedArray.from_lists([])]
        rows = pending[0] if len(pending) == 1 else RaggedArray.concatenate(pending)
        if rows.size > MAX_BLOCK_SIZE:
            rows = rows.take(np.arange(rows.size - MAX_BLOCK_SIZE, rows.size))
        self._pending, self._pending_count = [rows] if rows.size else [], rows.size
        return _Block(self.seen_count - rows.size, rows, self._pending_time_us)

    def _collect_unused_names(self) -> None:
        if self.vocabulary.size > 2 * self._collected_vocabulary_size + VOCABULARY_SLACK:
            is_used = np.zeros(self.vocabulary.capacity, np.bool_)
            is_used[self.pinned_ids[self.pinned_ids >= 0]] = True
            for rows in (*self._pending, *(block.rows for block in self._blocks)):
                is_used[rows.values] = True
            self.vocabulary.keep_only(is_used)
            self._collected_vocabulary_size = self.vocabulary.size
