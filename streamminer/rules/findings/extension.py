"""Findings as a window extension."""

from collections.abc import Mapping
from typing import Any

from streamminer.core.baskets import Baskets
from streamminer.core.patterns import DEFAULT_MIN_COUNT
from streamminer.core.state import StateEntries, pack_json, unpack_json
from streamminer.rules.extension import WindowContext, WindowExtension
from streamminer.rules.findings.counter import AssociationCounter
from streamminer.rules.findings.finder import AssociationFinder
from streamminer.rules.findings.names import ItemConstraints
from streamminer.rules.findings.sources import BlockSource, WindowSource
from streamminer.snapshot import Findings


class FindingExtension(WindowExtension):
    """Publishes `findings`. It stores the transactions itself, so it works with any backend."""

    def __init__(self, context: WindowContext) -> None:
        options, taxonomy = context.options, context.taxonomy
        self._source = WindowSource() if context.is_sliding else BlockSource()
        self._counter = AssociationCounter(self._source)
        self._includes_segments = bool(options.consequent)
        constraints = ItemConstraints(
            options.consequent,
            options.antecedent,
            [*options.get_field_names(), *context.segment_fields],
            None if taxonomy is None else taxonomy.get_ancestors,
        )
        min_count = options.min_count or DEFAULT_MIN_COUNT
        self._finder = AssociationFinder(options.findings or 0, min_count, constraints)

    def append(self, baskets: Baskets) -> None:
        """See `WindowExtension.append`."""
        segments = baskets.segments if self._includes_segments else None
        self._counter.add_rows(self._source.append(baskets, segments))

    def evict_oldest(self, count: int) -> None:
        """See `WindowExtension.evict_oldest`."""
        assert isinstance(self._source, WindowSource)
        self._counter.remove_rows(self._source.evict_oldest(count))

    def compute_fields(self, *, is_checkpoint: bool) -> dict[str, Any]:
        """See `WindowExtension.compute_fields`."""
        findings = self._finder.find_associations(self._counter, is_checkpoint=is_checkpoint)
        return {"findings": Findings(findings)}

    def save_state(self) -> StateEntries:
        """Return the previous findings, which keep the next ones stable."""
        return {"findings": pack_json(self._finder.save_state())}

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """See `WindowExtension.restore_state`."""
        self._finder.restore_state(unpack_json(stored.get("findings", b"[]")))
