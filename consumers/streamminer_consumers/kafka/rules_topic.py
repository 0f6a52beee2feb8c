"""The rules topic: a compacted changelog with one key per rule.

The topic is its own state. A new leader reads it back, so the next snapshot corrects it whatever
happened before: a reset, a run without the topic, or a replica that missed tombstones.
"""

import io
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from typing import Any

import polars as pl

from streamminer.errors import InputError
from streamminer.snapshot import Snapshot
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.scan import read_latest_values
from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.kafka.snapshot_messages import MAX_MESSAGE_BYTES
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import KafkaOptions

RuleMessage = tuple[bytes, bytes | None]
"""A key and a value, which is None for a tombstone."""

_KEY_PREFIX = b'{"group":'
_MAX_KEY_BYTES = MAX_MESSAGE_BYTES // 2 - 1_000
"""The value repeats the key's fields, and adds the measures."""

_INVERSE_TOLERANCE = 20
"""A rule is sent again once a tracked measure has moved by more than 1/20 of its last value."""

_TRACKED_MEASURES = ("count", "confidence", "lift")
_VALUE_SCHEMA = pl.Schema(
    {"group": pl.String, "sequence": pl.Int64, "end": pl.String}
    | dict.fromkeys(("antecedent", "consequent"), pl.List(pl.String))
    | {"count": pl.Int64, "support": pl.Float64, "confidence": pl.Float64, "lift": pl.Float64}
)


class RulesTable:
    """The live keys of the rules `topic`, with the measures of each one's last message.

    `records` is the topic's compacted content. The methods are generators, which update the table
    only as they are iterated.
    """

    def __init__(self, topic: str, records: Mapping[bytes, bytes]) -> None:
        rules = _parse_records(topic, records).select(
            "group", *_TRACKED_MEASURES, key=pl.Series(list(records), dtype=pl.Binary)
        )
        self._empty = rules.drop("group").clear()
        partitions = rules.partition_by("group", include_key=False, as_dict=True)
        self._groups: dict[Any, pl.DataFrame] = {key[0]: rows for key, rows in partitions.items()}

    def apply_snapshot(self, snapshot: Snapshot) -> Iterator[RuleMessage]:
        """Yield the messages after which the group of `snapshot` has exactly its rules."""
        rules, previous = _build_rows(snapshot), self._groups.get(snapshot.group, self._empty)
        has_moved = pl.any_horizontal(
            _INVERSE_TOLERANCE * (pl.col(name) - pl.col(f"{name}_sent")).abs()
            > pl.col(f"{name}_sent")
            for name in _TRACKED_MEASURES
        )
        changed = (
            rules.join(previous, "key", "left", suffix="_sent", maintain_order="left")
            .filter(has_moved.fill_null(True))
            .select(rules.columns)
        )
        is_live = pl.col("key").is_in(rules["key"].implode())
        is_changed = pl.col("key").is_in(changed["key"].implode())
        self._groups[snapshot.group] = pl.concat(
            [previous.filter(is_live & ~is_changed), changed.select(previous.columns)], rechunk=True
        )
        yield from _build_tombstones(previous.filter(~is_live))
        yield from changed.select("key", _encode_json(pl.exclude("key"))).iter_rows()

    def delete_group(self, group: str | None) -> Iterator[RuleMessage]:
        """Yield a tombstone for each rule of `group`."""
        yield from _build_tombstones(self._groups.pop(group, self._empty))

    def retain_groups(self, groups: Collection[str | None]) -> Iterator[RuleMessage]:
        """Yield a tombstone for each rule that is in none of `groups`."""
        for group in [group for group in self._groups if group not in groups]:
            yield from self.delete_group(group)


def read_rules(brokers: str | list[str], topic: str, **options: Any) -> pl.DataFrame:
    """Return the committed content of a stage's rules topic as a table.

    Parameters
    ----------
    brokers
        The bootstrap servers, as `HOST:PORT`.
    topic
        The stage's `rules_topic`.
    **options
        Connection options, such as `sasl_username`.

    Returns
    -------
    polars.DataFrame
        One row per rule, sorted by `group`, `antecedent` and `consequent`. The other columns are
        `sequence`, `end`, `count`, `support`, `confidence` and `lift`.

    Raises
    ------
    BrokerError
        If the brokers are unreachable or refuse a request.
    InputError
        If `topic` is not a rules topic.

    Examples
    --------
    >>> read_rules("localhost:9092", "rule-table").top_k(5, by="lift")  # doctest: +SKIP
    """
    settings = ClientSettings(Config(brokers=brokers, topic=topic, **options)[KafkaOptions])
    with closing(ClusterAdmin(settings)) as cluster:
        records = read_latest_values(cluster, topic, cluster.get_offset_ranges(topic)[1])
    return _parse_records(topic, records).sort("group", "antecedent", "consequent")


def _parse_records(topic: str, records: Mapping[bytes, bytes]) -> pl.DataFrame:
    """Return one row per record. Raises `InputError` for foreign ones, which must not be deleted."""
    error = InputError(f"topic {topic} contains records that are not rules: check rules_topic")
    if not all(key.startswith(_KEY_PREFIX) for key in records):
        raise error
    try:
        rules = pl.read_ndjson(io.BytesIO(b"\n".join(records.values())), schema=_VALUE_SCHEMA)
    except pl.exceptions.PolarsError:
        raise error from None
    if len(rules) != len(records) or rules["antecedent"].has_nulls():
        raise error
    return rules


def _build_rows(snapshot: Snapshot) -> pl.DataFrame:
    """Return the value fields and the `key` of each rule of `snapshot` that fits a message."""
    header = snapshot.get_header()
    scalars = [
        pl.lit(header.get(name), _VALUE_SCHEMA[name]).alias(name)
        for name in ("group", "sequence", "end")
    ]
    rules = snapshot.rules.to_polars()
    rows = (
        rules.with_columns(scalars)
        .select("group", "sequence", "end", *rules.columns)
        .with_columns(key=_encode_json("group", "antecedent", "consequent"))
        .filter(pl.col("key").bin.size() <= _MAX_KEY_BYTES)
    )
    if len(rows) < len(rules):
        logging.getLogger("streamminer").warning(
            "The rules topic omits %d rules of snapshot %d, whose items exceed %d bytes.",
            *(len(rules) - len(rows), snapshot.sequence, _MAX_KEY_BYTES),
        )
    return rows


def _encode_json(*columns: str | pl.Expr) -> pl.Expr:
    return pl.struct(*columns).struct.json_encode().cast(pl.Binary).alias("json")


def _build_tombstones(rules: pl.DataFrame) -> list[RuleMessage]:
    """Sort by key, so that the order does not depend on when the table was last restored."""
    return [(key, None) for key in rules["key"].sort()]
