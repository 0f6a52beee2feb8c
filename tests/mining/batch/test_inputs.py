"""`mine` accepts the same inputs as the stream, from Python and on the command line."""

import json
import logging

import polars as pl
import pytest

from streamminer import InputError, OptionError
from streamminer.batch_miner import mine, mine_groups
from streamminer.options.batch import ALGORITHMS
from streamminer_consumers.cli import main
from tests.streams import get_shared_path

BASKETS = [["cart", "pay"], ["home"], ["home", "cart", "pay"], ["home", "help"]]
FIELDS = {"session": "user", "item": "page", "time": "time", "min_count": 2}
ESHOP = {"session": "session ID", "item": "page 2 (clothing model)"}


def to_flags(options):
    return [f"--{name.strip('_').replace('_', '-')}={value}" for name, value in options.items()]


def run_command(capsys, *arguments):
    exit_code = main(list(map(str, arguments)))
    return exit_code, *capsys.readouterr()


def run_replay(capsys, path, options):
    exit_code, stdout, _ = run_command(
        capsys, "replay", path, "--window=all", "--every=1000000000", *to_flags(options)
    )
    assert exit_code == 0
    return stdout


@pytest.fixture
def clicks(tmp_path):
    rows = [
        f"u{user},/shop/{page},{1_700_000_000 + 600 * user + step},{'ab'[user % 2]},{user}"
        for user in range(24)
        for step, page in enumerate(BASKETS[user % 4] + ["sale"] * (user % 3 == 0))
    ]
    path = tmp_path / "clicks.csv"
    path.write_text("\n".join(["user,page,time,site,age", *reversed(rows)]))
    return path


def test_all_source_types_give_the_same_snapshot(tmp_path):
    first, second, combined = (tmp_path / name for name in ("1.txt", "2.txt", "both.txt"))
    for path, baskets in ((first, BASKETS[:2]), (second, BASKETS[2:]), (combined, BASKETS)):
        path.write_text("".join(" ".join(basket) + "\n" for basket in baskets))
    frame = pl.DataFrame({"items": BASKETS})
    sources = [iter(BASKETS), frame, frame["items"], combined, str(combined), [first, second]]
    expected = mine(BASKETS, min_count=2)
    assert len(expected.rules) == 2
    assert {mine(source, min_count=2).to_json() for source in sources} == {expected.to_json()}


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (["a.txt", "b.txt"], {}, InputError, "a basket is a list"),
        ("absent.txt", {}, InputError, "cannot read absent.txt"),
        (BASKETS, {"item": "page"}, OptionError, "item is for files"),
        (BASKETS, {"group_by": "site"}, OptionError, "mine_groups"),
        (BASKETS, {"algorithm": "fp-growth"}, OptionError, "Did you mean 'fpgrowth'"),
        (BASKETS, {"memory": 512}, OptionError, "such as 512MB"),
        (
            [list("abcdefgh")],
            {"min_count": 1, "itemsets": "all", "max_patterns": 9},
            OptionError,
            "No min_support fits",
        ),
    ],
)
def test_invalid_source_or_option_raises(source, options, error, message):
    with pytest.raises(error, match=message):
        mine(source, **options)


def test_invalid_record_is_logged_or_raises_if_strict(tmp_path, caplog):
    path = tmp_path / "log.jsonl"
    path.write_text('["a","b"]\n["a",\n["a"]\n')
    with caplog.at_level(logging.WARNING, "streamminer"):
        assert mine(path, min_count=1).transactions == 2
    assert "1 rejected" in caplog.text and "log.jsonl, line 2" in caplog.text
    with pytest.raises(InputError, match="line 2"):
        mine(path, strict=True)


@pytest.mark.parametrize(
    "extra_options",
    [{}, {"group_by": "site"}, {"taxonomy": "url", "with_": "site"}, {"bin": "age=q2"}],
)
def test_command_output_equals_replay_with_unbounded_window(clicks, capsys, extra_options):
    exit_code, stdout, stderr = run_command(
        capsys, "mine", clicks, "--algorithm=dic", *to_flags(FIELDS | extra_options)
    )
    assert (exit_code, stdout) == (0, run_replay(capsys, clicks, FIELDS | extra_options))
    assert (
        "dic: " in stderr
        and "candidates" in stderr
        and json.loads(stdout.splitlines()[0])["itemsets"]
    )


def test_mine_groups_equals_grouped_replay(clicks, capsys):
    snapshots = mine_groups(clicks, group_by="site", **FIELDS)
    assert {group: s.transactions for group, s in snapshots.items()} == {"a": 12, "b": 12}
    expected = run_replay(capsys, clicks, FIELDS | {"group_by": "site"})
    assert [s.to_json() for s in snapshots.values()] == expected.splitlines()


def test_stream_options_in_config_file_are_ignored(clicks, capsys, tmp_path):
    config, alerts = tmp_path / "stream.toml", tmp_path / "alerts.jsonl"
    config.write_text(f"window = '5m'\nevery = 2\nwarmup = 999\nalerts = '{alerts}'")
    exit_code, stdout, _ = run_command(
        capsys, "mine", clicks, "--config", config, *to_flags(FIELDS)
    )
    assert (exit_code, stdout) == (0, run_replay(capsys, clicks, FIELDS)) and not alerts.exists()


def test_command_fails_above_max_patterns(clicks, capsys):
    exit_code, stdout, stderr = run_command(
        capsys, "mine", clicks, "--max-patterns=5", *to_flags(FIELDS)
    )
    assert (exit_code, stdout) == (2, "") and "A min_support of" in stderr


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("kosarak_head.dat.gz", {"min_support": 0.005}),
        ("bms1.dat.gz", {"min_support": 0.002}),
        ("msnbc.dat.gz", {"min_support": 0.02}),
        ("retail.dat.gz", {"min_support": 0.005}),
        ("mushroom.dat.gz", {"min_support": 0.25}),
        ("T10I4D100K.dat.gz", {"min_support": 0.007}),
        ("groceries.csv.gz", {"min_support": 0.003}),
        ("eshop_clicks.csv.gz", {"min_support": 0.005, **ESHOP}),
        ("access.log.gz", {"min_support": 0.005}),
    ],
)
def test_all_algorithms_equal_replay_on_public_data(name, options, capsys):
    path = get_shared_path(f"data/{name}")
    expected = run_replay(capsys, path, options).strip()
    assert len(json.loads(expected)["itemsets"]) > 10
    for algorithm in ALGORITHMS[1:]:
        assert mine(path, algorithm=algorithm, **options).to_json() == expected, algorithm
