"""Decoding messages: fields, filters, presets and Avro."""

import io
import json
import random

import pytest

from streamminer.errors import OptionError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.formats.decoder import MessageDecoder
from tests.dependencies import require_module
from tests.sources.formats.support import EVENTS, START, decode_messages, make_message_batch

BROWSER = "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0"
SCHEMA = {
    "type": "record",
    "name": "click",
    "fields": [
        {"name": "user", "type": ["null", "long"]},
        {"name": "page", "type": "string"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}


def format_request(path="/", status=200, agent=BROWSER):
    return f'::1 - - [14/Nov/2023:23:13:20 +0100] "GET {path} HTTP/1.1" {status} 5 "-" "{agent}"'


def decode_pages(paths, **options):
    return decode_messages(
        [{"user": "u", "page": p} for p in paths], session="user", item="page", **options
    )


def test_message_timestamp_is_the_default_time():
    click = {"user": "u", "page": "a", "at": START}
    assert decode_messages([click] * 2, timestamps=True, session="user", item="page").time == [
        0,
        1000,
    ]
    assert decode_messages([click], timestamps=True, **EVENTS).time == [START * 10**6]
    assert MessageDecoder(PipelineOptions(), timestamps=False).properties[:3] == (
        False,
        False,
        True,
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {**EVENTS, "group_by": "user", "with_": "x", "exclude": "a"},
        {"format": "access-log"},
        {"format": "baskets"},
        {"format": "csv", "session": "1", "items": "2", "time": "3"},
        {"preset": "snowplow", "format": "tsv"},
        {"preset": "segment"},
        {"preset": "ga4", "encoding": "utf-16"},
    ],
    ids=str,
)
def test_no_message_raises_and_every_batch_has_the_same_columns(options):
    rng, decoder = random.Random(0), MessageDecoder(PipelineOptions(**options), timestamps=True)
    seeds = [
        format_request(),
        '{"user": 1, "page": "b", "at": 5}',
        '["a"]',
        'u,"a b",5',
        "\ufeff[1]",
        "",
    ]
    schema = decoder.decode_messages(make_message_batch([])).events.schema
    for size in [1, 1, 1, 1, 2, 5, 50, 400] * 2:
        messages = [bytearray(rng.choice(seeds).encode()) for _ in range(size)]
        for message in messages[::2]:
            index = rng.randint(0, len(message))
            message[index : index + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        decoded = decoder.decode_messages(make_message_batch([None, *map(bytes, messages)]))
        assert len(decoded.events) + len(decoded.rejected) + decoded.filtered.total() == size + 1
        assert decoded.events.schema == schema


def test_session_time_and_group_are_required_but_extra_fields_are_not():
    complete = {"user": "u", "page": "a", "at": START, "site": "s", "os": "x"}
    messages = [{**complete, key: ""} for key in complete]
    result = decode_messages(messages, **EVENTS, group_by="site", with_="os")
    assert [r.reason for r in result.rejected] == [
        f"the record has no {k!r}" for k in ("user", "at", "site")
    ]
    assert result.filtered == {"without_an_item": 1}
    assert result.content == [
        {"time": START * 10**6, "items": "a", "session": "u", "group": "s", "field:os": None}
    ]


def test_oversized_group_is_rejected():
    result = decode_messages([{"items": [], "g": "é" * n} for n in (500, 501)], group_by="g")
    assert [rejection[1:3] for rejection in result.rejected] == [(1, "oversized")]


def test_composite_keys_preserve_tuple_equality_and_order():
    parts = ["a", "ab", "b", "a\0", "\1b", "\0\1", "a\0\1b"]
    pairs = sorted((first, second) for first in parts for second in parts)
    keys = decode_messages(
        [{"a": a, "b": b, "p": 1} for a, b in pairs], session=["a", "b"], item="p"
    ).session
    assert keys == sorted(set(keys))


def test_misspelled_field_logs_one_warning(caplog):
    decode_messages([{"user": "u", "page": "a"}] * 4, batch_size=1, session="user", item="pgae")
    [warning] = caplog.messages
    assert "Did you mean 'page'? The fields are: user, page." in warning


def test_messages_in_another_encoding():
    assert decode_messages(['["é"]'.encode("cp1252")], encoding="cp1252").items == [["é"]]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["kind=a"], "0"),
        (["kind=a", "kind=7"], "02"),
        (["kind!=a"], "123"),
        (["kind~^a"], "01"),
        (["kind!~b", "kind~a"], "0"),
        (["kind~a", "page=1"], "1"),
        (["kind="], "3"),
    ],
)
def test_where_conditions_select_records(where, kept):
    messages = [{"u": 1, "page": n, "kind": kind} for n, kind in enumerate(["a", "ab", 7, None])]
    result = decode_messages(messages, session="u", item="page", where=where)
    assert result.items == list(kept)
    assert result.filtered == {"by_where": 4 - len(kept)}


