"""Reading tables, baskets and JSON lines from text files."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pytest

from streamminer.errors import InputError, OptionError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files import streams
from streamminer.sources.files.source import FileSource
from streamminer.sources.formats.block import MAX_RECORD_BYTES
from streamminer.sources.formats.presets import SNOWPLOW_COLUMNS
from tests.sources.formats.support import (
    EVENTS,
    START,
    DecodeResult,
    generate_clicks,
    read_files,
    write_file,
)
from tests.streams import get_shared_path

ROWS = [["user", "page", "at", "note"], ["007", "café", "5", ""], ["NA", "a b", "6", "x"]]
ROWS += [["1234567890123456789", "1,5", "7", ""]]


def format_table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN_CSV = format_table(ROWS)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("clean.csv", CLEAN_CSV, {}),
        ("bom.csv", "\ufeff" + CLEAN_CSV, {}),
        ("crlf.csv", format_table(ROWS, lineterminator="\r\n", quoting=csv.QUOTE_ALL), {}),
        ("cr.csv", format_table(ROWS, lineterminator="\r"), {}),
        ("unended.csv", CLEAN_CSV.rstrip(), {}),
        ("semicolons.csv", format_table(ROWS, delimiter=";"), {}),
        ("zeek.log", "#path\thttp\n#fields\t" + format_table(ROWS, delimiter="\t"), {}),
        ("exchange.log", "#Version: 1\n#Fields: " + CLEAN_CSV, {}),
        ("declared.csv", "sep=;\n" + format_table(ROWS, delimiter=";"), {}),
        ("tabs.tsv", format_table(ROWS, delimiter="\t"), {}),
        ("commas.tsv", CLEAN_CSV, {}),
        ("pipes.txt", format_table(ROWS, delimiter="|"), {}),
        ("title.csv", "Clicks, by user\nExported today\n\n" + CLEAN_CSV, {}),
        ("empty rows.csv", "\n" + CLEAN_CSV.replace("\n", "\n,,,\n\n"), {}),
        ("header.csv", format_table([[" User", "PAGE ", " At ", "note"], *ROWS[1:]]), {}),
        ("padded.csv", CLEAN_CSV.replace(",5,", " , 5 ,").replace("007,", "007 , "), {}),
        ("short rows.csv", CLEAN_CSV.replace(",\n", "\n"), {}),
        ("joined.csv", format_table([*ROWS[:2], ROWS[0], *ROWS[2:]]), {}),
        ("breaks.csv", CLEAN_CSV.replace(",x", ',"x\n\n""y"",\nz"'), {}),
        ("latin.csv", CLEAN_CSV.encode("cp1252"), {"encoding": "cp1252"}),
        ("wide.csv", CLEAN_CSV.encode("utf-16"), {"encoding": "utf-16"}),
        (
            "compressed.CSV.gz",
            gzip.compress(CLEAN_CSV[:9].encode()) + gzip.compress(CLEAN_CSV[9:].encode()),
            {},
        ),
        ("compressed.csv.zst", pa.compress(CLEAN_CSV.encode(), "zstd", asbytes=True), {}),
        ("named.dat", format_table(ROWS[1:]), {"columns": "user,page,at,note"}),
        ("renamed.csv", CLEAN_CSV, {"columns": "user,page,at,x"}),
        ("numbers.csv", format_table(ROWS[1:]), {"session": 1, "item": 2, "time": 3}),
        ("numbers and header.csv", CLEAN_CSV, {"session": 1, "item": 2, "time": 3}),
        ("number and name.csv", CLEAN_CSV, {"session": 1}),
        ("no suffix", [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]], {}),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_table_variants_give_the_same_events(tmp_path, name, content, options):
    result = read_files(write_file(tmp_path / name, content), **EVENTS | options)
    expected = [{"session": u, "items": p, "time": int(at) * 10**6} for u, p, at, _ in ROWS[1:]]
    assert (result.content, result.rejected) == (expected, [])


@pytest.mark.parametrize(
    ("name", "content", "baskets"),
    [
        ("a.dat", "1 2  3 \n\n4\t5\r\n[]\n", [["1", "2", "3"], ["4", "5"], []]),
        ("a.txt", "whole milk\ntea, rye bread\n", [["whole milk"], ["tea", "rye bread"]]),
        ("a.csv", "whole milk\nrye bread\n", [["whole milk"], ["rye bread"]]),
        ("a.csv", 'a,b,,\n,,,\n"c,d",e\n', [["a", "b"], ["c,d", "e"]]),
        (
            "a.csv",
            "milk,bread\ntea,jam\nrice,egg\n",
            [["milk", "bread"], ["tea", "jam"], ["rice", "egg"]],
        ),
        ("a.csv", "home,page\npage,cart\n", [["home", "page"], ["page", "cart"]]),
        ("a.csv", "Item 1,Item 2\n" + "a;b,c\nd,\n" * 11, [["a;b", "c"], ["d"]] * 11),
        ("a.txt", "item1 item2\nitem3\n", [["item1", "item2"], ["item3"]]),
        ("a.txt", "/a /b\n" * 9 + "/c,d /e\n", [["/a", "/b"]] * 9 + [["/c,d", "/e"]]),
        ("a.log", '["a b"]\n{"items": [1]}\n', [["a b"], ["1"]]),
    ],
)
def test_basket_file_variants(tmp_path, name, content, baskets):
    assert read_files(write_file(tmp_path / name, content)).items == baskets


@pytest.mark.parametrize("header", [[], SNOWPLOW_COLUMNS])
def test_snowplow_enriched_tsv(tmp_path, header):
    view = {5: "page_view", 15: "v", 35: "/a", 3: "2023-11-14 22:13:20"}
    rows = [[cells.get(n, "") for n in range(131)] for cells in ({5: "struct", 126: "event"}, view)]
    path = write_file(tmp_path / "part-0", map("\t".join, filter(None, [header, *rows])))
    result = read_files(path, preset="snowplow")
    assert (result.items, result.filtered) == (["/a"], {"by_where": 1})


def test_format_baskets_overrides_table_detection(tmp_path):
    path = write_file(tmp_path / "a.csv", "user,page\na,b\n")
    assert read_files(path, format="baskets").items == [["user", "page"], ["a", "b"]]


@pytest.mark.parametrize("format_name", ["csv", "jsonl"])
@pytest.mark.parametrize("block_bytes", [40, 700, 10**6])
def test_result_is_independent_of_block_size(tmp_path, monkeypatch, format_name, block_bytes):
    events = generate_clicks(random.Random(block_bytes), 120)
    for event in events[::7]:
        event["page"] += "\nmore\n"[:-1]
    rows = [
        format_table([event.values()]) if format_name == "csv" else json.dumps(event) + "\n"
        for event in events
    ]
    rows[50] = 'u1,"cut\n'
    text = "user,page,at\n" * (format_name == "csv") + "".join(rows)
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    result = read_files(
        write_file(tmp_path / f"a.{format_name}", text.replace("\n", "\r\n")), **EVENTS
    )
    assert result.items == [event["page"] for event in events[:50] + events[51:]]
    assert result.rejected_offsets == [text[: text.index(rows[50])].count("\n") + 1]
    assert result.offset[-1] == text[: -len(rows[-1])].count("\n") + 1


def test_small_memory_limit_gives_smaller_blocks_and_same_baskets(tmp_path):
    path = write_file(
        tmp_path / "a.txt", ["whole milk" + " x" * 200] * 300 + ["rye bread,tea"] * 20_000
    )
    with FileSource([path], PipelineOptions(memory="16MB")) as source:
        batches = list(source)
    assert len(batches) > 3
    assert DecodeResult.from_batches(batches) == read_files(path)


def test_oversized_or_invalid_line_does_not_affect_others(tmp_path):
    lines = ["a b", "x" * (2 * MAX_RECORD_BYTES), b"caf\xe9", "c"]
    result = read_files(write_file(tmp_path / "a.txt", lines))
    assert result.items == [["a", "b"], ["c"]]
    assert [rejection[1:3] for rejection in result.rejected] == [
        (2, "oversized"),
        (3, "malformed"),
    ]


def test_several_files_are_one_stream(tmp_path):
    first = write_file(tmp_path / "a.csv", "page,user,at\nb,u,2\nc,u,2\n")
    second = write_file(
        tmp_path / "b.jsonl", [{"user": "u", "page": p, "at": t} for p, t in ("a1", "d2")]
    )
    paths = [first, write_file(tmp_path / "empty.csv", ""), second]
    result = read_files(*paths, **EVENTS)
    assert (result.items, result.partition) == (list("abcd"), [2, 0, 0, 2])
    with FileSource(paths, PipelineOptions(**EVENTS)) as source:
        assert source.names == list(map(str, paths))
        list(source)
        assert source.get_progress() == (first.stat().st_size + second.stat().st_size,) * 2


CLICK = {"user": "u", "page": {"path": "/"}, "at": START, "device": "phone"}
NESTED = {**EVENTS, "item": "page.path"}


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", " \n\n", {}, "there are no records"),
        ("a.csv", "user,page,at\n", EVENTS, "there are no records"),
        ("a.gz", gzip.compress(b"a b\n" * 1000)[:-9], {}, "truncated or corrupt gzip"),
        ("a.dat", random.Random(0).randbytes(5000), {}, "binary data"),
        ("a.dat", bytes(5000), {}, "binary data"),
        ("a.xlsx", b"PK\3\4abc", {}, "spreadsheet"),
        ("a.parquet", "a b", {}, "invalid or truncated Parquet file"),
        ("a.csv", CLEAN_CSV.encode("utf-16"), EVENTS, "--encoding"),
        ("a.csv", CLEAN_CSV.encode("utf-16-le"), EVENTS, "--encoding"),
        ("a.csv", "é\né\na\n".encode("cp1252"), {}, "--encoding"),
        ("a.csv", "user,pagé,at\nu,p,1\n".encode("cp1252"), EVENTS, "--encoding"),
        ("a.csv", CLEAN_CSV, {"encoding": "ascii"}, "not valid ascii"),
        ("a.csv", "Title\n" + CLEAN_CSV, {}, "--session and --item .* user, page, at, note"),
        ("a.csv", "kunde;ware\n1;a\n2;b\n", {}, "The fields are: kunde, ware"),
        ("a.csv", "u,a,2024-01-01\nv,b,2024-01-02\nu,a,2024-01-02\n", {}, "numbers 1 to 3"),
        ("a.jsonl", [CLICK], {}, "--session and --item .* user, page.path, at"),
        (
            "a.csv",
            CLEAN_CSV,
            {**EVENTS, "item": "pgae"},
            r"mean 'page'\? The fields are: user, page",
        ),
        ("a.jsonl", [CLICK], {**NESTED, "session": "visitor"}, "no field 'visitor'"),
        ("a.jsonl", [CLICK], {**NESTED, "item": "page.pth"}, "mean 'page.path'"),
        ("a.jsonl", [CLICK], {**NESTED, "item": "url"}, "no field 'url'"),
        ("a.jsonl", [CLICK], {**NESTED, "with_": "Device"}, "mean 'device'"),
        ("a.jsonl", [CLICK], {**NESTED, "where": "device=tv"}, "no record is left"),
        ("a.jsonl", [CLICK], EVENTS, "'page' holds an object"),
        ("access.log.1", "GET /a 200\n", {}, "--access-log-format"),
        ("a.jsonl", "a b\nc d\n", {}, "Line 1: invalid JSON"),
        ("a.json", json.dumps(["a", "b"], indent=1), {}, "one record per line"),
        ("a.csv", "user,page,at\nu,p,01/02/2024\n", EVENTS, "Line 2: .* ambiguous"),
        (
            "a.csv",
            "user,page,at\nu,p,01/02/2024\nv,p,\n",
            {**EVENTS, "where": "user=u"},
            "ambiguous",
        ),
        ("a.csv", "user,page,at\nu,p,45355.37\n", EVENTS, "--time-format spreadsheet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unusable_file_error_names_the_file_and_the_cause(
    tmp_path, name, content, options, message
):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_files(write_file(tmp_path / name, content), **options)


def test_inputs_are_checked_before_any_is_read(tmp_path):
    existing = write_file(tmp_path / "a.txt", "a")
    with pytest.raises(InputError, match=r"cannot read .*absent: No such file"):
        FileSource([existing, tmp_path / "absent"], PipelineOptions())
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="matches no file"):
        FileSource([existing, tmp_path / "empty"], PipelineOptions())
    with pytest.raises(OptionError, match="cannot be mixed"):
        FileSource([existing, "-"], PipelineOptions())


def test_field_missing_from_all_records_logs_a_warning(tmp_path, caplog):
    assert read_files(
        write_file(tmp_path / "a.jsonl", [CLICK]), **NESTED, with_="country"
    ).items == ["/"]
    assert "no field 'country'" in caplog.text


def test_public_data_sets_are_read_completely():
    groceries = read_files(get_shared_path("data/groceries.csv.gz")).items
    assert (len(groceries), len({item for basket in groceries for item in basket})) == (9835, 169)
    shop = read_files(
        get_shared_path("data/eshop_clicks.csv.gz"),
        session="session ID",
        item="page 2 (clothing model)",
    )
    assert len(set(shop.session)) == 24_026
    log = read_files(get_shared_path("data/access.log.gz"))
    assert (log.rejected_offsets, len(log.events) + log.filtered.total()) == ([8899], 9999)
