"""The steps of a DIC checkpoint: slide the counters, start new ones, publish and retire."""

from collections.abc import Callable
from typing import NamedTuple

from streamminer.core.patterns import EquivalenceClasses, PatternLimits, ThresholdSearch
from streamminer.mining.dic import closure
from streamminer.mining.dic.lattice import CounterLimitError, Lattice
from streamminer.mining.store import TransactionStore

COUNTERS_PER_PATTERN = 10
MIN_COUNTER_LIMIT = 10_000_000
"""The counter limit is `COUNTERS_PER_PATTERN * max_patterns`, but at least this."""

MAX_IDLE_RATIO = 1.0
"""A sweep runs once the ratio of idle nodes to boxes exceeds this."""


class CounterStats(NamedTuple):
    """The state of the DIC counters after the last checkpoint.

    Attributes
    ----------
    boxes : int
        The number of counters of frequent generators.
    circles : int
        The number of other counters.
    started : int
        The total number of counters started.
    retired : int
        The total number of counters retired.

    Examples
    --------
    >>> from streamminer import RuleMiner
    >>> miner = RuleMiner(min_count=2)
    >>> snapshots = list(miner.mine([["a"], ["a"], ["b"]]))
    >>> miner.counters
    CounterStats(boxes=1, circles=0, started=1, retired=0)
    """

    boxes: int
    circles: int
    started: int
    retired: int


class DicEngine:
    """Incrementally maintains the closed frequent itemsets of a `TransactionStore`."""

    def __init__(self, store: TransactionStore, max_patterns: int) -> None:
        self._lattice = Lattice(store)
        self._limits = PatternLimits.from_max_patterns(max_patterns)
        self._search = ThresholdSearch()

    @property
    def stats(self) -> CounterStats:
        """The counter statistics after the last checkpoint."""
        lattice = self._lattice
        return CounterStats(
            lattice.box_count,
            lattice.tables.size - lattice.box_count,
            lattice.started,
            lattice.retired,
        )

    def run_checkpoint[T](
        self, min_count: int, derive: Callable[[EquivalenceClasses], T], *, is_auto: bool = False
    ) -> T:
        """Return `derive` of the closed sets, at the lowest threshold within the pattern limits.

        The threshold is at least `min_count`. `derive` raises `PatternLimitError` if its result
        exceeds a limit, and must then also do so at every lower threshold.
        """
        lattice, search = self._lattice, self._search
        lattice.slide_counters(search.get_first_candidate(min_count))
        result, box_count, threshold = search.find_lowest(
            min_count,
            lattice.store.size,
            lambda candidate: self._try_threshold(candidate, derive),
            is_auto=is_auto,
        )
        # Keep the counters that the first attempt of the next checkpoint needs.
        self._retire_counters(
            search.get_first_candidate(min_count), is_limited=threshold > min_count
        )
        lattice.box_count = box_count
        return result

    def _try_threshold[T](
        self, min_count: int, derive: Callable[[EquivalenceClasses], T]
    ) -> tuple[T, int, int]:
        lattice, max_patterns = self._lattice, self._limits.max_patterns
        max_counters = max(COUNTERS_PER_PATTERN * max_patterns, MIN_COUNTER_LIMIT)
        limits = max_patterns, max_counters, self._limits.max_frequent_counters
        try:
            lattice.grow_counters(min_count, *limits)
        except CounterLimitError:  # Stale counters must not affect the threshold: sweep and retry.
            lattice.sweep_counters(min_count)
            lattice.grow_counters(min_count, *limits)
        closures = closure.compute_closures(lattice, min_count, self._limits.max_items)
        classes = EquivalenceClasses.from_unordered(
            lattice.items.names,
            lattice.store.size,
            min_count,
            closures.sets,
            closures.counts,
            lambda: closure.list_generators(lattice, closures),
        )
        return derive(classes), lattice.box_count, min_count

    def _retire_counters(self, min_count: int, *, is_limited: bool) -> None:
        lattice = self._lattice
        if is_limited:
            lattice.classify_counters(min_count)
        if lattice.idle_count + lattice.idle_item_count > MAX_IDLE_RATIO * lattice.box_count:
            lattice.sweep_counters(min_count)
