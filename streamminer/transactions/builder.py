"""Converting ordered events to transactions."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from streamminer.core import RecordCounts, StreamProperties
from streamminer.core.arrays import StringArray
from streamminer.core.baskets import MAX_BASKET_ITEMS, Baskets
from streamminer.core.state import StateEntries, add_prefix, pack_json, select_prefix, unpack_json
from streamminer.options import PipelineOptions, parse_duration_us
from streamminer.transactions.enrichment.fields import add_fields
from streamminer.transactions.enrichment.segments import extract_segments
from streamminer.transactions.sessions.journal import SessionJournal
from streamminer.transactions.sessions.sessioniser import SessioniserFactory
from streamminer.transactions.sessions.table import NEVER, SessionLimits

_log = logging.getLogger("streamminer")
_NO_LIMITS = SessionLimits(2**61, NEVER - 2**40, NEVER)
_NO_KEYS = Baskets.create_empty().items


class TransactionBatch(NamedTuple):
    """Transactions in order, and the group of each."""

    baskets: Baskets
    groups: pl.Series | None


class TransactionBuilder:
    """Adds the items derived from fields, and makes a transaction of each session or record.

    Without times, row numbers are used as times, and no session closes before the end of input.
    """

    def __init__(
        self,
        options: PipelineOptions,
        properties: StreamProperties,
        tally: RecordCounts,
        create_sessioniser: SessioniserFactory,
    ) -> None:
        self._options, self._properties, self._tally = options, properties, tally
        self.segment_fields = properties.segment_fields if options.counts_segments else ()
        """The fields whose values the transactions have as `segments`."""
        self._clock = -NEVER if properties.has_times else 0
        if properties.has_sessions:
            durations = options.session_gap, options.effective_max_session_duration
            gap_us, max_duration_us = map(parse_duration_us, durations)
            limits = SessionLimits(gap_us, max_duration_us, options.max_sessions)
            self._sessions = create_sessioniser(limits if properties.has_times else _NO_LIMITS)
            self._journal = SessionJournal(self._sessions)

    @property
    def open_session_count(self) -> int:
        """The number of open sessions."""
        return len(self._sessions) if self._properties.has_sessions else 0

    def push_events(self, events: pl.DataFrame) -> TransactionBatch:
        """Add `events`, which are in time order, and return the transactions that are complete."""
        if self._options.get_field_names() or self.segment_fields:
            events = add_fields(events, self._options, self.segment_fields)
        baskets = Baskets.from_frame(events)
        if not self._properties.has_sessions:
            groups = events.get_column("group", default=None)
            baskets = extract_segments(baskets, self.segment_fields)
            return TransactionBatch(replace(baskets, lateness_us=None), groups)
        keys = events["session"]
        if baskets.times is None:
            baskets = replace(baskets, times=self._clock + 1 + np.arange(len(baskets)))
        if self._options.group_by is not None:
            # The group's length goes last, so that keys sort by session first.
            parts = "session", "group", pl.col("group").str.len_chars()
            keys = events.select(pl.concat_str(parts, separator="\0")).to_series()
        assert baskets.times is not None
        return self._advance_sessions(
            StringArray.from_strings(keys), baskets, int(baskets.times[-1])
        )

    def close_sessions(self, clock: int) -> TransactionBatch | None:
        """Return the sessions that are due by `clock`, or None if the input has no sessions."""
        if not self._properties.has_sessions:
            return None
        return self._advance_sessions(_NO_KEYS, Baskets.create_empty(), clock)

    def save_state(self) -> StateEntries:
        """Return the state entries."""
        if not self._properties.has_sessions:
            return {}
        pages = add_prefix("sessions/pages", self._journal.save_state())
        return {"sessions/clock": pack_json(self._clock), **pages}

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries that `save_state` returned."""
        if self._properties.has_sessions:
            self._clock = unpack_json(stored["sessions/clock"])
            self._journal.restore_state(select_prefix("sessions/pages", stored), self._clock)

    def _advance_sessions(self, keys: StringArray, events: Baskets, clock: int) -> TransactionBatch:
        baskets, closed_keys, early = self._sessions.push_events(keys, events, clock)
        self._clock = max(self._clock, clock)
        self._journal.record_events(keys, events)
        if early.any() and not self._tally.sessions_closed_early:
            _log.warning("More than max_sessions sessions are open: the least recent close early.")
        self._tally.sessions_closed_early += int(early.sum())
        groups = (
            None if self._options.group_by is None else _extract_groups(closed_keys.to_polars())
        )
        baskets = extract_segments(baskets, self.segment_fields)
        if oversized := baskets.find_oversized():
            _log.warning(
                "Dropped a session with more than %s distinct items.", f"{MAX_BASKET_ITEMS:,}"
            )
            self._tally.sessions_oversized += len(oversized)
            kept_rows = np.delete(np.arange(len(baskets)), oversized)
            baskets, groups = baskets.take(kept_rows), None if groups is None else groups[kept_rows]
        return TransactionBatch(
            baskets if self._properties.has_times else replace(baskets, times=None), groups
        )


def _extract_groups(keys: pl.Series) -> pl.Series:
    """Return the group in each of `keys`, which end with the group and its length."""
    length = pl.first().str.extract(r"([0-9]+)$")
    size, end = length.cast(pl.Int64), length.str.len_chars().cast(pl.Int64) + 1
    return keys.to_frame().select(pl.first().str.slice(-size - end, size)).to_series()
