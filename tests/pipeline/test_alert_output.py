"""The delivery of alerts that are raised between checkpoints."""

import pickle
from dataclasses import replace

import pytest

from streamminer import EventMiner, RuleMiner
from streamminer.pipeline import PendingAlerts, Pipeline
from streamminer.snapshot import Alert
from streamminer.testing import replay
from streamminer_consumers.cli import main
from streamminer_consumers.sinks import Sink, publish_output

ALERT = Alert(
    kind="weakened",
    antecedent=("a",),
    consequent=("b",),
    before=0.9,
    after=0.1,
    p_value=0.001,
    sequence=1,
)


@pytest.fixture
def snapshot():
    return RuleMiner(every=1, min_count=1, warmup=0).update([["a"]])[0]


@pytest.fixture
def _alert_after_each_batch(monkeypatch):
    process_events = Pipeline._process_events
    monkeypatch.setattr(
        Pipeline, "_process_events", lambda *arguments: [*process_events(*arguments), ALERT]
    )


def test_alert_is_attached_to_the_next_snapshot_of_its_group(snapshot):
    alert = replace(ALERT, group="north")
    outputs = [alert, *(replace(snapshot, group=group) for group in ("south", "north", "north"))]
    snapshots = PendingAlerts().attach_to_snapshots(outputs)
    assert [snapshot.alerts for snapshot in snapshots] == [(), (alert,), ()]


def test_sink_receives_each_alert_exactly_once(snapshot):
    received = []

    class RecordingSink(Sink):
        publish_alert = staticmethod(received.append)

        def publish_snapshot(self, snapshot):
            received.append(snapshot.alerts)

    for output in (ALERT, replace(snapshot, alerts=(ALERT,))):
        publish_output(output, [RecordingSink()])
    assert received == [ALERT, ALERT, ()]


@pytest.mark.usefixtures("_alert_after_each_batch")
@pytest.mark.parametrize("every", [1, 100], ids=["no final snapshot", "final snapshot"])
def test_alert_after_the_last_checkpoint_reaches_every_interface(every, tmp_path):
    miner = EventMiner(items="items", every=every, warmup=0)
    snapshots = miner.update([{"items": ["a"]}])
    snapshots += pickle.loads(pickle.dumps(miner)).finish()
    assert [alert for snapshot in snapshots for alert in snapshot.alerts] == [ALERT]

    log_path, alerts_path = tmp_path / "log.jsonl", tmp_path / "alerts.jsonl"
    log_path.write_text('["a"]\n')
    assert replay(log_path, every=every, warmup=0).alerts == [ALERT]
    assert main(["replay", str(log_path), f"--every={every}", f"--alerts={alerts_path}"]) == 0
    assert alerts_path.read_text() == ALERT.to_json() + "\n"


def test_output_that_names_the_config_file_is_refused(tmp_path, capsys):
    log_path, config_path = tmp_path / "log.jsonl", tmp_path / "config.toml"
    log_path.write_text('["a"]\n')
    config_path.write_text("min_count = 1\n")
    assert (
        main(["replay", str(log_path), f"--config={config_path}", f"--alerts={config_path}"]) == 2
    )
    assert "--alerts would overwrite the input" in capsys.readouterr().err
    assert config_path.read_text() == "min_count = 1\n"
