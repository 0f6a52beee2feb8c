"""Lists and JSON held as text, arrays of events, placeholders and numeric conditions."""

import json
import random

import numpy as np
import polars as pl
import pytest

from streamminer import EventMiner
from streamminer.errors import InputError, OptionError
from streamminer.sources.formats.list_literals import parse_list_literal
from tests.fuzzing import SEEDS, mutate_text
from tests.sources.formats.support import START, decode_messages, read_files, write_file

ITEMS = ["tea", "green tea", "a,b", 'say "hi"', "baker's", "é", "x\\y", "NULL", "{a}", "007"]
NOTATIONS = {
    "list": repr,
    "tuple": lambda items: repr(tuple(items)),
    "frozenset": lambda items: f"frozenset({{{repr(items)[1:-1]}}})",
    "numpy": lambda items: str(np.array(items, object)),
    "numpy scalars": lambda items: repr(list(np.array(items))),
    "postgresql": lambda items: (
        "{"
        + ",".join(
            item if item.isalpha() and item.islower() else json.dumps(item, ensure_ascii=False)
            for item in items
        )
        + "}"
    ),
    "r": lambda items: f"c({json.dumps(items, ensure_ascii=False)[1:-1]})",
}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("notation", NOTATIONS)
def test_list_literals_round_trip_and_mutations_raise_only_input_errors(notation, seed):
    rng = random.Random(seed)
    for _ in range(200):
        items = rng.choices(ITEMS, k=rng.randrange(5))
        text = NOTATIONS[notation](items)
        assert parse_list_literal(text) == items
        try:
            assert isinstance(
                parse_list_literal(mutate_text(rng, text, "[]{}(),'\"\\ ")), list | None
            )
        except InputError as error:
            assert "list" in str(error)


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("[green tea, null, baker's]", ["green tea", "baker's"]),
        ("WrappedArray(tea, milk)", ["tea", "milk"]),
        ("[ 1  2 30]", ["1", "2", "30"]),
        ("{1.0, 2}", ["1", "2"]),
        ('c("tea", NA)', ["tea"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("set()", []),
        ("character(0)", []),
        ("(none)", None),
        ("{a} => {b}", None),
    ],
)
def test_list_literal_variants(text, items):
    assert parse_list_literal(text) == items


def read_in_every_format(tmp_path, records, *, is_flat=True, **options):
    """Return the result for `records` as JSON, after checking that the other readers agree."""
    result = decode_messages(records * 40, **options)
    others = [decode_messages(records * 40, batch_size=20, **options)]
    frame = pl.DataFrame(records * 40, infer_schema_length=None)
    for suffix in ["parquet", "csv"] if is_flat else ["parquet"]:
        getattr(frame, f"write_{suffix}")(tmp_path / f"a.{suffix}")
        others.append(read_files(tmp_path / f"a.{suffix}", **options))
    for other in others:
        assert sorted(map(str, other.content)) == sorted(map(str, result.content))
        assert (len(other.rejected), other.filtered) == (len(result.rejected), result.filtered)
    return decode_messages(records, **options)


@pytest.mark.parametrize(
    ("item", "items"),
    [("data.page.path", ["/a"]), ("data.cart[].id", [["1", "2"]]), ("data.a.b|name", ["n", "n"])],
)
def test_json_held_as_text(tmp_path, item, items):
    data = json.dumps({"page": {"path": "/a"}, "cart": [{"id": 1}, {"id": 2}]}, indent=1)
    records = [{"user": "u", "data": text, "name": "n"} for text in (data, None)]
    assert read_in_every_format(tmp_path, records, session="user", item=item).items == items


def test_unknown_field_error_lists_the_keys_in_json_cells(tmp_path):
    path = write_file(tmp_path / "a.csv", 'user,data\nu,"{""path"":""/a""}"\n')
    with pytest.raises(InputError, match=r"'data\.path'"):
        read_files(path, session="user", item="path")


@pytest.mark.parametrize("key", ["page.url", "[Amplitude] Page", "a.b.c", "price [usd]"])
def test_nested_key_may_have_dots_or_brackets(tmp_path, key):
    records = [{"user": "u", "data": {key: "/a"}}]
    result = read_in_every_format(
        tmp_path, records, is_flat=False, session="user", item=f"data.{key}"
    )
    assert result.items == ["/a"]


def test_item_separator_splits_item(tmp_path):
    records = [{"order": 1, "product": text} for text in ("green tea;milk", "jam", "{a,b}")]
    result = read_in_every_format(
        tmp_path, records, session="order", item="product", item_separator=";"
    )
    assert result.items == [["green tea", "milk"], ["jam"], ["a", "b"]]


