"""The executor that mines and counts the partitions of a log."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from streamminer.core.arrays import RaggedArray


class Workers(Protocol):
    """A pool of processes. Functions, blocks and results must be picklable."""

    def __len__(self) -> int: ...

    def map[T](
        self, function: Callable[[RaggedArray], T], blocks: Iterable[RaggedArray]
    ) -> Iterator[T]:
        """Yield `function` of each of `blocks`, in order, consuming `blocks` lazily."""


class InProcessWorkers:
    """Implements `Workers` in the calling process."""

    def __len__(self) -> int:
        return 1

    def map[T](
        self, function: Callable[[RaggedArray], T], blocks: Iterable[RaggedArray]
    ) -> Iterator[T]:
        """See `Workers.map`."""
        return map(function, blocks)
