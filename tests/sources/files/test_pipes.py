"""Reading standard input and named pipes."""

import gzip
import io
import os
import signal
import subprocess
import sys
import threading

import pytest

from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files import streams
from streamminer.sources.files.source import FileSource
from tests.sources.formats.support import EVENTS, read_files, write_file


@pytest.fixture
def pipe(monkeypatch):
    """Replace standard input with a pipe, and yield its write end."""
    descriptors = os.pipe()
    with open(descriptors[0]) as reader, open(descriptors[1], "wb", buffering=0) as writer:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", reader)
        yield writer


def test_standard_input_yields_on_arrival_and_empty_batches_when_idle(pipe):
    pipe.write(b"user,page,at\nu,a,9\nu,b")
    with FileSource(["-"], PipelineOptions(**EVENTS)) as source:
        batches = iter(source)
        assert source.properties[:3] == (True, True, True)
        assert next(batches).events["items"].to_list() == ["a"]
        assert next(batches).events.is_empty()
        pipe.write(b"c,5\nu,d,1")
        pipe.close()
        assert [item for batch in batches for item in batch.events["items"]] == ["bc", "d"]
        assert source.get_progress()[1] is None


def test_single_item_lines_defer_separator_detection(pipe):
    pipe.write(b"tea\n")
    with FileSource(["-"], PipelineOptions()) as source:
        batches = iter(source)
        assert next(batches).events["items"].to_list() == [["tea"]]
        pipe.write(b"whole milk,jam\n")
        pipe.close()
        assert [basket for batch in batches for basket in batch.events["items"].to_list()] == [
            ["whole milk", "jam"]
        ]


def test_compressed_json_on_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b'["a b"]\n'))))
    assert read_files("-").items == [["a b"]]


def test_named_pipe_is_sorted_like_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(
        target=write_file, args=(tmp_path / "pipe", "user,page,at\nu,b,2\nu,a,1\n")
    ).start()
    assert read_files(tmp_path / "pipe", **EVENTS).items == ["a", "b"]


def test_closing_source_early_stops_its_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    before = set(threading.enumerate())
    with FileSource(
        [write_file(tmp_path / "a.txt", "a b\n" * 10_000)], PipelineOptions()
    ) as source:
        next(iter(source))
    assert set(threading.enumerate()) <= before


def test_sigint_while_waiting_for_input_exits_cleanly():
    script = (
        "from streamminer.sources import FileSource\n"
        "from streamminer.options.pipeline import PipelineOptions\n"
        "try:\n"
        "    with FileSource(['-'], PipelineOptions()) as source:\n"
        "        for batch in source: print(flush=True)\n"
        "except KeyboardInterrupt: raise SystemExit(130)"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) as process:
        process.stdin.write(b'["a"]\n')
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")
