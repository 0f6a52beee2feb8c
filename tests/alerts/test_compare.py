"""The `diff` command and `compare_snapshots`."""

import csv
import json
from random import Random

import pytest

from streamminer import RuleMiner
from streamminer.alerts.changes.compare import compare_snapshots
from streamminer_consumers.cli import main
from tests.alerts.support import generate_visits
from tests.streams import generate_drifting_baskets


def mine_snapshot(baskets, **options):
    miner = RuleMiner(**{"window": "all", "min_support": "1%"} | options)
    miner.update(baskets)
    return miner.snapshot()


@pytest.fixture
def diff(tmp_path, capsys):
    def run_diff(before, after, *arguments):
        paths = [tmp_path / name for name in ("before.jsonl", "after.jsonl")]
        for path, snapshots in zip(paths, (before, after), strict=True):
            path.write_text("".join(f"{snapshot.to_json()}\n\n" for snapshot in snapshots), "utf-8")
        assert main(["diff", *map(str, paths), *arguments]) == 0
        return capsys.readouterr()

    return run_diff


@pytest.fixture(scope="module")
def days():
    changes = [{}, {}, {"pay": 0.2, "sale": 0.1, "read": 0.9}]
    return [
        mine_snapshot(generate_visits(Random(seed), 6_000, **change))
        for seed, change in enumerate(changes)
    ]


def index_by_rule(output):
    rows = map(json.loads, output.splitlines())
    return {(*row["antecedent"], "->", *row["consequent"]): row for row in rows}


def test_diff_compares_last_snapshot_of_each_file(diff, days):
    rows = index_by_rule(diff([days[2], days[0]], days).out)
    payment = rows["cart", "->", "pay"]
    assert (payment["kind"], round(payment["before"], 1), round(payment["after"], 1)) == (
        "vanished",
        0.8,
        0.2,
    )
    assert rows["blog", "->", "read"]["kind"] == "strengthened"
    sale = rows["sale", "->", "jacket"]
    assert (sale["kind"], sale["before"]) == ("appeared", None)
    assert ("cart", "->", "wish") not in rows


def test_insignificant_differences_are_counted_but_not_listed(diff, days):
    out, err = diff(days[:1], days[1:2])
    unfiltered = index_by_rule(diff(days[:1], days[1:2], "--false-alarms", "1").out)
    assert out == "" and unfiltered
    assert f"0; {len(unfiltered)} more may be chance" in err


def test_tables_and_csv_keep_names_as_text(diff):
    name = "=[red]\x1b[2J"
    snapshots = [mine_snapshot([[name, other]] * 200 + [["x"]] * 200) for other in "ab"]
    table = diff(snapshots[:1], snapshots[1:], "--output", "table").out
    assert "=[red]\\x1b[2J → a" in table and "\x1b" not in table
    rows = csv.DictReader(diff(snapshots[:1], snapshots[1:], "--output", "csv").out.splitlines())
    assert {row["antecedent"] for row in rows} == {"a", "b", f"'{name}"}


def test_missing_rule_has_no_p_value_without_closed_itemsets(diff):
    before, after = (
        mine_snapshot(generate_visits(Random(1), 3_000, pay=pay), itemsets="maximal")
        for pay in (0.8, 0.2)
    )
    row = index_by_rule(diff([before], [after]).out)["cart", "->", "pay"]
    assert (row["kind"], row["after"], row["p_value"]) == ("vanished", None, None)


def test_an_empty_snapshot_can_be_compared(diff, days):
    empty = mine_snapshot([])
    assert diff([empty], [empty]).out == ""
    assert len(index_by_rule(diff([empty], days[:1], "--false-alarms", "1").out)) == len(
        days[0].rules
    )


@pytest.mark.parametrize(("text", "cause"), [("", "no snapshot"), ('{"a":', "not a snapshot")])
def test_file_without_snapshot_is_rejected(tmp_path, capsys, text, cause):
    (path := tmp_path / "file").write_text(text)
    assert main(["diff", str(path), str(path)]) == 2
    error = capsys.readouterr().err
    assert cause in error and str(path) in error


@pytest.mark.parametrize("seed", range(8))
def test_differences_match_naive_counts(seed):
    baskets = generate_drifting_baskets(Random(seed), 300, longest=4)
    halves = baskets[:200], baskets[100:]
    snapshots = [mine_snapshot(half, min_support=0.05) for half in halves]
    listed = [
        {(row.antecedent, row.consequent) for row in snapshot.rules} for snapshot in snapshots
    ]

    def compute_confidence(half, left, right):
        joint_count, antecedent_count = (
            sum({*items} <= {*row} for row in half) for items in (left + right, left)
        )
        return joint_count / antecedent_count if joint_count >= 10 else None

    rows = compare_snapshots(*snapshots, 0.1).iter_rows(named=True)
    actual = {
        (tuple(row["antecedent"]), tuple(row["consequent"])): (row["before"], row["after"])
        for row in rows
    }
    expected = {
        rule: tuple(compute_confidence(half, *rule) for half in halves)
        for rule in {*listed[0], *listed[1]}
    }
    for rule in listed[0] & listed[1]:
        if abs(expected[rule][0] - expected[rule][1]) < 0.1 - 1e-12:
            del expected[rule]
    assert actual == expected
