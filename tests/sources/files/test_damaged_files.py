"""Stray quotes, runs of blank lines, partly written files and compression levels."""

import bz2
import csv
import gzip
import io
import json
import tracemalloc

import pytest

from streamminer.errors import InputError
from streamminer.sources.files import streams
from tests.sources.formats.support import EVENTS, START, read_files, write_file

CLICK = json.dumps({"user": "u1", "page": "/café", "at": START}, ensure_ascii=False) + "\n"
REQUEST = '192.0.2.1 - - [05/Jan/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "Mozilla/5.0"\n'
TABLE = f"user,page,at\nu1,/a,{START}\n"


@pytest.mark.parametrize("block_bytes", [64, 2**20])
@pytest.mark.parametrize("closing_column", [1, 3])
@pytest.mark.parametrize("closing_text", ['27"', '"', '"Best" buy', '"open'])
def test_stray_quote_in_tsv_is_text(
    tmp_path, monkeypatch, block_bytes, closing_column, closing_text
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    rows = [[f"u{n}", f"/p{n}", str(START + n), "note"] for n in range(30)]
    rows[3][1], rows[20][closing_column] = '"laptop', closing_text
    content = "".join("\t".join(row) + "\n" for row in [["user", "page", "at", "note"], *rows])
    result = read_files(write_file(tmp_path / "clicks.tsv", content), **EVENTS)
    assert (result.items, result.rejected) == ([row[1] for row in rows], [])


def test_quoted_tsv_cell_may_hold_tabs_and_line_breaks(tmp_path):
    pages, text = ["a\nb", "a\tb", "a\tb\nc", 'a "b"\n\nc'], io.StringIO()
    rows = [["user", "page", "at"], *(["u1", page, START] for page in pages)]
    csv.writer(text, delimiter="\t").writerows(rows)
    assert read_files(write_file(tmp_path / "clicks.tsv", text.getvalue()), **EVENTS).items == pages


@pytest.mark.parametrize(
    ("name", "before", "blank_line", "after"),
    [
        ("clicks.jsonl.gz", CLICK, "\n", CLICK),
        ("clicks.jsonl.gz", "", " \n", CLICK * 2),
        ("clicks.csv.gz", "", "\n", TABLE + f"u1,/b,{START}\n"),
    ],
    ids=["between records", "before records", "before a header"],
)
def test_blank_lines_take_bounded_memory(tmp_path, monkeypatch, name, before, blank_line, after):
    monkeypatch.setattr(streams, "MAX_BLOCK_LINES", 1_000)
    read_files(
        write_file(tmp_path / name, gzip.compress((before + after).encode())), **EVENTS
    )  # Warm up.
    path = write_file(
        tmp_path / name, gzip.compress((before + blank_line * 50_000 + after).encode())
    )
    tracemalloc.start()
    try:
        result = read_files(path, **EVENTS)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(result.events), result.filtered["blank"]) == (2, 50_000)
    assert result.offset[-1] == 50_000 + (before + after).count("\n")
    assert peak_bytes < 12 * 2**20


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("clicks.jsonl", CLICK, EVENTS),
        ("clicks", CLICK, EVENTS),
        ("site.log", REQUEST, {}),
        ("clicks.csv", TABLE, EVENTS),
    ],
    ids=["jsonl", "no suffix", "access log", "csv"],
)
def test_partly_written_file_is_one_rejected_record(tmp_path, name, content, options, is_first):
    complete = write_file(tmp_path / f"{name}.1", content)
    for length in range(1, len(content.encode()) - 11, 2):
        partial = write_file(tmp_path / name, content.encode()[:length])
        result = read_files(*[partial, complete][:: 1 if is_first else -1], **options)
        assert len(result.rejected) <= 1 <= len(result.events)
        if name != "clicks.csv":
            assert len(result.events) + len(result.rejected) == 2


def test_partly_written_file_alone_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Line 1: invalid JSON"):
        read_files(write_file(tmp_path / "clicks.jsonl", CLICK[:20]), **EVENTS)


@pytest.mark.parametrize("level", range(1, 10))
def test_bzip2_is_detected_at_any_level(tmp_path, level):
    empty = write_file(tmp_path / "empty.jsonl.bz2", bz2.compress(b"", level))
    clicks = write_file(tmp_path / "clicks.jsonl.bz2", bz2.compress(CLICK.encode() * 3, level))
    assert read_files(empty, clicks, **EVENTS).items == ["/café"] * 3
