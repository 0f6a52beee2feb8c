"""Inputs and previous outputs survive a run that is refused, fails or is killed."""

import resource
import signal
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from streamminer import RuleMiner
from streamminer.testing import golden
from streamminer_consumers.cli import main
from tests.consumers.cli.test_commands import COMMAND

BASKET_LINES = "cart pay\nhome\n"


@pytest.fixture(autouse=True)
def input_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.txt").write_text(BASKET_LINES * 5)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextmanager
def limit_file_size(max_bytes):
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


@pytest.mark.parametrize("name", ["paths.parquet", "rules.parquet"])
@pytest.mark.parametrize("is_link", [False, True])
def test_export_refuses_to_overwrite_an_input(name, is_link, capsys):
    pl.DataFrame({"visit": [["a", "b"]] * 9}).write_parquet(name)
    Path("link.parquet").symlink_to(name)
    before, source = read_files(), "link.parquet" if is_link else name
    assert main(["replay", source, "--items=visit", "--paths", "--export=."]) == 2
    assert "--export would overwrite the input" in capsys.readouterr().err
    assert read_files() == before


@pytest.mark.parametrize("command", ["replay", "mine"])
def test_every_exported_file_is_refused_as_an_input(command, capsys):
    options = ["--items=visit", "--paths", "--findings=1", "--funnel=a -> b", "--export=out"]
    visits = pl.DataFrame({"visit": [["a", "b"]] * 9})
    visits.write_parquet("visits.parquet")
    assert main([command, "visits.parquet", *options]) == 0
    exported = list(Path("out").iterdir())
    assert len(exported) == 6
    for path in exported:
        visits.write_parquet(path)
        assert main([command, str(path), *options]) == 2
        assert "--export would overwrite the input" in capsys.readouterr().err
        assert pl.read_parquet(path).equals(visits)


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_redirected_stream_may_not_be_both_input_and_output(stream, monkeypatch):
    before = read_files()
    arguments = ["-", "--rejects=log.txt"] if stream == "stdin" else ["log.txt"]
    with Path("log.txt").open("r" if stream == "stdin" else "a") as file:
        monkeypatch.setattr(f"sys.{stream}", file)
        assert main(["replay", *arguments]) == 2
    assert read_files() == before


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_killed_run_leaves_the_previous_outputs(signal_number):
    outputs = ["--export=out", "--report=report.html"]
    assert main(["replay", "log.txt", *outputs]) == 0
    before = read_files()
    command = [*COMMAND, "replay", "-", "--every=2", "--min-count=1", *outputs]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(BASKET_LINES.encode())
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(signal_number)
        assert process.wait(60) == -signal_number
    assert read_files() == before


@pytest.mark.parametrize("output", ["--export=out", "--report=report.html", "--rejects=bad.jsonl"])
def test_failed_write_leaves_the_previous_output(output, capsys):
    Path("log.txt").write_text(BASKET_LINES * 5 + '"open quote\n' * 9)
    assert main(["replay", "log.txt", output]) == 0
    before = read_files()
    with limit_file_size(100):
        exit_code = main(["replay", "log.txt", output])
    assert (exit_code, read_files()) == (2, before)
    assert f"streamminer: {output.split('=')[1]}" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["csv", "parquet", "golden"])
def test_failed_library_write_leaves_the_previous_file(kind, monkeypatch):
    monkeypatch.setenv(golden.UPDATE_GOLDEN, "1")
    (snapshot,) = RuleMiner().mine([["cart", "pay"], ["home"]] * 5)
    write_file = {
        "csv": snapshot.rules.to_csv,
        "parquet": snapshot.rules.to_parquet,
        "golden": lambda path: golden.compare_golden([snapshot], path, min_lift=1),
    }[kind]
    write_file(Path("result"))
    before = read_files()
    with pytest.raises(OSError, match="too large"), limit_file_size(20):
        write_file(Path("result"))
    assert read_files() == before


def test_live_file_grows_by_whole_flushes():
    from streamminer_consumers.output.file import OutputFile

    path = Path("alerts.jsonl")
    path.write_text("previous\n")
    with pytest.raises(OSError, match="too large"), OutputFile(path.name, is_live=True) as file:
        file.write("first\n")
        assert path.read_text() == "previous\n"
        file.flush()
        file.write("second\n")
        file.flush()
        file.write("third\n")
        with limit_file_size(15):
            file.flush()
    assert path.read_text() == "first\nsecond\n"


def test_replaced_file_keeps_its_link_and_permissions():
    target = Path("private.html")
    target.touch(0o600)
    Path("report.html").symlink_to(target)
    assert main(["replay", "log.txt", "--report=report.html"]) == 0
    assert "<html" in target.read_text() and stat.S_IMODE(target.stat().st_mode) == 0o600


def test_export_metadata_does_not_grow_with_the_snapshot_count():
    Path("log.txt").write_text(BASKET_LINES * 150)
    assert main(["replay", "log.txt", "--every=2", "--min-count=1", "--export=out"]) == 0
    assert pq.read_metadata("out/rules.parquet").num_row_groups == 1
    assert pl.read_parquet("out/rules.parquet")["sequence"].to_list() == sorted(
        [*range(1, 151)] * 2
    )
