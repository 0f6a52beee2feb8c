"""Decoding delimited text: table rows and basket lines."""

import csv
import io
import random

import pytest

from streamminer.errors import InputError, OptionError
from streamminer.sources.formats.block import RecordBlock
from streamminer.sources.formats.tables import TableReader
from tests.sources.formats.support import decode_messages

CELLS = ["a", "007", "NA", "é", "two words", " padded ", "", "a,b", 'say "hi"', "x\ny", "#", "\\"]


def format_row(row, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerow(row)
    return text.getvalue().removesuffix("\r\n")


@pytest.mark.parametrize("seed", range(8))
def test_rows_from_the_csv_module_round_trip(seed):
    rng, separator = random.Random(seed), ",;\t|"[seed % 4]
    cells = CELLS if seed > 1 else CELLS[:4]
    rows = [["u", "p", *rng.choices(cells, k=rng.randrange(4))] for _ in range(200)]
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    messages = [format_row(row, delimiter=separator, quoting=quoting) for row in rows]
    options = {"format": "csv", "separator": separator, "session": "1", "item": "2"}
    result = decode_messages(messages, **options, with_=["3", "5"])
    for number in (3, 5):
        expected = ["".join(row[number - 1 : number]).strip() or None for row in rows]
        assert getattr(result, f"field:{number}") == expected


@pytest.mark.parametrize("seed", range(8))
def test_vectorized_reader_equals_rowwise_reader(seed, monkeypatch):
    rng = random.Random(seed)
    pieces = ["a", "é", "b c", ",", ",", ",", '"', '"x"', '""', " ", "\t", "\0"] + ["\r", "\n"] * (
        seed % 2
    )
    messages = ["".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(1500)]
    options = {"format": "csv", "columns": "u,p,x", "session": "u", "item": "p", "with_": "x"}
    vectorized = decode_messages(messages, **options)
    monkeypatch.setattr(TableReader, "_read_vectorized", TableReader._read_rowwise)
    assert vectorized == decode_messages(messages, **options)
    assert len(vectorized.events) > 30


def test_rows_that_are_too_long_or_badly_quoted_are_rejected():
    rows = ["u,a", "u,b,c", "u,c,,", 'u,"d', 'u,12" pizza', 'u, "e,f" ', ",,"]
    result = decode_messages(rows, format="csv", columns="user, page", session="user", item="page")
    assert result.items == ["a", "c", '12" pizza', "e,f"]
    assert result.rejected_offsets == [1, 3]
    assert result.filtered == {"blank": 1}


@pytest.mark.parametrize("separator", " ,;\t")
@pytest.mark.parametrize("seed", range(3))
def test_basket_lines_match_str_split(separator, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", "007", "!", "\x01", " ", "  ", "\t", separator, separator]
    lines = ["".join(rng.choices(pieces, k=rng.randrange(9))) for _ in range(300)]
    parts = [line.split(None if separator == " " else separator) for line in lines]
    baskets = [[item.strip() for item in items if item.strip()] for items in parts]
    result = decode_messages(lines, format="baskets", separator=separator)
    assert result.items == list(filter(None, baskets))
    assert result.filtered == {"blank": baskets.count([])}


def test_separator_is_detected_per_message():
    lines = ["a b", "whole milk, tea", '"a,b",c', "[]", '["x"]', '["cut', "[new] a"]
    result = decode_messages(lines, format="baskets")
    assert result.items == [
        ["a", "b"],
        ["whole milk", "tea"],
        ["a,b", "c"],
        [],
        ["x"],
        ["[new]", "a"],
    ]
    assert result.rejected_offsets == [5]


@pytest.mark.parametrize("cell", ["a b", "a, b", '["a", "b"]', "['a', 'b']", "['a' 'b']"])
def test_cell_may_hold_a_basket(cell):
    result = decode_messages([format_row(["1", cell]), "2,"], format="csv", items="2")
    assert result.items == [["a", "b"]]
    assert result.rejected_offsets == [1]


def test_csv_messages_need_column_numbers_or_names():
    with pytest.raises(OptionError, match="column numbers, or give columns"):
        decode_messages([], format="csv", session="user", item="page")
    with pytest.raises(InputError, match="Did you mean 'page'"):
        decode_messages([], format="csv", columns="user,page", session="user", item="pgae")


def test_block_finds_invalid_utf8_and_drops_rows():
    block = RecordBlock.from_records([b"a", b"", b"b\xff", b"c\xc3\xa9", b"\xc3"])
    assert block.find_invalid_utf8() == [2, 4]
    assert block.drop_rows([1, 2])[1].to_list() == [b"a", b"c\xc3\xa9", b"\xc3"]
