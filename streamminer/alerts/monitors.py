"""The step monitor, the rule-change monitor and the incident registry of every group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from streamminer.alerts.changes.monitor import RuleChangeMonitor
from streamminer.alerts.changes.unmatched_watches import UnmatchedWatches
from streamminer.alerts.registry import IncidentRegistry
from streamminer.alerts.steps.kernels.layout import BUCKET_US
from streamminer.alerts.steps.monitor import MAX_WATCHED_STEPS, StepMonitor
from streamminer.core import StreamProperties, get_field_column
from streamminer.core.baskets import to_datetime, to_timestamp_us
from streamminer.core.state import StateEntries, add_prefix, hash_json, select_prefix, unpack_json
from streamminer.options import PipelineOptions, parse_duration_us, parse_rule
from streamminer.snapshot import Alert
from streamminer.transactions import add_categories

CHUNK_SIZE = 2**15
_JOURNAL_RECORD_BUDGET = 600
"""The number of journal records in the stored state, shared between the groups' step monitors."""
_MIN_JOURNAL_RECORDS = 20


class AlertCoverage(NamedTuple):
    """How much was tested since the stream or the process started, summed over the groups."""

    step_minutes: int
    """The minutes in which a step that has a baseline had visitors."""
    rule_checkpoints: int
    """The checkpoints in this process at which a rule was tested against a baseline."""


@dataclass
class _Group:
    registry: IncidentRegistry
    changes: RuleChangeMonitor | None = None
    steps: StepMonitor | None = None
    steps_prefix: str = ""
    """Unique to `steps`, because a stored record is not rewritten while its key exists."""


