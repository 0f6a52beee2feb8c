"""Selects the paths for the flow diagram: the most frequent ones from one item."""

from typing import Any

import numpy as np

from streamminer.snapshot import Paths

MAX_STARTS, MAX_PATHS, MAX_STEPS = 30, 18, 5


def find_start_items(paths: Paths) -> list[str]:
    """Return the top `MAX_STARTS` items, by the total count of the paths that start there."""
    items, counts = paths.table
    weights = np.bincount(items.values[items.offsets[:-1]], counts)
    item_ids = np.argsort(-weights, kind="stable")[:MAX_STARTS]
    return [paths.names.strings[item_id] for item_id in item_ids if weights[item_id]]


def build_flow(paths: Paths, start: str | None) -> dict[str, Any]:
    """Return the most frequent `paths` from `start`, each after its prefix, for `/api/paths`."""
    items, counts = paths.table
    starts = find_start_items(paths)
    start = next(iter(starts), None) if start is None else start
    lengths, item_id = items.get_lengths(), paths.names.index_by_name.get(start or "", -1)
    matches = np.flatnonzero(items.values[items.offsets[:-1]] == item_id)
    eligible = matches[lengths[matches] <= MAX_STEPS]
    top_indices = eligible[np.lexsort((lengths[eligible], -counts[eligible]))[:MAX_PATHS]]
    item_counts = paths.item_counts if len(matches) else None
    return {
        "starts": starts,
        "start": start,
        "start_count": None if item_counts is None else int(item_counts[item_id]),
        "total": len(matches),
        "paths": paths.take(top_indices).to_polars().to_dicts(),
    }
