"""Open sessions, partitioned over shards by a hash of their key."""

import numpy as np
import polars as pl

from streamminer.core.arrays import StringArray
from streamminer.core.baskets import Baskets
from streamminer.pipeline.shards.protocols import ShardPool
from streamminer.transactions import ClosedSessions, Sessioniser, SessionLimits


class SessionShard:
    """One shard's `Sessioniser`, with frames as arguments and results."""

    def __init__(self, shard: int, limits: SessionLimits) -> None:
        self._sessions = Sessioniser(limits)

    def push_events(self, events: pl.DataFrame, clock: int) -> tuple[pl.DataFrame, int, int]:
        """Add `events`; return the closed sessions, the open session count and the row count."""
        baskets, keys, early = self._sessions.push_events(*Baskets.from_keyed_frame(events), clock)
        closed = baskets.to_keyed_frame(keys).with_columns(early=early)
        return closed, len(self._sessions), self._sessions.row_count

    def get_open_events(self) -> pl.DataFrame:
        """Return the events of the open sessions, with their keys."""
        keys, events = self._sessions.get_open_events()
        return events.to_keyed_frame(keys)


class ShardedSessions:
    """Behaves as one `Sessioniser`, except that `max_sessions` applies to each shard."""

    def __init__(self, shards: ShardPool, limits: SessionLimits) -> None:
        self._proxy, self._shard_count = shards.create_proxy(SessionShard, limits), len(shards)
        self._open_count = self.row_count = 0

    def __len__(self) -> int:
        return self._open_count

    def push_events(self, keys: StringArray, events: Baskets, clock: int) -> ClosedSessions:
        """Route `events` by `keys`, and return the sessions that are due by `clock`."""
        frame = events.to_keyed_frame(keys)
        owner_shards = frame["key"].hash() % self._shard_count
        arguments = [
            (frame.filter(owner_shards == shard), clock) for shard in range(self._shard_count)
        ]
        frames, open_counts, row_counts = zip(
            *self._proxy.call_each("push_events", arguments), strict=True
        )
        self._open_count, self.row_count = sum(open_counts), sum(row_counts)
        key_unless_early = pl.when(~pl.col("early")).then("key")
        closed = pl.concat(frames, how="diagonal").sort(
            "time", "early", key_unless_early, maintain_order=True
        )
        closed_keys, baskets = Baskets.from_keyed_frame(closed)
        return ClosedSessions(baskets, closed_keys, np.array(closed["early"], np.bool_))

    def get_open_events(self) -> tuple[StringArray, Baskets]:
        """Return the keys and events of all open sessions, in time order."""
        frames = pl.concat(self._proxy.call_all("get_open_events"), how="diagonal")
        return Baskets.from_keyed_frame(frames.sort("time", maintain_order=True))
