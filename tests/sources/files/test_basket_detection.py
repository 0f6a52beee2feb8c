"""Telling files of baskets from other text."""

import random
import re
import subprocess

import pytest

from streamminer.errors import InputError
from tests.fuzzing import SEEDS, mutate_text
from tests.sources.formats.support import read_files, write_file

BASKETS = [["tea", "milk"], ["tea"], ["milk", "jam"]]
NUMBERS = [["1", "2"], ["1"], ["2", "3"]]
READABLE = [
    ("a.csv", "tea,milk,jam\n1.0,1.0,\n1.0,,\n,1.0,1.0\n", BASKETS),
    ("a.csv", ",tea,milk,jam\n0,1,1,0\n1,1,0,0\n2,0,1,1\n", BASKETS),
    ("a.csv", 'Order ID;tea;milk;jam\n"a;1";yes;yes;no\nb;Yes;no;no\nc;no;yes;yes\n', BASKETS),
    ("a.csv", "Sales\n\ntea,milk,jam\nt,t,?\nt,?,?\n?,t,t\n", BASKETS),
    (
        "a.csv",
        '"","tea","milk","jam"\n"1",TRUE,TRUE,NA\n"2",TRUE,FALSE,NA\n"3",NA,TRUE,TRUE\n',
        BASKETS,
    ),
    ("a.txt", '"tea" "milk" "jam"\n"1" 1 1 0\n"2" 1 0 0\n"3" 0 1 1\n', BASKETS),
    ("a.txt", "tea milk  jam\n1   1     0\n1   0     0\n0   1     1\n", BASKETS),
    ("a.tsv", "tea\tmilk\tjam\nx\tx\t\nx\t\t\n\tx\tx\n", BASKETS),
    ("a.csv", "1,2,3\n1,1,0\n1,0,0\n0,1,1\n", NUMBERS),
    ("a.csv", "V1,V2\ntea,milk\ntea,NA\nmilk,jam\n", BASKETS),
    ("a.csv", "Artikel 1;Artikel 2\ntea;milk\ntea;\nmilk;jam\n", BASKETS),
    ("a.csv", "Item1,Item2\n1,2\n1,\n2,3\n", NUMBERS),
    ("a.csv", "0,1,2\ntea,milk,None\ntea,None,None\nmilk,jam,None\n", BASKETS),
    ("a.csv", "tea,milk,nan,\ntea,nan,nan,\nnan,milk,jam,\n", BASKETS),
    ("a.csv", "tea,milk,jam\n1,1,0\n,,\n1,0,0\n0,1,1\n", BASKETS),
    ("a.csv", "tea,milk,0\ntea,0,0\nmilk,jam,0\n", BASKETS),
    ("a.csv", 'products\n"tea,milk"\ntea\n"milk,jam"\n', BASKETS),
    ("a.csv", "0\n\"['tea', 'milk']\"\n['tea']\n\"['milk', 'jam']\"\n", BASKETS),
    ("a.csv", "tea|milk\ntea\nmilk|jam\n", BASKETS),
    ("a.tsv", "tea,milk\ntea\nmilk,jam\n", BASKETS),
    ("a.txt", "% Shop 1, day 2\ntea milk\n// more, later\ntea\nmilk jam\n# end\n", BASKETS),
    ("a.txt", "{tea,milk}\n{tea}\n{milk,jam}\n", BASKETS),
    ("a.txt", "('tea', 'milk')\n('tea',)\n('milk', 'jam')\n", BASKETS),
    ("a.txt", "[tea, milk]\n[tea]\n[milk, jam]\n", BASKETS),
]


@pytest.mark.parametrize(("name", "content", "baskets"), READABLE)
def test_unambiguous_layout_is_read(tmp_path, name, content, baskets):
    result = read_files(write_file(tmp_path / name, content))
    assert (result.items, result.rejected) == (baskets, [])


