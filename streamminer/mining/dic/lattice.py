"""The lattice of DIC counters, and the logic that starts and retires them."""

import numpy as np

from streamminer.core.arrays import Int64Array, has_unmapped_id
from streamminer.core.patterns import Quota, check_quotas
from streamminer.errors import PatternLimitError
from streamminer.mining.dic import activation, classification, extension
from streamminer.mining.dic.items import ItemRegistry
from streamminer.mining.dic.sweep import sweep_tables
from streamminer.mining.dic.tables import ROOT, LatticeTables, ensure_rows
from streamminer.mining.store import (
    CandidateCounts,
    CandidateSets,
    TransactionStore,
    compute_admission_count,
)

COUNTERS_PER_ROUND = 2**18
"""The approximate number of counters started between two checks of the limits."""

_NO_THRESHOLD = 2**62


class CounterLimitError(PatternLimitError):
    """The counter limit is exceeded, possibly only because of counters that a sweep retires."""


class Lattice:
    """The DIC counters over a `TransactionStore`.

    A counter is a *box* if its itemset is a frequent generator, and a *circle* otherwise. A set of
    three or more items has a counter exactly when all its subsets have been boxes since the last
    sweep. A pair gets a counter when the store finds it frequent, and an item when it reaches the
    admission count.
    """

    def __init__(self, store: TransactionStore) -> None:
        self.store, self.tables, self.items = store, LatticeTables(), ItemRegistry(store)
        self.seed = self.started = self.retired = self.box_count = 0
        self.idle_count = 0
        """The number of nodes that are no longer frequent, or extended but no longer boxes."""
        self.idle_item_count = 0
        """The number of registered items below the admission count, minus the number above it."""
        self._pair_keys: Int64Array = np.zeros(0, np.int64)
        """The sorted keys of the pairs that have counters."""
        # Every pair with at least this count has a counter: now, and at the previous checkpoint.
        self._pair_threshold = self._previous_pair_threshold = _NO_THRESHOLD

    def slide_counters(self, min_count: int) -> None:
        """Update every counter with the store's changes since the previous checkpoint."""
        if not self.store.count_slide(min_count, *self._get_candidates(0)):
            self.recount_window()
        self.tables.counters.counts[ROOT] = self.store.size
        self._previous_pair_threshold, self._pair_threshold = self._pair_threshold, _NO_THRESHOLD

    def recount_window(self) -> None:
        """Reset every counter, and count the whole window."""
        self.tables.counters.counts[ROOT + 1 :] = self.tables.counters.fingerprints[:] = 0
        if self.tables.family_count:
            self.store.count_window(*self._get_candidates(0))

    def grow_counters(
        self, min_count: int, max_boxes: int, max_counters: int, max_nodes: int
    ) -> None:
        """Start counters until every generator with at least `min_count` is a box.

        Raises `PatternLimitError` beyond `max_boxes`, `max_counters` or `max_nodes`. The lattice
        remains consistent in that case.
        """
        tables = self.tables
        self._start_items(min_count)
        unextended = self.classify_counters(min_count)
        self._check_node_count(min_count, max_nodes)
        first_counter, first_node, first_family = tables.get_ends()
        self._start_pairs(min_count, max_counters)
        while True:
            if len(unextended) and self.box_count <= max_boxes:
                unextended = self._extend_boxes(unextended)
            self._count_new_families(first_family)
            # The counters of single items depend on earlier windows, so the limit excludes them.
            if tables.size - len(self.items) > max_counters:
                raise CounterLimitError
            if first_family < tables.family_count:
                new_boxes = self.classify_counters(min_count, first_counter, first_node)
                unextended = (
                    np.concatenate([unextended, new_boxes]) if len(unextended) else new_boxes
                )
                self._check_node_count(min_count, max_nodes)
            if self.box_count > max_boxes:
                raise self._create_overflow_error(max_boxes, unextended)
            if not len(unextended):
                return
            first_counter, first_node, first_family = tables.get_ends()

    def classify_counters(
        self, min_count: int, first_counter: int = ROOT, first_node: int = ROOT
    ) -> Int64Array:
        """Classify from `first_counter` and `first_node` on, and return the unextended boxes."""
        tables, items = self.tables, self.items
        while True:
            node_count, link_count, box_count, idle_count, new_boxes = (
                classification.classify_counters(
                    min_count,
                    first_counter,
                    first_node,
                    tables.node_count,
                    tables.family_count,
                    tables.counters,
                    tables.families,
                    tables.nodes,
                    tables.links,
                    tables.supersets,
                    items.nodes,
                    items.ranks,
                )
            )
            if box_count >= 0:
                break
            tables.nodes = ensure_rows(tables.nodes, node_count)
            tables.links = ensure_rows(tables.links, link_count)
        if first_node == ROOT:  # All nodes were classified, so the totals start again.
            self.box_count = self.idle_count = 0
        tables.node_count, self.box_count, self.idle_count = (
            node_count,
            self.box_count + box_count,
            self.idle_count + idle_count,
        )
        new_boxes.sort()
        return new_boxes

    def sweep_counters(self, min_count: int) -> None:
        """Retire the counters that mining from scratch at `min_count` would not start."""
        tables, previous_size = self.tables, self.tables.size
        self.classify_counters(min_count)
        sweep_tables(tables, self.items, min_count)
        self.retired, self.idle_item_count = self.retired + previous_size - tables.size, 0
        pairs = tables.nodes.offsets[np.flatnonzero(tables.sets.get_lengths() == 2)]
        parents = tables.links.subsets[pairs].astype(np.int64)
        self._pair_keys = np.sort(parents << 32 | tables.links.items[pairs])
        self._pair_threshold = max(self._pair_threshold, min_count)
        self._previous_pair_threshold = _NO_THRESHOLD

    def _check_node_count(self, min_count: int, max_nodes: int) -> None:
        """Raise `PatternLimitError` if mining from scratch would need more than `max_nodes`."""
        tables = self.tables
        if tables.node_count > max_nodes:
            is_needed = extension.mark_needed_nodes(
                tables.node_count, min_count, tables.nodes, tables.links
            )
            quota = Quota(max_nodes)
            quota.add_patterns(tables.nodes.counts[: tables.node_count][is_needed].astype(np.int64))
            check_quotas([quota], is_complete=False)

    def _create_overflow_error(self, max_boxes: int, unextended: Int64Array) -> PatternLimitError:
        """Return an error with a lower bound on the threshold, from the boxes found so far."""
        nodes, used = self.tables.nodes, slice(ROOT + 1, self.tables.node_count)
        quota = Quota(max_boxes)
        quota.add_patterns(nodes.counts[used][nodes.is_box[used]].astype(np.int64))
        lower_bound = quota.find_lower_bound()
        # A box that is still missing has a lower count than some unextended box.
        is_tight = bool((nodes.counts[unextended & 0xFFFFFFFF] <= lower_bound).all())
        return PatternLimitError(lower_bound, is_tight)

    def _get_candidates(self, first_family: int) -> tuple[CandidateSets, CandidateCounts]:
        tables = self.tables
        extensions, counts, fingerprints, _ = tables.counters
        families = tables.get_families_from(first_family)
        candidates = CandidateSets(self.items.ids, tables.sets, *families, extensions, self.seed)
        return candidates, CandidateCounts(counts, fingerprints)

    def _count_new_families(self, first_family: int) -> None:
        """Count the whole window for the families from `first_family` on: DIC's wrap-around."""
        tables = self.tables
        if first_family < tables.family_count:
            self.started += tables.size + 1 - int(tables.families.offsets[first_family])
            self.store.count_window(*self._get_candidates(first_family))

    def _start_counters(self, keys: Int64Array) -> None:
        tables, first = self.tables, self.tables.family_count
        tables.families = ensure_rows(tables.families, first + len(keys))
        tables.counters = ensure_rows(tables.counters, tables.size + 1 + len(keys))
        tables.family_count = activation.start_counters(
            keys, tables.families, first, tables.counters.extensions
        )

    def _start_items(self, min_count: int) -> None:
        if has_unmapped_id(self.store.find_frequent_items(min_count), self.items.index_by_id):
            admitted_ids = self.store.find_frequent_items(compute_admission_count(min_count))
            first_family = self.tables.family_count
            self._start_counters(self.items.add_items(admitted_ids))
            self._count_new_families(first_family)
            self.idle_item_count = max(len(self.items) - 2 * len(admitted_ids), 0)

    def _start_pairs(self, min_count: int, max_pairs: int) -> None:
        if min_count >= self._pair_threshold:
            return
        only_new, items = min_count >= self._previous_pair_threshold, self.items
        pairs = self.store.find_frequent_pairs(min_count, max_pairs, only_new=only_new)
        keys = activation.find_new_pairs(
            pairs, items.index_by_id, items.nodes, self.tables.nodes.counts, self._pair_keys
        )
        if len(keys):
            if len(keys) > max_pairs and len(np.unique(keys)) > max_pairs:
                raise PatternLimitError
            keys.sort()
            self._start_counters(keys)
            self._pair_keys = np.concatenate([self._pair_keys, keys])
            self._pair_keys.sort(kind="stable")  # A stable sort merges the two sorted runs.
        self._pair_threshold = min_count

    def _extend_boxes(self, boxes: Int64Array) -> Int64Array:
        """Start the supersets of a non-empty prefix of `boxes`, and return the remaining boxes."""
        tables, item_count = self.tables, len(self.items)
        while True:
            extended_count, tables.supersets_end, tables.family_count = extension.extend_boxes(
                boxes,
                item_count,
                COUNTERS_PER_ROUND,
                tables.nodes,
                tables.links,
                tables.supersets,
                tables.supersets_end,
                tables.families,
                tables.family_count,
                tables.counters,
            )
            if extended_count:
                return boxes[extended_count:]
            length = len(tables.sets.get_row(boxes[0] & 0xFFFFFFFF))
            tables.families = ensure_rows(tables.families, tables.family_count + len(boxes))
            tables.counters = ensure_rows(
                tables.counters,
                tables.size + 1 + item_count + min(4 * len(boxes), COUNTERS_PER_ROUND),
            )
            tables.supersets = ensure_rows(
                tables.supersets, tables.supersets_end + length * (2 * item_count + 4)
            )
