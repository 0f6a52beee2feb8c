"""Every batch algorithm, compared with brute force and with the streaming miner."""

import random
import re

import pytest

from streamminer import OptionError
from streamminer.batch_miner import mine
from tests import naive
from tests.mining.batch.support import every_algorithm, mine_as_stream, shrink_limits
from tests.streams import generate_drifting_baskets


def generate_options(rng):
    threshold = rng.choice(
        [{"min_count": rng.randint(1, 9)}, {"min_support": rng.choice([0.05, 0.2, 1])}]
    )
    return threshold | {
        "itemsets": rng.choice(["closed", "closed", "maximal", "generators", "all"]),
        "rules": rng.choice(["minimal", "minimal", "all", "none"]),
        "min_confidence": rng.choice([0.2, 0.8]),
    }


def generate_dense_rows(rng, length):
    """Return `length` rows of partly dependent attributes, sometimes sorted to skew partitions."""
    rows = []
    for _ in range(length):
        values = [min(rng.randrange(3), rng.randrange(3)) for _ in range(6)]
        values += [values[0] * values[1], values[2] + values[3], min(values[:3]), values[4] > 0]
        rows.append([f"{column}={value}" for column, value in enumerate(values)])
    return sorted(rows) if rng.random() < 0.5 else rows


@every_algorithm
def test_result_equals_brute_force(algorithm, monkeypatch):
    for seed in range(50):
        rng = random.Random(seed)
        shrink_limits(monkeypatch, rng, algorithm)
        baskets, options = (
            generate_drifting_baskets(rng, rng.choice([0, 1, 5, 40, 150]), 6),
            generate_options(rng),
        )
        snapshot = mine(baskets, algorithm=algorithm, seed=seed, **options)
        assert naive.get_mined_fields(snapshot) == naive.mine_naively(baskets, **options), seed


@every_algorithm
def test_json_equals_stream_on_dense_rows(algorithm, monkeypatch):
    for seed in range(4):
        rng = random.Random(seed)
        shrink_limits(monkeypatch, rng, algorithm)
        baskets, options = (
            generate_dense_rows(rng, rng.choice([64, 129, 150])),
            {"min_count": rng.randint(2, 30)},
        )
        snapshot = mine(baskets, algorithm=algorithm, seed=seed, **options)
        assert snapshot.to_json() == mine_as_stream(baskets, **options).to_json(), seed


@every_algorithm
def test_raises_exactly_when_stream_is_limited_and_suggests_valid_support(algorithm):
    error_count = 0
    for seed in range(12):
        rng = random.Random(seed)
        baskets, options = (
            generate_drifting_baskets(rng, 80, 6),
            {"max_patterns": rng.choice([10, 30, 100])},
        )
        expected = naive.mine_naively(baskets, min_count=2, **options)
        if expected["limited"]:
            with pytest.raises(OptionError, match="max_patterns") as error:
                mine(baskets, algorithm=algorithm, min_count=2, **options)
            options["min_support"] = re.search(r"min_support of (\S+) fits", str(error.value))[1]
            expected, error_count = (
                naive.mine_naively(baskets, min_count=2, **options),
                error_count + 1,
            )
        snapshot = mine(baskets, algorithm=algorithm, min_count=2, **options)
        assert naive.get_mined_fields(snapshot) == expected and not snapshot.limited
    assert 3 <= error_count < 12
