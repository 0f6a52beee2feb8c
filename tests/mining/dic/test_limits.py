"""Memory use and results on large and worst-case windows."""

import random
import tracemalloc

import numpy as np

from streamminer import RuleMiner
from streamminer.core.arrays.arrow import ItemNames
from streamminer.core.arrays.ragged import RaggedArray


def test_memory_is_bounded_with_single_use_items():
    miner, traced_bytes = RuleMiner(window=2_000, every=1_000, min_count=50), []
    tracemalloc.start()
    for block in range(150):
        popular = [f"popular{block // 3 + n}" for n in range(3)]
        miner.update([[f"once{block}/{n}", *popular[: n % 4]] for n in range(1_000)])
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(traced_bytes[100:]) < 1.1 * max(traced_bytes[25:75])


def test_pairs_of_50000_frequent_items_are_found():
    names = ItemNames([f"{n:05}" for n in range(50_000)])
    pairs = np.tile(np.arange(50_000, dtype=np.int32), 3)
    baskets = names.build_series("items", RaggedArray(np.arange(0, len(pairs) + 1, 2), pairs))
    snapshots = list(
        RuleMiner(window=50_000, every=12_500, min_count=2, warmup=50_000).mine(baskets)
    )
    assert [(len(s.itemsets), len(s.rules)) for s in snapshots] == [(25_000, 50_000)] * 3
    assert snapshots[-1].itemsets[7].items == ("00014", "00015")


def test_window_with_exponentially_many_patterns_is_limited_and_exact(caplog):
    rng = random.Random(0)
    baskets = [set(rng.sample(range(200), 100)) for _ in range(30)]
    (snapshot,) = RuleMiner(min_count=1, max_patterns=100_000).mine(baskets)
    assert (snapshot.limited, snapshot.min_count) == (True, 9)
    assert "limited" in caplog.text
    for itemset in snapshot.itemsets:
        assert itemset.count == sum(basket >= set(map(int, itemset.items)) for basket in baskets)


def test_basket_of_10000_items_is_counted():
    baskets = [[str(n % 50), str(n % 50 + 1)] for n in range(1_000)]
    miner = RuleMiner(window=2_000, every=500, min_count=10)
    miner.update([*baskets, [str(n) for n in range(10_000)]])
    assert miner.snapshot().count(["3", "4"]) == 21


def test_counters_of_nearly_frequent_items_are_retired():
    miner, steady = RuleMiner(window=2_500, every=2_500, min_count=5, rules="none"), range(100)
    for iteration in range(60):
        nearly_frequent = [[f"near {iteration} {n}"] for n in range(400)] * 4
        baskets = (
            nearly_frequent + [[f"steady {n}"] for n in steady] * 5 + [[f"new {iteration}"]] * 400
        )
        (snapshot,) = miner.update(baskets)
        assert len(snapshot.itemsets) == 101
        assert miner.counters.circles < 1_500
