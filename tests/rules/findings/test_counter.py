import random
from itertools import combinations

import numpy as np
import pytest

from streamminer.core.baskets import as_baskets
from streamminer.rules.findings import itemsets, sources
from streamminer.rules.findings.counter import AssociationCounter
from streamminer.rules.findings.counts import PAIR_BLOCK_SIZE
from streamminer.rules.findings.finder import AssociationFinder
from streamminer.rules.findings.sources import BlockSource
from tests.rules.findings.naive import NaiveCounts
from tests.rules.findings.support import (
    CountingWindow,
    find_in_baskets,
    generate_noise,
    plant_groups,
    plant_triple,
)


def to_dense(slots, cells):
    """Return the cells of a `SubsetCounts` as they would be for `slots = arange(len(slots))`."""
    dense = np.zeros((len(slots),) * cells.ndim, cells.dtype)
    for subset in combinations(range(len(slots)), cells.ndim):
        dense[subset] = cells[tuple(sorted(slots[list(subset)]))]
    return dense


@pytest.mark.parametrize("seed", range(8))
def test_incremental_counts_equal_recount(seed, monkeypatch):
    monkeypatch.setattr(itemsets, "SPARE_ITEMSETS", 1)
    rng, window, baskets = random.Random(seed), CountingWindow(), []
    counter, requested = window.counter, []
    for epoch in range(25):
        names = [f"i{number}" for number in range(3 * epoch, 3 * epoch + 40)]
        entering = [rng.choices(names, k=rng.randrange(9)) for _ in range(rng.randrange(1, 90))]
        window.append(entering)
        evicted = rng.randint(0, len(baskets))
        window.evict_oldest(evicted)
        baskets = baskets[evicted:] + entering
        window.recycle_ids()
        ids, counts = counter.count_items(1)
        naive = NaiveCounts(baskets, dict(zip(ids, counter.get_names(ids), strict=True)))
        assert counts.tolist() == naive.count_itemsets([(item,) for item in ids]).tolist()
        assert np.trim_zeros(counter.count_sizes(), "b").tolist() == naive.count_sizes().tolist()
        chosen = np.array(
            rng.sample(ids.tolist(), min(len(ids), rng.choice([0, 3, 25, 25, 40]))), int
        )
        for size in (2, 3):
            actual = to_dense(*counter.count_subsets(chosen, size))
            assert np.array_equal(actual, naive.count_subsets(chosen, size).cells)
        is_anchor = np.array([name[-1] in "07" for name in counter.get_names(chosen)], bool)
        for size in (2, 3):
            actual = to_dense(*counter.count_subsets(chosen, size, is_anchor))
            expected = naive.count_subsets(chosen, size, is_anchor).cells
            # A recycled id can remain an anchor, so other cells may be counted too.
            assert np.array_equal(actual[expected > 0], expected[expected > 0])
        cells, bounds = counter.count_subsets(chosen, 2).cells, counter.get_pair_bounds()
        maxima = np.zeros_like(bounds)
        np.maximum.at(maxima.T, np.arange(len(cells)) // PAIR_BLOCK_SIZE, cells.T)
        assert (bounds >= maxima).all()
        bounds[:] = maxima
        requested = [itemset for itemset in requested[-4:] if set(itemset) <= set(ids)]
        requested += [tuple(rng.choices(ids.tolist(), k=size)) for size in (1, 2, 3) if len(ids)]
        assert np.array_equal(counter.count_itemsets(requested), naive.count_itemsets(requested))


def test_whole_log_in_blocks_equals_window(monkeypatch):
    monkeypatch.setattr(sources, "MAX_BLOCK_MEMORY_BYTES", 50_000)
    rng = np.random.default_rng(0)
    baskets = generate_noise(rng, 4000)
    plant_groups(rng, baskets, 0.8)
    plant_triple(rng, baskets)
    source = BlockSource()
    counter = AssociationCounter(source)
    for start in range(0, 4000, 1000):
        counter.add_rows(source.append(as_baskets(baskets[start : start + 1000])))
    findings = AssociationFinder(20).find_associations(counter)
    assert len(findings) > 10
    assert findings == find_in_baskets(baskets)
