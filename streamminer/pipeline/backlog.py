"""Buffering transactions by group, because a call to a miner costs as much as hundreds of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.core.arrays import BoolArray, Int64Array
from streamminer.core.baskets import Baskets

MAX_BATCHES = 128
MAX_BYTES = 2**25


class _Batch(NamedTuple):
    frame: pl.DataFrame
    first_index: int
    """The stream index of the first transaction."""
    groups: Int64Array
    """Each transaction's group index, or -1 once it is released."""


class GroupBacklog:
    """Buffers batches of transactions. The cost of a batch is independent of its group count."""

    def __init__(self) -> None:
        self._batches: list[_Batch] = []

    def is_full(self) -> bool:
        """Return whether the buffer has reached its limit, so that every group must be released."""
        size_bytes = sum(batch.frame.estimated_size() for batch in self._batches)
        return len(self._batches) >= MAX_BATCHES or size_bytes > MAX_BYTES

    def add_batch(self, baskets: Baskets, first_index: int, groups: Int64Array) -> None:
        """Buffer `baskets`, which start at the stream index `first_index` and belong to `groups`."""
        self._batches.append(_Batch(baskets.to_frame(), first_index, groups))

    def release_groups(self, is_selected: BoolArray) -> Iterator[tuple[int, Baskets, Int64Array]]:
        """Remove the selected groups, and yield each one's index, baskets and stream indexes."""
        is_selected, frames, index_pairs = np.append(is_selected, False), [], []
        for frame, first_index, groups in self._batches:
            (rows,) = is_selected[groups].nonzero()
            if len(rows):
                frames.append(frame if len(rows) == len(groups) else frame[rows])
                index_pairs.append((groups[rows], first_index + rows))
                groups[rows] = -1
        if not frames:
            return
        self._batches = [batch for batch in self._batches if batch.groups.max() >= 0]
        groups, stream_indexes = np.concatenate(index_pairs, 1)
        order, sizes, start = groups.argsort(kind="stable"), np.bincount(groups), 0
        sorted_baskets = Baskets.from_frame(pl.concat(frames, how="diagonal")[order])
        for group in np.flatnonzero(sizes).tolist():
            stop = start + int(sizes[group])
            yield group, sorted_baskets.slice(start, stop), stream_indexes[order[start:stop]]
            start = stop
