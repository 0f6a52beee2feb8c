"""The interfaces through which the pipeline calls objects in shards."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol


class ShardPool(Protocol):
    """A set of processes, each of which holds one instance of every sharded object."""

    def __len__(self) -> int: ...

    def create_proxy(self, factory: Callable[..., Any], *arguments: Any) -> ShardedProxy:
        """Create `factory(shard, *arguments)` in each shard, and return a proxy for them all."""


class ShardedProxy(Protocol):
    """An object with one instance per shard. Each instance receives its calls in order."""

    def call_all(self, method: str, *arguments: Any) -> list[Any]:
        """Call `method` with the same `arguments` in every shard, and return the results."""

    def call_each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` with `arguments[shard]` in every shard, and return the results."""
