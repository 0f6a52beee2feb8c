"""Segment values in funnels and findings, through sessions, stored state and the commands."""

import json
import pickle
import random

import polars as pl
import pytest

from streamminer import EventMiner, Snapshot
from streamminer.testing import replay
from streamminer_consumers.cli import main
from streamminer_consumers.kafka.snapshot_messages import SnapshotAssembler, split_snapshot
from tests.rules.naive_funnels import count_funnel
from tests.test_answers import FUNNEL, serialize_snapshots


def generate_segmented_events(count):
    """Return clicks of two sites. Nobody pays with Safari, and a visitor's country can change."""
    rng, events = random.Random(0), []
    for user in range(count):
        visitor = {
            "user": user,
            "site": "ab"[user % 2],
            "browser": rng.choice(["safari", "edge", None]),
        }
        pays = visitor["browser"] != "safari" and rng.random() < 0.7
        for step, page in enumerate(["/p/1", "/cart"] + ["/pay"] * pays):
            country = rng.choice(["de", "fr", ""])
            events.append(
                visitor | {"page": page, "country": country, "time": 10 * user + 7 * step}
            )
    return sorted(events, key=lambda event: event["time"])


SEGMENT_OPTIONS = {
    "session": "user",
    "item": "page",
    "time": "time",
    "session_gap": "1m",
    "segment": ["browser", "country"],
    "funnel": FUNNEL,
    "findings": 3,
    "consequent": "/pay",
}


@pytest.mark.parametrize(
    "extra", [{}, {"with_": "country"}, {"group_by": "site", "taxonomy": "url"}]
)
def test_segments_reach_funnels_and_findings_across_restarts(extra):
    events, options = generate_segmented_events(600), SEGMENT_OPTIONS | extra
    options |= {"window": 250, "every": 100}
    expected = list(EventMiner(**options).mine(events))
    miner, snapshots = EventMiner(**options), []
    for start in range(0, len(events), 400):
        snapshots += miner.update(events[start : start + 400])
        miner = pickle.loads(pickle.dumps(miner))
    assert serialize_snapshots(snapshots + miner.finish()) == serialize_snapshots(expected)

    last, sessions = expected[-1], {}
    for event in events:
        if last.group in (None, event["site"]):
            clicks, values = sessions.pop(event["user"], ([], {}))
            new_values = {f: f"{f}={event[f]}" for f in options["segment"] if event[f]}
            sessions[event["user"]] = [*clicks, event["page"]], new_values | values
    window = [(clicks, list(values.values())) for clicks, values in sessions.values()][-250:]
    assert last.funnels[0] == count_funnel(FUNNEL.split(" -> "), window, options["segment"], None)
    assert (last.findings[0].items, last.findings[0].rule.count) == (("browser=safari",), 0)
    assert not any("browser" in item for item in last.itemsets.names.strings)
    assert Snapshot.from_json(last.to_json()) == last


def test_commands_print_export_and_split_the_answers(tmp_path, capsys):
    log = tmp_path / "events.jsonl"
    log.write_text("".join(f"{json.dumps(event)}\n" for event in generate_segmented_events(300)))
    arguments = [str(log), "--quiet"]
    for name, values in SEGMENT_OPTIONS.items():
        for value in values if isinstance(values, list) else [values]:
            arguments += [f"--{name.replace('_', '-')}", str(value)]
    assert main(["replay", *arguments, "--output", "table", "--export", str(tmp_path)]) == 0
    table = capsys.readouterr().out
    assert (
        table.index("With browser=safari, 0% have /pay")
        < table.index("Funnel")
        < table.index("No rules")
    )
    assert main(["mine", *arguments, "--output", "jsonl"]) == 0
    snapshot = Snapshot.from_json(capsys.readouterr().out)
    for name in ("findings", "funnels"):
        exported = pl.read_parquet(tmp_path / f"{name}.parquet").drop("sequence", "transactions")
        assert exported.equals(getattr(snapshot, name).to_polars())
    assembler, messages = SnapshotAssembler(), split_snapshot(snapshot, 600)
    assert max(map(len, messages)) <= 600
    assert [assembler.add_message(message) for message in messages][-1] == snapshot
    result = replay(log, **SEGMENT_OPTIONS)
    result.assert_funnel(FUNNEL, segment={"browser": "edge", "country": "de"}, min_conversion=0.5)
    with pytest.raises(AssertionError, match="0 transactions reach /pay"):
        result.assert_funnel(FUNNEL, segment={"browser": "safari"})
