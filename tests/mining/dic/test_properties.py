"""The streaming miner, compared with brute force at every checkpoint."""

import random

import pytest

from streamminer import RuleMiner
from streamminer.core.patterns import superset_index
from streamminer.mining import store as store_interface
from streamminer.mining.dic import engine, lattice
from streamminer.mining.window import bitmaps, ring, slide, store, triangle
from streamminer.rules import all_rules, minimal_rules
from tests import naive
from tests.streams import generate_drifting_baskets, split_randomly


def generate_options(rng):
    return {
        "window": rng.choice([1, 7, 40, 64, 65, 130, "all"]),
        "every": rng.choice([1, 3, 7, 13, 64, 100]),
        "min_support": rng.choice([None, 0.02, 0.1, 0.3]),
        "min_count": rng.choice([1, 2, 4]),
        "min_confidence": rng.choice([0, 0.3, 0.5, 1]),
        "min_lift": rng.choice([1, 1, 0, 1.5]),
        "rules": rng.choice(["minimal", "minimal", "all", "none"]),
        "itemsets": rng.choice(["closed", "maximal", "generators", "all"]),
        "max_patterns": rng.choice([10**6, 10**6, 30, 100]),
    }


def check_stream(seed):
    rng = random.Random(seed)
    options = generate_options(rng)
    baskets = generate_drifting_baskets(rng, min(300, options["every"] * 20), longest=6)
    miner, snapshots = RuleMiner(warmup=0, **options), []
    for batch in split_randomly(rng, baskets):
        snapshots += miner.update(batch)
        if rng.random() < 0.02:
            miner.snapshot()
    assert [s.seen for s in snapshots] == list(range(0, len(baskets) + 1, options["every"]))[1:]
    for snapshot in snapshots:
        start = 0 if options["window"] == "all" else max(snapshot.seen - options["window"], 0)
        assert naive.get_mined_fields(snapshot) == naive.mine_naively(
            baskets[start : snapshot.seen], **options
        )
    return miner


@pytest.mark.parametrize("seed", range(100))
def test_every_checkpoint_equals_mining_from_scratch(seed):
    check_stream(seed)


@pytest.mark.parametrize("seed", range(100, 170))
def test_every_checkpoint_is_exact_with_reduced_limits(seed, monkeypatch):
    """Small limits exercise the code for huge windows: row eviction, rare pairs and chunking."""
    monkeypatch.setattr(triangle, "MAX_SLOTS", 2 + seed % 3)
    monkeypatch.setattr(triangle, "MAX_CROSSINGS", 2)
    monkeypatch.setattr(ring, "RING_WORDS", 12)
    monkeypatch.setattr(slide, "SLIDE_WORDS", 1)
    monkeypatch.setattr(store, "VOCABULARY_SLACK", 0)
    monkeypatch.setattr(store, "MIN_PARALLEL_ITEMS", 0)
    monkeypatch.setattr(store_interface, "EARLY_ADMISSION_RATIO", 0.5)
    monkeypatch.setattr(lattice, "COUNTERS_PER_ROUND", 1)
    monkeypatch.setattr(superset_index, "DENSE_WORDS", 0.05)
    for module in (superset_index, all_rules, minimal_rules):
        monkeypatch.setattr(module, "CHUNK_SIZE", 3)
    check_stream(seed)


def test_fingerprint_collision_is_detected(monkeypatch):
    compute_weights, seeds = bitmaps.compute_weights, set()

    def compute_colliding_weights(first, second, sign, seed):
        seeds.add(seed)
        weights = compute_weights(first, second, sign, seed)
        if not seed:
            weights[1:] = 0
        return weights

    monkeypatch.setattr(bitmaps, "compute_weights", compute_colliding_weights)
    for seed in range(20):
        check_stream(seed)
    assert seeds == {0, 1}


@pytest.mark.parametrize("seed", range(10))
def test_counter_limit_depends_only_on_the_window(seed, monkeypatch):
    monkeypatch.setattr(engine, "MIN_COUNTER_LIMIT", 0)
    monkeypatch.setattr(engine, "COUNTERS_PER_PATTERN", 1)
    baskets = generate_drifting_baskets(random.Random(seed), 200)
    options = {"window": 30, "min_count": 1, "max_patterns": 25, "rules": "none"}
    for snapshot in RuleMiner(every=5, **options).mine(baskets):
        (expected,) = RuleMiner(every=999, **options).mine(baskets[: snapshot.seen][-30:])
        assert naive.get_mined_fields(snapshot) == naive.get_mined_fields(expected)
