"""Skipping the parts of the inputs that earlier runs consumed, and recording this run's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, groupby
from typing import NamedTuple

import polars as pl

from streamminer.core import CONSUMED, EventBatch, StreamProperties
from streamminer.core.state import StateEntries, pack_json, unpack_json
from streamminer_consumers.resume.prefixes import Cutoff, InputRecord, KnownInput, PrefixMatcher

_INDEX = "event_index"
"""The column with each event's index in its input, from `skip_prefixes` to `mark_consumed`."""


class _ReadInput(NamedTuple):
    """An input of this run. Its `record` may be that of a longer, earlier version."""

    record: InputRecord
    event_count: int


class ConsumedInputs:
    """Identifies inputs by content, so that renaming, compressing or appending changes nothing.

    A batch passes `skip_prefixes` in input order, and then, after any sort, `skip_cutoffs` and
    `mark_consumed`.
    """

    def __init__(self, stored: Mapping[str, bytes]) -> None:
        self._records = {
            int(key): InputRecord.from_dict(int(key), unpack_json(entry))
            for key, entry in stored.items()
        }
        self._new_keys = count(max(self._records, default=-1) + 1)
        self._known_inputs: dict[int, list[KnownInput]] = defaultdict(list)
        for record in self._records.values():
            self._known_inputs[record.digests[1]].append(KnownInput(record, record.consumed_count))
        self._read_inputs: dict[int, _ReadInput] = {}  # By index among this run's inputs.
        self._marked_inputs: dict[int, _ReadInput] = {}  # The same, at the last `mark_consumed`.
        self._has_times = False
        self._last_sort_key: tuple[int, int, int] | None = None

    def skip_prefixes(
        self, batches: Iterator[EventBatch], properties: StreamProperties
    ) -> Iterator[EventBatch]:
        """Yield `batches`, which are in input order, without each input's consumed prefix."""
        self._has_times = properties.has_times
        if properties.is_live and properties.has_times:
            yield from batches  # It may restart anywhere, so the pipeline compares its events.
            return
        input_index = -1

        def get_input_index(batch: EventBatch) -> int:
            nonlocal input_index
            if len(batch.events):
                input_index = batch.events["partition"][0]
            elif batch.rejected:
                input_index = batch.rejected[0].partition
            return input_index

        for index, input_batches in groupby(batches, get_input_index):
            yield from self._skip_prefix(index, input_batches)

    def skip_cutoffs(self, batch: EventBatch) -> EventBatch:
        """Return the sorted `batch` without the events that an interrupted run consumed."""
        if not self._has_times or _INDEX not in batch.events.columns or not len(batch.events):
            return batch
        time, index = pl.col("time"), pl.col(_INDEX)
        conditions = [
            (pl.col("partition") == input_index)
            & (index < cutoff.event_count)
            & ((time < cutoff.time_us) | (time == cutoff.time_us) & (index <= cutoff.event_index))
            for input_index in batch.events["partition"].unique()
            for cutoff in self._read_inputs[input_index].record.cutoffs
        ]
        if not conditions:
            return batch
        events = batch.events.remove(pl.any_horizontal(conditions))
        skipped = Counter({CONSUMED: len(batch.events) - len(events)})
        return EventBatch(events, batch.rejected, batch.filtered + skipped)

    def mark_consumed(self, batch: EventBatch) -> EventBatch:
        """Record that the pipeline receives `batch` next, and return it in the pipeline's form."""
        if _INDEX not in batch.events.columns:
            return batch
        if len(batch.events):
            self._marked_inputs = dict(self._read_inputs)
            if self._has_times:
                self._last_sort_key = batch.events.select("time", "partition", _INDEX).row(-1)
        return replace(batch, events=batch.events.drop(_INDEX))

    def save_state(self, *, is_complete: bool) -> StateEntries:
        """Return one entry per known input. `is_complete` says that all batches are consumed."""
        records = dict(self._records)
        inputs = self._read_inputs if is_complete else self._marked_inputs
        for input_index, (record, event_count) in inputs.items():
            consumed_count = record.consumed_count
            if is_complete or self._last_sort_key is None:
                consumed_count = max(consumed_count, event_count)
                cutoffs = [old for old in record.cutoffs if old.event_count > consumed_count]
            else:
                time_us, last_input_index, event_index = self._last_sort_key
                if input_index != last_input_index:  # Equal times are sorted by input.
                    event_index = event_count if input_index < last_input_index else -1
                cutoffs = [*record.cutoffs, Cutoff(event_count, time_us, event_index)]
            records[record.key] = replace(record, consumed_count=consumed_count, cutoffs=cutoffs)
        return {str(key): pack_json(record.to_dict()) for key, record in records.items()}

    def _skip_prefix(self, index: int, batches: Iterator[EventBatch]) -> Iterator[EventBatch]:
        """Yield the `batches` of one input. Events are buffered while they may be consumed."""
        matcher, key = PrefixMatcher(self._known_inputs), next(self._new_keys)
        pending: list[EventBatch] = []
        for batch in batches:
            events = batch.events.with_row_index(_INDEX).with_columns(
                pl.col(_INDEX).cast(pl.Int64) + matcher.event_count
            )
            if len(events):
                matcher.add_events(events)
            pending.append(replace(batch, events=events))
            # Leading rejections wait for the first event, which shows whether the input is known.
            if matcher.is_decided and (matcher.event_count or not self._records):
                self._record_input(index, key, matcher)
                yield _drop_prefix(pending, matcher.skip_count)
                pending = []
            else:
                pending = [_drop_prefix(pending, matcher.skip_count)]
        matcher.end_input(has_times=self._has_times)
        self._record_input(index, key, matcher)
        if pending:
            yield _drop_prefix(pending, matcher.skip_count)
        if index in self._read_inputs:  # A later input of this run may be a copy of this one.
            record, event_count = self._read_inputs[index]
            known_input = KnownInput(record, max(event_count, record.consumed_count))
            self._known_inputs[record.digests[1]].append(known_input)

    def _record_input(self, index: int, key: int, matcher: PrefixMatcher) -> None:
        """Record the input `index` as read up to the matcher's last event. A new one gets `key`."""
        if matcher.event_count:
            record = matcher.match or InputRecord(key, 0, {}, matcher.skip_count)
            if matcher.event_count > record.event_count:
                digests = matcher.get_digests()
                record = replace(record, event_count=matcher.event_count, digests=digests)
            self._read_inputs[index] = _ReadInput(record, matcher.event_count)


def _drop_prefix(batches: list[EventBatch], skip_count: int) -> EventBatch:
    """Join `batches`, and count the events and rejections before `skip_count` as filtered."""
    events = pl.concat([batch.events for batch in batches], how="diagonal_relaxed")
    rejected = [rejection for batch in batches for rejection in batch.rejected]
    filtered = sum((batch.filtered for batch in batches), Counter[str]())
    if skipped_count := events[_INDEX].search_sorted(skip_count):
        last_offset = events["offset"][skipped_count - 1]
        is_within_prefix = events[_INDEX][skipped_count - 1] + 1 < skip_count
        new_rejected = [
            rejection
            for rejection in rejected
            if rejection.offset > last_offset and not is_within_prefix
        ]
        filtered[CONSUMED] += skipped_count + len(rejected) - len(new_rejected)
        events, rejected = events[skipped_count:], new_rejected
    return EventBatch(events, rejected, filtered)
