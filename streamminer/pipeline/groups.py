"""A miner for each value of the `group_by` field, or a single one without it."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl

from streamminer.core.arrays import BoolArray, Int64Array, ensure_capacity
from streamminer.core.baskets import Baskets
from streamminer.core.state import StateEntries, add_prefix, hash_json, pack_json, unpack_json
from streamminer.mining import CounterStats
from streamminer.pipeline.backlog import GroupBacklog
from streamminer.pipeline.window_miner import WindowMiner
from streamminer.rules import Predictor
from streamminer.snapshot import Snapshot

_UNBOUNDED = 2**62

MAX_RETIRED_SEQUENCES = 10_000
"""The number of retired groups whose last sequence number is stored individually."""


class GroupedMiners:
    """Routes transactions to miners. Snapshots are ordered by when they are due, then by group."""

    def __init__(
        self,
        create_miner: Callable[[str | None], WindowMiner],
        every_us: int | None,
        *,
        grouped: bool,
    ) -> None:
        self._create_miner, self._every_us = create_miner, every_us
        self._next_checkpoint_us: int | None = None  # No miner has a checkpoint before this time.
        self._indexes: dict[str | None, int] = {}
        self._miners: dict[int, WindowMiner] = {}
        self._free_indexes: list[int] = []
        self._generations: dict[str | None, int] = {}  # `_retired_count` at the miner's creation.
        self._retired_count = self._retired_transactions = 0
        self._retired_sequences: dict[str, int] = {}  # By digest of the group, oldest first.
        self._sequence_floor = 0  # The highest sequence number evicted from `_retired_sequences`.
        self._alerts_stopped = False
        self._backlog, self._is_grouped, self._transaction_count = GroupBacklog(), grouped, 0
        # By miner index: the number of transactions until its next checkpoint.
        self._until_checkpoint: Int64Array = np.zeros(0, np.int64)
        if not grouped:
            self._get_group_index(None)

    def __len__(self) -> int:
        return len(self._miners)

    @property
    def miners(self) -> Mapping[str | None, WindowMiner]:
        """The miner of each group, after it has received its buffered transactions."""
        self._flush_backlog()
        return {miner.group: miner for miner in self._miners.values()}

    @property
    def transactions(self) -> int:
        """The number of transactions so far, over all groups."""
        return self._transaction_count if self._is_grouped else self._miners[0].position.seen

    @property
    def counters(self) -> CounterStats:
        """The sum of the miners' counters."""
        stats = (miner.counters for miner in self._miners.values())
        return CounterStats._make(map(sum, zip(CounterStats(0, 0, 0, 0), *stats, strict=True)))

    def get_predictors(self) -> dict[str | None, Predictor]:
        """Return each group's predictor, which has at least the window of its last checkpoint."""
        return {miner.group: miner.window_state.get_predictor() for miner in self._miners.values()}

    def feed_baskets(self, baskets: Baskets, groups: pl.Series | None) -> Iterator[Snapshot]:
        """Add each of `baskets` to the miner of its value in `groups`; yield the snapshots due."""
        if groups is None:
            yield from self._miners[0].feed_baskets(baskets)
            return
        start, times = 0, baskets.times
        while start < len(baskets):
            stop = len(baskets)
            if self._every_us and times is not None:
                yield from self.advance_clock(int(times[start]))
                stop = int(times.searchsorted(self._next_checkpoint_us or 0))
            yield from self._feed_groups(baskets.slice(start, stop), groups[start:stop])
            start = stop

    def advance_clock(self, clock: int) -> Iterator[Snapshot]:
        """Yield the snapshots of all groups that are due by `clock`."""
        if self._every_us and (
            self._next_checkpoint_us is None or clock >= self._next_checkpoint_us
        ):
            self._next_checkpoint_us = (clock // self._every_us + 1) * self._every_us
            streams = [miner.advance_clock(clock) for miner in self._get_sorted_miners()]
            yield from heapq.merge(
                *streams, key=lambda snapshot: snapshot.end.timestamp() if snapshot.end else 0
            )

    def finish(self) -> Iterator[Snapshot]:
        """Yield the final snapshots, in order of group."""
        for miner in self._get_sorted_miners():
            yield from miner.finish()

    def stop_alerts(self) -> None:
        """Stop the alerts of every miner, including those that are created later."""
        self._alerts_stopped = True
        for miner in self.miners.values():
            miner.stop_alerts()

    def get_next_sequence(self, group: str | None) -> int:
        """Return the sequence number of the next snapshot of `group`."""
        if group in self._indexes:
            return self._miners[self._indexes[group]].position.sequence + 1
        return self._retired_sequences.get(hash_json(group), self._sequence_floor) + 1

    def retire_group(self, group: str) -> Iterator[Snapshot]:
        """Yield the group's final snapshot and delete its miner. Its sequence can continue."""
        if group not in self._indexes:
            return
        self._flush_backlog()
        index = self._indexes.pop(group)
        miner = self._miners.pop(index)
        yield from miner.finish()
        del self._generations[group]
        self._free_indexes.append(index)
        self._retired_count += 1
        self._retired_transactions += miner.position.seen
        sequences = self._retired_sequences
        sequences[hash_json(group)] = miner.position.sequence
        if len(sequences) > MAX_RETIRED_SEQUENCES:
            self._sequence_floor = max(self._sequence_floor, sequences.pop(next(iter(sequences))))

    def save_state(self) -> StateEntries:
        """Return each miner's state entries, prefixed with a digest of its group.

        A stored segment is never rewritten, so a group that returns gets a new generation suffix.
        """
        entries: StateEntries = {}
        for group, miner in self.miners.items():
            prefix = hash_json(group)
            if generation := self._generations[group]:
                prefix += f"-{generation}"
            entries |= add_prefix(prefix, {"group": pack_json(group), **miner.save_state()})
        if self._retired_count:
            retired = {
                "count": self._retired_count,
                "transactions": self._retired_transactions,
                "sequences": self._retired_sequences,
                "sequence_floor": self._sequence_floor,
            }
            entries["retired"] = pack_json(retired)
        return entries

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries that `save_state` returned."""
        entries_by_prefix: dict[str, dict[str, bytes]] = defaultdict(dict)
        for key, entry in stored.items():
            digest, _, name = key.partition("/")
            entries_by_prefix[digest][name] = entry
        entries_by_prefix.pop("retired", None)
        for prefix, entries in entries_by_prefix.items():
            group = unpack_json(entries["group"])
            self._miners[self._get_group_index(group)].restore_state(entries)
            self._generations[group] = int(prefix.partition("-")[2] or 0)
        if "retired" in stored:
            retired = unpack_json(stored["retired"])
            self._retired_count = retired["count"]
            self._retired_transactions = retired["transactions"]
            self._retired_sequences = retired["sequences"]
            self._sequence_floor = retired["sequence_floor"]
        self._transaction_count = sum(miner.position.seen for miner in self._miners.values())
        self._transaction_count += self._retired_transactions

    def _get_sorted_miners(self) -> list[WindowMiner]:
        return sorted(self.miners.values(), key=lambda miner: miner.group or "")

    def _get_group_index(self, group: str | None) -> int:
        if group not in self._indexes:
            index = self._free_indexes.pop() if self._free_indexes else len(self._miners)
            miner = self._miners[index] = self._create_miner(group)
            sequence = self._retired_sequences.pop(hash_json(group), self._sequence_floor)
            miner.position.sequence = sequence
            if self._alerts_stopped:
                miner.stop_alerts()
            self._indexes[group], self._generations[group] = index, self._retired_count
            self._until_checkpoint = ensure_capacity(self._until_checkpoint, index + 1)
            self._until_checkpoint[index] = 0
        return self._indexes[group]

    def _feed_groups(self, baskets: Baskets, groups: pl.Series) -> Iterator[Snapshot]:
        """Buffer `baskets`, and release the groups that have reached a checkpoint."""
        indexes = np.fromiter(map(self._get_group_index, groups.to_list()), np.int64, len(groups))
        self._until_checkpoint -= np.bincount(indexes, minlength=len(self._until_checkpoint))
        self._backlog.add_batch(baskets, self._transaction_count, indexes)
        self._transaction_count += len(baskets)
        yield from self._release_groups((self._until_checkpoint <= 0) | self._backlog.is_full())

    def _flush_backlog(self) -> None:
        for _ in self._release_groups(np.ones(len(self._until_checkpoint), np.bool_)):
            raise AssertionError("the backlog held transactions past a checkpoint")

    def _release_groups(self, is_selected: BoolArray) -> Iterator[Snapshot]:
        streams = [self._feed_group(*group) for group in self._backlog.release_groups(is_selected)]
        for _, snapshot in heapq.merge(*streams, key=lambda pair: pair[0]):
            yield snapshot

    def _feed_group(
        self, index: int, baskets: Baskets, stream_indexes: Int64Array
    ) -> Iterator[tuple[int, Snapshot]]:
        """Yield each snapshot with the stream index of the transaction that triggered it."""
        miner = self._miners[index]
        previous_count, schedule = miner.position.seen, miner.schedule
        for snapshot in miner.feed_baskets(baskets):
            yield stream_indexes[snapshot.seen - previous_count - 1], snapshot
        self._until_checkpoint[index] = (
            schedule.count_until_checkpoint(_UNBOUNDED, None)
            if schedule.every_count
            else _UNBOUNDED
        )
