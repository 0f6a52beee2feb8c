"""Reporting which thresholds would give rules, for the commands."""

import logging
import re

from streamminer.snapshot import Snapshot
from streamminer_consumers.sinks import Sink

_log = logging.getLogger("streamminer")
_MAX_LOGGED_GROUPS = 5


def format_hint(hint: str) -> str:
    """Rewrite the keyword arguments in `hint` as command-line options.

    >>> format_hint("Try min_support=0.002.")
    'Try --min-support 0.002.'
    """
    return re.sub(r"\bmin_(\w+)=", r"--min-\1 ", hint)


class HintLogger(Sink):
    """Logs the hints of snapshots without rules: each one if `is_live`, else the last at the end."""

    def __init__(self, *, is_live: bool) -> None:
        self._is_live = is_live
        self._without_rules: dict[str | None, Snapshot] = {}

    def __enter__(self) -> HintLogger:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        for snapshot in self._without_rules.values() if exception_type is None else ():
            _log_hint(snapshot)

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """See `Sink.publish_snapshot`."""
        self._without_rules.pop(snapshot.group, None)
        if self._is_live:
            _log_hint(snapshot)
        elif not len(snapshot.rules) and len(self._without_rules) < _MAX_LOGGED_GROUPS:
            self._without_rules[snapshot.group] = snapshot


def _log_hint(snapshot: Snapshot) -> None:
    if snapshot.hint:
        group = "" if snapshot.group is None else f" of {snapshot.group!r}"
        _log.info("Snapshot %d%s: %s", snapshot.sequence, group, format_hint(snapshot.hint))
