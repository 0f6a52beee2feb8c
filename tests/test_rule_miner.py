"""Tests of `RuleMiner`."""

import itertools
import json
import os
import pickle
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, compose, linear_model

from streamminer import InputError, OptionError, RuleMiner
from tests.streams import generate_drifting_baskets

CASES = [
    json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()
]
BASKETS = generate_drifting_baskets(random.Random(5), 300)
OPTIONS = {"window": 70, "every": 30, "min_count": 3}


def serialize_snapshots(snapshots):
    return [snapshot.to_json() for snapshot in snapshots]


def mine_closed_itemsets(baskets, **options):
    *_, last = RuleMiner(**{"min_count": 1} | options).mine(baskets)
    return {itemset.items: itemset.count for itemset in last.itemsets}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_case_gives_expected_patterns(case):
    (snapshot,) = RuleMiner(**case["options"]).mine(case["baskets"])
    assert sorted([list(s.items), s.count] for s in snapshot.itemsets) == sorted(case["itemsets"])
    rules = ([list(r.antecedent), list(r.consequent), r.count] for r in snapshot.rules)
    assert sorted(rules) == sorted(case["rules"])


def test_two_baskets_of_100_and_50_items_have_two_closed_sets():
    items = [f"a{n:03}" for n in range(1, 101)]
    miner = RuleMiner(min_count=1)
    (snapshot,) = miner.mine([items, items[:50]])
    assert [(len(s.items), s.count) for s in snapshot.itemsets] == [(50, 2), (100, 1)]
    assert (snapshot.count(["a002", "a045"]), snapshot.count(["a008", "a055"])) == (2, 1)
    assert miner.counters.started == 100 + 100 * 99 // 2


def iter_reusing_list(baskets):
    basket = []
    for element in baskets:
        basket[:] = element
        yield basket


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        iter_reusing_list,
        lambda baskets: [tuple(basket) for basket in baskets],
        lambda baskets: [set(basket) for basket in baskets],
        lambda baskets: [iter(basket) for basket in baskets],
        lambda baskets: [dict.fromkeys(basket, True) | {"absent": False} for basket in baskets],
        lambda baskets: [np.array(basket) for basket in baskets],
        lambda baskets: [[*basket, None, float("nan"), "", pd.NA, pd.NaT] for basket in baskets],
        pl.Series,
        lambda baskets: pl.concat([pl.Series(baskets[:9]), pl.Series([["x"], *baskets[9:]])[1:]]),
        lambda baskets: pl.Series(baskets).cast(pl.List(pl.Categorical)),
        lambda baskets: pl.DataFrame({"basket": baskets}),
        pd.Series,
        lambda baskets: pd.DataFrame({"basket": baskets}),
        pa.array,
        lambda baskets: pd.DataFrame([dict.fromkeys(b, 1) for b in baskets]).fillna(0),
        lambda baskets: pl.DataFrame(
            [dict.fromkeys(b, True) for b in baskets], infer_schema_length=None
        ).fill_null(False),
    ],
)
def test_input_types_give_identical_snapshots(convert):
    expected = serialize_snapshots(RuleMiner(**OPTIONS).mine(BASKETS))
    assert serialize_snapshots(RuleMiner(**OPTIONS).mine(convert(BASKETS))) == expected
    assert serialize_snapshots(RuleMiner(**OPTIONS).update(convert(BASKETS))) == expected


def test_learn_one_publishes_at_each_checkpoint():
    miner, published = RuleMiner(**OPTIONS), {}
    for seen, basket in enumerate(BASKETS, 1):
        assert miner.learn_one(basket) is None
        assert (miner.latest.seen if miner.latest else 0) == seen - seen % 30
        published[miner.latest and miner.latest.to_json()] = None
    assert list(published)[1:] == serialize_snapshots(RuleMiner(**OPTIONS).update(BASKETS))


def test_items_are_converted_to_strings():
    assert mine_closed_itemsets([[7, "a"], ["7"], [7.0], np.array([7])]) == {
        ("7",): 4,
        ("7", "a"): 1,
    }
    assert mine_closed_itemsets(pl.Series([[7, 8], [7, None]])) == {("7",): 2, ("7", "8"): 1}
    assert mine_closed_itemsets([{"cart": True, "device": "phone", "pay": False, "x": None}]) == {
        ("cart", "device=phone"): 1
    }


@pytest.mark.parametrize(
    "baskets", [[["a\0b"], [""]], [["a\1b"], ["c"]], [["\0"], []], [["a", "\1"]]]
)
def test_items_may_hold_any_character(baskets):
    assert mine_closed_itemsets(baskets) == {
        tuple(sorted(basket)): 1 for basket in baskets if any(basket)
    }


@pytest.mark.parametrize(
    ("basket", "message"),
    [
        ("cart", "a basket is a list of items"),
        (None, "a basket is a list of items"),
        ([["nested"]], "an item is text or a number"),
        ([object()], "an item is text or a number"),
        (["\ud800"], "not valid Unicode"),
        (list(range(10_001)), "more than 10,000 distinct items"),
        ([str(n) for n in range(10_001)], "more than 10,000 distinct items"),
    ],
)
def test_invalid_batch_leaves_miner_unchanged(basket, message):
    miner = RuleMiner(**OPTIONS)
    before = miner.update(BASKETS[:50])
    with pytest.raises(InputError, match=message):
        miner.update([*BASKETS[50:150], basket])
    with pytest.raises(InputError, match=message):
        miner.learn_one(basket)
    assert serialize_snapshots([*before, *miner.mine(BASKETS[50:])]) == serialize_snapshots(
        RuleMiner(**OPTIONS).mine(BASKETS)
    )


