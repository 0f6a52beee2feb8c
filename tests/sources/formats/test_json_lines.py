"""Decoding JSON records."""

import json
import random

import pytest

from streamminer.core.baskets import MAX_BASKET_ITEMS
from streamminer.sources.formats import json_lines
from streamminer.sources.formats.block import MAX_RECORD_BYTES
from tests.sources.formats.support import EVENTS, START, decode_messages, generate_clicks

SCALARS = ["a", "é", "😀", "007", "", "[x", "{y}", 'q"\\', 7, -3, 7.0, 1.5, 10**18 + 1, True, None]
VECTORIZED_COUNT = json_lines._MAX_ROWWISE_RECORDS + 1
"""The smallest batch that Polars parses."""


def generate_value(rng, depth=0):
    kind = rng.random() + depth / 5
    if kind < 0.25:
        return {key: generate_value(rng, depth + 1) for key in rng.sample(["id", "key", "b"], 2)}
    if kind < 0.55:
        return [generate_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice(SCALARS)


def generate_message(rng, error_rate):
    record = {
        "user": rng.choice(SCALARS[:4]),
        "a": {"b": rng.choice(SCALARS)},
        "items": rng.choices(SCALARS, k=rng.randrange(4)),
        "cart": [{"id": rng.choice(SCALARS), "key": rng.choice("ab7")} for _ in range(2)],
        "deep": [{"b": rng.choices(SCALARS, k=rng.randrange(3))} for _ in range(rng.randrange(3))],
    }
    if rng.random() < error_rate:
        record[rng.choice([*record, "a.b"])] = generate_value(rng)
    if rng.random() < error_rate:
        record = rng.choice([record["items"], generate_value(rng)])
    text = json.dumps(record, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None] * 9 + [1]))
    if rng.random() < error_rate:
        index = rng.randrange(len(text))
        noise = rng.choice(["", "", *'{}[],:"\\0.e- \n\t\0', "\\ud800", "NaN"])
        text = text[:index] + noise + text[index + rng.choice([0, 1, 1000]) :]
    return text


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"items": "cart[].id", "with_": "a.b"},
        {"session": "user", "item": "a.b"},
        {"session": ["user", "a.b|user"], "item": "cart[key=7].id"},
        {"session": "cart[1].id", "item": "deep[].b[]"},
        {"session": "user", "items": "items", "group_by": "a.b"},
    ],
    ids=str,
)
def test_vectorized_reader_equals_rowwise_reader(options, seed, monkeypatch):
    rng = random.Random(seed)
    messages = [generate_message(rng, [0, 0.01, 0.2][seed % 3]) for _ in range(600)]
    monkeypatch.setattr(json_lines, "_MAX_ROWWISE_RECORDS", 1)
    monkeypatch.setattr(json_lines, "_MAX_SCANNED_RECORDS", 100)
    vectorized = decode_messages(messages, **options)
    monkeypatch.setattr(json_lines, "_MAX_ROWWISE_RECORDS", 10**9)
    rowwise = decode_messages(messages, **options)
    assert vectorized.rejected_offsets == rowwise.rejected_offsets
    assert vectorized == rowwise
    assert len(rowwise.events) + len(rowwise.rejected) + rowwise.filtered.total() == len(messages)
    assert len(rowwise.events) > 50


@pytest.mark.parametrize("copies", [1, VECTORIZED_COUNT])
def test_strings_are_unchanged_and_numbers_become_text(copies):
    line = '["007", "NA", 7, 7.0, "7", 1234567890123456789, 1.5, true, null, ""]'
    expected = ["007", "NA", "7", "7", "7", "1234567890123456789", "1.5", "true"]
    assert decode_messages([line] * copies).items == [expected] * copies


def test_baskets_may_be_arrays_objects_or_empty():
    result = decode_messages(
        [["a"], {"items": ["b"]}, [], None, " ", '{\n "items": [\n"c"]\n}\r\n']
    )
    assert result.items == [["a"], ["b"], [], ["c"]]
    assert result.filtered == {"tombstones": 1, "blank": 1}


