"""The result of one checkpoint, and its JSON form."""

import html
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, BinaryIO, Self

import polars as pl

from streamminer.core.arrays import RaggedArray
from streamminer.core.baskets import extract_items
from streamminer.core.patterns import SupersetIndex
from streamminer.errors import InputError, OptionError
from streamminer.snapshot.alert import Alert
from streamminer.snapshot.findings import Findings
from streamminer.snapshot.funnels import Funnels
from streamminer.snapshot.itemsets import Itemsets
from streamminer.snapshot.listing import PatternSequence, TableSequence
from streamminer.snapshot.parse import parse_answers, parse_count, parse_lists
from streamminer.snapshot.paths import NextSteps, Paths
from streamminer.snapshot.recommend import Recommendation, RuleRecommender
from streamminer.snapshot.rules import Rules
from streamminer.text import format_iso_time

SCHEMA_VERSION = 1
_SEQUENCE_FIELDS = ("itemsets", "rules", "paths", "next_steps", "findings", "funnels")


@dataclass(frozen=True, kw_only=True, repr=False)
class Snapshot:
    """The itemsets and rules of one window, equal to the result of mining it from scratch.

    Examples
    --------
    >>> from streamminer import RuleMiner
    >>> (snapshot,) = RuleMiner(min_count=2).mine([["cart", "pay"], ["cart", "pay"], ["home"]])
    >>> snapshot.count(["pay"]), snapshot.recommend(["cart"])[0].item
    (2, 'pay')
    >>> Snapshot.from_json(snapshot.to_json()) == snapshot
    True
    """

    sequence: int
    """The number of snapshots published so far, this one included."""
    seen: int
    """The number of transactions in the stream so far."""
    transactions: int
    """The number of transactions in the window."""
    start: datetime | None = None
    end: datetime | None = None
    """A time window is `[start, end)`. `end` is also set whenever `every` is a duration."""
    min_count: int
    """The minimum count of a frequent itemset."""
    limited: bool = False
    """Whether `min_count` was raised to keep within `max_patterns`."""
    group: str | None = None
    """The value of the `group_by` field whose window this is."""
    closed: bool = True
    """Whether `itemsets` has every closed frequent set, as `count` needs."""
    itemsets: Itemsets
    rules: Rules
    paths: Paths | None = None
    next_steps: NextSteps | None = None
    """With the option `paths`: the frequent paths, and the strong rules for their last steps."""
    findings: Findings | None = None
    """With the option `findings`: the strongest distinct associations."""
    funnels: Funnels | None = None
    """With the option `funnel`: the counts of each funnel."""
    alerts: tuple[Alert, ...] = field(default=(), compare=False)
    """The incidents that this checkpoint raised. They are not part of its JSON."""

    @property
    def hint(self) -> str | None:
        """If there are no rules, the thresholds that would give some. It is not in the JSON.

        Only final snapshots, those of `RuleMiner.snapshot` and numbers 1, 2, 4, 8, ... have it.
        """
        return self.rules.hint

    def count(self, items: Iterable[Any]) -> int | None:
        """Return the support count of an itemset, from its most frequent closed superset.

        Parameters
        ----------
        items
            The items, in any order.

        Returns
        -------
        int or None
            The number of transactions that contain all of `items`, or None if it is below
            `min_count`.

        Raises
        ------
        OptionError
            If `closed` is false.
        """
        if not self.closed:
            raise OptionError(
                "count requires every closed set: mine with itemsets='closed' or 'all', "
                "and without max_length or level_support"
            )
        indices = {self.itemsets.names.index_by_name.get(item, -1) for item in extract_items(items)}
        if not indices or -1 in indices:
            return None if indices else self.transactions
        return int(self._index.get_counts(RaggedArray.from_lists([sorted(indices)]))[0]) or None

    def recommend(self, basket: Any, k: int = 5) -> list[Recommendation]:
        """Predict items for a basket from the snapshot's rules.

        Parameters
        ----------
        basket
            The items that are already present.
        k
            The maximum number of results.

        Returns
        -------
        list of Recommendation
            Items that are not in `basket`, each with its most confident rule, best first.
        """
        return self._recommender(extract_items(basket), k)

    @cached_property
    def _index(self) -> SupersetIndex:
        return SupersetIndex(self.itemsets.table, len(self.itemsets.names))

    @cached_property
    def _recommender(self) -> RuleRecommender:
        return RuleRecommender(self.rules)

    def get_header(self) -> dict[str, Any]:
        """Return the scalar fields of the JSON form."""
        return {
            "schema": SCHEMA_VERSION,
            **({} if self.group is None else {"group": self.group}),
            "sequence": self.sequence,
            "seen": self.seen,
            "transactions": self.transactions,
            "start": self.start and format_iso_time(self.start),
            "end": self.end and format_iso_time(self.end),
            "min_count": self.min_count,
            "limited": self.limited,
            **({} if self.closed else {"closed": False}),
        }

    def get_sequences(self) -> dict[str, PatternSequence[Any]]:
        """Return the snapshot's sequences, by JSON field name."""
        return {
            name: value for name in _SEQUENCE_FIELDS if (value := getattr(self, name)) is not None
        }

    def to_frames(self) -> dict[str, pl.DataFrame]:
        """Return the snapshot's sequences as frames, by JSON field name."""
        return {name: sequence.to_json_frame() for name, sequence in self.get_sequences().items()}

    def write_json(self, stream: BinaryIO) -> None:
        """Write the result of `to_json` to `stream` in UTF-8."""
        header = json.dumps(self.get_header(), separators=(",", ":"), ensure_ascii=False)
        stream.write(header[:-1].encode())
        for name, frame in self.to_frames().items():
            buffer = io.BytesIO()  # Polars would bypass the buffer of a Python file object.
            frame.write_json(buffer)
            stream.write(f',"{name}":'.encode())
            stream.write(buffer.getbuffer())
        stream.write(b"}")

    def to_json(self) -> str:
        """Return one line of strict JSON, as the commands print it. Infinity becomes `null`."""
        self.write_json(buffer := io.BytesIO())
        return str(buffer.getbuffer(), "utf-8")

    @classmethod
    def from_json(cls, line: str | bytes) -> Self:
        """Parse a `line` that `to_json` returned. Raises `InputError` if it is invalid."""
        try:
            return cls.from_dict(json.loads(line))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"not a snapshot: {error}") from None

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Build a snapshot from parsed JSON `fields`. Raises `InputError` if they are invalid."""
        try:
            if fields["schema"] != SCHEMA_VERSION:
                raise ValueError(f"schema must be {SCHEMA_VERSION}, got {fields['schema']!r}")
            if fields.get("parts", 1) != 1:
                raise ValueError(f"parts must be 1, got {fields['parts']}: merge the parts first")
            values: dict[str, Any] = {
                name: parse_count(fields, name)
                for name in ("sequence", "seen", "transactions", "min_count")
            }
            for name in ("start", "end"):
                values[name] = (
                    None if fields[name] is None else datetime.fromisoformat(fields[name])
                )
            return cls(
                **values,
                **parse_lists(fields),
                **parse_answers(fields),
                limited=bool(fields["limited"]),
                group=fields.get("group"),
                closed=bool(fields.get("closed", True)),
            )
        except KeyError as error:
            raise InputError(f"not a snapshot: the field {error} is missing") from None
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            raise InputError(f"not a snapshot: {error}") from None

    def __repr__(self) -> str:
        return f"<Snapshot {self.format_summary()}{f'. {self.hint}' if self.hint else ''}>"

    def _repr_html_(self) -> str:
        sequences = sorted(
            self.get_sequences().values(), key=lambda s: isinstance(s, TableSequence)
        )
        tables = "".join(f"<div>{sequence._repr_html_()}</div>" for sequence in sequences)
        tables += f"<p>{html.escape(self.hint)}</p>" if self.hint else ""
        return f"<div><b>Snapshot {html.escape(self.format_summary())}</b>{tables}</div>"

    def format_summary(self) -> str:
        """Return a one-line summary of the snapshot."""
        return (
            f"{self.sequence}{'' if self.group is None else f' of {self.group!r}'}: "
            f"{len(self.itemsets):,} itemsets and {len(self.rules):,} rules "
            f"in {self.transactions:,} transactions, min_count {self.min_count:,}"
            f"{' (limited)' if self.limited else ''}"
        )
