"""Shards as Ray actors. Import this module only inside `connect_cluster`."""

import logging
import os
import pickle
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, cycle
from typing import Any

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError

from streamminer.errors import PatternLimitError, StreamminerError

_log = logging.getLogger("streamminer")
_ACTOR_ID = 0


class ShardLostError(StreamminerError):
    """A shard's process or node has failed, and its part of the state is lost."""

    exit_code = 1


class _ShardActor:
    """One shard. Arguments and results are pickled, so that kernels get writable arrays."""

    def __init__(self, shard: int) -> None:
        self._shard = shard
        self._instances: dict[int, Any] = {_ACTOR_ID: self}

    def call_method(self, instance_id: int, method: str, arguments: bytes) -> bytes:
        return pickle.dumps(getattr(self._instances[instance_id], method)(*pickle.loads(arguments)))

    def create_instance(
        self, instance_id: int, factory: Callable[..., Any], *arguments: Any
    ) -> None:
        self._instances[instance_id] = factory(self._shard, *arguments)

    def delete_instances(self, instance_ids: Iterable[int]) -> None:
        for instance_id in instance_ids:
            del self._instances[instance_id]

    def apply_function[T](self, function: Callable[[Any], T], value: Any) -> T:
        return function(value)

    def get_process_id(self) -> int:
        return os.getpid()


class RayShardPool:
    """A `ShardPool` of Ray actors, which also serve as the workers of batch mining.

    A restarted actor would have no state, so the loss of one raises the exception type `lost`. The
    caller then creates a new pool, and restores the stored state or reads its files again.
    """

    def __init__(self, shard_count: int, lost: type[StreamminerError] = ShardLostError) -> None:
        cpus_per_shard = min(
            int(100 * ray.cluster_resources().get("CPU", 0) / shard_count) / 100, 1
        )
        actor_class = ray.remote(num_cpus=cpus_per_shard, scheduling_strategy="SPREAD")(_ShardActor)
        self._actors: list[Any] = [actor_class.remote(shard) for shard in range(shard_count)]
        self._error_type, self._instance_ids = lost, count(_ACTOR_ID + 1)
        self._unreferenced_ids: list[int] = []
        self.traffic = Counter[str]()
        """The bytes of all arguments and results so far, by method."""
        self.processes = RayProxy(self, _ACTOR_ID).call_all("get_process_id")
        _log.info("Started the shards, as processes %s.", ", ".join(map(str, self.processes)))

    def __len__(self) -> int:
        return len(self._actors)

    def close(self) -> None:
        """Terminate the actors."""
        while self._actors:
            ray.kill(self._actors.pop())

    def create_proxy(self, factory: Callable[..., Any], *arguments: Any) -> RayProxy:
        """Create `factory(shard, *arguments)` in each shard, and delete unreferenced instances."""
        if unreferenced := self._unreferenced_ids[:]:
            del self._unreferenced_ids[: len(unreferenced)]
            RayProxy(self, _ACTOR_ID).call_all("delete_instances", unreferenced)
        instance_id = next(self._instance_ids)
        RayProxy(self, _ACTOR_ID).call_all("create_instance", instance_id, factory, *arguments)
        proxy = RayProxy(self, instance_id)
        weakref.finalize(proxy, self._unreferenced_ids.append, instance_id)
        return proxy

    def map[T](self, function: Callable[[Any], T], values: Iterable[Any]) -> Iterator[T]:
        """Yield `function` of each of `values` in order, with one call in progress per shard."""
        pending: deque[Callable[[], T]] = deque()
        for shard, value in zip(cycle(range(len(self))), values):
            pending.append(
                self.submit_call(
                    shard, _ACTOR_ID, "apply_function", pickle.dumps((function, value))
                )
            )
            if len(pending) == len(self):
                yield pending.popleft()()
        yield from (get_result() for get_result in pending)

    def submit_call(
        self, shard: int, instance_id: int, method: str, arguments: bytes
    ) -> Callable[[], Any]:
        """Call `method` asynchronously, and return a function that waits for its result."""
        reference = self._actors[shard].call_method.remote(instance_id, method, arguments)

        def get_result() -> Any:
            try:
                packed = ray.get(reference)
            except RayTaskError as error:
                if isinstance(error.cause, StreamminerError | PatternLimitError | OSError):
                    raise error.cause from None
                raise
            except (RayActorError, ObjectLostError, OutOfMemoryError) as error:
                raise self._error_type(f"shard {shard} was lost ({type(error).__name__})") from None
            self.traffic[method] += len(arguments) + len(packed)
            return pickle.loads(packed)

        return get_result


class RayProxy:
    """A `ShardedProxy` for the instances with one id in a `RayShardPool`."""

    def __init__(self, shards: RayShardPool, instance_id: int) -> None:
        self._shards, self._instance_id = shards, instance_id

    def call_all(self, method: str, *arguments: Any) -> list[Any]:
        """Call `method` with the same `arguments` in every shard, and return the results."""
        return self._gather_results(method, [pickle.dumps(arguments)] * len(self._shards))

    def call_each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` with `arguments[shard]` in every shard, and return the results."""
        return self._gather_results(method, map(pickle.dumps, arguments))

    def iter_results(self, shard: int, method: str) -> Iterator[Any]:
        """Yield the results of repeated calls of `method` in `shard`, prefetching one."""
        call = shard, self._instance_id, method, pickle.dumps(())
        get_result = self._shards.submit_call(*call)
        while True:
            get_result, get_previous_result = self._shards.submit_call(*call), get_result
            yield get_previous_result()

    def _gather_results(self, method: str, calls: Iterable[bytes]) -> list[Any]:
        send = self._shards.submit_call
        result_getters = [
            send(shard, self._instance_id, method, call) for shard, call in enumerate(calls)
        ]
        return [get_result() for get_result in result_getters]
