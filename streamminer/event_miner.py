"""`EventMiner`, the Python interface of the event pipeline."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from streamminer.core import EventBatch, RecordCounts, Rejection
from streamminer.core.baskets import extract_items
from streamminer.errors import InputError, OptionError
from streamminer.options import SECOND_US, PipelineOptions, accept_options, parse_pipeline_keywords
from streamminer.pipeline import PendingAlerts, PipelineOutput, PipelineRunner
from streamminer.snapshot import Alert, ScoredItem, Snapshot, SnapshotQueue, deserialize_snapshot
from streamminer.sources import ExternalSorter, MemoryDecoder, is_frame

_MAX_BUFFERED_EVENTS = 8192
"""Single events are buffered until there are this many, or until a result is requested."""

_FLUSH_INTERVAL_S = 0.05
"""`mine` also flushes the buffer when an event arrives this long after the last flush."""

MAX_UNCLAIMED = 100
"""The number of snapshots from `learn_one` that are queued in memory. Older ones go to disk."""

_MAX_LOGGED_REJECTIONS = 5
_log = logging.getLogger("streamminer")


@dataclass(kw_only=True)
class _EventMinerArguments(PipelineOptions):
    """The keyword arguments of `EventMiner`, for its type signature."""

    on_reject: Callable[[Rejection], None] | None = None
    on_alert: Callable[[Alert], None] | None = None


class EventMiner:
    """Groups raw events into sessions, and mines a sliding window of them.

    Parameters
    ----------
    on_reject
        Called with each record that cannot be used, whose number from 1 is the `offset`. By
        default the first five are logged. All are counted in `tally`.
    on_alert
        Called with each alert as soon as it is raised, and implies `alerts=True`. Its exceptions
        are logged. A pickle omits it, so set the attribute `on_alert` again after loading one.
    **options
        The options of `streamminer replay`, such as `session`, `item`, `time` and `window`.

    Raises
    ------
    OptionError
        If an option is unknown or invalid.

    Notes
    -----
    An alert that is raised between checkpoints is also in the `alerts` of its group's next
    snapshot, which may be hours later.

    Examples
    --------
    >>> miner = EventMiner(session="user", item="page", time="at", min_count=2)
    >>> visits = {"ann": ["cart", "pay"], "bob": ["home"], "eve": ["cart", "pay"]}
    >>> events = [{"user": u, "page": p, "at": "2025-03-01"} for u in visits for p in visits[u]]
    >>> *_, last = miner.mine(events)
    >>> last.rules
    2 rules
      cart → pay (count 2, confidence 1, lift 1.5)
      pay → cart (count 2, confidence 1, lift 1.5)
    """

    @accept_options(_EventMinerArguments)
    def __init__(
        self,
        *,
        on_reject: Callable[[Rejection], None] | None = None,
        on_alert: Callable[[Alert], None] | None = None,
        **options: Any,
    ) -> None:
        self.on_alert = on_alert
        defaults = {} if on_alert is None else {"alerts": True}
        self._explicit_values = parse_pipeline_keywords(defaults | options)
        self._options = PipelineOptions(**self._explicit_values)
        self._on_reject, self._pending_alerts = on_reject, PendingAlerts()
        self._unclaimed = SnapshotQueue(MAX_UNCLAIMED)
        self._logged_count = 0
        self._decoder = MemoryDecoder(self._options)
        self._latest: Snapshot | None = None
        self._is_finished = False
        self._state_records: dict[str, bytes | None] = {}
        self._create_pipeline(live=True)

    @property
    def latest(self) -> Snapshot | None:
        """The snapshot of the last checkpoint, or None before the first."""
        self._process_pending()
        return self._latest

    @property
    def tally(self) -> RecordCounts:
        """The counts of the records that were read, used, filtered and rejected."""
        self._process_pending()
        return self._pipeline.tally

    def learn_one(self, x: Mapping[str, Any]) -> None:
        """Add one event of a live stream. The next `update` or `tick` returns its snapshots.

        Parameters
        ----------
        x
            The event's fields.

        Raises
        ------
        InputError
            If the stream has ended or, with `strict`, a record is rejected.

        Examples
        --------
        >>> miner = EventMiner(items="items")
        >>> miner.learn_one({"items": ["cart", "pay"]})
        >>> miner.tally.used
        1
        """
        self._check_open()
        if self._decoder.buffer_record(x) >= _MAX_BUFFERED_EVENTS:
            self._process_pending()

    def update(self, events: Any) -> list[Snapshot]:
        """Add a batch of events of a live stream.

        Parameters
        ----------
        events
            An iterable of dicts, or a Polars or pandas frame.

        Returns
        -------
        list[Snapshot]
            The snapshots that became due and have not been returned yet.

        Raises
        ------
        InputError
            If the stream has ended or, with `strict`, a record is rejected.

        Examples
        --------
        >>> miner = EventMiner(items="items", every=2, warmup=0)
        >>> [snapshot.seen for snapshot in miner.update([{"items": ["cart"]}] * 5)]
        [2, 4]
        """
        self._check_open()
        self._process_pending()
        new_snapshots = self._push_batch(self._decoder.decode_records(events))
        return self._drain_snapshots() + new_snapshots

    def mine(self, events: Any) -> Iterator[Snapshot]:
        """Mine a complete stream, and then call `finish`.

        Parameters
        ----------
        events
            A Polars or pandas frame, which is sorted by time as a file is, or an iterable of
            dicts, which is read lazily as a live stream and is subject to `max_lateness`.

        Yields
        ------
        Snapshot
            Each snapshot as it becomes due, and then the final ones.

        Raises
        ------
        InputError
            If the stream has ended or, with `strict`, a record is rejected.
        """
        self._check_open()
        yield from self._drain_snapshots()
        if is_frame(events):
            yield from self._mine_frame(events)
        else:
            flush_at_s = 0.0
            for event in self._decoder.iter_records(events):
                if (
                    self._decoder.buffer_record(event) >= _MAX_BUFFERED_EVENTS
                    or time.monotonic() > flush_at_s
                ):
                    yield from self._drain_snapshots()
                    flush_at_s = time.monotonic() + _FLUSH_INTERVAL_S
            yield from self._drain_snapshots()
        yield from self.finish()

    def tick(self, now: float | None = None) -> list[Snapshot]:
        """Report that no event is waiting, so that an idle stream closes sessions and windows.

        Call it about once a second.

        Parameters
        ----------
        now
            A monotonic clock in seconds. The default is `time.monotonic()`.

        Returns
        -------
        list[Snapshot]
            The snapshots that became due and have not been returned yet.

        Raises
        ------
        InputError
            If the stream has ended or, with `strict`, a record is rejected.
        """
        self._check_open()
        now_us = None if now is None else round(now * SECOND_US)
        return self._drain_snapshots() + self._collect_snapshots(self._runner.tick(now_us))

    def finish(self) -> list[Snapshot]:
        """End the stream, which closes every session.

        Returns
        -------
        list[Snapshot]
            The remaining snapshots; an empty list on a second call. If alerts remain and no
            snapshot is due, the latest snapshot is repeated with those alerts.

        Raises
        ------
        InputError
            If no record had a field that an option names.
        """
        if self._is_finished:
            return []
        snapshots = self._drain_snapshots()
        self._decoder.check_fields(final=True)
        self._is_finished = True
        snapshots += self._collect_snapshots(self._pipeline.finish())
        if self._pending_alerts.alerts and self._latest is not None:
            # If no snapshot is due, the latest one is repeated with only the remaining alerts.
            last = snapshots.pop() if snapshots else replace(self._latest, alerts=())
            snapshots += self._collect_snapshots([self._pending_alerts.attach_remaining(last)])
        return snapshots

    def recommend(
        self, items: Any, k: int = 5, *, exclude_seen: bool = False, group: str | None = None
    ) -> list[ScoredItem]:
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
        group
            The value of `group_by` whose window is used. One without a window has no results.

        Returns
        -------
        list of ScoredItem
            Each `item` with its estimated probability as `score`, best first.

        Raises
        ------
        OptionError
            If `k` is not a non-negative integer, or if `group` is not given exactly with `group_by`.
        """
        if (group is None) != (self._options.group_by is None):
            raise OptionError(
                f"group must be given if and only if group_by is, got group={group!r} "
                f"and group_by={self._options.group_by!r}"
            )
        self._process_pending()
        if (miner := self._pipeline.miners.get(group)) is None:
            return []
        predictor = miner.window_state.get_predictor()
        return predictor.recommend(extract_items(items), k, exclude_seen=exclude_seen)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._explicit_values.items())
        return f"EventMiner({options})"

    def __getstate__(self) -> dict[str, Any]:
        """Return the options, open sessions, window and unclaimed output, but no callback."""
        latest = self.latest
        if not self._is_finished:
            changed = self._state_records | self._pipeline.collect_state_changes()
            self._state_records = {
                key: value for key, value in changed.items() if value is not None
            }
        return {
            "options": dict(self._explicit_values),
            "records": None if self._is_finished else self._state_records,
            "latest": latest and latest.to_json(),
            "alerts": latest.alerts if latest else (),
            "unclaimed": self._unclaimed.serialize_all(),
            "pending_alerts": list(self._pending_alerts.alerts),
            "tally": self.tally.to_dict(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        EventMiner.__init__(self, **_migrate_options(state["options"]))
        self._is_finished = state["records"] is None
        if not self._is_finished:
            self._state_records = state["records"]
            self._pipeline.restore_state(state["records"])
        if state["latest"]:
            latest = Snapshot.from_json(state["latest"])
            self._latest = replace(latest, alerts=state.get("alerts", ()))
        self._unclaimed.extend(map(deserialize_snapshot, state.get("unclaimed", ())))
        self._pending_alerts = PendingAlerts(state.get("pending_alerts", ()))
        self.tally.load_dict(state["tally"])
        self._decoder.resume_counting(self.tally)

    def _create_pipeline(self, *, live: bool) -> None:
        layout = self._decoder.layout
        properties = layout.get_properties(is_live=live)
        self._runner = PipelineRunner(self._options, properties, (), self._report_rejection)
        self._pipeline = self._runner.pipeline
        self._state_records = {}

    def _mine_frame(self, frame: pl.DataFrame) -> Iterator[Snapshot]:
        batches: Iterable[EventBatch] = [self._decoder.decode_records(frame)]
        if self._decoder.layout.time is not None:
            if not self.tally.read:
                self._create_pipeline(live=False)
            batches = ExternalSorter().sort_batches(batches)
        self._is_finished = True  # The stream cannot continue if the caller abandons the iterator.
        yield from self._iter_snapshots(self._runner.process_batches(batches))
        self._is_finished = False

    def _check_open(self) -> None:
        if self._is_finished:
            raise InputError("this miner's stream has ended: create a new EventMiner")

    def _process_pending(self) -> None:
        if (batch := self._decoder.flush_records()) is not None:
            self._unclaimed.extend(self._push_batch(batch))

    def _drain_snapshots(self) -> list[Snapshot]:
        """Process the buffered events, and return all snapshots that are not yet claimed."""
        batch = self._decoder.flush_records()
        new_snapshots = [] if batch is None else self._push_batch(batch)
        return self._unclaimed.pop_all() + new_snapshots

    def _push_batch(self, batch: EventBatch) -> list[Snapshot]:
        return self._collect_snapshots(self._runner.push_batch(batch))

    def _collect_snapshots(self, outputs: Iterable[PipelineOutput]) -> list[Snapshot]:
        return list(self._iter_snapshots(outputs))

    def _iter_snapshots(self, outputs: Iterable[PipelineOutput]) -> Iterator[Snapshot]:
        for snapshot in self._pending_alerts.attach_to_snapshots(map(self._report_alerts, outputs)):
            self._latest = snapshot
            yield snapshot

    def _report_alerts(self, output: PipelineOutput) -> PipelineOutput:
        """Pass the alerts in `output` to `on_alert`, and return `output`."""
        if self.on_alert is not None:
            for alert in [output] if isinstance(output, Alert) else output.alerts:
                try:
                    self.on_alert(alert)
                except Exception:  # Propagating it would discard the rest of the batch.
                    _log.exception("on_alert failed for incident %s.", alert.incident_id)
        return output

    def _report_rejection(self, rejection: Rejection) -> None:
        if self._on_reject is not None:
            self._on_reject(rejection)
        elif self._logged_count < _MAX_LOGGED_REJECTIONS:
            self._logged_count += 1
            _log.warning("Skipped record %d: %s. See `tally`.", rejection.offset, rejection.reason)


def _migrate_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the command-line options in a pickle of release 0.2.0, of which three enabled alerts."""
    names = {option.name for option in PipelineOptions.iter_options()}
    values = {name: value for name, value in stored.items() if name in names}
    if any(map(stored.get, ("alert_topic", "serve", "report"))):
        values["alerts"] = True
    return values
