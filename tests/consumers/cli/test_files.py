"""The files that a command writes in addition to its standard output."""

import os
import signal
import subprocess
from pathlib import Path

import polars as pl
import pytest

from streamminer_consumers.cli import main
from tests.consumers.cli.test_commands import COMMAND
from tests.dependencies import requires_ray

NAMES = ["alerts.jsonl", "rejects.jsonl", "report.html"]
OUTPUTS = [f"--{Path(name).stem}={name}" for name in NAMES]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.jsonl").write_text('{"items": ["cart", "pay"]}\n{"items": ["home"]}\n' * 5)


def read_outputs():
    return {path.name: path.read_text() for path in Path().iterdir() if path.name in NAMES}


def write_old_files():
    for name in NAMES:
        Path(name).write_text("old\n" * 1_000)
    return read_outputs()


@pytest.mark.parametrize("existing", [True, False])
@pytest.mark.parametrize(
    "arguments",
    [
        ["replay", *OUTPUTS, "--window", "1h"],
        ["replay", *OUTPUTS, "--items", "itmes"],
        ["replay", *OUTPUTS, "--where", "items[0]=nothing"],
        ["replay", *OUTPUTS, "--alerts", "absent/alerts.jsonl"],
        ["replay", *OUTPUTS, "--alerts", "rejects.jsonl"],
        ["replay", *OUTPUTS, "--export", "log.jsonl"],
        ["replay", *OUTPUTS, "--cluster", "no address"],
        ["mine", "--rejects=rejects.jsonl", "--cluster", "no address"],
        ["mine", "--rejects=rejects.jsonl", "--min-count", "1", "--max-patterns", "1"],
    ],
    ids=lambda arguments: " ".join([arguments[0], *arguments[-2:]]),
)
def test_rejected_command_leaves_outputs_unchanged(arguments, existing):
    before = write_old_files() if existing else {}
    assert main([*arguments, "log.jsonl"]) == 2
    assert read_outputs() == before


@requires_ray
def test_command_rejected_after_shard_startup_leaves_outputs_unchanged():
    before = write_old_files()
    arguments = ["replay", "log.jsonl", *OUTPUTS, "--window=1h", "--cluster=local", "--shards=1"]
    run = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert (run.returncode, "--time" in run.stderr) == (2, True)
    assert read_outputs() == before


@pytest.mark.parametrize("existing", [True, False])
def test_run_replaces_outputs_even_if_empty(existing):
    if existing:
        write_old_files()
    assert main(["replay", "log.jsonl", *OUTPUTS]) == 0
    alerts, rejects, report = map(read_outputs().get, NAMES)
    assert (alerts, rejects, report[:9].lower()) == ("", "", "<!doctype")


def test_outputs_may_be_devices():
    assert main(["replay", "log.jsonl", "--alerts", os.devnull, "--rejects", os.devnull]) == 0


@pytest.mark.parametrize(
    ("value", "shown"), [("true", True), ("false", False), (os.devnull, False)]
)
def test_alerts_without_a_file_go_to_standard_error(value, shown, capsys):
    Path("log.txt").write_text("cart pay\nhome\n" * 3_000 + "cart\nhome pay\n" * 1_000)
    assert main(["replay", "log.txt", "--window=2000", "--every=200", "--alerts", value]) == 0
    assert ("alert: " in capsys.readouterr().err) == shown
    assert sorted(path.name for path in Path().iterdir()) == ["log.jsonl", "log.txt"]


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_stopped_live_run_completes_its_outputs(stop_signal):
    arguments = ["replay", "-", "--every=2", "--min-count=1", "--export=out", *OUTPUTS]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, *arguments], **pipes) as process:
        process.stdin.write(b"cart pay\nhome\n")
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(stop_signal)
        assert process.wait(60) == 128 + stop_signal
    assert len(pl.read_parquet("out/rules.parquet")) == 2
    assert "<html" in read_outputs()["report.html"]
