"""The contents of a window: its enriched transactions, and the counters of its extensions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamminer.core import RowLog
from streamminer.core.baskets import Baskets
from streamminer.core.state import StateEntries
from streamminer.mining import Backend, DicBackend, RandomAccessWindow
from streamminer.options import MinerOptions
from streamminer.rules import (
    PatternSelector,
    Predictor,
    WindowContext,
    create_extensions,
    create_predictor,
    create_threshold_hint,
)
from streamminer.transactions import Bins, Taxonomy


class WindowState:
    """Applies every change of the window to the backend and to each `WindowExtension`."""

    def __init__(
        self, options: MinerOptions, backend: Backend | None, segment_fields: Sequence[str] = ()
    ) -> None:
        self.taxonomy, self.bins = Taxonomy.from_options(options), Bins(options.bin)
        self.backend: Backend = DicBackend(options.max_patterns) if backend is None else backend
        self._selector = PatternSelector(options, self.taxonomy)
        is_sliding = self.backend.window is not None
        needs_clicks = options.funnel or (options.is_ordered and is_sliding)
        self._clicks = RowLog(is_sliding=is_sliding) if needs_clicks else None
        self._segments = RowLog(is_sliding=is_sliding) if segment_fields else None
        self.context = WindowContext(
            options, self.taxonomy, segment_fields, is_sliding, self._clicks, self._segments
        )
        self._extensions = create_extensions(self.context)
        self._predictor: Predictor | None = None
        self._has_context = False
        self._unbinned: list[Baskets] = []  # Used only if the backend has no window.

    @property
    def window(self) -> RandomAccessWindow:
        """The backend's window, which must exist."""
        assert self.backend.window is not None
        return self.backend.window

    def enrich_baskets(self, baskets: Baskets) -> Baskets:
        """Return `baskets` with values replaced by their bins, and with their items' ancestors."""
        baskets = self.bins.bin_baskets(baskets)
        return baskets if self.taxonomy is None else self.taxonomy.add_ancestors(baskets)

    def append(self, baskets: Baskets) -> Baskets:
        """Add `baskets` to the window, and return them as they are counted."""
        if self.backend.window is None and self.bins.is_learning:
            self._unbinned.append(baskets)
            return baskets
        return self._count_baskets(baskets)

    def evict_oldest(self, count: int) -> None:
        """Remove the oldest `count` transactions."""
        if count:
            self.window.evict_oldest(count)
            for extension in self._extensions:
                extension.evict_oldest(count)
            for log in filter(None, (self._clicks, self._segments)):
                log.evict_oldest(count)

    def get_baskets(self, start: int, stop: int) -> Baskets:
        """Return the transactions `start:stop` in a form from which `append` restores them."""
        baskets = self.window.get_baskets(start, stop)
        if self._clicks is not None:
            is_enriched = self.taxonomy is not None or self._has_context
            context = baskets if is_enriched else None
            baskets = replace(self._clicks.get_baskets(start, stop), context=context)
        elif self.taxonomy is not None:  # Context items get no further ancestors.
            baskets = replace(Baskets.create_blank(stop - start), context=baskets)
        if self._segments is None:
            return baskets
        return replace(baskets, segments=self._segments.get_baskets(start, stop))

    def get_predictor(self) -> Predictor:
        """Return the window's predictor. The first call builds it, and it then slides along."""
        if self._predictor is None:
            predictor = create_predictor(self.context)
            predictor.append((self._clicks or self.window).get_baskets(0, self.window.size))
            self._extensions.append(predictor)
            self._predictor = predictor
        return self._predictor

    def mine_fields(self, transaction_count: int, *, is_checkpoint: bool) -> dict[str, Any]:
        """Mine the window, and return the `Snapshot` fields that depend on its contents."""
        if self.bins.is_learning:
            self._learn_bins()
        selector = self._selector
        min_count = selector.start_search(transaction_count)
        select_fields = partial(selector.select_fields, extensions=self._extensions)
        fields = self.backend.run_checkpoint(
            min_count, select_fields, is_auto=selector.thresholds.is_auto
        )
        fields["limited"] = fields["min_count"] > selector.requested_count
        for extension in self._extensions:
            fields |= extension.compute_fields(is_checkpoint=is_checkpoint)
        return fields

    def suggest_thresholds(self) -> str:
        """Return a sentence that says which thresholds would give rules in this window."""
        return create_threshold_hint(self.context, self.backend.iter_baskets())

    def save_state(self) -> StateEntries:
        """Return the entries of the extensions."""
        return {k: v for extension in self._extensions for k, v in extension.save_state().items()}

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries of `save_state`."""
        for extension in self._extensions:
            extension.restore_state(stored)

    def _count_baskets(self, baskets: Baskets) -> Baskets:
        baskets = self.enrich_baskets(baskets)
        self._has_context |= baskets.context is not None
        self.backend.append(baskets)
        if self._clicks is not None:
            self._clicks.append(baskets)
        if self._segments is not None:
            self._segments.append(baskets.segments or Baskets.create_blank(len(baskets)))
        for extension in self._extensions:
            extension.append(baskets)
        return baskets

    def _learn_bins(self) -> None:
        """Learn the missing bin edges, and replace the raw values in the window by their bins."""
        window = self.backend.window
        sample = self._unbinned if window is None else [self.get_baskets(0, window.size)]
        if self.bins.learn_edges(sample) or window is None:
            self.evict_oldest(0 if window is None else window.size)
            while sample:
                self._count_baskets(sample.pop(0))
