"""A window with an `AssociationCounter`, and generators of baskets with known associations."""

import numpy as np

from streamminer.core.baskets import as_baskets
from streamminer.rules.findings.counter import AssociationCounter
from streamminer.rules.findings.finder import AssociationFinder
from streamminer.rules.findings.names import ItemConstraints
from streamminer.rules.findings.sources import WindowSource

SIZE_DISTRIBUTIONS = {
    "constant": lambda rng, count: np.full(count, 3),
    "poisson": lambda rng, count: rng.poisson(6, count),
    "uniform": lambda rng, count: rng.integers(1, 16, count),
    "geometric": lambda rng, count: rng.geometric(1 / 6, count),
    "lognormal": lambda rng, count: np.ceil(rng.lognormal(1.2, 1, count)).astype(int),
    "bimodal": lambda rng, count: np.where(rng.random(count) < 0.1, 30, 2),
}


class CountingWindow:
    def __init__(self, baskets=()):
        self.source = WindowSource()
        self.counter = AssociationCounter(self.source)
        self.append(baskets)

    def append(self, baskets):
        self.counter.add_rows(self.source.append(as_baskets(baskets)))

    def evict_oldest(self, count):
        self.counter.remove_rows(self.source.evict_oldest(count))

    def recycle_ids(self):
        self.source.free_unused_ids()


def find_in_baskets(baskets, limit=20, min_count=5, **constraints):
    finder = AssociationFinder(limit, min_count, ItemConstraints(**constraints))
    return finder.find_associations(CountingWindow(baskets).counter)


def generate_noise(rng, count, sizes="poisson", item_count=1000, exponent=1.0):
    """Generate baskets of independent draws from a Zipf distribution."""
    weights = np.arange(1, item_count + 1) ** -float(exponent)
    lengths = SIZE_DISTRIBUTIONS[sizes](rng, count)
    names = np.array([f"n{index}" for index in range(item_count)], object)
    draws = rng.choice(names, lengths.sum(), p=weights / weights.sum()).tolist()
    ends = lengths.cumsum().tolist()
    return [draws[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def add_item(baskets, item, is_present):
    for index in np.flatnonzero(is_present):
        baskets[index].append(item)


def plant_groups(rng, baskets, presence=1.0, from_noise=False):
    """Add 16 groups of 2 to 8 items at supports from 0.3% to 11%, and return them.

    Each item of a group is present with probability `presence`. With `from_noise`, the groups
    consist of items that are also among the noise's 300 most frequent.
    """
    names = iter([f"n{n}" if from_noise else f"g{n}" for n in rng.permutation(300)])
    groups = []
    for index, support in enumerate(rng.permutation(np.geomspace(0.003, 0.11, 16))):
        groups.append(tuple(sorted(next(names) for _ in range(2 + index % 7))))
        is_active = rng.random(len(baskets)) < support
        for item in groups[-1]:
            add_item(baskets, item, is_active & (rng.random(len(baskets)) < presence))
    return groups


def plant_triple(rng, baskets, rate=0.5, is_positive=True):
    """Add the items x, y and z, which are pairwise independent."""
    x, y = rng.random((2, len(baskets))) < rate
    is_alone = ~x & ~y & (rng.random(len(baskets)) < rate / (1 - rate))
    z = (x & y) | is_alone if is_positive else x ^ y
    for item, is_present in zip("xyz", (x, y, z), strict=True):
        add_item(baskets, item, is_present)
