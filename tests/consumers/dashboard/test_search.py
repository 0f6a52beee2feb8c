import json
import math
import random

import pytest

from streamminer import RuleMiner
from streamminer_consumers.dashboard.search import MAX_TERMS, parse_search
from tests.consumers.dashboard.support import make_api
from tests.streams import generate_drifting_baskets

BOTH, LEFT, RIGHT = (0, 1), (0,), (1,)


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        (" , ", []),
        ("whole milk", [("whole milk", False, False, BOTH)]),
        ("ham -burger", [("ham", False, False, BOTH), ("burger", False, True, BOTH)]),
        ("t-shirt - red", [("t-shirt - red", False, False, BOTH)]),
        ('"a, ""b"" -> c"', [('a, "b" -> c', True, False, BOTH)]),
        (
            'a -"b"->c',
            [("a", False, False, LEFT), ("b", True, True, LEFT), ("c", False, False, RIGHT)],
        ),
        ("→ -pay", [("pay", False, True, RIGHT)]),
        ('12" pizza', [('12" pizza', False, False, BOTH)]),
        ('"-5', [("-5", True, False, BOTH)]),
    ],
)
def test_search_is_parsed_into_terms(search, expected):
    assert parse_search(search) == expected


def has_item(rule, term, must_equal=False):
    items = [item for side in term.sides for item in rule[("antecedent", "consequent")[side]]]
    if term.is_exact:
        return term.text in items
    text, items = term.text.lower(), [item.lower() for item in items]
    return text in items if must_equal else any(text in item for item in items)


def get_sort_key(rule, sort):
    if sort == "length":
        return len(rule["antecedent"] + rule["consequent"])
    return math.inf if rule[sort] is None else rule[sort]


def search_naively(rules, search):
    terms = parse_search(search)
    required = [term for term in terms if not term.is_excluded]

    def get_relevance(rule):
        is_whole = all(has_item(rule, term, must_equal=True) for term in required)
        return get_sort_key(rule, "length") != len(required) if is_whole else 2

    matches = [r for r in rules if all(has_item(r, term) != term.is_excluded for term in terms)]
    return sorted(matches, key=get_relevance)


@pytest.mark.parametrize("seed", range(12))
def test_search_sort_and_paging_match_naive_implementation(seed):
    rng = random.Random(seed)
    miner = RuleMiner(
        window=40, every=45, min_count=3, warmup=0, rules="all", measures="conviction"
    )
    for snapshot in miner.mine(generate_drifting_baskets(rng, 150, longest=5)):
        api, rules = make_api([snapshot]), json.loads(snapshot.to_json())["rules"]
        texts = ["É", "z", "1", "2", "/PAGE/", "\U0001f6d2", ".*", *snapshot.rules.names.strings]
        for _ in range(12):
            forms = rng.choices(["{}", "{}", '"{}"', "-{}", '-"{}"'], k=rng.randrange(4))
            terms = [form.format(rng.choice(texts)) for form in forms]
            terms += ["-absent"] * rng.choice([0, 0, 4, MAX_TERMS - len(terms)])
            terms += rng.choice([[], ["->"]])
            search = ", ".join(rng.sample(terms, len(terms)))
            expected = search_naively(rules, search)
            sort = rng.choice(["rank", "rank", "length", *api.get_rules()["columns"]])
            order, offset = rng.choice(["asc", "desc"]), rng.choice([0, 3])
            if sort != "rank":
                expected.sort(
                    key=lambda r, sort=sort: get_sort_key(r, sort), reverse=order == "desc"
                )
            elif order == "desc":
                expected.reverse()
            page = api.get_rules(search=search, sort=sort, order=order, offset=offset, limit=20)
            assert page["rules"] == expected[offset : offset + 20]
            assert (page["matches"], page["total"]) == (len(expected), len(rules))


def test_named_rule_comes_first_and_words_stay_within_one_item():
    miner = RuleMiner(window="all", min_count=2, rules="all")
    burger_basket = ["hamburger", "whole wheat bread", "milk"]
    miner.update([burger_basket] * 3 + [["ham", "bread"]] * 5 + [["ham"], ["bread"], ["tea"]] * 3)
    api = make_api([miner.snapshot()])
    first, *others = api.get_rules(search="ham -> bread")["rules"]
    assert (first["antecedent"], first["consequent"]) == (["ham"], ["bread"])
    assert min(rule["lift"] for rule in others) > first["lift"]
    searches = ['"ham"', "ham -burger", "whole milk"]
    assert [api.get_rules(search=search)["matches"] for search in searches] == [2, 2, 0]
