"""Seeded streams for property tests, and the optional public data."""

import gzip
import os
import random
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("STREAMMINER_TEST_SHARED", Path(__file__).parents[2] / "shared"))


def get_shared_path(name):
    """Return the path of the public data file `name`, or skip the test if it is absent."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs {name}")
    return SHARED / name


def read_baskets(path, separator=None):
    with gzip.open(path, "rt") as lines:
        return [list(map(str.strip, line.split(separator))) for line in lines if line.strip()]


def write_generated_data(path):
    """Write 5,000 baskets in the format of the public data file that is named like `path`."""
    rng, items = random.Random(path.name), [str(item) for item in range(60)]
    bundles = [rng.sample(items, rng.randint(2, 4)) for _ in range(30)] + [
        ["48", "39"],
        ["11", "6"],
    ]
    baskets = [
        list(dict.fromkeys(rng.choice(bundles) + rng.sample(items, rng.randint(0, 2))))
        for _ in range(5_000)
    ]
    if path.name == "eshop_clicks.csv.gz":
        lines = ["session ID;page 2 (clothing model)"]
        lines += [f"{index};{item}" for index, basket in enumerate(baskets) for item in basket]
    else:
        lines = map(("," if "csv" in path.name else " ").join, baskets)
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode()))


def generate_drifting_baskets(rng, length, longest=7):
    """Return `length` baskets with concept drift, duplicates, empty baskets and unique items."""
    name_formats = ["{}", "é{}", "/a/rather/long/page/name/{}", "Z{}", "\U0001f6d2{}"]
    names = [rng.choice(name_formats).format(n) for n in range(rng.choice([4, 8, 14, 30]))]
    baskets = []
    while len(baskets) < length:
        popular = rng.sample(names, rng.randint(1, min(len(names), 9)))
        bundles = [rng.choices(popular, k=rng.randint(1, 4)) for _ in range(rng.randint(1, 5))]
        constant = rng.choices(names, k=rng.random() < 0.3)
        noise = rng.choice([0, 0.1, 0.4])
        for _ in range(rng.randint(1, max(length // 2, 1))):
            basket = constant + [i for b in bundles if rng.random() < 0.4 for i in b]
            basket += [item for item in popular if rng.random() < noise]
            basket += [f"once{len(baskets)}"] * (rng.random() < 0.3)
            allowed_items = list(dict.fromkeys(basket))[:longest]
            baskets.append([item for item in basket if item in allowed_items])
    return baskets[:length]


def split_randomly(rng, records):
    """Yield `records` in batches of random size."""
    max_size, start = rng.choice([1, 3, 20, 1000]), 0
    while start < len(records):
        size = rng.randint(0, max_size)
        yield records[start : start + size]
        start += size
