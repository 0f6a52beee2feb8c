"""Enforcing `max_groups`: a new group replaces an idle one, or its events are rejected."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from streamminer.core.state import StateEntries, pack_json, unpack_json


class Retirement(NamedTuple):
    """The end of an idle group. All its transactions precede this step."""

    group: str


class GroupLimit:
    """Tracks the time of each group's last event. Without times, no group becomes idle."""

    def __init__(self, max_groups: int, idle_timeout_us: int) -> None:
        self.max_groups, self._idle_timeout_us = max_groups, idle_timeout_us
        self._last_times: OrderedDict[str, int] = OrderedDict()  # Least recently used first.

    def admit_events(self, events: pl.DataFrame) -> tuple[list[int], list[tuple[int, Retirement]]]:
        """Return the rows to reject, and each retirement with its index among the other rows."""
        last_times = self._last_times
        rows = events.select("group", "time" if "time" in events.columns else pl.lit(0))
        last_rows = rows.unique("group", keep="last", maintain_order=True)
        new_count = sum(group not in last_times for group in last_rows["group"])
        if not new_count or len(last_times) + new_count <= self.max_groups:
            rows = last_rows
        rejected_rows: list[int] = []
        retirements: list[tuple[int, Retirement]] = []
        for row, (group, time) in enumerate(rows.iter_rows()):
            while group not in last_times and len(last_times) >= self.max_groups:
                idle_group, last_time = next(iter(last_times.items()))
                if time - last_time < self._idle_timeout_us:
                    rejected_rows.append(row)
                    break
                del last_times[idle_group]
                retirements.append((row - len(rejected_rows), Retirement(idle_group)))
            else:
                last_times[group] = time
                last_times.move_to_end(group)
        return rejected_rows, retirements

    def save_state(self) -> StateEntries:
        """Return the state. The names are a separate entry because they rarely change."""
        groups = sorted(self._last_times)
        indexes = {group: index for index, group in enumerate(groups)}
        times = [[indexes[group], time] for group, time in self._last_times.items()]
        return {"groups": pack_json(groups), "group_times": pack_json(times)}

    def restore_state(self, stored: Mapping[str, bytes], default_time: int) -> None:
        """Invert `save_state`. Release 0.2.0 stored no times, so its groups get `default_time`."""
        groups = unpack_json(stored["groups"])
        if "group_times" in stored:
            times = unpack_json(stored["group_times"])
            self._last_times = OrderedDict((groups[index], int(time)) for index, time in times)
        else:
            self._last_times = OrderedDict.fromkeys(groups, default_time)
