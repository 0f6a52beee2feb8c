"""The rules that are tested for changes, with their counts in each block of the history."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamminer.alerts.changes.bitmap_cache import BitmapCache
from streamminer.alerts.changes.bitmaps import (
    SIDE_SEPARATOR,
    accumulate_counts,
    encode_rule_keys,
    join_sides,
)
from streamminer.alerts.changes.evidence import RuleCountArrays, RuleItems
from streamminer.alerts.changes.history import MAX_BLOCKS, BlockHistory
from streamminer.core import Vocabulary
from streamminer.core.arrays import (
    BoolArray,
    FloatArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    StringArray,
    ensure_capacity,
)
from streamminer.core.state import (
    StateEntries,
    iter_segments,
    pack_frame,
    pack_json,
    select_prefix,
    unpack_json,
)
from streamminer.snapshot import Rules

SWEEP_INTERVAL_BLOCKS = 20
"""The interval at which rules that no snapshot published during it are evicted."""


class CumulativeCounts(NamedTuple):
    """Prefix sums of `RuleCounts`, with a row per block boundary and a column per rule."""

    joint: Int32Array
    antecedent: Int32Array
    transactions: Int64Array


class TrackedRules:
    """Assigns consecutive ids to rules as they are first published. A sweep renumbers them.

    The counts are derived from `history`, and are never stored.
    """

    def __init__(self, history: BlockHistory) -> None:
        self.history = history
        self._reset_tables(last_sweep_block=0)

    def _reset_tables(self, last_sweep_block: int) -> None:
        self._last_sweep_block = last_sweep_block
        self.size = 0
        self.baseline_starts: Int64Array = np.zeros(0, np.int64)
        """The first block of each rule's baseline: the block after its last change."""
        # The joint and the antecedent prefix sums. Row 0 of each is the start of `_base_block`.
        self._counts: Int32Array = np.zeros(
            (2, MAX_BLOCKS + SWEEP_INTERVAL_BLOCKS + 2, 0), np.int32
        )
        self._base_block = self.history.first_block
        self._is_published: BoolArray = np.zeros(0, np.bool_)
        self._rows = RaggedArray.from_lists([])
        self._rule_ids = Vocabulary()

    @property
    def rows(self) -> RaggedArray:
        """The rules as rows of item ids, in the layout of `join_sides`."""
        offsets = self._rows.offsets[: self.size + 1]
        return RaggedArray(offsets, self._rows.values[: offsets[-1]])

    def get_cumulative_counts(self) -> CumulativeCounts:
        """Return the prefix sums over the retained blocks."""
        history, base = self.history, self._base_block
        counts = self._counts[:, history.first_block - base : history.stop_block - base + 1]
        return CumulativeCounts(counts[0], counts[1], history.block_offsets)

    def get_counts(
        self, rules: Int64Array, start: Int64Array | int, stop: Int64Array | int
    ) -> RuleCountArrays:
        """Return the counts of `rules` in the blocks from `start` up to `stop`."""
        first, offsets = self.history.first_block, self.history.block_offsets
        low, high = start - self._base_block, stop - self._base_block
        counts = (self._counts[:, high, rules] - self._counts[:, low, rules]).astype(np.int64)
        sizes = np.zeros_like(rules) + offsets[stop - first] - offsets[start - first]
        return RuleCountArrays(counts[0], counts[1], sizes)

    def get_sides(self, rules: Int64Array) -> list[RuleItems]:
        """Return the item names of `rules`."""
        baskets = self.history.to_baskets(self._split_sides(rules))
        names = baskets.items.to_list()
        sides = [tuple(names[start:stop]) for start, stop in pairwise(baskets.offsets.tolist())]
        return list(zip(sides[::2], sides[1::2], strict=True))

    def compute_consequent_supports(self, rules: Int64Array) -> FloatArray:
        """Return the support of the consequent of each of `rules` in the whole history."""
        history = self.history
        consequents = self._split_sides(rules).take(np.arange(1, 2 * len(rules), 2))
        counts = np.zeros((2, len(history.block_offsets), len(rules)), np.int32)
        _count_rules(join_sides(consequents, consequents), history.bitmap_cache, counts)
        return np.asarray(counts[0, -1] / history.block_offsets[-1])

    def count_last_block(self) -> None:
        """Count every rule in the last block, which is new or has grown."""
        counts = self._counts[:, self.history.stop_block - 1 - self._base_block :]
        _count_rules(self.rows, BitmapCache(self.history.vertical_blocks[-1:]), counts)

    def track_rules(self, rules: Rules) -> None:
        """Mark `rules` as published, and start tracking those that are new."""
        if len(rules):
            item_ids = self.history.vocabulary.intern_names(rules.names.string_array)
            sides = rules.table.antecedents, rules.table.consequents
            rule_ids = self.add_rules(*(side.map_values(item_ids) for side in sides))
            self._is_published[rule_ids] = True

    def add_rules(self, antecedents: RaggedArray, consequents: RaggedArray) -> Int32Array:
        """Return the ids of the given rules, and count the new ones in the whole history.

        The rules must be distinct, and the items of each side must be sorted by name.
        """
        old_size, history = self.size, self.history
        rule_ids = self._append_rules(join_sides(antecedents, consequents))
        if self.size > old_size:
            _count_rules(
                RaggedArray(self.rows.offsets[old_size:], self._rows.values),
                history.bitmap_cache,
                self._counts[:, history.first_block - self._base_block :, old_size:],
            )
        return rule_ids

    def sweep_rules(self, pinned_rules: list[int]) -> Int64Array | None:
        """Evict the rules that are neither published nor in `pinned_rules`, if a sweep is due.

        Returns the new id for each old id, or None if no sweep was due.
        """
        if self.history.stop_block < self._last_sweep_block + SWEEP_INTERVAL_BLOCKS:
            return None
        self._is_published[pinned_rules] = True
        kept = np.flatnonzero(self._is_published[: self.size])
        new_ids = np.cumsum(self._is_published, dtype=np.int64) - 1
        counts = np.stack([table.take(kept, 1) for table in self.get_cumulative_counts()[:2]])
        rows, baseline_starts = self.rows.take(kept), self.baseline_starts[kept]
        self._reset_tables(self.history.stop_block)
        self._append_rules(rows)
        self.baseline_starts[: self.size] = baseline_starts
        self._counts[:, : counts.shape[1], : self.size] = counts - counts[:, :1]
        return new_ids

    def save_state(self) -> StateEntries:
        """Return the state. Between two sweeps, only the entries of new rules change."""
        changed = np.flatnonzero(self.baseline_starts[: self.size] > self.history.first_block)
        entries: StateEntries = {
            "swept": pack_json(self._last_sweep_block),
            "published": np.packbits(self._is_published[: self.size]).tobytes(),
            "since": np.stack([changed, self.baseline_starts[changed]]).astype("<i8").tobytes(),
        }
        for start, stop in iter_segments(0, self.size):
            key = f"rules/{self._last_sweep_block}/{start:010}-{stop}"
            entries[key] = partial(self._pack_rules, start, stop)
        return entries

    def restore_state(self, entries: Mapping[str, bytes]) -> None:
        """Restore the `entries` of `save_state`. The history must be restored first."""
        self._reset_tables(unpack_json(entries["swept"]))
        for sides in map(self.history.unpack_rows, select_prefix("rules", entries).values()):
            self.add_rules(*(sides.take(np.arange(side, sides.size, 2)) for side in range(2)))
        published = np.frombuffer(entries["published"], np.uint8)
        self._is_published[: self.size] = np.unpackbits(published, count=self.size)
        changed, baseline_starts = np.frombuffer(entries["since"], "<i8").reshape(2, -1)
        self.baseline_starts[changed] = baseline_starts

    def _pack_rules(self, start: int, stop: int) -> bytes:
        sides = self._split_sides(np.arange(start, stop))
        return pack_frame(self.history.to_baskets(sides).to_frame())

    def _split_sides(self, rules: Int64Array) -> RaggedArray:
        """Return two rows for each of `rules`: its antecedent and its consequent."""
        offsets, items = self.rows.take(rules)
        separators = np.flatnonzero(items == SIDE_SEPARATOR)
        offsets = np.sort(np.append(offsets, separators))
        return RaggedArray(
            offsets - separators.searchsorted(offsets), items[items != SIDE_SEPARATOR]
        )

    def _append_rules(self, rows: RaggedArray) -> Int32Array:
        rule_ids = self._rule_ids.intern_names(StringArray(*encode_rule_keys(*rows)))
        old_size, self.size = self.size, self._rule_ids.size
        if self.size > old_size:
            new_rows = rows.take(np.flatnonzero(rule_ids >= old_size))
            end = int(self._rows.offsets[old_size])
            offsets = ensure_capacity(self._rows.offsets, self.size + 1)
            items = ensure_capacity(self._rows.values, end + len(new_rows.values))
            offsets[old_size : self.size + 1] = new_rows.offsets + end
            items[end : end + len(new_rows.values)] = new_rows.values
            self._rows = RaggedArray(offsets, items)
            self.history.pinned_ids = items[: offsets[self.size]]
        if self.size > len(self.baseline_starts):
            self.baseline_starts = ensure_capacity(self.baseline_starts, self.size)
            self._is_published = ensure_capacity(self._is_published, self.size)
            counts = np.zeros((*self._counts.shape[:2], len(self.baseline_starts)), np.int32)
            counts[..., :old_size], self._counts = self._counts[..., :old_size], counts
        return rule_ids


def _count_rules(rules: RaggedArray, cache: BitmapCache, counts: Int32Array) -> None:
    """Extend the joint and antecedent prefix sums in `counts` over the blocks of `cache`."""
    for batch, batch_rules, bitmaps in cache.iter_bitmaps(rules):
        accumulate_counts(batch_rules, bitmaps, counts[0, :, batch], counts[1, :, batch])