def test_frame_that_is_not_one_hot_is_rejected():
    with pytest.raises(InputError, match="'user'"):
        RuleMiner().update(pd.DataFrame({"user": ["ann"], "basket": [["a"]]}))


def test_mine_reads_no_further_than_the_next_checkpoint():
    stream = ([str(n)] for n in itertools.count())
    assert next(RuleMiner(**OPTIONS).mine(stream)).seen == 30
    assert next(stream) == ["30"]


def test_miner_unpickled_in_another_process_gives_identical_snapshots():
    miner = RuleMiner(**OPTIONS)
    for basket in BASKETS[:100]:
        miner.learn_one(basket)
    script = (
        "import pickle, sys; miner, rest = pickle.load(sys.stdin.buffer);"
        "pickle.dump([miner.latest, *miner.mine(rest)], sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((miner, BASKETS[100:])),
        env=os.environ | {"PYTHONHASHSEED": "77"},
    )
    assert (
        serialize_snapshots(pickle.loads(output))
        == serialize_snapshots(RuleMiner(**OPTIONS).mine(BASKETS))[2:]
    )


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({"min_support": 0.1}, 100),
        ({"min_support": 0.1, "window": 40}, 40),
        ({"min_count": 2}, 10),
        ({"min_support": 0.1, "warmup": 25}, 30),
        ({}, 200),
    ],
)
def test_first_snapshot_follows_warmup(options, first):
    snapshot = next(RuleMiner(every=10, **options).mine([["a"]] * 200))
    assert (snapshot.sequence, snapshot.seen) == (1, first)


def test_final_snapshot_is_published_only_for_new_transactions():
    def list_seen_counts(count):
        return [snapshot.seen for snapshot in RuleMiner(**OPTIONS).mine(BASKETS[:count])]

    assert (list_seen_counts(0), list_seen_counts(60), list_seen_counts(61)) == (
        [0],
        [30, 60],
        [30, 60, 61],
    )


def test_counters_carry_over_and_retire():
    miner = RuleMiner(window=80, every=8, min_count=2)
    steady = [[i for bit, i in enumerate("abc") if n >> bit & 1] for n in range(8)]
    miner.update(steady * 10)
    assert miner.counters == (7, 0, 7, 0)
    miner.update(steady * 30)
    assert miner.counters == (7, 0, 7, 0)
    miner.update([["x"], ["y"]] * 40)
    assert miner.counters._asdict() == {"boxes": 2, "circles": 0, "started": 9, "retired": 7}


def test_time_window_bounds_and_time_validation():
    start = datetime(2025, 3, 1, 9, tzinfo=UTC)
    times = [start + timedelta(seconds=7 * n) for n in range(len(BASKETS))]
    options = {"window": "10m", "every": timedelta(minutes=5), "min_count": 3}
    snapshots = list(RuleMiner(**options).mine(BASKETS, times))
    assert (snapshots[1].start, snapshots[1].end) == (start, start + timedelta(minutes=10))
    assert snapshots[1].transactions == 86
    seconds = [time.timestamp() for time in times]
    assert serialize_snapshots(
        RuleMiner(**options).update(BASKETS, seconds)
    ) == serialize_snapshots(snapshots[:-1])
    assert serialize_snapshots(
        RuleMiner(**options).mine(pl.Series(BASKETS), pl.Series(times))
    ) == serialize_snapshots(snapshots)

    miner = RuleMiner(**options)
    miner.learn_one(["a"], times[5])
    with pytest.raises(InputError, match="times must be non-decreasing"):
        miner.learn_one(["a"], times[4])
    with pytest.raises(InputError, match="needs a time"):
        miner.update([["a"]])
    assert miner.snapshot().seen == 1


def test_count_is_exact_for_any_itemset():
    miner, rng = RuleMiner(**OPTIONS), random.Random(1)
    miner.update(BASKETS[:260])
    miner.learn_one(BASKETS[260])
    window = [set(basket) for basket in BASKETS[191:261]]
    for items in [[], ["unknown"], *(rng.sample(basket, len(basket) // 2) for basket in BASKETS)]:
        assert miner.count(items) == sum(basket >= set(items) for basket in window)


def test_event_field_options_are_rejected():
    with pytest.raises(OptionError, match="EventMiner"):
        RuleMiner(with_="country")


def test_river_estimator_checks_pass():
    checks.check_estimator(RuleMiner())
    checks.check_estimator(RuleMiner(window=50, every=20, min_count=3))


def test_miner_works_in_river_pipeline():
    model = compose.Pipeline(RuleMiner(every=10, min_count=2), linear_model.LogisticRegression())
    for n in range(200):
        model.learn_one(
            {"cart": True, "pay": True} if n % 4 == 0 else {"cart" if n % 2 else "x": True},
            n % 2 == 1,
        )
    assert model["RuleMiner"].transform_one({"pay": True}) == {"cart": 1.0}
    assert model["RuleMiner"].latest.seen == 200
    assert set(model.predict_proba_one({"pay": True})) == {False, True}


def test_extra_times_are_rejected_unless_unsized():
    with pytest.raises(InputError, match="more times than baskets"):
        list(RuleMiner(window="1h").mine([["a"]], [0, 1]))
    assert list(RuleMiner(window="1h").mine([["a"]], itertools.count()))[-1].seen == 1


@pytest.mark.parametrize("seed", range(5))
def test_items_stay_in_code_point_order_as_they_arrive(seed):
    rng, miner, seen = random.Random(seed), RuleMiner(min_count=1, rules="none"), set()
    for _ in range(12):
        names = ["".join(rng.choices("a\0é\uffff😀", k=rng.randint(1, 4))) for _ in range(4)]
        miner.update([[name] for name in set(names) - seen])
        seen.update(names)
        assert [element.items for element in miner.snapshot().itemsets] == [
            (n,) for n in sorted(seen)
        ]