@pytest.mark.parametrize(
    "content",
    [
        "0 1 2 3\n4 5\n0 6 7\n",
        "1 2 3\n1 2\n2 3\n3 4\n4\n",
        "1 1\n",
        "2 3\n1 1\n1\n",
        "index about\nhome cart\n",
        "2 3\n0 1\n0 1\n",
        "a b\nx y\nx y\n",
        "#tea #milk\njam\n#tea\n",
        "@ann @bob\n@ann\n",
        "item1,item2\nitem3\n",
        "7up,tea\n100,milk\ntea,100\n",
        "GET /a,POST /b\nGET /a\n",
        "tea,NA\nmilk,EU\njam,NA\n",
        "(not set),tea (green)\n[new] tea [sale]\n",
        "1234567890,1234567891\n1234567890,1234567892\n1234567893,1234567891\n",
        "1.5,2.5\n1.5,3.5\n2.5,3.5\n",
        "1 3 9\n2 3 9\n2 4 9\n1 3 10\n" * 5,
        "".join(f"{number} {number + 1}\n" for number in range(30)),
    ],
)
def test_ordinary_baskets_are_unchanged(tmp_path, content):
    expected = [line.split("," if "," in content else " ") for line in content.splitlines()]
    assert read_files(write_file(tmp_path / "a.txt", content)).items == expected


@pytest.mark.parametrize("seed", range(10 * SEEDS))
def test_random_baskets_are_never_refused(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(15):
        template, separator = rng.choice(["{}", "item{}", "/p/{}", "p{}"]), rng.choice(" ,;\t")
        vocabulary, max_width = rng.choice([8, 50, 5_000]), rng.choice([2, 5])
        order, min_width = rng.choice([sorted, list]), rng.choice([1, max_width])
        baskets = [
            list(
                map(
                    template.format,
                    order(rng.sample(range(vocabulary), rng.randint(min_width, max_width))),
                )
            )
            for _ in range(rng.choice([3, 12, 300]))
        ]
        path = write_file(tmp_path / "a.txt", map(separator.join, baskets))
        assert read_files(path).items == baskets


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        ("1 -1 2 -1 -2\n1 -1 -2\n2 3 -1 -2\n", NUMBERS),
        ("@ITEM=1=a\n<0> 1 -1 <1> 2 -1 -2\n<0> 1 -1 -2\n<0> 2 3 -1 -2\n", NUMBERS),
        ("1 2:9:4 5\n1:4:4\n2 3:6:5 1\n", NUMBERS),
        ("@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n1 2\n1\n2 3\n", NUMBERS),
        (",0,1\n0,tea,milk\n1,tea,\n2,milk,jam\n", BASKETS),
        (",0,1\n0,tea,milk\n1,tea,nan\n2,milk,jam\n", BASKETS),
        ("order_id,item1,item2\n7,tea,milk\n9,tea,\n12,milk,jam\n", BASKETS),
        ("T100 tea milk\nT200 tea\nT300 milk jam\n", BASKETS),
        ("1: tea milk\n2: tea\n3: milk jam\n", BASKETS),
        ("2025-01-01\ttea\tmilk\n2025-01-01\ttea\n2025-01-02\tmilk\tjam\n", BASKETS),
        ("1 1 2 1 2\n2 2 1 1\n3 3 2 2 3\n4 4 2 1 2\n5 5 1 1\n6 6 2 2 3\n", NUMBERS * 2),
        ("0,1\n1,2\n1,\n2,3\n", NUMBERS),
        ("1,2.0\n1,\n2,3.0\n", NUMBERS),
        ("Sales of May\n\ntea,milk\ntea\nmilk,jam\n", BASKETS),
        ("```csv\ntea,milk\ntea\nmilk,jam\n```\n", BASKETS),
        ("#Baskets of May\ntea milk\ntea\nmilk jam\n", BASKETS),
        ("tea > milk\ntea\nmilk > jam\n", BASKETS),
    ],
)
def test_suggested_command_gives_the_right_baskets(tmp_path, content, baskets):
    with pytest.raises(InputError) as refusal:
        read_files(write_file(tmp_path / "a.txt", content))
    command = re.search(r"(sed|grep)( -\w)? '[^']*'|cut .*? \d-|tail -n \+\d", str(refusal.value))[
        0
    ]
    repaired = subprocess.run(
        command, shell=True, input=content.encode(), capture_output=True, check=True
    )
    assert read_files(write_file(tmp_path / "b.txt", repaired.stdout)).items == baskets


