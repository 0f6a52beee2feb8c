"""Constraints, taxonomies and redundancy filters, compared with a naive implementation."""

import math
import random
from fnmatch import fnmatchcase
from fractions import Fraction
from itertools import combinations

import pytest

from streamminer import RuleMiner
from streamminer.core.arrays import subsets
from tests import naive

PARENTS = {"a1": ["A"], "a2": ["A"], "b1": ["B"], "b2": ["B", "A"], "A": ["top"]}
LEVELS = {"top": 0, "B": 0, "A": 1, "b1": 1, "a1": 2, "a2": 2, "b2": 2}
ITEMS = ["a1", "a2", "b1", "b2", "c", "os=x", "os=y", "land=z"]


def generate_baskets(rng):
    bundles = [rng.sample(ITEMS, rng.randint(1, 3)) for _ in range(5)]
    return [sorted({i for b in bundles if rng.random() < 0.3 for i in b})[:5] for _ in range(40)]


def generate_options(rng):
    choices = {
        "consequent": [["c"], ["a?", "A"], ["os=*", "b1"]],
        "antecedent": [["a*", "B", "c"], ["*=*"]],
        "max_consequent": [1, 2],
        "max_antecedent": [1, 2],
        "max_length": [1, 2, 3],
        "cross_dimensions": [True],
        "min_improvement": [0, 0.1],
    }
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.2}
    if rng.random() < 0.5:
        options["taxonomy"] = PARENTS
        options["level_support"] = rng.choice([(), (0.3, 0.15, 0.05), (0.2,)])
        options["drop_explained"] = rng.choice([None, 0.3])
    return options | {
        "rules": rng.choice(["minimal", "all"]),
        "itemsets": rng.choice(["closed", "maximal"]),
    }


