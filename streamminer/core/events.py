"""Batches of decoded events, and the counts of used, filtered and rejected records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from streamminer.errors import InputError


class Rejection(NamedTuple):
    """A record that could not be used, as passed to `on_reject`.

    Examples
    --------
    >>> from streamminer import EventMiner
    >>> miner = EventMiner(session="user", item="page", on_reject=lambda r: print(r.offset, r.kind))
    >>> _ = miner.update([{"user": "ann", "page": "/"}, {"page": "/cart"}])
    2 malformed
    """

    partition: int
    """The Kafka partition, or the zero-based index of the file among the inputs."""
    offset: int
    """The Kafka offset, or the line (in Parquet, the row) from 1."""
    kind: str
    """`malformed`, `oversized`, `late`, `stray` or `too_many_groups`."""
    reason: str

    def to_error(self, names: Sequence[str]) -> InputError:
        """Return the error to raise in strict mode. `names` are the names of the inputs."""
        return InputError(f"{names[self.partition]}, line {self.offset}: {self.reason}")


class StreamProperties(NamedTuple):
    """The columns and the ordering of a source's events."""

    has_sessions: bool
    """Events have a `session` column."""
    has_times: bool
    """Events have a `time` column."""
    is_live: bool
    """Events may arrive out of time order. Otherwise the source has sorted them."""
    segment_fields: tuple[str, ...] = ()
    """The names of the segments. Events have the column `get_field_column(name)` for each."""
    is_resumable: bool = False
    """Whether another source may continue from the state, and may overlap this one."""


def get_field_column(name: str) -> str:
    """Return the name of the column of `EventBatch.events` that holds the extra field `name`."""
    return f"field:{name}"


@dataclass(frozen=True)
class EventBatch:
    """A batch of decoded records. Each record is a row of `events`, filtered, or rejected.

    The columns of `events` are the same in every batch of a source:

    | Column | Type | When | Content |
    | --- | --- | --- | --- |
    | `partition`, `offset` | Int32, Int64 | always | The origin, as in `Rejection`. |
    | `items` | String or List(String) | always | A String may be null; a list may not. |
    | `time` | Int64 | with times | Microseconds since the Unix epoch; never null. |
    | `fold_us` | Int64 | with `time_zone` | If `time` is ambiguous, the shift to its repeat. |
    | `session` | String | for events | The visitor's key; never null or empty. |
    | `group` | String | with `group_by` | Never null. |
    | `get_field_column(name)` | String | for each extra field and segment | Null if it is missing. |

    Without `session`, each row is a transaction.
    """

    events: pl.DataFrame
    rejected: Sequence[Rejection] = ()
    filtered: Counter[str] = field(default_factory=Counter)
    """Intentionally dropped records, by cause, such as `tombstones` or `crawlers`."""


@dataclass
class RecordCounts:
    """Counts of records by outcome: `read` is `used` plus the filtered and the rejected."""

    read: int = 0
    filtered: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    sessions_closed_early: int = 0
    """Sessions that were closed to keep within `max_sessions`."""
    sessions_oversized: int = 0
    """Sessions that were dropped for having too many distinct items."""
    late_events: int = 0
    """Events that arrived behind the watermark and were used."""
    groups_retired: int = 0
    """Idle groups that were replaced by new ones to keep within `max_groups`."""

    @property
    def used(self) -> int:
        """The number of records that were or will be mined."""
        return self.read - self.filtered.total() - self.rejected.total()

    def to_dict(self) -> dict[str, Any]:
        """Return the form that pickles store and the dashboard's API publishes."""
        return {
            "read": self.read,
            "filtered": self.filtered,
            "rejected": self.rejected,
            "sessions_closed_early": self.sessions_closed_early,
            "sessions_oversized": self.sessions_oversized,
            "late_events": self.late_events,
            "groups_retired": self.groups_retired,
        }

    def load_dict(self, stored: Mapping[str, Any]) -> None:
        """Set every count from the result of `to_dict`."""
        self.read = stored["read"]
        self.filtered, self.rejected = Counter(stored["filtered"]), Counter(stored["rejected"])
        self.sessions_closed_early = stored["sessions_closed_early"]
        self.sessions_oversized = stored["sessions_oversized"]
        self.late_events = stored.get("late_events", 0)  # Release 0.2.0 stored neither count.
        self.groups_retired = stored.get("groups_retired", 0)

    def __str__(self) -> str:
        line = f"{self.read:,} records read: {self.used:,} used"
        for outcome, causes in (("filtered", self.filtered), ("rejected", self.rejected)):
            detail = ", ".join(
                f"{count:,} {cause.replace('_', ' ')}" for cause, count in (+causes).most_common()
            )
            line += f", {causes.total():,} {outcome}" + (detail and f" ({detail})")
        if self.sessions_closed_early:
            line += f"; {self.sessions_closed_early:,} sessions closed early (max_sessions)"
        if self.sessions_oversized:
            line += f"; {self.sessions_oversized:,} oversized sessions dropped"
        if self.groups_retired:
            line += f"; {self.groups_retired:,} idle groups retired (max_groups)"
        return line
