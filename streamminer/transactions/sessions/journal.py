"""Incremental storage of the open sessions."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from streamminer.core.arrays import StringArray
from streamminer.core.baskets import Baskets
from streamminer.core.state import StateEntries, pack_frame, unpack_frame
from streamminer.transactions.sessions.sessioniser import OpenSessions
from streamminer.transactions.sessions.table import NEVER

COMPACTION_SLACK_ROWS = 2**14
MAX_PAGES = 1_000


class SessionJournal:
    """A log of pages of events, whose replay rebuilds the open sessions.

    Each save appends one page with the new events. When the pages hold twice as many rows as are
    open, one page of the open events replaces them, so the amortized cost per event is constant.
    """

    def __init__(self, sessioniser: OpenSessions) -> None:
        self._sessioniser = sessioniser
        self._pages = range(0)
        # The batches since the last save; None if the next save must write all open sessions.
        self._unsaved: list[tuple[StringArray, Baskets]] | None = None
        self._row_count = 0

    def record_events(self, keys: StringArray, events: Baskets) -> None:
        """Record `keys` and `events`, which the sessioniser has just received."""
        self._row_count += len(events)
        if self._row_count > 2 * self._sessioniser.row_count + COMPACTION_SLACK_ROWS:
            self._unsaved = None
        elif self._unsaved is not None and len(events):
            self._unsaved.append((keys, events))

    def save_state(self) -> StateEntries:
        """Return one entry per page. The changelog evaluates only the new one."""
        batches, stop = self._unsaved, self._pages.stop
        if batches is None or len(self._pages) >= MAX_PAGES:
            batches, self._pages = [self._sessioniser.get_open_events()], range(stop, stop)
            self._row_count = self._sessioniser.row_count
        self._pages, self._unsaved = range(self._pages.start, stop + bool(batches)), []
        return {f"{page:012}": partial(_pack_page, batches) for page in self._pages}

    def restore_state(self, stored: Mapping[str, bytes], clock: int) -> None:
        """Rebuild the sessions that were open at `clock` from the `stored` pages."""
        for page in stored.values():
            frame = unpack_frame(page)
            keys, events = Baskets.from_keyed_frame(frame)
            self._sessioniser.push_events(keys, events, -NEVER)
            self._row_count += len(frame)
        self._sessioniser.push_events(StringArray.from_strings([]), Baskets.create_empty(), clock)
        self._pages, self._unsaved = range(int(min(stored)), int(max(stored)) + 1), []


def _pack_page(batches: list[tuple[StringArray, Baskets]]) -> bytes:
    frames = [events.to_keyed_frame(keys) for keys, events in batches]
    return pack_frame(pl.concat(frames, how="diagonal"))
