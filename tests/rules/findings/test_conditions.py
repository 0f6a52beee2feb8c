import numpy as np
import pytest

from tests.rules.findings.naive import score_conditions
from tests.rules.findings.support import add_item, find_in_baskets, generate_noise


def generate_visits(get_rate, seed=0, count=20_000):
    """Generate visits that reach /thanks with the probability `get_rate(items)`."""
    rng = np.random.default_rng(seed)
    visits = generate_noise(rng, count, "poisson", item_count=12)
    for field in ("browser", "country", "device"):
        values = rng.integers(3, size=count)
        for value in range(3):
            add_item(visits, f"{field}={value}", values == value)
    add_item(visits, "/thanks", rng.random(count) < [get_rate(set(visit)) for visit in visits])
    return visits


def list_conditions(visits, **options):
    findings = find_in_baskets(visits, consequent=["/thank?"], **options)
    assert all(finding.rule.consequent == ("/thanks",) for finding in findings)
    return [(finding.items, finding.is_positive) for finding in findings]


def test_constant_rate_has_no_condition():
    assert list_conditions(generate_visits(lambda _: 0.2)) == []


def test_specialisations_that_add_nothing_are_omitted():
    visits = generate_visits(lambda v: 0.2 * (3 if "n3" in v else 1) * (0.6 if "n5" in v else 1))
    assert list_conditions(visits) == [(("n3",), True), (("n5",), False)]
    assert list_conditions(visits, antecedent=["n5", "device=*"]) == [(("n5",), False)]


def test_broken_segment_replaces_its_generalisations():
    visits = generate_visits(lambda v: 0 if v >= {"browser=1", "country=2"} else 0.2)
    conditions = list_conditions(visits)
    assert conditions[0] == (("browser=1", "country=2"), False)
    assert not {("browser=1",), ("country=2",)} & {items for items, _ in conditions}


def test_condition_of_three_items_is_found():
    cause = ("browser=1", "country=2", "device=0")
    conditions = list_conditions(generate_visits(lambda v: 0.9 if v >= {*cause} else 0.1))
    assert conditions[0] == (cause, True)
    assert all(len({*items} & {*cause}) < 2 for items, _ in conditions[1:])


def test_other_values_of_the_consequents_field_are_ignored():
    assert find_in_baskets(generate_visits(lambda _: 0.2), consequent=["device=1"]) == []


@pytest.mark.parametrize("seed", range(4))
def test_conditions_equal_enumeration_except_for_explained_generalisations(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d = (f"n{number}" for number in rng.permutation(5)[:4])
    visits = generate_visits(
        lambda v: 0.9 if v >= {a, b} else 0.05 if c in v else 0.5 if d in v else 0.25, seed, 4000
    )
    scores = score_conditions(visits, "/thanks", 5)
    expected = sorted(scores, key=scores.get, reverse=True)
    actual = [items for items, _ in list_conditions(visits, limit=100)]
    assert len(actual) >= 3
    assert actual == [condition for condition in expected if condition in actual]
    for omitted in set(expected) - set(actual):
        assert any({*omitted} < {*other} and scores[other] > scores[omitted] for other in actual)