class NaiveConstrainedMiner:
    def __init__(self, baskets, options):
        self.options, self.total = options, len(baskets)
        self.parents = options.get("taxonomy", {})
        supports = [*options.get("level_support", ()), 0.1]
        self.min_counts = [math.ceil(Fraction(str(support)) * self.total) for support in supports]
        self.miner = naive.BruteForceMiner(
            [set(b) | self.get_ancestors(b) for b in baskets], min(self.min_counts)
        )

    def get_ancestors(self, items):
        parents = {parent for item in items for parent in self.parents.get(item, ())}
        return parents and parents | self.get_ancestors(parents)

    def is_frequent(self, items):
        def get_min_count(item):
            deepest = len(self.min_counts) - 2
            return self.min_counts[min(LEVELS[item], deepest) if item in LEVELS else -1]

        return self.miner.counts[items] >= min(map(get_min_count, items))

    def get_limit(self, name):
        return self.options.get(name, 99)

    def matches_side(self, side, item):
        return any(fnmatchcase(item, pattern) for pattern in self.options.get(side, ["*"]))

    def filter_consequent(self, antecedent, consequent):
        part = {item for item in consequent if self.matches_side("consequent", item)}
        if self.options.get("cross_dimensions"):
            dimensions = {item.rpartition("=")[0] for item in antecedent}
            part = {item for item in part if item.rpartition("=")[0] not in dimensions}
        return frozenset(part - self.get_ancestors(antecedent | part))

    def get_max_consequent_length(self, antecedent):
        return min(self.get_limit("max_consequent"), self.get_limit("max_length") - len(antecedent))

    def is_published(self, antecedent, consequent):
        return (
            all(self.matches_side("antecedent", item) for item in antecedent)
            and len(antecedent) <= self.get_limit("max_antecedent")
            and not antecedent & self.get_ancestors(antecedent)
            and consequent == self.filter_consequent(antecedent, consequent)
            and 0 < len(consequent) <= self.get_max_consequent_length(antecedent)
            and self.miner.compute_confidence(antecedent, consequent) >= 0.5
            and self.miner.compute_lift(antecedent, consequent) > 1
            and self.is_frequent(antecedent | consequent)
        )

    def list_candidates(self):
        counts = self.miner.counts
        if self.options["rules"] == "all":
            return self.miner.list_splits("all")
        candidates = []
        for antecedent, full_consequent in self.miner.list_splits("minimal"):
            part = self.filter_consequent(antecedent, full_consequent)
            for consequent in map(
                frozenset,
                combinations(
                    part, max(min(len(part), self.get_max_consequent_length(antecedent)), 0)
                ),
            ):
                candidates += [(antecedent, consequent)] * (
                    counts[antecedent | consequent] == counts[antecedent | full_consequent]
                )
        return candidates

    def has_improvement(self, antecedent, consequent):
        margin, confidence = self.options.get("min_improvement"), self.miner.compute_confidence
        simpler = (
            s
            for s in naive.iter_subsets(antecedent)
            if s and s != antecedent and margin is not None
        )
        return all(
            confidence(antecedent, consequent) - confidence(s, consequent) > Fraction(str(margin))
            for s in simpler
        )

    def is_explained(self, antecedent, consequent):
        counts, confidence = self.miner.counts, self.miner.compute_confidence
        for item in antecedent | consequent if self.options.get("drop_explained") else ():
            for parent in set(self.parents.get(item, ())) - antecedent - consequent:
                general_antecedent, general_consequent = (
                    side - {item} | {parent} if item in side else side
                    for side in (antecedent, consequent)
                )
                share = Fraction(counts[frozenset([item])], counts[frozenset([parent])])
                ratios = (
                    counts[antecedent | consequent]
                    / (counts[general_antecedent | general_consequent] * share),
                    confidence(antecedent, consequent)
                    / (
                        confidence(general_antecedent, general_consequent)
                        * (share if item in consequent else 1)
                    ),
                )
                if self.is_published(general_antecedent, general_consequent) and all(
                    abs(r - 1) <= Fraction(3, 10) for r in ratios
                ):
                    return True
        return False

    def compute_fields(self):
        rules = [r for r in self.list_candidates() if self.is_published(*r)]
        rules = [r for r in rules if self.has_improvement(*r) and not self.is_explained(*r)]
        sets = [s for s in self.miner.list_itemsets("closed") if self.is_frequent(s)]
        if self.options["itemsets"] == "maximal":
            sets = [s for s in sets if not any(s < other for other in sets)]
        sets = [s for s in sets if len(s) <= self.get_limit("max_length")]
        return self.miner.format_itemsets(sets), self.miner.format_rules(rules)


@pytest.mark.parametrize("seed", range(120))
def test_constraints_match_their_definitions(seed, monkeypatch):
    monkeypatch.setattr(subsets, "CHUNK_SIZE", 5)
    rng = random.Random(seed)
    baskets, options = generate_baskets(rng), generate_options(rng)
    for snapshot in RuleMiner(window=30, every=20, min_support=0.1, warmup=0, **options).mine(
        baskets
    ):
        fields = naive.get_mined_fields(snapshot)
        expected = NaiveConstrainedMiner(baskets[: snapshot.seen][-30:], options).compute_fields()
        assert (fields["itemsets"], fields["rules"]) == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_minimal_rule_covers_each_allowed_rule(seed):
    """Each rule has a minimal rule with equal measures and a subset of its antecedent."""
    baskets = generate_baskets(random.Random(seed))
    minimal, all_rules = (
        list(RuleMiner(min_count=2, max_consequent=1, rules=kind).mine(baskets))[-1].rules
        for kind in ("minimal", "all")
    )
    assert set(minimal) <= set(all_rules)
    for rule in all_rules:
        assert any(
            set(m.antecedent) <= set(rule.antecedent)
            and (m.consequent, m.count, m.lift) == (rule.consequent, rule.count, rule.lift)
            for m in minimal
        )


def test_consequent_is_reduced_to_allowed_items():
    baskets = [["cart", "checkout", "pay"]] * 3 + [["cart"], ["home"], ["home"]]
    (snapshot,) = RuleMiner(min_count=2, antecedent="cart", consequent="checkout").mine(baskets)
    assert [(r.antecedent, r.consequent, r.confidence) for r in snapshot.rules] == [
        (("cart",), ("checkout",), 0.75)
    ]