def test_placeholder_is_a_missing_visitor(tmp_path):
    pairs = [("-", "b"), ("a", "b"), ("null", "\\N")]
    records = [{"first": first, "second": second, "page": "/"} for first, second in pairs]
    for session, keys in [
        ("first|second", ["b", "a"]),
        ("first", ["a"]),
        (["first", "second"], ["-\0\1b", "a\0\1b"]),
    ]:
        result = read_in_every_format(tmp_path, records, session=session, item="page")
        assert (result.session, len(result.rejected)) == (keys, 3 - len(keys))


def test_numeric_conditions(tmp_path):
    quantities = ["-1", "0", "2.5", "10", None, "1,5"]
    records = [{"order": 1, "item": str(index), "n": text} for index, text in enumerate(quantities)]
    for where, kept in [(["n>0"], "23"), (["n >= 0", "n<10"], "12"), (["n<=-1"], "0")]:
        result = read_in_every_format(tmp_path, records, session="order", item="item", where=where)
        assert (result.items, result.rejected_offsets) == (list(kept), [5])
    with pytest.raises(OptionError, match="a number after >"):
        decode_messages([], where="day>2025-01-01")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_event_array_equals_flat_events(tmp_path, seed):
    rng = random.Random(seed)

    def generate_event():
        return {
            "id": rng.choice(["a", "b", None]),
            "name": rng.choice(["n", None]),
            "at": rng.choice([START, START + 1, None]),
            "type": rng.choice(["click", "click", "cart"]),
        }

    records = [
        {"user": f"u{n}", "events": [generate_event() for _ in range(n % 5)]} for n in range(15)
    ]
    flat = [
        {"user": record["user"]} | event for record in records for event in record["events"] or [{}]
    ]
    expected = decode_messages(flat, session="user", item="id|name", time="at", where="type=click")
    options = {
        "item": "events[].id|events[].name",
        "time": "events[].at",
        "where": "events[].type=click",
    }
    result = read_in_every_format(tmp_path, records, is_flat=False, session="user", **options)
    assert result.content == expected.content != []
    assert (len(result.rejected), result.filtered) == (len(expected.rejected), expected.filtered)


@pytest.mark.parametrize("copies", [1, 100])
def test_segment_batches_mix_with_single_events(copies):
    page = {"type": "page", "userId": "u", "timestamp": START, "name": "Home"}
    batch = [
        page | {"name": "Cart"},
        {"type": "identify"},
        page | {"type": "track", "event": "Buy"},
    ]
    bot = {"batch": [page], "context": {"userAgent": "Googlebot/2.1"}}
    result = decode_messages([{"batch": batch}, page, bot] * copies, preset="segment")
    assert result.items == ["Cart", "Buy", "Home"] * copies
    assert result.filtered == {"by_where": copies, "crawlers": copies}


def test_ga4_event_without_a_visitor_is_filtered():
    result = decode_messages([{"event_name": "page_view", "event_timestamp": START}], preset="ga4")
    assert (result.rejected, result.filtered) == ([], {"without_a_visitor": 1})


def test_snowplow_messages_may_be_tsv_or_json():
    cells = {5: "page_view", 15: "v", 35: "/tsv", 124: "2023-11-14 22:13:20.000"}
    row = "\t".join(cells.get(index, "") for index in range(131))
    view = {"event": "page_view", "user_id": "v", "page_urlpath": "/json", "derived_tstamp": START}
    assert decode_messages([row, view, row], preset="snowplow").items == ["/tsv", "/json", "/tsv"]


def test_one_rounded_id_refuses_a_file_but_only_its_own_message(tmp_path):
    rows = ["1001,tea", "9.94102E+14,milk"]
    with pytest.raises(InputError, match="line 2: a spreadsheet has rounded '1'"):
        read_files(write_file(tmp_path / "a.csv", rows), session=1, item=2)
    assert decode_messages(rows, format="csv", session=1, item=2).rejected_offsets == [1]


def test_period_is_a_time_or_an_item():
    pandas = pytest.importorskip("pandas")
    days = pandas.period_range("2025-02-03", periods=2, freq="D")
    frame = pandas.DataFrame({"user": "u", "day": days, "month": days.asfreq("M")})
    for source in (frame, frame.set_index("day")):
        miner = EventMiner(session="user", item="month", time="day", min_count=1)
        *_, snapshot = miner.mine(source)
        assert [(list(itemset.items), itemset.count) for itemset in snapshot.itemsets] == [
            (["2025-02"], 2)
        ]
