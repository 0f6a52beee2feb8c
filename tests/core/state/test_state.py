"""Stored state is checksummed, incremental and bounded, and is refused if it is incompatible."""

import random
import zlib

import pytest

from streamminer import StateError
from streamminer.options.miner import MinerOptions
from streamminer.pipeline.window_miner import WindowMiner
from streamminer.transactions.sessions import journal
from tests.pipeline import support

EVENTS = support.generate_clicks(random.Random(3), 200)


def store_state(**options):
    pipeline = support.create_pipeline(EVENTS, **{"session_gap": "5s"} | options)
    list(pipeline.push_batch(support.make_event_batch(EVENTS)))
    return pipeline.collect_state_changes()


def restore_pipeline(records, **options):
    pipeline = support.create_pipeline(EVENTS, **{"session_gap": "5s"} | options)
    pipeline.restore_state(records)
    return pipeline


def test_any_corruption_is_detected():
    records, rng = store_state(), random.Random(0)
    for key, record in records.items():
        index = rng.randrange(len(record))
        flipped = record[:index] + bytes([record[index] ^ 4]) + record[index + 1 :]
        others = {k: v for k, v in records.items() if k != key}
        for damaged in ({key: flipped}, {key: record[:-1]}, {key: b""}, {}):
            with pytest.raises(StateError):
                restore_pipeline(others | damaged)


def test_unsupported_format_error_names_the_version():
    records = {key: record[:5] + b"\3" + record[6:] for key, record in store_state().items()}
    with pytest.raises(StateError, match="format 3"):
        restore_pipeline(records)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"min_count": 4, "min_confidence": 0.9}),
        ({"window": 40}, {"window": 9}),
        ({"window": "9m"}, {"window": "1m"}),
    ],
)
def test_changed_thresholds_and_smaller_windows_apply_to_the_kept_window(before, after):
    *_, last = restore_pipeline(store_state(every=999, **before), every=999, **after).finish()
    assert last == support.run_pipeline(EVENTS, session_gap="5s", every=999, **after)[-1]


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({}, {"window": "1h"}, "window was 100000 and is '1h'"),
        ({"window": "1m"}, {"window": "1h"}, "window was '1m'"),
        ({}, {"session_gap": "9s"}, "session_gap"),
        ({}, {"paths": True}, "paths was 'not set'"),
        ({"taxonomy": {"a": "x"}}, {"taxonomy": {"a": "y"}}, "taxonomy"),
    ],
)
def test_incompatible_option_change_is_refused(before, after, cause):
    with pytest.raises(StateError, match=cause):
        restore_pipeline(store_state(**before), **after)


def test_state_is_written_incrementally_and_stays_bounded(monkeypatch):
    monkeypatch.setattr(journal, "COMPACTION_SLACK_ROWS", 500)
    events = support.generate_clicks(random.Random(0), 120_000)
    pipeline = support.create_pipeline(
        events, live=True, window=40_000, every=10**6, session_gap="1s"
    )
    records, sizes, written = {}, [], []
    for start in range(0, len(events), 1_000):
        list(pipeline.push_batch(support.make_event_batch(events[start : start + 1_000])))
        changes = pipeline.collect_state_changes()
        records = {key: value for key, value in (records | changes).items() if value is not None}
        sizes.append(sum(map(len, records.values())))
        written.append(sum(len(value or b"") for value in changes.values()))
    assert pipeline.collect_state_changes() == {}
    assert max(sizes[85:]) < 1.2 * max(sizes[45:85])
    assert sum(written[60:]) < 0.15 * sum(sizes[60:])


@pytest.mark.parametrize("rows", ["a,x\na,y\n", "a,y\na,x\n", "a,y\na,x\na,y\n"])
def test_taxonomy_is_identified_by_the_content_checksum_of_format_1(rows, tmp_path):
    (tmp_path / "tree.csv").write_text(rows)
    records = store_state(taxonomy=str(tmp_path / "tree.csv"))
    checksum = zlib.crc32(b'{"a": ["x", "y"]}')
    assert any(f"checksum {checksum:08x}".encode() in part for part in records.values())
    restore_pipeline(records, taxonomy={"a": ["y", "x"]})


def test_stored_bin_edges_do_not_override_configured_edges():
    miner = WindowMiner(MinerOptions(bin="price = 0,50"))
    miner.restore_state(miner.save_state() | {"bins": b'{"price ":["0","50"]}'})
    assert miner.window_state.bins.edges["price"] == ["0", "50"]
