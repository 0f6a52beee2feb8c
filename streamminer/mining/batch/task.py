"""The input and result types shared by the batch algorithms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import Int64Array, RaggedArray
from streamminer.core.patterns import FindGenerators, ItemsetTable
from streamminer.errors import OptionError
from streamminer.mining.batch.blocks import compute_block_bytes, rebalance_blocks, select_items
from streamminer.mining.batch.spool import BlockLoader
from streamminer.mining.batch.workers import Workers

_MAX_BLOCK_BYTES = 2**22


class ResourceLimits(NamedTuple):
    """The pattern and memory limits of a run."""

    max_patterns: int
    memory_bytes: int
    """The total budget. What the properties do not allocate is for reading and for patterns."""

    @property
    def spool_bytes(self) -> int:
        """The maximum size of the blocks that stay in memory between passes."""
        return self.memory_bytes // 16

    @property
    def partition_bytes(self) -> int:
        """The maximum size of a partition or sample. Mining it takes five times as much."""
        return self.memory_bytes // 16

    @property
    def table_bytes(self) -> int:
        """The maximum size of the pair counts."""
        return self.memory_bytes // 8


class MiningResult(NamedTuple):
    """Unordered closed sets with unordered items, for `EquivalenceClasses.from_unordered`."""

    closed: ItemsetTable
    find_generators: FindGenerators


@dataclass
class MiningStats:
    """The work done by an algorithm, excluding the initial pass that reads and counts items."""

    passes: int = 0
    pairs: int = 0
    """The number of candidates with two items."""
    larger: int = 0
    """The number of candidates with more than two items."""

    def __str__(self) -> str:
        passes = f"{self.passes:,} pass" + "es" * (self.passes != 1)
        return f"{passes}, {self.pairs + self.larger:,} candidates ({self.pairs:,} pairs)"


class MiningTask:
    """A stored log, restricted to its frequent items, which are indexed by ascending count."""

    def __init__(
        self,
        blocks: Sequence[BlockLoader],
        size: int,
        counts: Int64Array,
        min_count: int,
        limits: ResourceLimits,
        seed: int,
        workers: Workers,
    ) -> None:
        self.size, self.min_count, self.limits, self.seed = size, min_count, limits, seed
        self.workers = workers
        frequent = np.flatnonzero(counts >= min_count)
        self.ids: Int64Array = frequent[np.argsort(counts[frequent], kind="stable")]
        """Each item's id in the stored blocks."""
        self.counts: Int64Array = counts[self.ids]
        self.item_count = len(self.ids)
        self.occurrences = int(self.counts.sum())
        self.log_bytes = compute_block_bytes(size, self.occurrences)
        self.max_speculative_candidates = min(max(self.occurrences, 250_000), 2_500_000)
        """The limit on speculative candidates. More would cost more than the passes they save."""
        self.stats = MiningStats()
        self._blocks = blocks
        self._index_by_id = np.full(len(counts), -1, np.int32)
        self._index_by_id[self.ids] = np.arange(self.item_count)

    def scan_log(
        self, min_blocks: int = 1, max_block_bytes: int | None = None
    ) -> Iterator[RaggedArray]:
        """Start a pass, in at least `min_blocks` blocks of similar size.

        Passes with the same arguments have the same block boundaries.
        """
        self.stats.passes += 1
        max_block_bytes = max_block_bytes or min(self.limits.partition_bytes, _MAX_BLOCK_BYTES)
        blocks = (select_items(load_block(), self._index_by_id) for load_block in self._blocks)
        return rebalance_blocks(
            blocks,
            self.log_bytes,
            max(min_blocks, len(self.workers), -(-self.log_bytes // max_block_bytes)),
        )

    def fits_in_memory(self, memory_factor: int) -> bool:
        """Return whether `memory_factor` times `log_bytes` is within the budget."""
        return memory_factor * self.log_bytes <= self.limits.memory_bytes - self.limits.spool_bytes

    def load_log(self, memory_factor: int) -> RaggedArray:
        """Return the log as one block. Raises `OptionError` unless `fits_in_memory` holds."""
        if not self.fits_in_memory(memory_factor):
            raise OptionError(
                "memory must be at least "
                f"{(memory_factor * self.log_bytes * 16 // 15 >> 20) + 1}MB for an algorithm that "
                f"loads the whole log, got {self.limits.memory_bytes:,} bytes. The algorithms "
                "partition and auto work within any budget."
            )
        [block] = self.scan_log(max_block_bytes=self.log_bytes)
        return block
