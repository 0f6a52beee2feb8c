"""The threshold of a limited window, and the default threshold of a time window."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from streamminer import OptionError, RuleMiner, mine
from streamminer.core.patterns import limits
from streamminer.core.patterns.limits import Quota, check_quotas
from streamminer.core.patterns.threshold_search import ThresholdSearch
from streamminer.errors import PatternLimitError
from tests.streams import generate_drifting_baskets


@pytest.mark.parametrize("seed", range(20))
def test_search_result_is_independent_of_previous_results(seed):
    rng, search = random.Random(seed), ThresholdSearch()
    for _ in range(100):
        transaction_count, min_count = rng.choice([0, 5, 100, 10**6]), rng.randint(1, 20)
        lowest = rng.randint(0, transaction_count + 1)

        def try_threshold(candidate, lowest=lowest):
            if candidate < lowest:
                raise PatternLimitError(rng.randint(0, lowest), is_tight=rng.random() < 0.2)
            return candidate

        assert search.find_lowest(min_count, transaction_count, try_threshold) == max(
            min_count, lowest
        )


def test_drifting_threshold_takes_two_attempts():
    search, candidates = ThresholdSearch(), []

    def try_threshold(candidate):
        candidates.append(candidate)
        quota = Quota(100)
        quota.add_patterns(np.arange(candidate, lowest + 100))
        check_quotas([quota])
        return candidate

    for index, lowest in enumerate([700, 702, 703, 701, 700, 700, 704, 702]):
        candidates.clear()
        assert search.find_lowest(10, 1_000, try_threshold) == lowest
        assert len(candidates) == 2 or index == 0


def test_stable_threshold_takes_two_attempts_without_a_tight_bound():
    search, candidates = ThresholdSearch(), []

    def try_threshold(candidate):
        candidates.append(candidate)
        if candidate < 6:
            raise PatternLimitError
        return candidate

    for _ in range(3):
        candidates.clear()
        assert search.find_lowest(1, 1_000, try_threshold) == 6
    assert candidates == [5, 6]


def test_dense_window_is_limited_at_the_lowest_threshold_that_fits():
    rng = random.Random(0)
    baskets = [["common", *(str(n) for n in range(40) if rng.random() < 0.93)] for _ in range(1000)]

    def mine_window(**options):
        return next(RuleMiner(max_patterns=20_000, **options).mine(baskets))

    snapshot = mine_window()
    assert snapshot.limited and snapshot.min_count < 1_000 and len(snapshot.itemsets) > 40
    at_threshold = mine_window(min_count=snapshot.min_count)
    assert not at_threshold.limited and at_threshold.rules == snapshot.rules
    assert mine_window(min_count=snapshot.min_count - 1).min_count == snapshot.min_count


@pytest.mark.parametrize("seed", range(40))
def test_item_limits_depend_only_on_the_window(seed, monkeypatch):
    rng = random.Random(seed)
    small_limits = limits.PatternLimits(
        10**6, rng.choice([40, 150, 10**6]), rng.choice([2, 9]) * 999
    )
    small_limits = small_limits._replace(max_frequent_counters=rng.choice([25, 10**6]))
    monkeypatch.setattr(limits.PatternLimits, "from_max_patterns", lambda _: small_limits)
    baskets = [sorted(map(str, basket)) for basket in generate_drifting_baskets(rng, 120)]
    options = {
        "window": 30,
        "itemsets": rng.choice(["closed", "maximal", "generators", "all"]),
        "rules": rng.choice(["minimal", "all", "none"]),
        "paths": rng.random() < 0.5,
        "top": rng.choice([None, 3]),
        "max_length": rng.choice([None, 2]),
    }
    for snapshot in RuleMiner(every=10, min_count=1, **options).mine(baskets):
        window = baskets[: snapshot.seen][-30:]
        for min_count in range(1, 32):
            (expected,) = RuleMiner(every=999, min_count=min_count, **options).mine(window)
            assert expected.min_count == snapshot.min_count
            if not expected.limited:
                break
        assert snapshot.get_sequences() == expected.get_sequences()


@pytest.mark.parametrize("options", [{}, {"paths": True, "rules": "none"}], ids=["rules", "paths"])
def test_threshold_rises_above_repeated_long_baskets(options):
    rng, pages = random.Random(0), [f"/product/{n}" for n in range(1_100)]
    baskets = [rng.sample(pages[:60], rng.randint(2, 5)) for _ in range(250)] + [pages] * 6
    (snapshot,) = RuleMiner(**options).mine(baskets)
    assert (snapshot.limited, snapshot.min_count) == (True, 7)
    assert len(snapshot.itemsets) >= 60 and len(snapshot.to_json()) < 10**7
    with pytest.raises(OptionError, match="items in patterns"):
        mine(baskets, **options)


@pytest.mark.parametrize("name_bytes", [4, 997])
def test_long_item_names_count_by_their_size(name_bytes):
    baskets = [[f"{n:0{name_bytes}}" for n in range(300)]] * 5 + [["home"]] * 6
    (snapshot,) = RuleMiner().mine(baskets)  # 300 rules of 300 items.
    assert snapshot.min_count == (5 if name_bytes == 4 else 6)
    if snapshot.limited:
        with pytest.raises(OptionError, match="items in patterns"):
            mine(baskets)
        assert len(mine(baskets, top=2).rules) == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"window": "1h"}, 5),
        ({"window": timedelta(hours=1)}, 5),
        ({"window": "1h", "min_count": 1}, 1),
        ({"window": 100}, 1),
        ({"window": "all"}, 1),
    ],
)
def test_default_min_count_hides_a_single_visit_in_a_time_window(options, expected):
    baskets = [["/", "/cart"]] * 6 + [["/", "/reset?token=secret"]]
    miner = RuleMiner(min_support="1%", warmup=0, **options)
    miner.update(baskets, times=[datetime(2026, 1, 5, 3, tzinfo=UTC)] * len(baskets))
    snapshot = miner.snapshot()
    assert snapshot.min_count == expected
    assert ("secret" in snapshot.to_json()) == (expected == 1)
