"""Recognising rule changes that recur at the same time of day."""

import zlib
from datetime import timedelta
from typing import Any, NamedTuple

from streamminer.core.baskets import to_timestamp_us
from streamminer.core.state import pack_json
from streamminer.options import parse_duration_us
from streamminer.snapshot import Alert

MAX_PATTERNS = 200
_DAY_US = parse_duration_us("1d")
_MIN_TOLERANCE_US, _MAX_TOLERANCE_US = parse_duration_us("2h"), parse_duration_us("6h")
_MAX_FIRST_GAP_DAYS, _MAX_GAP_DAYS = 3, 7
"""The first recurrence may skip a weekend. Once a change has recurred, it may skip a week."""
_MAX_GROWTH = 2
"""A change that exceeds this multiple of the earlier one is not a recurrence."""


class _Pattern(NamedTuple):
    """One occurrence of a change. The order of the fields is stored."""

    itemset_keys: list[int]
    """A checksum of the items of each of its rules, the leader first."""
    is_increase: bool
    size: float
    """The change in support, as a fraction of the larger of its two values."""
    start_us: int
    uncertainty_us: int
    """The time from `start_us` to the detection."""
    max_gap_days: int

    def is_repeated_by(self, other: _Pattern) -> bool:
        """Return whether `other` is the same change at the same time of a later day."""
        days = round((other.start_us - self.start_us) / _DAY_US)
        tolerance_us = max(self.uncertainty_us, other.uncertainty_us, _MIN_TOLERANCE_US)
        return (
            1 <= days <= self.max_gap_days
            and abs(other.start_us - self.start_us - days * _DAY_US)
            <= min(tolerance_us, _MAX_TOLERANCE_US)
            and self.is_increase == other.is_increase
            and other.size <= _MAX_GROWTH * self.size
            and (
                self.itemset_keys[0] in other.itemset_keys
                or other.itemset_keys[0] in self.itemset_keys
            )
        )


class DailyPatterns:
    """The latest `MAX_PATTERNS` changes of the last week."""

    def __init__(self, rows: list[list[Any]] | None = None) -> None:
        self.patterns = [_Pattern(*row) for row in rows or ()]

    def record_change(self, alert: Alert, *, is_increase: bool) -> bool:
        """Record the change that `alert` opens or resolves, and return whether it is a recurrence.

        A resolution is recorded too: on another day, the same cycle may be detected at its end.
        """
        start = alert.ended_at or alert.started_at
        if start is None or alert.time is None:
            return False
        before, after = alert.support_before or 0, alert.support_after or 0
        pattern = _Pattern(
            [
                zlib.crc32(pack_json(sorted(change.antecedent + change.consequent)))
                for change in (alert, *alert.related[:20])
            ],
            is_increase,
            round(abs(after - before) / (max(before, after) or 1), 3),
            to_timestamp_us(start),
            (alert.time - start) // timedelta(microseconds=1),
            _MAX_FIRST_GAP_DAYS,
        )
        is_recurrence = any(earlier.is_repeated_by(pattern) for earlier in self.patterns)
        expiry_us = pattern.start_us - (_MAX_GAP_DAYS + 1) * _DAY_US
        self.patterns = [
            *(earlier for earlier in self.patterns if earlier.start_us > expiry_us),
            pattern._replace(max_gap_days=_MAX_GAP_DAYS) if is_recurrence else pattern,
        ][-MAX_PATTERNS:]
        return is_recurrence
