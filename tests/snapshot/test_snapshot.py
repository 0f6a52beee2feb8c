"""Snapshot serialization, measures, recommendations and exports."""

import csv
import json
import random
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from streamminer import InputError, OptionError, RuleMiner, Snapshot
from streamminer.core.patterns.fisher import compute_fisher_greater
from streamminer.options.rules import MEASURES
from tests import naive
from tests.streams import generate_drifting_baskets


def mine_snapshot(baskets, **options):
    (snapshot,) = RuleMiner(**{"min_count": 2} | options).mine(baskets)
    return snapshot


def generate_baskets(seed):
    return generate_drifting_baskets(random.Random(seed), 120, longest=5)


def test_to_json_gives_expected_bytes():
    assert mine_snapshot([["pay", "cart"], ["cart", "pay"], ["cart"], []]).to_json() == (
        '{"schema":1,"sequence":1,"seen":4,"transactions":4,"start":null,"end":null,'
        '"min_count":2,"limited":false,"itemsets":[{"items":["cart"],"count":3,"support":0.75},'
        '{"items":["cart","pay"],"count":2,"support":0.5}],"rules":[{"antecedent":["cart"],'
        '"consequent":["pay"],"count":2,"support":0.5,"confidence":0.6666666666666666,'
        '"lift":1.3333333333333333},{"antecedent":["pay"],"consequent":["cart"],"count":2,'
        '"support":0.5,"confidence":1.0,"lift":1.3333333333333333}]}'
    )


@pytest.mark.parametrize("seed", range(8))
def test_json_round_trip_preserves_rules_and_counts(seed):
    snapshot = mine_snapshot(generate_baskets(seed), measures="all")
    line = snapshot.to_json()
    json.loads(line, parse_constant=pytest.fail)
    parsed = Snapshot.from_json(line)
    assert (parsed.to_json(), list(parsed.rules)) == (line, list(snapshot.rules))
    for items, count in naive.BruteForceMiner(generate_baskets(seed), 1).counts.items():
        assert parsed.count(items) == snapshot.count(items) == (count if count > 1 else None)


def test_empty_snapshot_round_trips_and_exports():
    snapshot = Snapshot.from_json(mine_snapshot([]).to_json())
    assert (snapshot.itemsets, snapshot.rules, snapshot.recommend(["a"])) == ([], [], [])
    assert snapshot.rules.to_pandas().shape == (0, 6)
    assert snapshot.itemsets.to_polars().schema["items"] == pl.List(pl.String)


@pytest.mark.parametrize(
    "line", ["", "[]", "{}", '{"schema":2}', '{"schema":1,"parts":3}', b"\xff"]
)
def test_from_json_rejects_other_documents(line):
    with pytest.raises(InputError, match="not a snapshot"):
        Snapshot.from_json(line)


@pytest.mark.parametrize("options", [{"itemsets": "maximal"}, {"max_length": 1}])
def test_count_requires_every_closed_set(options):
    with pytest.raises(OptionError, match="every closed set"):
        Snapshot.from_json(mine_snapshot(generate_baskets(1), **options).to_json()).count(["a"])


def test_reprs_escape_items():
    snapshot = mine_snapshot([["<script>", "\x1b[2J"]] * 2 + [[]])
    assert "<script>" not in snapshot._repr_html_()
    assert "&lt;script&gt;" in snapshot._repr_html_()
    assert (
        repr(snapshot.rules[-1]) == r"<Rule <script> → \x1b[2J (count 2, confidence 1, lift 1.5)>"
    )
    assert repr(snapshot) == "<Snapshot 1: 1 itemsets and 2 rules in 3 transactions, min_count 2>"


@pytest.mark.parametrize("seed", range(6))
def test_measures_agree_with_mlxtend_and_scipy(seed):
    from mlxtend.frequent_patterns import apriori, association_rules
    from mlxtend.preprocessing import TransactionEncoder

    baskets, encoder = generate_baskets(seed), TransactionEncoder()
    one_hot = pd.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)
    options = {"min_count": 6, "min_confidence": 0, "min_lift": 0}
    snapshot = mine_snapshot(one_hot, rules="all", itemsets="all", **options)
    expected_itemsets = apriori(one_hot, 5.5 / 120, use_colnames=True)
    with warnings.catch_warnings(action="ignore"):
        expected_rules = association_rules(expected_itemsets, metric="support", min_threshold=0)

    def sort_frame(frame):
        sets = [name for name in frame if frame[name].dtype == object]
        return frame.sort_values(
            sets, key=lambda c: c.map(lambda s: "|".join(sorted(s))), ignore_index=True
        )

    pd.testing.assert_frame_equal(
        sort_frame(snapshot.itemsets.to_mlxtend()), sort_frame(expected_itemsets)
    )
    pd.testing.assert_frame_equal(
        sort_frame(snapshot.rules.to_mlxtend()), sort_frame(expected_rules), atol=1e-9
    )

    for rule in snapshot.rules[::23]:
        n, a, c, joint = 120, rule.antecedent_count, rule.consequent_count, rule.count
        table = [[joint, a - joint], [c - joint, n - a - c + joint]]
        fisher = stats.fisher_exact(table, alternative="greater")
        assert rule.p_value == pytest.approx(fisher.pvalue, rel=1e-9)
        assert rule.cosine == pytest.approx((rule.confidence * joint / c) ** 0.5)
        if max(a, c) < n:
            assert rule.odds_ratio == pytest.approx(fisher.statistic)
            assert rule.chi_square == pytest.approx(
                stats.chi2_contingency(table, correction=False)[0]
            )


