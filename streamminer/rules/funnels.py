"""Exact funnel counts of a sliding window, overall and by segment."""

from collections.abc import Callable, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    RaggedArray,
    StringArray,
    compute_offsets,
    ensure_capacity,
    get_row_range,
    kernel,
    to_uint64,
)
from streamminer.core.baskets import Baskets
from streamminer.options import parse_funnel
from streamminer.rules.extension import WindowContext, WindowExtension
from streamminer.snapshot import Funnel, Funnels, FunnelSegment
from streamminer.text import compile_wildcards

MAX_SEGMENTS = 50
"""A funnel lists this number of values per field: those with the most transactions at step 0."""

_UNKNOWN, _NO_MATCH = -1, 0
_GetNames = Callable[[Int64Array], StringArray]


class FunnelExtension(WindowExtension):
    """Publishes `funnels`, from the rows in the context's click log and segment log."""

    def __init__(self, context: WindowContext) -> None:
        assert context.clicks is not None
        self._logs = [log for log in (context.clicks, context.segments) if log is not None]
        self._counter = FunnelCounter(
            list(map(parse_funnel, context.options.funnel)),
            self._logs[0].vocabulary.get_names,
            self._logs[-1].vocabulary.get_names,
            context.segment_fields,
        )
        self._sweep_count = 0

    def append(self, baskets: Baskets) -> None:
        """See `WindowExtension.append`."""
        if (sweep_count := sum(log.sweep_count for log in self._logs)) != self._sweep_count:
            self._sweep_count = sweep_count
            self._counter.invalidate_ids()
        self._counter.add_rows(
            *(log.get_rows(log.size - len(baskets), log.size) for log in self._logs)
        )

    def evict_oldest(self, count: int) -> None:
        """See `WindowExtension.evict_oldest`."""
        self._counter.remove_rows(*(log.get_rows(0, count) for log in self._logs))

    def compute_fields(self, *, is_checkpoint: bool) -> dict[str, Any]:
        """See `WindowExtension.compute_fields`."""
        return {"funnels": Funnels(self._counter.get_funnels())}


