"""The factories that make a pipeline keep its sessions and windows in shards."""

from collections.abc import Callable
from functools import partial

from streamminer.mining import Backend
from streamminer.options import PipelineOptions
from streamminer.pipeline.shards.protocols import ShardPool
from streamminer.pipeline.shards.sessions import ShardedSessions
from streamminer.pipeline.shards.window import ShardedWindow
from streamminer.transactions import SessioniserFactory


def create_sharded_factories(
    shards: ShardPool, options: PipelineOptions
) -> tuple[Callable[[], Backend], SessioniserFactory]:
    """Return the `create_backend` and `create_sessioniser` arguments of `Pipeline`."""
    max_patterns = options.max_patterns
    return partial(ShardedWindow, shards, max_patterns), partial(ShardedSessions, shards)
