"""`SupersetIndex`, compared with a linear search."""

import random

import numpy as np
import pytest

from streamminer.core.arrays.ragged import RaggedArray
from streamminer.core.patterns import superset_index
from streamminer.core.patterns.tables import ItemsetTable


@pytest.mark.parametrize("seed", range(8))
def test_index_matches_linear_search(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(superset_index, "DENSE_WORDS", rng.choice([0.01, 4]))
    monkeypatch.setattr(superset_index, "CHUNK_SIZE", rng.choice([3, 2**17]))

    def generate_sets(count, draws):
        items, weights = range(30), [0.8**item for item in range(30)]
        return [set(rng.choices(items, weights, k=rng.randint(1, draws))) for _ in range(count)]

    closed, queries = generate_sets(3_000, 9), generate_sets(100, 5)
    counts = np.arange(len(closed), 0, -1)
    index = superset_index.SupersetIndex(
        ItemsetTable(RaggedArray.from_lists(list(map(sorted, closed))), counts), 30
    )
    rows = RaggedArray.from_lists(list(map(sorted, queries)))
    starts = np.array([rng.randrange(1_500) for _ in queries])
    stops = np.array([rng.randint(1_000, 3_000) for _ in queries])
    supersets = [[n for n, itemset in enumerate(closed) if query <= itemset] for query in queries]

    pairs = [
        pair
        for chunk in index.iter_supersets(rows, starts, stops)
        for pair in zip(*chunk, strict=True)
    ]
    assert pairs == [
        (q, n) for q, matches in enumerate(supersets) for n in matches if starts[q] <= n < stops[q]
    ]
    table, set_indices = index.count_distinct(rows)
    assert len(table.counts) == len(set(map(frozenset, queries)))
    assert [set(table.items.get_row(set_index)) for set_index in set_indices] == queries
    assert table.counts[set_indices].tolist() == [
        counts[matches[0]] if matches else 0 for matches in supersets
    ]