def test_drop_query_rewrite_and_item_filters_apply_in_order():
    paths = ["/product/12?x=1", "/en/help#top", "/admin/1", "other"]
    options = {
        "drop_query": True,
        "rewrite": [r"/product/\d+ => /product/:id", r"^/en(/.*)=>\1_page"],
        "include": "^/",
        "exclude": ["^/admin", "[0-9]"],
    }
    events = decode_pages(paths, **options)
    assert events.items == ["/product/:id", "/help_page"]
    assert events.filtered == {"excluded_items": 2}
    assert decode_messages([paths, ["other"]], **options).items == [
        ["/product/:id", "/help_page"],
        [],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "*.css"}, "exclude '\\*.css' is not a valid regular expression"),
        ({"where": "a~("}, "where"),
        ({"where": "kind"}, "FIELD=VALUE"),
        ({"rewrite": "a"}, "PATTERN=>REPLACEMENT"),
        ({"item": "page"}, "needs session"),
        ({"session": "user"}, "needs item"),
        ({"item": "a", "items": "b"}, "not both"),
        ({"session": "a[].b", "item": "c"}, "one value"),
        ({"encoding": "base64"}, "encoding"),
        ({"format": "parquet"}, "not of messages"),
        ({"format": "avro"}, "needs a schema"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        decode_messages([], **options)


def test_access_log_fields():
    lines = [
        format_request("/a?q=1", agent=r"say \"hi\" \\"),
        "shop.example:443 " + format_request("http://shop.example/b") + ' "-" 0.2',
        format_request("/c").rpartition(' "-"')[0],
        format_request("/d")[:-9],
    ]
    result = decode_messages(
        lines, format="access-log", with_=["host", "method", "status", "agent"]
    )
    assert result.items == ["/a", "/b", "/c"]
    assert result.rejected_offsets == [3]
    assert set(result.time) == {START * 10**6}
    assert getattr(result, "field:agent") == [r"say \x22hi\x22 \x5C", BROWSER, "-"]
    for name, value in {"host": "::1", "method": "GET", "status": "200"}.items():
        assert getattr(result, f"field:{name}") == [value] * 3


def test_access_log_filters_apply_unless_kept():
    lines = [
        format_request("/a", 304),
        format_request("/b", agent="Android 9; CUBOT X19"),
        format_request("/logo.PNG?v=2"),
    ]
    lines += [
        format_request("/gone", 404),
        format_request("/c", agent="Googlebot/2.1"),
        format_request("/d", agent="curl/8"),
    ]
    result = decode_messages(lines, format="access-log")
    assert result.items == ["/a", "/b"]
    assert result.filtered == {"static_assets": 1, "failed_requests": 1, "crawlers": 2}
    assert decode_messages(lines, format="access-log", keep="failures").items == [
        "/a",
        "/b",
        "/gone",
    ]
    assert len(decode_messages(lines, format="access-log", keep="all").events) == len(lines)


@pytest.mark.parametrize("copies", [1, 100])
def test_presets_select_fields_and_events(copies):
    def assert_items(messages, items, **options):
        result = decode_messages(messages * copies, **options)
        assert (
            result.content
            == [{"time": START * 10**6, "items": i, "session": "v"} for i in items] * copies
        )
        assert result.filtered == {"by_where": copies}

    timestamp = "2023-11-14T22:13:20.000Z"
    common = {"anonymousId": "v", "timestamp": timestamp, "context": {"page": {"path": "/p"}}}
    segment = [
        {**common, "type": "page", "name": "Home", "properties": {"path": "/"}},
        {**common, "type": "track", "event": "Product Added"},
        {
            "type": "screen",
            "name": "Cart",
            "userId": "v",
            "anonymousId": None,
            "receivedAt": timestamp,
        },
        {**common, "type": "identify"},
    ]
    assert_items(segment, ["/", "Product Added", "Cart"], preset="segment")

    location = {"key": "page_location", "value": {"string_value": "https://s.example/a?utm=1"}}
    session_parameter = {"key": "ga_session_id", "value": {"int_value": "5"}}
    ga4 = {
        "user_pseudo_id": "v",
        "event_timestamp": f"{START}000000",
        "event_params": [session_parameter, location],
    }
    assert_items(
        [{**ga4, "event_name": n} for n in ("page_view", "scroll")],
        ["https://s.example/a"],
        preset="ga4",
    )
    purchase = {**ga4, "event_name": "purchase", "items": [{"item_id": "A"}, {"item_id": "B"}]}
    assert decode_messages([purchase], preset="ga4", item="items[].item_id").items == [["A", "B"]]

    snowplow = {"domain_userid": "v", "derived_tstamp": timestamp, "page_urlpath": "/a"}
    assert_items(
        [{**snowplow, "event": e} for e in ("page_view", "page_ping")], ["/a"], preset="snowplow"
    )
    cells = {15: "v", 30: '"Quoted title', 35: "/a", 124: "2023-11-14 22:13:20.000"}
    rows = [
        "\t".join({**cells, 5: e}.get(n, "") for n in range(131)) for e in ("page_view", "struct")
    ]
    assert_items(rows, ["/a"], preset="snowplow", format="tsv")


def encode_avro(user):
    stream = io.BytesIO()
    record = {"user": user, "page": "é", "at": START * 1000}
    require_module("fastavro").schemaless_writer(stream, SCHEMA, record)
    return stream.getvalue()


def test_plain_avro(tmp_path):
    (tmp_path / "click.avsc").write_text(json.dumps(SCHEMA))
    messages = [
        encode_avro(7),
        encode_avro(None),
        encode_avro(7)[:-2],
        encode_avro(7) + b"!",
        b"\xff" * 20,
        None,
    ]
    result = decode_messages(messages, avro_schema=tmp_path / "click.avsc", **EVENTS)
    assert result.content == [{"time": START * 10**6, "items": "é", "session": "7"}]
    assert result.rejected_offsets == [1, 2, 3, 4]
    with pytest.raises(OptionError, match="cannot read"):
        decode_messages([], avro_schema=tmp_path / "absent.avsc")
