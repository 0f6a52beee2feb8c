"""Sorts and serializes a snapshot's rules. `static/search.js` sorts a report's rules alike."""

import json
from typing import Any

import numpy as np

from streamminer.core.arrays import Int64Array
from streamminer.errors import InputError
from streamminer.snapshot import BASE_MEASURES, Rules


def list_columns(rules: Rules) -> list[str]:
    """Return the names of the numeric columns of `rules`."""
    return ["count", *BASE_MEASURES, *rules.extra_measures]


def to_records(rules: Rules) -> list[dict[str, Any]]:
    """Convert `rules` to their form in a snapshot's JSON, where an infinite measure is null."""
    return json.loads(rules.to_polars().write_json()) if len(rules) else []


def sort_rules(
    rules: Rules, indices: Int64Array, key: str, limit: int, order: str | None = None
) -> Int64Array:
    """Return the first `limit` of `indices`, stably sorted by a column, `length` or `rank`.

    `rank` is the given order. Without `order` (`asc` or `desc`), a column sorts descending.
    """
    keys = ["rank", "length", *list_columns(rules)]
    if key not in keys:
        raise InputError(f"sort must be one of {', '.join(keys)}, got {key!r}")
    is_descending = order == "desc" if order else key not in ("rank", "length")
    if key == "rank":
        return (indices[::-1] if is_descending else indices)[:limit]
    table = rules.table
    if key == "length":
        values = 1.0 * (table.antecedents.get_lengths() + table.consequents.get_lengths())
    else:
        values = table.counts.astype(np.float64) if key == "count" else rules.get_measure(key)
    values = values[indices]
    values[~np.isfinite(values)] = np.inf  # Every non-finite value is null in the JSON.
    values = -values if is_descending else values
    if limit < len(values):
        is_top = values <= np.partition(values, limit)[limit]
        indices, values = indices[is_top], values[is_top]
    return indices[np.argsort(values, kind="stable")[:limit]]
