"""`RuleMiner`, the Python interface for mining a stream of baskets."""

from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import Any, Self

import numpy as np
import polars as pl
from river.base import Transformer

from streamminer.core.arrays import ItemNames, RaggedArray
from streamminer.core.baskets import (
    as_baskets,
    copy_basket,
    extract_items,
    get_basket_column,
    to_timestamp_us,
    to_timestamps_us,
)
from streamminer.core.state import StateChangelog
from streamminer.errors import InputError, OptionError, format_suggestion
from streamminer.mining import CounterStats
from streamminer.options import MinerOptions
from streamminer.pipeline import WindowMiner
from streamminer.snapshot import ScoredItem, Snapshot

_MAX_PENDING = 4096
"""Single baskets are buffered until a checkpoint, or until there are this many."""

_ORDERED_TYPES = frozenset({list, tuple})


@dataclass(kw_only=True, eq=False, repr=False)
class RuleMiner(Transformer, MinerOptions):
    """Mines closed itemsets and association rules from a sliding window of baskets.

    The method is dynamic itemset counting (Brin, Motwani, Ullman and Tsur, SIGMOD 1997), with
    counters that carry over from one checkpoint to the next.

    Parameters
    ----------
    **options
        The fields of `MinerOptions`, such as `window`, `every`, `min_support` and
        `min_confidence`. docs/options.md describes them all.

    Raises
    ------
    OptionError
        If an option is unknown or has an invalid value.

    Examples
    --------
    >>> miner = RuleMiner(window=1_000, min_count=2)
    >>> for basket in [["cart", "pay"], ["home"], ["home", "cart", "pay"], ["home", "help"]]:
    ...     miner.learn_one(basket)
    >>> miner.snapshot().rules
    2 rules
      cart → pay (count 2, confidence 1, lift 2)
      pay → cart (count 2, confidence 1, lift 2)
    """

    def __new__(cls, /, **options: Any) -> Self:
        """Reject an unknown option, and suggest the closest name."""
        option_names = [option.name for option in cls.iter_options()]
        if unknown_names := [name for name in options if name not in option_names]:
            raise OptionError(
                f"RuleMiner has no option {unknown_names[0]!r}.{format_suggestion(unknown_names[0], option_names)}"
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.with_ or self.category:
            raise OptionError(
                "with_ and category read event fields, so they require an EventMiner; "
                "in RuleMiner, the entries of a dict basket are already items"
            )
        self._options = MinerOptions(**self.to_dict())
        self._value_fields = self._options.get_field_names()
        self._miner = WindowMiner(self._options)
        self._pending: list[list[str]] = []
        self._pending_times: list[int] = []
        self._flush_threshold = (
            0  # The number of pending baskets that completes a count of `every`.
        )

    @property
    def latest(self) -> Snapshot | None:
        """The last checkpoint's snapshot."""
        return self._miner.latest

    @property
    def counters(self) -> CounterStats:
        """The numbers of DIC boxes and circles, and of counters started and retired."""
        return self._miner.counters

    def learn_one(self, x: Any, time: Any = None) -> None:
        """Add one basket to the window.

        Parameters
        ----------
        x
            A list of items, or a dict such as `{"cart": True, "os": "ios"}`.
        time
            A datetime or seconds since the Unix epoch. Required if `window` or `every` is a
            duration.

        Raises
        ------
        InputError
            If the basket or its time is invalid.
        """
        self._learn_basket(x, time)

    def update(self, baskets: Iterable[Any], times: Iterable[Any] | None = None) -> list[Snapshot]:
        """Add a batch of baskets to the window.

        Parameters
        ----------
        baskets
            An iterable of baskets, a list column, or a one-hot frame.
        times
            One non-decreasing time per basket. Required if `window` or `every` is a duration.

        Returns
        -------
        list of Snapshot
            The snapshots of the checkpoints in the batch.

        Raises
        ------
        InputError
            If any basket or time is invalid. The miner is then unchanged.
        """
        return list(self._feed_baskets(baskets, times))

    def mine(
        self, baskets: Iterable[Any], times: Iterable[Any] | None = None
    ) -> Iterator[Snapshot]:
        """Mine a stream lazily. It reads only up to the next checkpoint, so it may be endless.

        Parameters
        ----------
        baskets, times
            As for `update`.

        Yields
        ------
        Snapshot
            The snapshot of each checkpoint, and then the final one.

        Raises
        ------
        InputError
            If a basket or a time is invalid.
        """
        source = get_basket_column(baskets)
        if isinstance(source, pl.Series):
            yield from self._feed_baskets(source, times)
        elif times is None:
            copies = iter(source)
            if not isinstance(source, Sized):  # A copy is a list, so the order is checked first.
                copies = map(copy_basket, self._require_order(copies), repeat(self._value_fields))
            while block := list(islice(copies, self._count_until_checkpoint())):
                yield from self._feed_baskets(block, None)
        else:
            for basket, time in _zip_times(source, times):
                yield from self._learn_basket(basket, time)
        self._flush_pending()
        yield from self._miner.finish()

    def snapshot(self) -> Snapshot:
        """Return the exact result for the current window, without affecting later snapshots."""
        self._flush_pending()
        return self._miner.build_snapshot()

    def count(self, items: Iterable[Any]) -> int:
        """Return the number of transactions in the window with all of `items`, frequent or not."""
        self._flush_pending()
        names = sorted(set(extract_items(items)))
        if not names:
            return self._miner.schedule.size
        return int(
            self._miner.count_sets(ItemNames(names), RaggedArray.from_lists([range(len(names))]))[0]
        )

    def recommend(self, items: Any, k: int = 5, *, exclude_seen: bool = False) -> list[ScoredItem]:
        """Predict the next click, or the items that a basket lacks, from the current window.

        The result depends on neither the thresholds nor `rules`. The first call indexes the window.

        Parameters
        ----------
        items
            With `ordered`, the visit so far, oldest click first. Otherwise a basket. If the window
            has none of them, the result is the most frequent items.
        k
            The maximum number of results.
        exclude_seen
            Whether to omit `items` themselves. Without `ordered` they are always omitted.

        Returns
        -------
        list of ScoredItem
            Each `item` with its estimated probability as `score`, best first.

        Raises
        ------
        OptionError
            If `k` is not a non-negative integer.

        Examples
        --------
        >>> miner = RuleMiner(ordered=True)
        >>> _ = miner.update([["home", "cart", "pay"], ["home", "help"], ["cart", "pay"]])
        >>> miner.recommend(["home", "cart"], k=1)[0].item
        'pay'
        """
        self._flush_pending()
        predictor = self._miner.window_state.get_predictor()
        return predictor.recommend(extract_items(items), k, exclude_seen=exclude_seen)

    def transform_one(self, x: Any) -> dict[Any, Any]:
        """Return the confidence of each item that the latest rules predict for the basket `x`."""
        if self.latest is None:
            return {}
        if self.taxonomy or self.bin:
            x = (
                self._miner.window_state.enrich_baskets(as_baskets([x], self._value_fields))
                .merge_context()
                .to_polars()[0]
            )
        recommendations = self.latest.recommend(x, k=len(self.latest.rules.names))
        return {item: rule.count / rule.antecedent_count for item, rule in recommendations}

    def __repr__(self) -> str:
        arguments = (
            f"{option.name}={value!r}"
            for option in self.iter_options()
            if (value := getattr(self, option.name)) != option.default
        )
        return f"RuleMiner({', '.join(arguments)})"

    def _get_params(self) -> dict[str, Any]:
        """Return the arguments for river's `clone`, which requires None for an empty tuple."""
        return {name: None if value == () else value for name, value in self.to_dict().items()}

    def __getstate__(self) -> dict[str, Any]:
        """Return the options and the window. Counters are rebuilt after unpickling."""
        self._flush_pending()
        records, latest = StateChangelog().compute_changes(self._miner.save_state()), self.latest
        return {
            "options": self._options.to_dict(),
            "records": records,
            "latest": latest and latest.to_json(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        RuleMiner.__init__(self, **state["options"])
        self._miner.restore_state(StateChangelog().load_records(state["records"]))
        self._miner.latest = state["latest"] and Snapshot.from_json(state["latest"])

    def _count_until_checkpoint(self) -> int:
        self._flush_pending()
        schedule = self._miner.schedule
        return (
            schedule.count_until_checkpoint(_MAX_PENDING, None)
            if schedule.every_count
            else _MAX_PENDING
        )

    def _learn_basket(self, basket: Any, time: Any) -> list[Snapshot]:
        if self.is_ordered:
            _require_ordered(basket)
        items = extract_items(basket, self._value_fields)
        schedule, pending = self._miner.schedule, self._pending
        if not pending:
            self._flush_threshold = self._count_until_checkpoint()
        is_due = len(pending) + 1 == self._flush_threshold
        if schedule.needs_times:
            times, timestamp_us = (
                self._pending_times,
                None if time is None else to_timestamp_us(time),
            )
            if timestamp_us is None or timestamp_us < (
                times[-1] if times else schedule.get_earliest_time()
            ):
                return list(
                    self._feed_baskets([items], None if time is None else [time])
                )  # Raises InputError.
            times.append(timestamp_us)
            is_due = is_due or (
                not schedule.every_count
                and timestamp_us >= (schedule.get_next_checkpoint_time() or timestamp_us)
            )
        pending.append(items)
        return self._flush_pending() if is_due else []

    def _flush_pending(self) -> list[Snapshot]:
        if not self._pending:
            return []
        times = np.array(self._pending_times, np.int64) if self._pending_times else None
        baskets = replace(as_baskets(self._pending), times=times)
        self._pending, self._pending_times = [], []
        return list(self._miner.feed_baskets(baskets))

    def _feed_baskets(
        self, baskets: Iterable[Any], times: Iterable[Any] | None
    ) -> Iterator[Snapshot]:
        batch = as_baskets(self._require_order(get_basket_column(baskets)), self._value_fields)
        if times is not None:
            batch = replace(batch, times=to_timestamps_us(times))
            if batch.times is not None and len(batch.times) != len(batch):
                raise InputError(
                    f"times must have one value per basket, got {len(batch.times)} for {len(batch)}"
                )
        self._flush_pending()
        return self._miner.feed_baskets(batch)

    def _require_order(self, source: Any) -> Any:
        """Return `source`, or an iterator that rejects unordered baskets if the options do."""
        if not self.is_ordered or isinstance(source, pl.Series):
            return source
        if type(source) is list and _ORDERED_TYPES.issuperset(map(type, source)):
            return source
        return map(_require_ordered, source)


def _require_ordered(basket: Any) -> Any:
    if type(basket) not in _ORDERED_TYPES and isinstance(basket, Set | Mapping):
        raise InputError(
            f"paths, funnel and ordered require ordered baskets, such as lists, got a {type(basket).__name__}"
        )
    return basket


def _zip_times(baskets: Iterable[Any], times: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    missing, time_iterator = object(), iter(times)
    for basket in baskets:
        if (time := next(time_iterator, missing)) is missing:
            raise InputError("times must have one value per basket, got more baskets than times")
        yield basket, time
    if isinstance(times, Sized) and next(time_iterator, missing) is not missing:  # May be endless.
        raise InputError("times must have one value per basket, got more times than baskets")
