"""Looks up rules in archived snapshots, to build their histories."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamminer.core.arrays import Int64Array, RaggedArray
from streamminer.core.patterns import Measures, SupersetIndex
from streamminer.snapshot import Rules, Snapshot

Sides = tuple[tuple[str, ...], tuple[str, ...]]
"""A rule's antecedent and consequent."""

_MEASURES = ("support", "confidence", "lift")
"""The published names of the measures in a `HistoryPoint`, in field order."""


class HistoryPoint(NamedTuple):
    """A rule in one snapshot. The measures are None if the snapshot does not determine them."""

    published: bool = False
    support: float | None = None
    confidence: float | None = None
    lift: float | None = None


class RuleLocator:
    """Finds the rules `targets` in any snapshot, in one pass over its arrays."""

    def __init__(self, targets: Sequence[Sides]) -> None:
        self._targets = targets
        self._first_item_hashes = np.array([hash(left[0]) for left, _ in targets], np.int64)
        fingerprints = [sum(map(hash, left)) + 3 * sum(map(hash, right)) for left, right in targets]
        self._fingerprints = np.array([value % 2**64 for value in fingerprints], np.uint64).view(
            np.int64
        )

    def find_points(self, snapshot: Snapshot, listing: str) -> list[HistoryPoint]:
        """Return a point for each target from the snapshot's `listing`: `rules` or `next_steps`."""
        rules = getattr(snapshot, listing)
        frame = rules.take(self._find_candidates(rules)).to_polars()
        rows = frame.select("antecedent", "consequent", *_MEASURES).iter_rows()
        points = {
            (tuple(left), tuple(right)): HistoryPoint(True, *measures)
            for left, right, *measures in rows
        }
        if listing == "rules" and snapshot.closed:
            points |= _measure_from_closed_sets(
                snapshot, [sides for sides in self._targets if sides not in points]
            )
        return [points.get(sides) or HistoryPoint() for sides in self._targets]

    def _find_candidates(self, rules: Rules) -> Int64Array:
        """Return the indices of the rules with a target's fingerprint, hash collisions included."""
        hashes = np.fromiter(map(hash, rules.names.strings), np.int64, len(rules.names))
        offsets, items = rules.table.antecedents
        candidates = np.flatnonzero(
            np.isin(hashes, self._first_item_hashes).take(items.take(offsets[:-1]))
        )
        left, right = (_sum_hashes(side.take(candidates), hashes) for side in rules.table[:2])
        return candidates[np.isin(left + 3 * right, self._fingerprints)]


def build_axis(snapshots: Sequence[Snapshot]) -> dict[str, list[Any]]:
    """Return the x-axis fields of `snapshots`, as one list per field."""
    headers = [snapshot.get_header() for snapshot in snapshots]
    return {name: [header[name] for header in headers] for name in ("sequence", "end", "limited")}


def build_series(points: Sequence[HistoryPoint]) -> dict[str, list[Any]]:
    """Transpose one rule's `points` into one list per field."""
    names = ("published", *_MEASURES)
    return {name: [point[index] for point in points] for index, name in enumerate(names)}


def _measure_from_closed_sets(
    snapshot: Snapshot, unpublished: list[Sides]
) -> dict[Sides, HistoryPoint]:
    """Compute the exact measures of those `unpublished` rules whose itemset is frequent."""
    itemsets, item_ids = snapshot.itemsets, snapshot.itemsets.names.index_by_name
    rules = [
        (left, right)
        for left, right in unpublished
        if all(item in item_ids for item in left + right)
    ]
    if not rules:
        return {}
    sets = [items for left, right in rules for items in (left + right, left, right)]
    rows = RaggedArray.from_lists([sorted({item_ids[item] for item in items}) for items in sets])
    # The index that `snapshot.count` caches would stay in the archive, outside its memory limit.
    both, left, right = (
        SupersetIndex(itemsets.table, len(item_ids)).get_counts(rows).reshape(-1, 3).T
    )
    measures = Measures(both, left, right, snapshot.transactions)
    values = zip(*(measures.compute_measure(name).tolist() for name in _MEASURES), strict=True)
    return {
        rule: HistoryPoint(False, support, confidence, lift)
        for rule, (support, confidence, lift) in zip(rules, values, strict=True)
        if support > 0
    }


def _sum_hashes(rows: RaggedArray, hashes: Int64Array) -> Int64Array:
    sums: Int64Array = np.add.reduceat(hashes[rows.values], rows.offsets[:-1])
    return sums
