"""Detecting timestamps that are implausibly far from the others."""

import numpy as np

from streamminer.core.arrays.jit import Int64Array
from streamminer.options import parse_duration_us

_HOUR_US, _DAY_US, _WEEK_US, _YEAR_US = map(parse_duration_us, ("1h", "1d", "7d", "365d"))
_MIN_CLUSTER_SIZE = 8
"""A cluster of fewer events than this is considered small."""


def compute_outlier_distance(span_us: int) -> int:
    """Return the distance beyond which a time is an outlier among times that span `span_us`."""
    return max(_WEEK_US, span_us)


class OutlierDetector:
    """Finds the outliers among all the times of an input, regardless of their order.

    It stores only the count, the minimum and the maximum of the times in each hour.
    """

    def __init__(self) -> None:
        self._histograms: list[Int64Array] = []

    def add_times(self, times: Int64Array) -> None:
        """Add `times`, which must not be empty."""
        ordered = times if (times[1:] >= times[:-1]).all() else np.sort(times)
        self._histograms.append(_aggregate_by_hour(ordered, ordered, np.ones(len(times), np.int64)))
        if (
            sum(histogram.shape[1] for histogram in self._histograms[1:])
            > self._histograms[0].shape[1] + 10_000
        ):
            self._histograms = [self._merge_hours()]

    def find_outlier_ranges(self) -> Int64Array:
        """Return the start and stop of each range of outliers, as one ascending array.

        Gaps that are long compared with the spread of the central times split them into clusters.
        The cluster with the median is never an outlier. Another is one if it has only placeholders,
        such as 1970, or is small: the further away it is, the larger it may be.
        """
        if not self._histograms:
            return np.zeros(0, np.int64)
        first, last, count = self._merge_hours()
        is_placeholder = (first == last) & (
            (np.abs(first) < _DAY_US) | (np.abs(first) > 200 * _YEAR_US)
        )
        weight = np.where(
            is_placeholder,
            1e-9,
            np.where(first == last, np.minimum(count, _MIN_CLUSTER_SIZE), count),
        )
        rank = np.cumsum(weight)
        low, median, high = np.searchsorted(rank, rank[-1] * np.array([0.25, 0.5, 0.66]))
        max_gap_us = compute_outlier_distance(3 * int(last[high] - first[low]))
        starts = np.flatnonzero(np.append(True, first[1:] - last[:-1] > max_gap_us))
        stops = np.append(starts[1:], len(first))
        size = np.add.reduceat(count, starts)
        gaps = np.concatenate([[2**62], first[starts[1:]] - last[stops[:-1] - 1], [2**62]])
        distance = np.minimum(gaps[:-1], gaps[1:])
        fraction = size / size.sum()
        is_small = (size < _MIN_CLUSTER_SIZE) & (2 * size <= size.max())
        is_outlier = is_small & ((size == 1) | (fraction < 0.1) | (distance > _YEAR_US))
        is_outlier |= (distance > _YEAR_US) & (fraction < 0.01) | (distance > 10 * _YEAR_US) & (
            fraction < 0.2
        )
        is_outlier |= np.logical_and.reduceat(is_placeholder, starts)
        is_outlier &= (median < starts) | (median >= stops)
        return np.ravel(np.column_stack([first[starts], last[stops - 1] + 1])[is_outlier])

    def _merge_hours(self) -> Int64Array:
        hours = np.hstack(self._histograms)
        return _aggregate_by_hour(*hours[:, np.argsort(hours[0])])


def _aggregate_by_hour(first: Int64Array, last: Int64Array, count: Int64Array) -> Int64Array:
    """Merge the ascending ranges from `first` to `last`, and their `count`, within each hour."""
    hours = first // _HOUR_US
    starts = np.flatnonzero(np.append(True, hours[1:] != hours[:-1]))
    totals = np.maximum.reduceat(last, starts), np.add.reduceat(count, starts)
    return np.vstack([first[starts], *totals])
