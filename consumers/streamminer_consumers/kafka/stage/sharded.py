"""The stage's runtime on a Ray cluster. Only the driver commits, so output stays exactly-once."""

from collections import Counter
from functools import partial

import numpy as np
import polars as pl

from streamminer.core import EventBatch
from streamminer.pipeline import Pipeline, create_sharded_factories
from streamminer.sources import MessageBatch
from streamminer.transactions import RejectionCallback
from streamminer_consumers.cluster.actors import RayShardPool
from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.errors import RetriableError
from streamminer_consumers.kafka.stage.runtime import InputBatch, LocalRuntime
from streamminer_consumers.options.config import Config

_BUSY_TIMEOUT_S = 0.002
"""The poll timeout while any shard has input, so that idle shards do not delay the others."""


class _TopicShard(LocalRuntime):
    """Reads and decodes the partitions of one shard."""

    def __init__(self, shard_index: int, config: Config) -> None:
        super().__init__(config)

    def read_decoded_batch(
        self, max_count: int, timeout_s: float
    ) -> tuple[tuple[MessageBatch, EventBatch] | None, Offsets]:
        batch, offsets = self.read_batch(max_count, timeout_s)
        return batch and (batch.messages, batch.decode()), offsets


class ShardedRuntime:
    """A `Runtime` in which shard `p % shard_count` reads partition `p`.

    The loss of a shard ends the leader task. The next task restores the state into new shards.
    """

    def __init__(self, config: Config, shard_count: int) -> None:
        self._options, self._shard_count = config.pipeline_options, shard_count
        self._properties = LocalRuntime(config).decoder.properties
        self._pool = RayShardPool(shard_count, lost=RetriableError)
        self._readers = self._pool.create_proxy(_TopicShard, config)
        self._is_busy = False

    def create_pipeline(self, on_reject: RejectionCallback | None = None) -> Pipeline:
        factories = create_sharded_factories(self._pool, self._options)
        return Pipeline(self._options, self._properties, on_reject, *factories)

    def assign_offsets(self, offsets: Offsets) -> None:
        self._readers.call_each(
            "assign_offsets",
            [
                ({p: offset for p, offset in offsets.items() if p % self._shard_count == shard},)
                for shard in range(self._shard_count)
            ],
        )

    def read_batch(self, max_count: int, timeout_s: float) -> tuple[InputBatch | None, Offsets]:
        results = self._readers.call_all(
            "read_decoded_batch",
            -(-max_count // self._shard_count),
            min(timeout_s, _BUSY_TIMEOUT_S) if self._is_busy else timeout_s,
        )
        offsets = {p: offset for _, shard_offsets in results for p, offset in shard_offsets.items()}
        batches = [batch for batch, _ in results if batch is not None]
        self._is_busy = bool(batches)
        if not batches:
            return None, offsets
        message_batches, event_batches = zip(*batches, strict=True)
        messages = MessageBatch(
            [value for batch in message_batches for value in batch.values],
            np.concatenate([batch.partitions for batch in message_batches]),
            np.concatenate([batch.offsets for batch in message_batches]),
        )
        return InputBatch(messages, partial(_concatenate_events, event_batches)), offsets

    def close(self) -> None:
        self._pool.close()


def _concatenate_events(batches: tuple[EventBatch, ...]) -> EventBatch:
    return EventBatch(
        pl.concat([batch.events for batch in batches], how="vertical_relaxed"),
        [rejection for batch in batches for rejection in batch.rejected],
        sum((batch.filtered for batch in batches), Counter[str]()),
    )