@pytest.mark.parametrize(
    ("bad_record", "kind", "message"),
    [
        ('["a", "b', "malformed", "invalid JSON"),
        ("a b c", "malformed", "invalid JSON"),
        ('["a"]["b"]', "malformed", "invalid JSON"),
        ('["a"], "x": ["b"]', "malformed", "invalid JSON"),
        ('["a\nb"]', "malformed", "invalid JSON"),
        ('"a"', "malformed", "not an object"),
        ({"items": "a"}, "malformed", "not a list"),
        ({"other": ["a"]}, "malformed", "has no 'items'"),
        ([["a"]], "malformed", "holds a list"),
        ([{"id": 1}], "malformed", "items[].id"),
        ('["\\ud800"]', "malformed", "Unicode"),
        (b'["caf\xe9"]', "malformed", "--encoding"),
        ('{"items": [], "x":' + "[" * 200_000 + "]" * 200_000 + "}", "malformed", "nested"),
        (list(range(MAX_BASKET_ITEMS + 1)), "oversized", "10,000"),
        (["a" * MAX_RECORD_BYTES], "oversized", "16 MiB"),
    ],
    ids=lambda parameter: str(parameter)[:20],
)
def test_bad_record_does_not_affect_others(bad_record, kind, message):
    result = decode_messages([["x"]] * VECTORIZED_COUNT + [bad_record] + [["y"]] * VECTORIZED_COUNT)
    assert result.items == [["x"]] * VECTORIZED_COUNT + [["y"]] * VECTORIZED_COUNT
    [rejection] = result.rejected
    assert (rejection.offset, rejection.kind) == (VECTORIZED_COUNT, kind)
    assert message in rejection.reason


def test_item_limit_counts_distinct_items():
    assert not decode_messages(
        [[*range(MAX_BASKET_ITEMS), *range(MAX_BASKET_ITEMS), None]]
    ).rejected


def test_only_bad_records_use_the_rowwise_fallback(monkeypatch):
    messages, loaded, load = generate_clicks(random.Random(0), 5_000), [], json_lines._load_record
    messages[1234], messages[4000] = '{"user": oops}', '{"user": "cut'
    monkeypatch.setattr(
        json_lines, "_load_record", lambda record: loaded.append(record) or load(record)
    )
    assert decode_messages(messages, **EVENTS).rejected_offsets == [1234, 4000]
    assert len(loaded) == 2


def test_field_type_may_vary_between_records():
    messages = [{"user": 7, "page": "a", "at": START}] * VECTORIZED_COUNT
    messages += [{"user": "7", "page": 1, "at": "2023-11-14T22:13:20Z"}] * VECTORIZED_COUNT
    messages += [{"user": {"id": 7}, "page": "a", "at": START}]
    result = decode_messages(messages, **EVENTS)
    assert result.session == ["7"] * 2 * VECTORIZED_COUNT
    assert set(result.time) == {START * 10**6}
    assert result.rejected_offsets == [2 * VECTORIZED_COUNT]


@pytest.mark.parametrize("copies", [1, VECTORIZED_COUNT])
@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("page.path", "/a"),
        ("flat.key", "f"),
        ("cart[].id", ["1", "2"]),
        ("cart[1].id", "2"),
        ("cart[].tags[]", ["x", "y", "z"]),
        ("params[key=b].value.text", "B"),
        ("absent|page.path", "/a"),
        ("price [usd]", "3"),
    ],
)
def test_field_path_syntax(field, expected, copies):
    record = {
        "user": "u",
        "page": {"path": "/a"},
        "flat.key": "f",
        "price [usd]": 3,
        "cart": [{"id": 1, "tags": ["x", "y"]}, {"id": 2, "tags": ["z"]}],
        "params": [{"key": key, "value": {"text": key.upper()}} for key in "abc"],
    }
    assert (
        decode_messages([record] * copies, session="user", item=field).items == [expected] * copies
    )
