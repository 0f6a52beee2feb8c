"""Recognizing events that a restored state already contains, when a new source repeats them."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from streamminer.core import hash_events
from streamminer.core.arrays import BoolArray, Int64Array
from streamminer.core.state import (
    StateEntries,
    pack_frame,
    pack_json,
    select_prefix,
    unpack_frame,
    unpack_json,
)
from streamminer.options import format_duration, parse_duration_us
from streamminer.transactions.sessions.table import NEVER

MIN_EVENTS = 500_000
"""The history has at least this many of the latest events, and at most about twice as many."""

MAX_PAGES = 1_000
_MAX_SILENT_GAP_US = parse_duration_us("30m")

_log = logging.getLogger("streamminer")


class EventHistory:
    """The time and hash of the latest consumed events, stored as one page per save."""

    def __init__(self) -> None:
        self._pages: dict[int, pl.DataFrame] = {}
        self._unsaved: list[pl.DataFrame] = []
        self._next_page = self._event_count = 0
        self._horizon_us = -NEVER  # Earlier events have been removed.
        self._stream_end_us = -NEVER  # The latest time of an event from a live source.

    def record_events(self, events: pl.DataFrame, clock: int, *, is_live: bool) -> None:
        """Add `events`, which must not be empty. Only events before `clock` are ever removed."""
        times = events["time"].to_numpy()
        self._unsaved.append(pl.DataFrame({"time": times, "hash": hash_events(events)}))
        self._event_count += len(events)
        if is_live:
            self._stream_end_us = max(self._stream_end_us, int(times.max()))
        if self._event_count > 2 * MIN_EVENTS or len(self._pages) > MAX_PAGES:
            self._compact_pages(clock)

    def create_filter(self, *, is_live: bool, has_sessions: bool) -> OverlapFilter | None:
        """Return the filter for a source that may repeat consumed events; None without any.

        The caller recognizes the files that it has read before. So a file's old events are assumed
        to be consumed only as far as a live source has reached, and so are its baskets, which often
        equal those of another file.
        """
        if not self._event_count:
            return None
        events = pl.concat([*self._pages.values(), *self._unsaved])
        times = events["time"].to_numpy()
        horizon_us = max(self._horizon_us, int(times.min()))
        end_us = int(times.max()) if is_live or has_sessions else self._stream_end_us
        if not is_live:
            horizon_us = min(horizon_us, self._stream_end_us + 1)
        hashes, counts = np.unique(events["hash"].to_numpy(), return_counts=True)
        return OverlapFilter(hashes, counts, horizon_us, end_us, is_live and horizon_us == end_us)

    def save_state(self) -> StateEntries:
        """Return the state entries; none if the history is empty."""
        if self._unsaved:
            self._pages[self._next_page] = pl.concat(self._unsaved)
            self._next_page, self._unsaved = self._next_page + 1, []
        entries: StateEntries = {
            f"pages/{number}": partial(pack_frame, page) for number, page in self._pages.items()
        }
        summary = {"horizon": self._horizon_us, "stream_end": self._stream_end_us}
        return entries and entries | {"summary": pack_json(summary)}

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries that `save_state` returned."""
        if stored:
            summary, pages = unpack_json(stored["summary"]), select_prefix("pages", stored)
            self._horizon_us, self._stream_end_us = summary["horizon"], summary["stream_end"]
            self._pages = {int(number): unpack_frame(page) for number, page in pages.items()}
            self._next_page = max(self._pages) + 1
            self._event_count = sum(map(len, self._pages.values()))

    def _compact_pages(self, clock: int) -> None:
        events = pl.concat([*self._pages.values(), *self._unsaved])
        if len(events) > MIN_EVENTS:
            oldest_kept_us = int(np.partition(events["time"].to_numpy(), -MIN_EVENTS)[-MIN_EVENTS])
            self._horizon_us = max(self._horizon_us, min(oldest_kept_us, clock))
            events = events.filter(pl.col("time") >= self._horizon_us)
        self._pages, self._unsaved, self._event_count = {}, [events], len(events)


class OverlapFilter:
    """Finds the consumed events of a source that overlaps the previous one.

    An event before `horizon_us` is assumed to be consumed. A later one is consumed if its hash is
    in the sorted `hashes`, as many times as `counts` says. An event at exactly `end_us` may merely
    equal one of the previous source, so it is consumed only once an earlier event has shown that
    the sources overlap.
    """

    def __init__(
        self,
        hashes: Int64Array,
        counts: Int64Array,
        horizon_us: int,
        end_us: int,
        has_overlap: bool,
    ) -> None:
        self._hashes, self._counts = hashes, counts
        self._horizon_us, self.end_us, self._has_overlap = horizon_us, end_us, has_overlap
        self._packed_counts: bytes | None = None
        self._has_checked_gap = False

    def find_consumed_events(self, events: pl.DataFrame) -> BoolArray:
        """Return a mask of the consumed `events`. Each stored event matches only once."""
        times = events["time"].to_numpy()
        is_consumed: BoolArray = times < self._horizon_us
        self._match_rows(events, ~is_consumed & (times < self.end_us), is_consumed)
        follows_overlap = np.logical_or.accumulate(is_consumed) | self._has_overlap
        self._match_rows(events, follows_overlap & (times == self.end_us), is_consumed)
        self._has_overlap |= bool(is_consumed.any())
        return is_consumed

    def warn_of_gap(self, events: pl.DataFrame) -> None:
        """Log a warning if the source's first `events` are much later than the consumed ones."""
        if self._has_overlap or self._has_checked_gap:
            return
        self._has_checked_gap = True
        if (gap_us := int(events["time"].to_numpy().min()) - self.end_us) > _MAX_SILENT_GAP_US:
            _log.warning(
                "The first events read are %s later than the last event of the initial state. "
                "Events in between may be missing.",
                format_duration(gap_us - gap_us % parse_duration_us("1m")),
            )

    def save_state(self) -> StateEntries:
        """Return the state entries."""
        if self._packed_counts is None:
            self._packed_counts = pack_frame(pl.DataFrame({"count": self._counts}))
        summary = {"horizon": self._horizon_us, "end": self.end_us, "overlap": self._has_overlap}
        return {
            "summary": pack_json(summary),
            "hashes": partial(pack_frame, pl.DataFrame({"hash": self._hashes})),
            "counts": self._packed_counts,
        }

    @classmethod
    def from_state(cls, stored: Mapping[str, bytes]) -> Self:
        """Create a filter from the entries that `save_state` returned."""
        summary = unpack_json(stored["summary"])
        hashes = unpack_frame(stored["hashes"])["hash"].to_numpy()
        counts = unpack_frame(stored["counts"])["count"].to_numpy(writable=True)
        return cls(hashes, counts, summary["horizon"], summary["end"], summary["overlap"])

    def _match_rows(self, events: pl.DataFrame, mask: BoolArray, is_consumed: BoolArray) -> None:
        """Set `is_consumed` for the rows in `mask` whose hash has a remaining count."""
        if not len(rows := np.flatnonzero(mask)):
            return
        hashes = hash_events(events[rows])
        order = hashes.argsort(kind="stable")
        rows, hashes = rows[order], hashes[order]
        indexes = self._hashes.searchsorted(hashes).clip(max=len(self._hashes) - 1)
        occurrences = np.arange(len(hashes)) - hashes.searchsorted(hashes)
        is_match = (self._hashes[indexes] == hashes) & (occurrences < self._counts[indexes])
        np.subtract.at(self._counts, indexes[is_match], 1)
        is_consumed[rows[is_match]] = True
        self._packed_counts = None
