"""What release 0.2.0 stored must open, and continue with the output that 0.2.0 gave."""

import gzip
import json
import pickle
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from streamminer import Snapshot
from streamminer.testing import replay
from tests.compatibility import scenarios
from tests.compatibility.stage import push_events, restore_stage

FIXTURE_DIRECTORY = Path(__file__).with_name("release_0_2_0")


def load_miner(name):
    return pickle.loads((FIXTURE_DIRECTORY / f"{name}.pickle").read_bytes())


def load_expected(name):
    """Return the input offset at which the fixture was stored, and the output after it."""
    expected = json.loads(gzip.decompress((FIXTURE_DIRECTORY / f"{name}.json.gz").read_bytes()))
    return expected["input_offset"], expected["output"]


def load_kafka_records():
    with zipfile.ZipFile(FIXTURE_DIRECTORY / "kafka_state.zip") as archive:
        return {key: archive.read(key) for key in archive.namelist()}


def assert_released_fields_equal(actual, expected, path="output"):
    """Compare parsed JSON, ignoring the fields, next steps and breaks that the release lacked."""
    if path.endswith(".next_steps"):
        actual = [rule for rule in actual if rule["lift"] > 1]
    if path.endswith(".alerts"):
        actual = [alert for alert in actual if alert["severity"] == "change"]
    if isinstance(expected, dict):
        for name, value in expected.items():
            if (name, value) != ("time", None):  # An alert of a count window now has a time.
                assert_released_fields_equal(actual[name], value, f"{path}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_released_fields_equal(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def assert_incident_is_resolved(snapshots):
    """Only a state that holds the open incident can resolve it."""
    alerts = [alert for snapshot in snapshots for alert in snapshot["alerts"]]
    resolved = [
        alert for alert in alerts if (alert["kind"], alert["severity"]) == ("resolved", "change")
    ]
    assert resolved
    assert all(alert["time"] and alert["incident_id"] for alert in resolved)


@pytest.mark.parametrize("name", scenarios.RULE_MINER_OPTIONS)
def test_pickled_rule_miner_continues_with_identical_output(name):
    input_offset, expected = load_expected(name)
    actual = scenarios.continue_rule_miner(load_miner(name), input_offset)
    assert_released_fields_equal(actual, expected)


@pytest.mark.parametrize("name", scenarios.EVENT_MINER_OPTIONS)
@pytest.mark.parametrize("pickle_again", [False, True])
def test_pickled_event_miner_continues_with_identical_output(name, pickle_again):
    input_offset, expected = load_expected(name)
    miner = pickle.loads(pickle.dumps(load_miner(name))) if pickle_again else load_miner(name)
    actual = scenarios.continue_event_miner(miner, input_offset)
    assert_released_fields_equal(actual, expected)
    assert_incident_is_resolved(actual["snapshots"])


def test_kafka_state_continues_with_identical_output():
    input_offset, expected = load_expected("kafka_state")
    _, pipeline, committed = restore_stage(load_kafka_records())
    assert committed.offsets == {0: 7_000, 1: 7_000}
    assert committed.final_snapshot_counts == {"a": 1}
    assert committed.final_dead_letters == [[1, 6_999]]
    assert committed.finished_with == "digest"
    snapshots = [*push_events(pipeline, input_offset), *pipeline.finish()]
    actual = scenarios.serialize_snapshots(snapshots)
    assert_released_fields_equal(actual, expected)
    assert_incident_is_resolved(actual)


def test_snapshot_json_round_trips_to_identical_bytes():
    lines = gzip.decompress((FIXTURE_DIRECTORY / "snapshots.jsonl.gz").read_bytes()).splitlines()
    assert len(lines) == 4
    assert [Snapshot.from_json(line).to_json().encode() for line in lines] == lines


def test_golden_file_differs_only_by_the_breaks(tmp_path, monkeypatch):
    monkeypatch.delenv("STREAMMINER_UPDATE_GOLDEN", raising=False)
    golden_path = shutil.copy(FIXTURE_DIRECTORY / "golden.txt", tmp_path)
    scenarios.write_event_log(tmp_path / "events.jsonl")
    run = replay(tmp_path / "events.jsonl", **scenarios.GOLDEN_OPTIONS)
    breaks = [alert for alert in run.alerts if alert.severity == "break"]
    assert [alert.kind for alert in breaks] == ["weakened", "resolved"]
    with pytest.raises(AssertionError, match="--streamminer-update accepts it"):
        run.assert_golden(golden_path)
    snapshots = [
        replace(snapshot, alerts=tuple(alert for alert in snapshot.alerts if alert not in breaks))
        for snapshot in run.snapshots
    ]
    replace(run, snapshots=snapshots).assert_golden(golden_path)