def test_fisher_agrees_with_scipy_in_large_windows():
    rng = np.random.default_rng(0)
    total = 10 ** rng.integers(1, 7, 300)
    first, second = rng.integers(0, total + 1, (2, 300))
    samples = rng.hypergeometric(first, total - first, second)
    joint = np.minimum(samples + rng.integers(0, 30, 300), np.minimum(first, second))
    expected = stats.hypergeom.sf(joint - 1, total, first, second)
    np.testing.assert_allclose(
        compute_fisher_greater(joint, first, second, total), expected, rtol=1e-6
    )


def test_significant_keeps_only_the_planted_rule():
    rng = random.Random(0)
    baskets = [[f"i{n}" for n in range(20) if rng.random() < 0.3] for _ in range(1_000)]
    baskets = [basket + ["pay"] * ("i0" in basket and rng.random() < 0.5) for basket in baskets]
    options = {"min_count": 30, "min_confidence": 0.1, "max_length": 2}
    assert len(mine_snapshot(baskets, **options).rules) > 100
    rules = mine_snapshot(baskets, significant=True, **options).rules
    assert [(*rule.antecedent, *rule.consequent) for rule in rules] == [
        ("i0", "pay"),
        ("pay", "i0"),
    ]
    assert rules[0].adjusted_p_value == pytest.approx(
        rules[0].p_value * 21 * 20 * 2, rel=1e-9, abs=0
    )


@pytest.mark.parametrize("measure", MEASURES)
def test_any_measure_ranks_and_filters(measure):
    all_rules = mine_snapshot(generate_baskets(3), measures="all").rules
    values = sorted(all_rules.get_measure(measure), reverse=not measure.endswith("p_value"))
    top_rules = mine_snapshot(generate_baskets(3), rank_by=measure, top=7).rules
    assert [getattr(rule, measure) for rule in top_rules] == values[:7]
    threshold = float(np.median([value for value in values if np.isfinite(value)]))
    filtered = mine_snapshot(generate_baskets(3), require=f"{measure} >= {threshold!r}").rules
    assert list(filtered) == [rule for rule in all_rules if getattr(rule, measure) >= threshold]


@pytest.mark.parametrize("seed", range(10))
def test_recommend_gives_the_highest_confidence_rule_per_item(seed):
    rng, snapshot = random.Random(seed), mine_snapshot(generate_baskets(seed), min_confidence=0.2)
    by_confidence = sorted(snapshot.rules, key=lambda rule: -rule.count / rule.antecedent_count)
    for basket in generate_baskets(seed)[::3]:
        basket, k, expected = rng.sample(basket, (len(basket) + 1) // 2), rng.randint(0, 4), {}
        for rule in by_confidence:
            if set(rule.antecedent) <= set(basket):
                expected |= {i: rule for i in rule.consequent if i not in [*basket, *expected]}
        assert snapshot.recommend(basket, k) == list(expected.items())[:k]


def test_parquet_csv_and_pandas_exports(tmp_path):
    rules = mine_snapshot([["=SUM(A1)", "x;-1"]] * 2 + [[]]).rules
    rules.to_parquet(tmp_path / "rules.parquet")
    rules.to_csv(tmp_path / "rules.csv")
    assert pl.read_parquet(tmp_path / "rules.parquet").equals(rules.to_polars())
    rows = list(csv.reader((tmp_path / "rules.csv").read_text().splitlines()))
    assert rows[1][:3] == ["'=SUM(A1)", "x;'-1", "2"]
    assert rules.to_pandas()["consequent"][0] == ("x;-1",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"items":["a","b"]', '"items":"ab"', "items"),
        ('"items":["a","b"]', '"items":["b","a"]', "items"),
        ('"antecedent":["a"]', '"antecedent":["a","a"]', "antecedent"),
        ('"b"]', '"\\ud800"]', "surrogates"),
        ('"count":2', '"count":-1', "count"),
        ('"count":2', '"count":1.5', "count"),
        ('"transactions":3', '"transactions":1e30', "transactions"),
        ('"confidence":1.0', '"confidence":[1]', "confidence"),
        ('"end":null', '"end":0', "str"),
    ],
)
def test_from_json_rejects_invalid_fields(old, new, message):
    line = mine_snapshot([["a", "b"]] * 2 + [[]]).to_json()
    with pytest.raises(InputError, match=f"not a snapshot: .*{message}"):
        Snapshot.from_json(line.replace(old, new))
