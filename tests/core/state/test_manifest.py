"""The manifest identifies the live records among any others."""

import random

import pytest

from streamminer import StateError
from streamminer.core.state import changelog
from streamminer.core.state.changelog import StateChangelog


@pytest.mark.parametrize("seed", range(5))
def test_records_whose_tombstones_were_lost_are_ignored_and_deleted(seed, monkeypatch):
    monkeypatch.setattr(changelog, "MAX_CHUNK_BYTES", 200)
    rng, writer, entries = random.Random(seed), StateChangelog(), {}
    replica, live_records = {}, {}
    for _ in range(30):
        entries = {name: entry for name, entry in entries.items() if rng.random() < 0.8}
        for _ in range(rng.choice([1, 150])):
            entries[f"part#/{rng.randrange(400)}"] = rng.randbytes(rng.randrange(600))
        changes = writer.compute_changes(entries)
        live_records = {k: v for k, v in (live_records | changes).items() if v is not None}
        replica |= {key: record for key, record in changes.items() if record is not None}
        reader = StateChangelog()
        assert reader.load_records(replica | {"foreign": b"value"}) == entries
        assert (
            reader.compute_changes(entries).keys() - {"manifest"}
            == replica.keys() - live_records.keys()
        )
        writer = rng.choice([writer, reader])
    assert len(replica) > len(live_records)


def test_an_outdated_version_of_a_live_record_is_refused():
    writer = StateChangelog()
    first = writer.compute_changes({"a": b"1", "b": b"1"})
    second = writer.compute_changes({"a": b"2", "b": b"2"})
    with pytest.raises(StateError, match="different commits"):
        StateChangelog().load_records(first | second | {"a#0": first["a#0"]})


def test_new_entry_rewrites_a_small_fraction_of_the_index():
    writer, entries = (
        StateChangelog(),
        {f"windows/{number}/progress": b"" for number in range(10_000)},
    )
    writer.compute_changes(entries)
    assert sum(map(len, writer.compute_changes(entries | {"new": b""}).values())) < 5_000
