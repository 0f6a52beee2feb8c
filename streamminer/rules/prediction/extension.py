"""The predictor as a window extension."""

from collections.abc import Callable
from functools import partial, reduce
from operator import or_

from streamminer.core.arrays import StringArray, compute_offsets
from streamminer.core.baskets import Baskets
from streamminer.options import MinerOptions, parse_bin_spec
from streamminer.rules.prediction.predictor import NextItemPredictor
from streamminer.transactions import Taxonomy


class PredictionExtension(NextItemPredictor):
    """A `NextItemPredictor` that never recommends a field's value or a taxonomy's inner node.

    An unordered window does not record which of its items are derived, so their names decide. The
    result is then the same whether the predictor saw a transaction enter or was built afterwards.
    """

    def __init__(self, options: MinerOptions, taxonomy: Taxonomy | None) -> None:
        super().__init__(ordered=options.is_ordered)
        fields = [*options.with_, *(parse_bin_spec(spec).field for spec in options.bin)]
        self._field_prefixes, self._taxonomy = [f"{field}=" for field in fields], taxonomy
        self._deferred_updates: list[Callable[[], None]] | None = None

    def append(self, baskets: Baskets) -> None:
        """See `WindowExtension.append`."""
        is_enriched = self._field_prefixes or self._taxonomy
        baskets = self._drop_derived(baskets) if is_enriched and not self.ordered else baskets
        self._apply_or_defer(partial(super().append, baskets))

    def evict_oldest(self, count: int) -> None:
        """See `WindowExtension.evict_oldest`."""
        self._apply_or_defer(partial(super().evict_oldest, count))

    def synchronize_window(self) -> None:
        """Apply the deferred updates, and defer later ones. Call it on the pipeline's thread.

        Every slide invalidates the cached counts of the frequent items. A server calls this at
        intervals, so that its requests hit the cache however fast the window slides.
        """
        updates, self._deferred_updates = self._deferred_updates or [], []
        for update in updates:
            update()

    def _apply_or_defer(self, update: Callable[[], None]) -> None:
        if self._deferred_updates is None:
            update()
        else:
            self._deferred_updates.append(update)

    def _drop_derived(self, baskets: Baskets) -> Baskets:
        baskets = baskets.merge_context()
        items = baskets.get_items().to_polars()
        masks = [items.str.starts_with(prefix) for prefix in self._field_prefixes]
        if self._taxonomy is not None:
            masks.append(self._taxonomy.are_inner_nodes(items))
        keep = ~reduce(or_, masks)
        offsets = compute_offsets(keep.to_numpy())[baskets.offsets - baskets.offsets[0]]
        return Baskets(offsets, StringArray.from_strings(items.filter(keep)))