class AlertMonitors:
    """Finds the breaks in a pipeline's events, and creates the monitors of its windows.

    The methods that return breaks run ahead of the pipeline. It must pass each break to
    `register_break` once it has mined all input before the break's `time`.
    """

    def __init__(
        self, options: PipelineOptions, properties: StreamProperties, uses_event_times: bool
    ) -> None:
        self._options, self._uses_event_times = options, uses_event_times
        self._has_steps = options.has_alerts and properties.has_sessions and properties.has_times
        self._session_gap_us = parse_duration_us(options.session_gap) * properties.has_sessions
        self._segment_fields = properties.segment_fields
        self._watched_steps = [
            (antecedent[0], consequent[0])
            for antecedent, consequent in sorted(set(map(parse_rule, options.watch)))
            if len(antecedent) == len(consequent) == 1
        ][:MAX_WATCHED_STEPS]
        self._unmatched_watches = UnmatchedWatches(map(parse_rule, options.watch))
        self._groups: dict[str | None, _Group] = {}
        self._bucket: int | None = None
        self._abandoned_breaks: list[Alert] = []
        self._next_chunk: Future[list[Alert]] | None = None
        if self._has_steps:
            self._create_step_monitor(None)  # Rejects invalid options before any input is read.

    def create_change_monitor(self, group: str | None) -> RuleChangeMonitor | None:
        """Return a new monitor for the window of `group`, or None if alerts are off."""
        if not self._options.has_alerts:
            return None
        entry = self._get_group(group)
        entry.changes = RuleChangeMonitor(
            self._options,
            entry.registry,
            self._session_gap_us,
            uses_times=self._uses_event_times,
            unmatched_watches=self._unmatched_watches,
        )
        return entry.changes

    def iter_chunks(self, events: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, list[Alert]]]:
        """Count the ordered `events`, and yield them in chunks, each with the breaks up to its end.

        While the caller mines one chunk, a second thread counts the next.
        """
        self._unmatched_watches.log_warnings(is_final=False)
        if not self._has_steps:
            yield events, []
            return
        chunk, *next_chunks = events.iter_slices(CHUNK_SIZE)
        alerts = self._process_chunk(chunk)
        if next_chunks:
            with ThreadPoolExecutor(1, "streamminer-monitor") as executor:
                for next_chunk in next_chunks:
                    self._next_chunk = executor.submit(self._process_chunk, next_chunk)
                    yield chunk, alerts
                    chunk, alerts = next_chunk, self._next_chunk.result()
        yield chunk, alerts

    def advance_clock(self, clock_us: int) -> list[Alert]:
        """Return the breaks up to `clock_us`, before which no further event can arrive."""
        alerts = self._close_abandoned_breaks(clock_us)
        if self._has_steps and clock_us // BUCKET_US != self._bucket:
            self._bucket = clock_us // BUCKET_US
            for entry in list(self._groups.values()):  # The other thread can add a group.
                alerts += entry.steps.advance_watermark(clock_us) if entry.steps else ()
        return _sort_alerts(alerts)

    def close_group_breaks(self, group: str, time_us: int) -> list[Alert]:
        """Return a `resolved` alert at `time_us` for each open break of the retiring `group`."""
        reason = "its group was idle, and was retired to stay within max_groups"
        alerts = self._get_open_breaks(self._groups[group]) if group in self._groups else []
        return [_close_break(alert, time_us, reason) for alert in alerts]

    def delete_group(self, group: str) -> None:
        """Delete the monitors and incidents of `group`."""
        self._groups.pop(group, None)

    def register_break(self, alert: Alert, sequence: int) -> Alert:
        """Return the published form of `alert`. `sequence` is that of the group's next snapshot."""
        return self._groups[alert.group].registry.register_break(alert, sequence)

    def get_open_incidents(self) -> tuple[Alert, ...]:
        """Return an alert with the current counts for each open incident, by group and number."""
        alerts: list[Alert] = []
        for entry in list(self._groups.values()):
            alerts += self._get_open_breaks(entry)
            alerts += entry.changes.get_open_alerts() if entry.changes else ()
        return tuple(sorted(alerts, key=lambda alert: (alert.group or "", alert.incident)))

    def warn_of_unmatched_watches(self) -> None:
        """At the end of the input, log a warning for each watched rule that was never matched."""
        self._unmatched_watches.log_warnings(is_final=True)

    def get_coverage(self) -> AlertCoverage:
        """Return how much has been tested."""
        groups = self._groups.values()
        return AlertCoverage(
            sum(entry.steps.get_status().evaluated_minutes for entry in groups if entry.steps),
            sum(entry.changes.tested_checkpoint_count for entry in groups if entry.changes),
        )

    def save_state(self) -> StateEntries:
        """Return the registries and the step monitors. A window stores its own monitor."""
        entries: StateEntries = {}
        max_records = max(_JOURNAL_RECORD_BUDGET // (len(self._groups) or 1), _MIN_JOURNAL_RECORDS)
        for group, entry in self._groups.items():
            prefix = hash_json(group)
            entries[f"{prefix}/incidents"] = entry.registry.save_state()
            if entry.steps is not None:
                steps = entry.steps.save_state(max_records)
                entries |= add_prefix(f"{prefix}/steps/{entry.steps_prefix}", steps)
        return entries

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries of `save_state`, before the windows are restored.

        A step monitor whose segment fields have changed starts again without a baseline.
        """
        entries_by_prefix: dict[str, dict[str, bytes]] = defaultdict(dict)
        for key, data in stored.items() if self._options.has_alerts else ():
            prefix, _, name = key.partition("/")
            entries_by_prefix[prefix][name] = data
        for entries in entries_by_prefix.values():
            group = unpack_json(entries["incidents"])["group"]
            entry, steps = self._get_group(group), select_prefix("steps", entries)
            entry.registry.restore_state(entries["incidents"])
            key_parts = next(iter(steps), "").split("/")
            if self._has_steps and key_parts[0] == hash_json(self._segment_fields):
                entry.steps = self._create_step_monitor(group)
                entry.steps_prefix = "/".join(key_parts[:2])
                entry.steps.restore_state(select_prefix(entry.steps_prefix, steps))
            else:
                self._abandoned_breaks += entry.registry.get_open_breaks()

    def _get_group(self, group: str | None) -> _Group:
        if group not in self._groups:
            entry = _Group(IncidentRegistry(group, self._options.max_related))
            self._groups.setdefault(group, entry)  # Atomic, because both threads add groups.
        return self._groups[group]

    def _create_step_monitor(self, group: str | None) -> StepMonitor:
        return StepMonitor(
            self._segment_fields,
            watched_steps=self._watched_steps,
            session_gap_us=self._session_gap_us,
            group=group,
        )

    def _process_chunk(self, events: pl.DataFrame) -> list[Alert]:
        alerts = self._close_abandoned_breaks(events["time"][0])
        events = add_categories(events, self._options)
        if self._options.group_by is None:
            alerts += self._count_events(None, events)
        else:
            for (group,), rows in events.partition_by("group", as_dict=True).items():
                alerts += self._count_events(group, rows)
        return _sort_alerts([*alerts, *self.advance_clock(events["time"][-1])])

    def _count_events(self, group: str | None, events: pl.DataFrame) -> list[Alert]:
        entry, watermarks_us = self._get_group(group), events["time"].to_numpy()
        if entry.steps is None:
            entry.steps = self._create_step_monitor(group)
            entry.steps_prefix = f"{hash_json(self._segment_fields)}/{watermarks_us[0]}"
        times_us, pages = watermarks_us, events["items"]
        if "lateness_us" in events.columns:
            times_us = watermarks_us - events["lateness_us"].to_numpy()
        if pages.dtype != pl.String:  # Several items in one event have no order, so form no step.
            pages = pl.select(pl.when(pages.list.len() == 1).then(pages.list.first())).to_series()
        values = [events[get_field_column(field)] for field in self._segment_fields]
        return entry.steps.add_events(events["session"], pages, times_us, values, watermarks_us)

    def _get_open_breaks(self, entry: _Group) -> list[Alert]:
        """Return the published open breaks, with the current counts if the monitor has them."""
        published = entry.registry.get_open_breaks()
        if published and self._next_chunk is not None:
            self._next_chunk.result()  # The monitor must not be read while it counts.
        current = entry.steps.get_open_incidents() if published and entry.steps else ()
        current_by_id = {alert.incident_id: alert for alert in current}
        return [
            entry.registry.merge_break(current_by_id.get(alert.incident_id, alert))
            for alert in published
        ]

    def _close_abandoned_breaks(self, time_us: int) -> list[Alert]:
        alerts, self._abandoned_breaks = self._abandoned_breaks, []
        reason = "the monitor was restarted with other segment fields"
        return [_close_break(alert, time_us, reason) for alert in alerts]


def _close_break(alert: Alert, time_us: int, reason: str) -> Alert:
    time = to_datetime(time_us)
    summary = f"The incident is closed without a recovery, because {reason}. {alert.summary}"
    return replace(alert, kind="resolved", time=time, ended_at=time, summary=summary)


def _sort_alerts(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (to_timestamp_us(alert.time), alert.group or ""))
