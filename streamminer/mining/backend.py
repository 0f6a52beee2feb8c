"""The interface of the component that stores a miner's transactions and finds closed itemsets."""

from collections.abc import Callable, Iterator
from typing import Protocol

from streamminer.core.arrays import Int64Array, RaggedArray, StringArray
from streamminer.core.baskets import Baskets
from streamminer.core.patterns import EquivalenceClasses
from streamminer.mining.dic.engine import CounterStats, DicEngine
from streamminer.mining.window.store import SlidingWindow

_BLOCK_SIZE = 2**16


class RandomAccessWindow(Protocol):
    """Transactions that can be read, counted and evicted. See `SlidingWindow` and `DicEngine`."""

    @property
    def size(self) -> int: ...
    @property
    def stats(self) -> CounterStats: ...
    def evict_oldest(self, count: int) -> None: ...
    def get_baskets(self, start: int, stop: int) -> Baskets: ...
    def count_sets(self, names: StringArray, sets: RaggedArray) -> Int64Array: ...


class Backend(Protocol):
    """Stores transactions and mines their closed itemsets."""

    @property
    def window(self) -> RandomAccessWindow | None:
        """The stored transactions, or None if the backend mines a whole log once, at its end."""

    def append(self, baskets: Baskets) -> None:
        """Add `baskets`. Their `context` items are counted like the other items."""

    def run_checkpoint[T](
        self, min_count: int, derive: Callable[[EquivalenceClasses], T], *, is_auto: bool = False
    ) -> T:
        """Return `derive(classes)` at `min_count`. `derive` may raise `PatternLimitError`.

        With `is_auto`, the threshold is the lowest from `min_count` on at which it does not raise.
        """

    def iter_baskets(self) -> Iterator[Baskets]:
        """Yield the stored transactions in blocks, each with its distinct items."""


def iter_window_baskets(window: RandomAccessWindow) -> Iterator[Baskets]:
    """Yield the transactions of `window` in blocks."""
    for start in range(0, window.size, _BLOCK_SIZE):
        yield window.get_baskets(start, min(start + _BLOCK_SIZE, window.size))


class DicBackend(SlidingWindow):
    """A `Backend` with a window in this process, and DIC counters over it."""

    def __init__(self, max_patterns: int) -> None:
        super().__init__()
        self.window, self._engine = self, DicEngine(self, max_patterns)

    @property
    def stats(self) -> CounterStats:
        """See `DicEngine.stats`."""
        return self._engine.stats

    def run_checkpoint[T](
        self, min_count: int, derive: Callable[[EquivalenceClasses], T], *, is_auto: bool = False
    ) -> T:
        """See `DicEngine.run_checkpoint`."""
        return self._engine.run_checkpoint(min_count, derive, is_auto=is_auto)

    def iter_baskets(self) -> Iterator[Baskets]:
        """See `Backend.iter_baskets`."""
        return iter_window_baskets(self)
