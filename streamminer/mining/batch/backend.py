"""The backend for whole logs, which stores transactions as they are read and mines them once."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from importlib import import_module

import numpy as np

from streamminer.core import Vocabulary
from streamminer.core.arrays import Int64Array, ItemNames, RaggedArray, ensure_capacity
from streamminer.core.baskets import Baskets
from streamminer.core.patterns import EquivalenceClasses, ItemsetTable, ThresholdSearch
from streamminer.errors import OptionError, PatternLimitError
from streamminer.mining.batch.auto import choose_algorithm
from streamminer.mining.batch.blocks import deduplicate_rows
from streamminer.mining.batch.spool import BlockLoader, Spool
from streamminer.mining.batch.task import MiningResult, MiningStats, MiningTask, ResourceLimits
from streamminer.mining.batch.workers import Workers
from streamminer.options import BatchOptions

_HEADROOM_FACTOR = 8
_EMPTY_RESULT = MiningResult(
    ItemsetTable(RaggedArray.from_lists([]), np.zeros(0, np.int64)),
    lambda: (RaggedArray.from_lists([]), np.zeros(0, np.int64)),
)


class BatchBackend:
    """Implements `mining.backend.Backend`."""

    window = None

    def __init__(
        self, options: BatchOptions, limits: ResourceLimits, spool: Spool, workers: Workers
    ) -> None:
        self.report: tuple[str, MiningStats] | None = None
        """The name and the statistics of the algorithm that ran."""
        self._options, self._limits, self._spool = options, limits, spool
        self._workers = workers
        self._vocabulary = Vocabulary()
        self._blocks: list[BlockLoader] = []
        self._size = 0
        self._counts: Int64Array = np.zeros(0, np.int64)
        self._latest: Int64Array = np.zeros(0, np.int64)

    def append(self, baskets: Baskets) -> None:
        """Store `baskets`, and count their items."""
        block = self._vocabulary.intern_baskets(baskets)
        self._counts = ensure_capacity(self._counts, self._vocabulary.capacity)
        self._latest = ensure_capacity(self._latest, self._vocabulary.capacity, fill=-1)
        block = deduplicate_rows(block, self._counts, self._latest, self._size)
        self._blocks.append(self._spool.store_block(block))
        self._size += block.size

    def run_checkpoint[T](
        self, min_count: int, derive: Callable[[EquivalenceClasses], T], *, is_auto: bool = False
    ) -> T:
        """Return `derive` of the closed sets at `min_count`. See `Backend.run_checkpoint`.

        Unless `is_auto`, it raises `OptionError` at a limit.
        """
        if is_auto:
            return ThresholdSearch().find_lowest(
                min_count,
                self._size,
                lambda candidate: derive(self._mine_classes(candidate, self._limits)),
                is_auto=True,
            )
        with suppress(PatternLimitError):
            return derive(self._mine_classes(min_count, self._limits))
        raise OptionError(
            f"at min_count {min_count:,} there are more patterns, or items in patterns, than "
            f"max_patterns ({self._limits.max_patterns:,}) allows. "
            f"{self._suggest_support(min_count, derive)}"
        )

    def iter_baskets(self) -> Iterator[Baskets]:
        """See `Backend.iter_baskets`."""
        for load_block in self._blocks:
            yield self._vocabulary.get_baskets(*load_block())

    def _mine_classes(self, min_count: int, limits: ResourceLimits) -> EquivalenceClasses:
        task = MiningTask(
            self._blocks,
            self._size,
            self._counts,
            min_count,
            limits,
            self._options.seed,
            self._workers,
        )
        name = (
            choose_algorithm(task) if self._options.algorithm == "auto" else self._options.algorithm
        )
        mine = import_module(f"streamminer.mining.batch.algorithms.{name}").mine_closed_sets
        (closed, counts), find_generators = mine(task) if min_count <= self._size else _EMPTY_RESULT
        self.report = name, task.stats

        names = self._vocabulary.get_names(task.ids).to_list()
        ranks = np.argsort(sorted(range(task.item_count), key=names.__getitem__)).astype(np.int32)

        def find_named_generators() -> tuple[RaggedArray, Int64Array]:
            generators, closure_indices = find_generators()
            return generators.map_values(ranks).sort_rows(), closure_indices

        closed = closed.map_values(ranks).sort_rows()
        return EquivalenceClasses.from_unordered(
            ItemNames(sorted(names)), self._size, min_count, closed, counts, find_named_generators
        )

    def _suggest_support(
        self, refused_count: int, derive: Callable[[EquivalenceClasses], object]
    ) -> str:
        """Return advice that names a support within the limits, bisected to a factor of 2."""
        size, advice = self._size, "No min_support fits: ask for other itemsets or rules."
        low, high = refused_count, 2 * size
        while low < size and high > min(2 * low, size):
            middle = min(math.isqrt(low * high) + 1, size)
            support = Context(prec=2, rounding=ROUND_CEILING).divide(middle, size)
            count = math.ceil(Fraction(support) * size)
            if self._fits_limits(count, derive):
                high, advice = middle, f"A min_support of {support:f} fits (min_count {count:,})."
            else:
                low = count
        return advice

    def _fits_limits(self, min_count: int, derive: Callable[[EquivalenceClasses], object]) -> bool:
        """Return whether `min_count` fits in reduced limits, which keep failed attempts fast."""
        reduced_limits = self._limits._replace(
            max_patterns=self._limits.max_patterns // _HEADROOM_FACTOR + 1
        )
        with suppress(PatternLimitError):
            derive(
                self._mine_classes(
                    min_count, reduced_limits if min_count < self._size else self._limits
                )
            )
            return True
        return False
