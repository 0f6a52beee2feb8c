import json
from dataclasses import astuple
from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import hypergeom

from streamminer import Rule
from streamminer.rules.findings import items
from streamminer.rules.findings.finder import AssociationFinder
from streamminer.rules.findings.names import ItemConstraints
from streamminer.rules.findings.pairs import list_candidate_pairs
from tests.rules.findings.naive import NaiveCounts, score_table
from tests.rules.findings.support import (
    SIZE_DISTRIBUTIONS,
    CountingWindow,
    add_item,
    find_in_baskets,
    generate_noise,
    plant_groups,
    plant_triple,
)


@pytest.mark.parametrize("sizes", SIZE_DISTRIBUTIONS)
def test_noise_has_no_finding_and_planted_groups_are_recovered(sizes):
    rng = np.random.default_rng(3)
    baskets = generate_noise(rng, 60_000, sizes)
    assert find_in_baskets(baskets) == []
    groups = plant_groups(rng, baskets, presence=0.8)
    assert sorted(finding.items for finding in find_in_baskets(baskets)) == sorted(groups)


def test_at_most_one_of_twenty_independent_windows_has_a_finding():
    rng = np.random.default_rng(1)
    models = [(1000, 1.0), (50, 0.5), (3000, 1.3), (500, 0.0)]
    cases = list(product(SIZE_DISTRIBUTIONS, models))[4:]
    windows = (generate_noise(rng, 20_000, sizes, *model) for sizes, model in cases)
    assert len(cases) == 20
    assert sum(bool(find_in_baskets(baskets)) for baskets in windows) <= 1


@pytest.mark.parametrize(("rate", "is_positive"), [(0.5, True), (0.1, True), (0.5, False)])
def test_triple_without_pairwise_association_is_found(rate, is_positive):
    rng = np.random.default_rng(0)
    baskets = generate_noise(rng, 10_000, "geometric")
    plant_triple(rng, baskets, rate, is_positive)
    (finding,) = find_in_baskets(baskets)
    assert finding.items == ("x", "y", "z")
    assert (len(finding.rule.antecedent), finding.is_positive) == (2, is_positive)


@pytest.mark.parametrize("consequent", [[], ["g1*"]])
@pytest.mark.parametrize("seed", range(3))
def test_incremental_search_equals_unpruned_search_of_recount(seed, consequent):
    rng, baskets = np.random.default_rng(seed), []
    for _ in range(2):
        phase = generate_noise(rng, 1500, "geometric", item_count=15)
        plant_groups(rng, phase, 0.8)
        plant_triple(rng, phase, 0.2)
        baskets += phase
    limit, constraints = 2 + 2 * seed, ItemConstraints(consequent)
    window, finder = CountingWindow(baskets[:1000]), AssociationFinder(limit, 5, constraints)
    for start in range(0, 2000, 250):
        window.append(baskets[1000 + start : 1250 + start])
        window.evict_oldest(250)
        window.recycle_ids()
        restarted = AssociationFinder(limit, 5, constraints)
        restarted.restore_state(json.loads(json.dumps(finder.save_state())))
        restarted._score_hint = restarted._count_hint = 0  # Disables the pruning.
        naive = NaiveCounts(baskets[250 + start : 1250 + start])
        findings = finder.find_associations(window.counter)
        assert findings
        assert findings == restarted.find_associations(naive)
        assert all(len({*a.items} & {*b.items}) <= 1 for a, b in combinations(findings, 2))
        for finding in findings:
            antecedent, target, *counts, _ = astuple(finding.rule)
            sides = (*antecedent, *target), antecedent, target, ()
            assert counts == [naive.count_names(side) for side in sides]
            assert naive.count_names(finding.items) >= 5


def test_p_value_is_fisher_with_bonferroni_correction():
    (finding,) = find_in_baskets([["a", "b"]] * 20 + [["b"]] * 3 + [["c"]] * 37)
    assert finding.rule == Rule(("a",), ("b",), 20, 20, 23, 60)
    # 3 pairs, 2 directions, and half of the significance level.
    expected = hypergeom.sf(19, 60, 20, 23) * 3 * 2 * 2
    assert finding.adjusted_p_value == pytest.approx(expected, rel=1e-9, abs=0)


