"""Rule ordering, and conditions on measures."""

import math
import random

import numpy as np
import pytest

from streamminer import RuleMiner
from streamminer.core.arrays.ragged import RaggedArray
from streamminer.rules.candidates import CandidateRules, RuleSides

SCORES = [0.0, -0.0, 1.0, 1 + 2**-52, 1 - 2**-53, -1.0, -1 - 2**-52, 5e-324, math.inf, -math.inf]


@pytest.mark.parametrize("seed", range(30))
def test_rules_are_ordered_by_score_and_then_by_content(seed):
    rng = random.Random(seed)
    size = rng.choice([0, 1, 2, 64, 300])
    antecedents, consequents = (
        [sorted(rng.sample(range(4), rng.randint(1, 3))) for _ in range(size)] for _ in range(2)
    )
    scores = rng.choices([*SCORES, math.nan, -math.nan], k=size)
    counts = np.zeros(size, np.int64)
    rules = CandidateRules(
        RuleSides.from_sets(RaggedArray.from_lists(antecedents), counts),
        RuleSides.from_sets(RaggedArray.from_lists(consequents), counts),
        counts,
    )

    def get_sort_key(rule):
        is_last = math.isnan(scores[rule])
        return is_last, 0 if is_last else -scores[rule], antecedents[rule], consequents[rule]

    assert rules.get_publication_order(np.array(scores, np.float64)).tolist() == sorted(
        range(size), key=get_sort_key
    )


@pytest.mark.parametrize("size", [5, 200])
def test_rules_whose_sides_share_a_table_are_ordered_by_content(size):
    rng = random.Random(size)
    sets = [sorted(rng.sample(range(6), rng.randint(1, 3))) for _ in range(20)]
    table = RuleSides.from_sets(RaggedArray.from_lists(sets), np.zeros(20, np.int64))
    antecedents, consequents = (rng.choices(range(20), k=size) for _ in range(2))
    sides = table.take(np.array(antecedents)), table.take(np.array(consequents))
    order = CandidateRules(*sides, np.zeros(size, np.int64)).get_publication_order(np.ones(size))
    assert order.tolist() == sorted(
        range(size), key=lambda rule: (sets[antecedents[rule]], sets[consequents[rule]])
    )


@pytest.mark.parametrize(
    ("counts", "measure", "threshold", "sign"),
    [
        ((17, 25, 25, 37), "cosine", "0.68", 0),
        ((1, 1, 2, 6), "chi_square", "2.4", 0),
        ((1, 1, 1, 4), "p_value", "0.25", 0),
        ((1, 1, 1, 8), "adjusted_p_value", "0.5", 0),
        ((1, 3, 1, 4), "confidence", "0.3333333333333333", 1),
        ((2, 3, 2, 4), "confidence", "0.6666666667", -1),
        ((2, 3, 2, 4), "count", "2", 0),
        ((1, 2, 2, 4), "zhang", "0", 0),
    ],
)
def test_require_is_exact_at_the_threshold(counts, measure, threshold, sign):
    joint, a, b, total = counts
    baskets = [["a", "b"]] * joint + [["a"]] * (a - joint) + [["b"]] * (b - joint)
    baskets += [[]] * (total - len(baskets))
    expected_by_comparison = {"<": sign < 0, "<=": sign <= 0, ">": sign > 0, ">=": sign >= 0}
    for comparison, expected in expected_by_comparison.items():
        options = {
            "min_confidence": 0.1,
            "min_lift": 0,
            "require": f"{measure}{comparison}{threshold}",
        }
        (snapshot,) = RuleMiner(min_count=1, rules="all", **options).mine(baskets)
        assert any(rule.antecedent == ("a",) for rule in snapshot.rules) == expected
