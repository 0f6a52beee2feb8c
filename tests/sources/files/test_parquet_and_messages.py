"""Reading Parquet files, and encoding files as messages for `feed`."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamminer.errors import InputError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files import parquet_file
from streamminer.sources.files.messages import iter_message_batches
from tests.sources.formats.support import (
    EVENTS,
    START,
    decode_messages,
    generate_clicks,
    read_files,
    write_file,
)

START_TIME = datetime.fromtimestamp(START, UTC)


@pytest.fixture
def typed_parquet(tmp_path):
    columns = {
        "User": pl.Series([7.0, float("nan"), 1.5]),
        "page": pl.Series(["a", "b", "c"], dtype=pl.Categorical),
        "at": pl.Series([START_TIME] * 3)
        .dt.convert_time_zone("Asia/Tokyo")
        .dt.cast_time_unit("ns"),
        "day": pl.Series([START_TIME.date()] * 3),
        "seconds": pl.Series([START + 0.25] * 3),
        "cart": pl.Series([[{"id": 1}, {"id": 2}], [], None]),
        "tags": pl.Series(["x|y", "z", None]),
        "raw": pl.Series([b"k", b"k", b"\xff"]),
        "price": pl.Series([Decimal("1.50")] * 3),
    }
    table = pl.DataFrame(columns).to_arrow()
    labels = pa.array([[("os", "ios")], [], [("x", "y")]], pa.map_(pa.string(), pa.string()))
    pq.write_table(table.append_column("labels", labels), tmp_path / "typed")
    return tmp_path / "typed"


def test_parquet_column_types_are_converted(typed_parquet, monkeypatch):
    monkeypatch.setattr(parquet_file, "_BATCH_ROWS", 2)
    result = read_files(typed_parquet, **EVENTS, with_=["price", "raw", "labels.os"])
    assert (result.session, result.items, result.offset) == (["7", "1.5"], ["a", "c"], [1, 3])
    assert (result.time, result.rejected_offsets) == ([START * 10**6] * 2, [2])
    assert getattr(result, "field:price") == ["1.50", "1.50"]
    assert getattr(result, "field:raw") == ["k", "\\xff"]
    assert getattr(result, "field:labels.os") == ["ios", None]
    assert read_files(typed_parquet, items="cart[].id", time="seconds").content == [
        {"time": START * 10**6 + 250_000, "items": items} for items in (["1", "2"], [])
    ]
    midnight = START // 86_400 * 86_400 * 10**6
    assert read_files(typed_parquet, items="tags", time="day").content == [
        {"time": midnight, "items": items} for items in (["x", "y"], ["z"])
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"--session and --item .* cart\[\].id"),
        ({"items": "cart[].di"}, r"mean 'cart\[\].id'"),
        ({"items": "cart"}, "holds an object"),
        ({"items": "seconds"}, "not a list"),
    ],
)
def test_parquet_field_errors_list_the_schema(typed_parquet, options, message):
    with pytest.raises(InputError, match=message):
        read_files(typed_parquet, **options)


def test_single_list_column_holds_baskets(tmp_path):
    pl.DataFrame({"basket": [[1, 2], []]}).write_parquet(tmp_path / "a.parquet")
    assert read_files(tmp_path / "a.parquet").items == [["1", "2"], []]
    assert_messages_match_file(tmp_path / "a.parquet")


def assert_messages_match_file(path, **options):
    messages = [
        message
        for batch in iter_message_batches([path], PipelineOptions(**options))
        for message in batch
    ]
    from_messages, from_file = decode_messages(messages, **options), read_files(path, **options)
    assert from_messages.content == from_file.content != []
    assert len(from_messages.rejected) == len(from_file.rejected)
    return messages


@pytest.mark.parametrize("format_name", ["csv", "ndjson", "parquet"])
def test_messages_decode_to_the_events_of_the_file(tmp_path, format_name):
    frame = pl.DataFrame(generate_clicks(random.Random(0), 100)).with_columns(other=1)
    getattr(frame, f"write_{format_name}")(tmp_path / f"a.{format_name}")
    assert b'"other":' in assert_messages_match_file(tmp_path / f"a.{format_name}", **EVENTS)[0]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", b'a  b\n\n[]\n"c\n\xff\n\xc3\xa9 \\\n', {}),
        ("a.jsonl", '["a"]\n\n["cut\n', {}),
        ("a.csv", 'ID; Basket\n1;"a,b"\n2;\n;\n3;c;d\n', {"items": "basket", "with_": "id"}),
        ("a.csv", "u,a,5\nv,b,6\n", {"session": 1, "item": 2, "time": 3}),
        ("a.csv", "a.b,,c\nu,,p\n", {"session": "x|a.b", "item": "c"}),
    ],
)
def test_text_files_round_trip_through_messages(tmp_path, name, content, options):
    assert_messages_match_file(write_file(tmp_path / name, content), **options)


def test_parquet_round_trips_through_messages(typed_parquet):
    assert_messages_match_file(typed_parquet, **EVENTS, with_=["price", "raw", "labels.os"])
    assert_messages_match_file(typed_parquet, items="cart[].id", time="seconds")
    assert_messages_match_file(typed_parquet, items="tags", time="day")


def test_table_is_encoded_without_field_options(tmp_path):
    path = write_file(tmp_path / "a.csv", "Clicks\nuser,page\nu,a\nv,b\n")
    [messages] = iter_message_batches([path], PipelineOptions())
    assert messages == [b'{"user":"u","page":"a"}', b'{"user":"v","page":"b"}']
    pl.DataFrame({"user": ["u"], "page": ["a"]}).write_parquet(tmp_path / "a.parquet")
    assert list(iter_message_batches([tmp_path / "a.parquet"], PipelineOptions())) == [messages[:1]]
