"""Shards on a two-node Ray cluster produce the output of a single process, even if one is killed."""

import json
import os
import platform
import re
import signal
import subprocess
import sys

import pytest

from streamminer_consumers.cli import main
from streamminer_consumers.cluster.connection import build_private_environment
from tests.alerts.steps import support as step_support
from tests.consumers.cluster.nodes import start_two_nodes
from tests.consumers.kafka.brokers import wait_until
from tests.consumers.kafka.conftest import (
    broker,  # noqa: F401
    new_stage,  # noqa: F401
    replay,  # noqa: F401
)
from tests.consumers.kafka.stages import EVENTS, build_command, generate_clicks, write_log
from tests.dependencies import requires_ray

CLICKS = generate_clicks(6_000)
SHARD_PID_PATTERN = r"Started the shards, as processes (\d+)"
SHARD_CASES = pytest.mark.parametrize(("shards", "kill"), [(1, False), (2, False), (3, True)])


@pytest.fixture(scope="module")
def cluster():
    with start_two_nodes() as running:
        yield running


@pytest.fixture
def logs(tmp_path):
    """Three files, so that each shard decodes one, with a bad record in the first."""
    paths = [
        write_log(tmp_path / f"{n}.jsonl", [*CLICKS[n::3], *[{"page": "x"}] * (n == 0)])
        for n in range(3)
    ]
    return paths


@requires_ray
@SHARD_CASES
@pytest.mark.parametrize("name", ["mine", "replay"])
def test_file_commands_match_single_process(name, shards, kill, cluster, logs, capsys, tmp_path):
    options = EVENTS if name == "replay" else [*EVENTS[:8], "--min-count", "3"]
    assert main([name, *logs, *options]) == 0
    expected, (address, variables) = capsys.readouterr().out, cluster
    command = build_command(name, *logs, *options, "--cluster", address, "--shards", shards)
    with (tmp_path / "log").open("wb") as log:
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=log, text=True
        )
    with process:
        # The rest of a replay's output does not fit in the pipe, so the process blocks.
        output = process.stdout.readline() if name == "replay" else ""
        if kill:
            (shard,) = wait_until(
                lambda: re.findall(SHARD_PID_PATTERN, (tmp_path / "log").read_text())
            )
            os.kill(int(shard), signal.SIGKILL)
        output += process.stdout.read()
    messages = (tmp_path / "log").read_text()
    assert (process.returncode, output) == (0, expected), messages
    assert (messages.count("Starting again"), messages.count("skipped")) == (kill, 1)


@requires_ray
def test_breaks_match_single_process(cluster, tmp_path):
    clicks = step_support.generate_clicks(240, 10)
    clicks = step_support.break_step(clicks, "/cart", "/pay", 120, 180, browser="safari")
    step_support.to_events(clicks).write_ndjson(log_path := tmp_path / "clicks.jsonl")
    arguments = ["replay", str(log_path), "--session=visitor", "--item=page", "--time=time"]
    arguments += ["--segment=browser", f"--alerts={tmp_path / 'alerts.jsonl'}"]
    assert main(arguments) == 0
    expected, (address, variables) = (tmp_path / "alerts.jsonl").read_text(), cluster
    assert expected.count('"segment":{"browser":"safari"}') == 2
    (tmp_path / "alerts.jsonl").unlink()
    command = build_command(*arguments, "--cluster", address, "--shards", 2)
    subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    assert (tmp_path / "alerts.jsonl").read_text() == expected


@requires_ray
@SHARD_CASES
def test_kafka_stage_matches_replay(shards, kill, cluster, new_stage, replay):  # noqa: F811
    """A visitor's events are on every partition."""
    (address, variables), stage = cluster, new_stage(EVENTS, partitions=4)
    arguments = ["--cluster", address, "--shards", str(shards), "--idle-timeout", "1h"]

    def produce_events(events):
        for partition in range(4):
            stage.produce_values(
                [json.dumps(event).encode() for event in events[partition::4]], partition
            )

    produce_events(CLICKS[:3_000])
    if kill:
        process = stage.start(*arguments, **variables)
        process.wait_for_commit(3_000)
        os.kill(int(process.wait_for_log(SHARD_PID_PATTERN)), signal.SIGKILL)
    produce_events(CLICKS[3_000:])
    if kill:
        process.wait_for_commit(6_000)
        assert "was lost" in process.read_log()
        process.stop()
    final_process = stage.start(*arguments, "--until-end", **variables)
    assert final_process.wait(300) == 0, final_process.read_log()
    assert stage.read_snapshots() == replay(CLICKS, EVENTS)


@requires_ray
def test_sharded_replay_resumes_the_state_of_a_single_process(cluster, tmp_path, capsys):
    (address, variables), state = cluster, ["--state-dir", str(tmp_path / "state")]
    path = write_log(tmp_path / "log.jsonl", CLICKS[:2_000])
    assert main(["replay", path, *EVENTS, *state]) == 0
    assert main(["replay", write_log(tmp_path / "log.jsonl", CLICKS), *EVENTS]) == 0
    command = build_command("replay", path, *EVENTS, *state, "--cluster", address, "--shards", 2)
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert output.splitlines()[-1] == capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--shards", "2"], "needs cluster"), (["--cluster", "head"], "HOST:PORT")],
)
def test_invalid_cluster_options_are_refused(options, cause, logs, capsys):
    assert main(["replay", *logs, *EVENTS, *options]) == 2
    assert cause in capsys.readouterr().err


def test_missing_ray_error_names_required_python(logs, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["replay", *logs, *EVENTS, "--cluster", "local"]) == 2
    message = capsys.readouterr().err
    assert "[ray] on Python 3.14" in message
    assert f"this is Python {platform.python_version()}" in message


# The calls that Ray's head node makes at startup, with the HTTP transport replaced by a recorder.
RECORD_STARTUP_REQUESTS = """
import contextlib, os, requests
requests.Session.send = lambda self, request, **_: print(request.url)
from ray._common.usage import usage_lib
from ray._private.accelerators import TPUAcceleratorManager
assert not usage_lib.usage_stats_enabled()
assert TPUAcceleratorManager.get_current_process_visible_accelerator_ids() == []
usage_lib.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
url, report = usage_lib._usage_stats_report_url(), usage_lib.generate_disabled_report_data()
with contextlib.suppress(requests.exceptions.MissingSchema):
    usage_lib.UsageReportClient().report_usage_data(url, report)
"""


@requires_ray
def test_private_environment_prevents_outbound_requests(tmp_path):
    environment = os.environ | build_private_environment(tmp_path)
    arguments = [sys.executable, "-c", RECORD_STARTUP_REQUESTS]
    assert subprocess.check_output(arguments, env=environment, text=True) == ""