def test_steady_stream_keeps_its_findings_and_their_order():
    rng = np.random.default_rng(0)
    baskets = generate_noise(rng, 20_000)
    for group in range(8):  # All are equally strong, so only the state keeps their order.
        is_present = rng.random(len(baskets)) < 0.05
        for member in "abc":
            add_item(baskets, f"{member}{group}", is_present)
    window, finder, results = CountingWindow(baskets[:5000]), AssociationFinder(5), set()
    for start in range(5000, 20_000, 500):
        window.append(baskets[start : start + 500])
        window.evict_oldest(500)
        results.add(
            tuple(
                (f.items, f.rule.antecedent, f.rule.consequent)
                for f in finder.find_associations(window.counter)
            )
        )
    assert [len(result) for result in results] == [5]


def test_much_stronger_association_overtakes_previous_findings():
    window = CountingWindow([["a", "b"]] * 60 + [["c", "d"]] * 30 + [["e"]] * 2000)
    finder = AssociationFinder(2)
    assert [f.items for f in finder.find_associations(window.counter)] == [("a", "b"), ("c", "d")]
    window.append([["c", "d"]] * 200)
    assert [f.items for f in finder.find_associations(window.counter)] == [("c", "d"), ("a", "b")]


def test_itemset_below_min_count_is_not_reported():
    baskets = [["secret", "rare"]] * 4 + [["secret"], ["rare"]] + [["common"]] * 50_000
    assert find_in_baskets(baskets) == []
    assert [f.items for f in find_in_baskets(baskets, min_count=4)] == [("rare", "secret")]


def test_family_excludes_member_that_never_occurs_with_all_others():
    baskets = [["a", "b"]] * 120 + [["a", "c"]] * 100 + [["b", "c"]] * 100 + [["d"]] * 5000
    assert [finding.items for finding in find_in_baskets(baskets)] == [("a", "b")]


def test_tautologies_are_ignored():
    baskets = [["tea", "drinks"]] * 50 + [["tag=a", "tag=b"]] * 40 + [["x"]] * 500
    baskets += [["a/b=1", "a/b=2"]] * 30
    assert len(find_in_baskets(baskets)) == 2
    ancestors = {"tea": ["drinks"]}
    constraints = {"fields": ["a/b"], "get_ancestors": lambda item: ancestors.get(item, ())}
    assert find_in_baskets(baskets, **constraints) == []
    (finding,) = find_in_baskets([["tea", "drinks", "cup"]] * 50 + [["x"]] * 500, **constraints)
    assert finding.items == ("cup", "drinks")


def test_item_limit_resolves_ties_by_name(monkeypatch):
    monkeypatch.setattr(items, "MAX_PAIR_ITEMS", 4)
    baskets = [[f"{group}1", f"{group}2"] for group in "dcba" for _ in range(100)]
    for ordered in (baskets, baskets[::-1]):
        assert [f.items for f in find_in_baskets(ordered)] == [("a1", "a2"), ("b1", "b2")]


@pytest.mark.parametrize("consequent", [[], ["a"]])
@pytest.mark.parametrize("baskets", [[], [[]] * 9, [["a"]], [["a", "b", "c"]] * 100])
def test_degenerate_window_has_no_finding(baskets, consequent):
    assert find_in_baskets(baskets, consequent=consequent) == []


@pytest.mark.parametrize("seed", range(4))
def test_candidates_include_every_pair_that_reaches_the_score(seed):
    rng = np.random.default_rng(seed)
    baskets = generate_noise(rng, 2000, "lognormal", item_count=40)
    plant_groups(rng, baskets, presence=(1.0, 0.6)[seed % 2])
    counter = CountingWindow(baskets).counter
    ids, counts = counter.count_items(1)
    slots, cells = counter.count_subsets(ids, 2)
    joints = (cells + cells.T)[np.ix_(slots, slots)].tolist()
    scores = {
        (a, b): score_table(joints[a][b], counts.item(a), counts.item(b), len(baskets))
        for a, b in combinations(range(len(ids)), 2)
    }
    for min_score in (300.0, 100.0, 30.0, 5.0):
        table = counts, slots, cells, counter.get_pair_bounds()
        candidates = list_candidate_pairs(*table, len(baskets), 1, min_score)
        expected = {pair for pair, score in scores.items() if score >= min_score}
        assert expected <= {(a, b) for a, b, _ in candidates.tolist()}
    assert len(expected) > 100