class FunnelCounter:
    """Counts funnels in the transactions that enter and leave a window.

    Each item is matched against the patterns once. An update then takes time proportional to the
    number of its clicks, and memory is proportional to the number of ids in use.

    Parameters
    ----------
    funnels
        The item patterns of each funnel. One click satisfies at most one step of a funnel.
    get_names, get_segment_names
        Return the names of item ids and of segment ids. A segment's name is `field=value`.
    fields
        The segment fields, in the order of the result.
    """

    def __init__(
        self,
        funnels: Sequence[Sequence[str]],
        get_names: _GetNames,
        get_segment_names: _GetNames,
        fields: Sequence[str] = (),
    ) -> None:
        self._funnels = [tuple(steps) for steps in funnels]
        self._get_names, self._fields = get_names, list(dict.fromkeys(fields))
        self._get_segment_names = get_segment_names
        patterns = [step for steps in self._funnels for step in steps]
        self._matches_any = compile_wildcards(patterns)
        self._matchers = [compile_wildcards([pattern]) for pattern in patterns]
        # The steps of all funnels are numbered consecutively.
        self._step_offsets = compute_offsets(np.array(list(map(len, self._funnels)), np.int64))
        # Items that match the same steps form a class, which has a row in `_class_matches`.
        self._classes = {(False,) * len(patterns): _NO_MATCH}
        self._class_matches: BoolArray = np.zeros((1, len(patterns)), np.bool_)
        self._class_by_id: Int32Array = np.zeros(0, np.int32)
        self._field_by_id: Int32Array = np.zeros(0, np.int32)
        self._counts: Int64Array = np.zeros(len(patterns), np.int64)
        self._segment_counts: Int64Array = np.zeros(
            (len(patterns), 0), np.int64
        )  # A column per id.

    def add_rows(self, clicks: RaggedArray, segments: RaggedArray | None = None) -> None:
        """Count transactions that enter the window.

        `clicks` has their item ids in order, including repeats. `segments` has their distinct
        segment ids, one row per transaction.
        """
        self._update_counts(clicks, segments, 1)

    def remove_rows(self, clicks: RaggedArray, segments: RaggedArray | None = None) -> None:
        """Subtract transactions that were added, before their ids are released."""
        self._update_counts(clicks, segments, -1)

    def invalidate_ids(self) -> None:
        """Discard what was derived from names. Call this whenever the vocabulary releases ids."""
        self._class_by_id[:] = self._field_by_id[:] = _UNKNOWN

    def get_funnels(self, max_segments: int | None = MAX_SEGMENTS) -> list[Funnel]:
        """Return each funnel, with at most `max_segments` values per field, or all for None."""
        counts = self._counts.tolist()
        bounds = pairwise(self._step_offsets.tolist())
        return [
            Funnel(steps, tuple(counts[start:stop]), self._list_segments(start, stop, max_segments))
            for steps, (start, stop) in zip(self._funnels, bounds, strict=True)
        ]

    def _update_counts(self, clicks: RaggedArray, segments: RaggedArray | None, sign: int) -> None:
        if segments is None:
            segments = RaggedArray(np.zeros(len(clicks.offsets), np.int64), np.zeros(0, np.int32))
        elif segments.size != clicks.size:
            raise ValueError(f"segments must have {clicks.size} rows, got {segments.size}")
        else:
            self._reserve_segments(int(_get_values(segments).max(initial=-1)) + 1)
        unknown, id_limit = _claim_unknown_ids(*clicks, self._class_by_id)
        if id_limit > len(self._class_by_id):
            self._class_by_id = ensure_capacity(self._class_by_id, id_limit, _UNKNOWN)
            unknown = np.append(unknown, _claim_unknown_ids(*clicks, self._class_by_id)[0])
        if len(unknown):
            self._classify_items(unknown)
        _count_funnels(
            clicks,
            segments,
            self._class_by_id,
            self._class_matches,
            self._step_offsets,
            sign,
            self._counts,
            self._segment_counts,
        )

    def _reserve_segments(self, id_limit: int) -> None:
        self._field_by_id = ensure_capacity(self._field_by_id, id_limit, _UNKNOWN)
        if added := len(self._field_by_id) - self._segment_counts.shape[1]:
            self._segment_counts = np.pad(self._segment_counts, ((0, 0), (0, added)))

    def _classify_items(self, ids: Int64Array) -> None:
        names = self._get_names(ids).to_list()
        is_match = list(map(self._matches_any, names))
        matching = list(compress(names, is_match))
        keys = zip(*(map(matches, matching) for matches in self._matchers), strict=True)
        classes = [self._classes.setdefault(key, len(self._classes)) for key in keys]
        self._class_by_id[ids[is_match]] = classes
        if len(self._classes) > len(self._class_matches):
            self._class_matches = np.array(list(self._classes), np.bool_)

    def _classify_segments(self, ids: Int64Array) -> None:
        """Find each segment's field. One of no known field gets the index `len(fields)`."""
        names = self._get_segment_names(ids).to_polars()
        self._field_by_id[ids] = len(self._fields)
        for index, field in sorted(enumerate(self._fields), key=lambda entry: len(entry[1])):
            self._field_by_id[ids[names.str.starts_with(f"{field}=").to_numpy()]] = index

    def _list_segments(self, start: int, stop: int, limit: int | None) -> tuple[FunnelSegment, ...]:
        if not self._fields:
            return ()
        entrants = self._segment_counts[start]
        present = (entrants > 0).nonzero()[0]
        if len(unknown := present[self._field_by_id[present] == _UNKNOWN]):
            self._classify_segments(unknown)
        segments = []
        for index, field in enumerate(self._fields):
            ids = present[self._field_by_id[present] == index]
            if limit is not None and len(ids) > limit:
                ids = self._select_largest(ids, entrants[ids], limit)
            names = self._get_segment_names(ids).to_list()
            columns = self._segment_counts[start:stop, ids].T.tolist()
            segments += _sort_segments(
                [
                    FunnelSegment(field, name[len(field) + 1 :], tuple(counts))
                    for name, counts in zip(names, columns, strict=True)
                ]
            )
        return tuple(segments)

    def _select_largest(self, ids: Int64Array, counts: Int64Array, limit: int) -> Int64Array:
        """Return the `limit` ids with the largest counts. Names resolve ties."""
        threshold = np.partition(counts, -limit - 1)[-limit - 1]
        above, tied = ids[counts > threshold], ids[counts == threshold]
        frame = self._get_segment_names(tied).to_polars().to_frame("name").with_row_index()
        first = frame.bottom_k(limit - len(above), by="name")["index"].to_numpy()
        return np.concatenate([above, tied[first]])


def _sort_segments(segments: list[FunnelSegment]) -> list[FunnelSegment]:
    return sorted(segments, key=lambda segment: (-segment.counts[0], segment.value))


def _get_values(rows: RaggedArray) -> Int32Array:
    return rows.values[rows.offsets[0] : rows.offsets[-1]]


@kernel
def _claim_unknown_ids(
    offsets: Int64Array, ids: Int32Array, class_by_id: Int32Array
) -> tuple[Int64Array, int]:
    """Set the rows' `_UNKNOWN` classes to `_NO_MATCH`. Return those ids, and the largest id + 1."""
    unknown, count, id_limit = np.empty(offsets[-1] - offsets[0], np.int64), 0, 0
    for item in ids[offsets[0] : offsets[-1]]:
        id_limit = max(id_limit, item + 1)
        if item < len(class_by_id) and class_by_id[to_uint64(item)] == _UNKNOWN:
            class_by_id[item], unknown[count], count = _NO_MATCH, item, count + 1
    return unknown[:count], id_limit


@kernel
def _count_funnels(
    clicks: RaggedArray,
    segments: RaggedArray,
    class_by_id: Int32Array,
    class_matches: BoolArray,
    step_offsets: Int64Array,
    sign: int,
    counts: Int64Array,
    segment_counts: Int64Array,
) -> None:
    """Add `sign` to each step that a transaction reaches, overall and in each of its segments.

    Matching each step with its earliest possible click reaches as many steps as any matching does.
    """
    offsets, ids = clicks
    for funnel in range(len(step_offsets) - 1):
        first, stop = step_offsets[funnel], step_offsets[funnel + 1]
        for row in range(len(offsets) - 1):
            step = first
            for position in get_row_range(offsets, row):
                if class_matches[to_uint64(class_by_id[to_uint64(ids[position])]), to_uint64(step)]:
                    counts[step] += sign
                    for index in get_row_range(segments.offsets, row):
                        segment_counts[step, segments.values[index]] += sign
                    step += 1
                    if step == stop:
                        break
