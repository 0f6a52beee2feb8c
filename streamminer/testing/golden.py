"""Golden files: a replay's output as lines that give a readable diff."""

import difflib
import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

from streamminer.atomic_file import open_atomically
from streamminer.core.patterns import compare_ratios
from streamminer.snapshot import Alert, Change, Snapshot
from streamminer.text import escape_controls

UPDATE_GOLDEN = "STREAMMINER_UPDATE_GOLDEN"
"""The environment variable that makes `compare_golden` write the file."""

_MAX_DIFFERENCES = 40


def format_golden_lines(snapshots: Sequence[Snapshot]) -> list[str]:
    """Return a line per snapshot, per alert, and per pattern of each group's last snapshot."""
    lines = []
    for snapshot in snapshots:
        digest = hashlib.sha256(snapshot.to_json().encode()).hexdigest()[:12]
        lines.append(json.dumps({**snapshot.get_header(), "digest": digest}, separators=(",", ":")))
        lines += [f"alert: {_format_alert(alert)}" for alert in snapshot.alerts]
    for group, snapshot in {snapshot.group: snapshot for snapshot in snapshots}.items():
        for name, frame in snapshot.to_frames().items():
            lines.append(f"last {name}" + ("" if group is None else f" of {group!r}"))
            lines += frame.write_ndjson().split("\n")[:-1]
    return list(map(escape_controls, lines))


def _format_alert(alert: Alert) -> str:
    """Return the line of `alert`. That of a rule change is a stored format of release 0.2.0."""
    if alert.severity == "break":
        return str(alert)
    group = "" if alert.group is None else f"{alert.group}: "
    count = len(alert.related) + alert.more_related
    related = f" ({count:,} related {'rule' if count == 1 else 'rules'})" if count else ""
    return f"{group}{Change.__str__(alert)}{related}"


def compare_golden(snapshots: Sequence[Snapshot], path: Path, min_lift: Fraction) -> None:
    """Raise `AssertionError` unless `path` has the lines of `snapshots`. See `UPDATE_GOLDEN`.

    A file of release 0.2.0, which omitted next steps with a lift up to `min_lift`, also matches.
    """
    __tracebackhide__ = True
    actual = format_golden_lines(snapshots)
    if os.environ.get(UPDATE_GOLDEN):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomically(path) as stream:
            stream.write("".join(f"{line}\n" for line in actual).encode())
        return
    if not path.exists():
        raise AssertionError(
            f"there is no golden file {path}: pytest --streamminer-update writes it"
        )
    expected = path.read_text("utf-8-sig").splitlines()
    released = (_filter_next_steps(snapshot, min_lift) for snapshot in snapshots)
    if actual != expected and format_golden_lines(list(released)) != expected:
        changes = difflib.unified_diff(expected, actual, str(path), "this replay", n=0, lineterm="")
        # Differences in patterns are more informative than those in digests, so list them first.
        ordered = sorted(
            (line for line in changes if not line.startswith("@@")),
            key=lambda line: '"digest":' in line,
        )
        diff = "\n".join(islice(ordered, _MAX_DIFFERENCES))
        raise AssertionError(f"the output changed; pytest --streamminer-update accepts it.\n{diff}")


def _filter_next_steps(snapshot: Snapshot, min_lift: Fraction) -> Snapshot:
    if (rules := snapshot.next_steps) is None:
        return snapshot
    table = rules.table
    expected_counts = table.antecedent_counts * table.consequent_counts
    signs = compare_ratios(table.counts * rules.transactions, expected_counts, min_lift)
    return replace(snapshot, next_steps=rules.take((signs > 0).nonzero()[0]))