REFUSED = [
    ("1,1,0\n1,0,0\n0,1,1\n", "--columns"),
    ("tea,milk,jam\n2,1,0\n1,0,0\n0,3,1\n", "is a table"),
    ("name,tea,milk\nann,True,False\nbob,True,True\n", "is a table"),
    ("sky,wind\n" + "sun,low\nrain,high\nsun,high\n" * 4, "is a table"),
    ("1,tea\n1,milk\n2,tea\n", "--session"),
    ("u1,/home\nu1,/cart\nu2,/home\n", "--session"),
    ("196\t242\t3\t881250949\n186\t302\t3\t891717742\n", "--session"),
    ("".join(f"{number // 3} {number % 7 + 20}\n" for number in range(12)), "--session"),
    ("# user item\n1 5\n1 6\n", "header of a table"),
    ("% Sales\n@RELATION shop\n@DATA\n{0 t, 1 t}\n", "ARFF"),
    ('<?xml version="1.0"?>\n<a>\n</a>\n', "XML"),
    (" id | item\n----+-----\n 1  | tea\n", "formatted for display"),
    ("4.00638E+12,tea\ntea,milk\n", "rounded"),
    (
        "1738573200.120 15 192.0.2.1 TCP_MISS/200 5 GET http://a.example/ - DIRECT/-\n",
        "--access-log-format",
    ),
    ('at=info time="09:00:00" method=GET path="/a" fwd="192.0.2.1"\n', "--access-log-format"),
    ("Feb 3 09:00:00 web1 login ann\nFeb 3 09:00:07 web1 view cart now\n", "timed events"),
    ("tea milk\ntea\nmilk jam\n", "--separator space"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED)
def test_other_text_is_refused_unless_forced(tmp_path, content, message):
    path = write_file(tmp_path / ("a.csv" if "--separator" in message else "a.txt"), content)
    with pytest.raises(InputError, match=message):
        read_files(path)
    assert read_files(path, format="baskets").items


def test_columns_name_the_items_of_a_one_hot_table(tmp_path):
    path = write_file(tmp_path / "a.csv", "1,1,0\n1,0,0\n0,1,1\n")
    assert read_files(path, columns="tea,milk,jam").items == BASKETS


@pytest.mark.parametrize("seed", range(SEEDS))
def test_one_hot_reader_matches_naive_parser(tmp_path, seed):
    rng = random.Random(seed)
    lines = [",".join(rng.choices("01", k=4)) for _ in range(600)]
    lines[300:] = [mutate_text(rng, line, "01,2 é") for line in lines[300:]]
    expected = {}
    for number, line in enumerate(lines, 2):
        cells = [cell.strip() for cell in line.split(",")]
        if line.strip().strip(",") and set(cells) <= {"0", "1", ""} and "1" not in cells[4:]:
            expected[number] = [
                name for name, cell in zip("abcd", cells, strict=False) if cell == "1"
            ]
    result = read_files(write_file(tmp_path / "a.csv", ["a,b,c,d", *lines]))
    assert dict(zip(result.offset, result.items, strict=True)) == expected
    assert len(expected) + len(result.rejected) + result.filtered.total() == len(lines)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_files_are_read_or_refused_without_a_crash(tmp_path, seed):
    rng = random.Random(seed)
    for content in [case[1] for case in READABLE] + [case[0] for case in REFUSED]:
        for name in ("a.txt", "a.csv", "a.tsv"):
            mutated = mutate_text(rng, content, [*',;\t "\n#01[{(²', "nan", "\n\n"])
            try:
                result = read_files(write_file(tmp_path / name, mutated))
            except InputError as error:
                assert name in str(error)
            else:
                assert 0 < len(result.events) <= mutated.count("\n") + 1
