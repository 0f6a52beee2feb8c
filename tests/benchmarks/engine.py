"""One slide of a full window, compared with pyfim mining that window from scratch in between."""

import gc
import json
import math
import random
from fractions import Fraction
from functools import cache, partial
from statistics import fmean, geometric_mean
from typing import NamedTuple

from streamminer import RuleMiner
from tests.benchmarks import peer
from tests.benchmarks.harness import DATA, Table, choose_value, scale_size, time_call
from tests.streams import read_baskets

ROUNDS = choose_value(3, 1)
MAX_SLIDES = choose_value(50, 2)
CHECKED_SLIDES = 4


class Workload(NamedTuple):
    data: str
    window: int
    every: int
    support: str

    def format_label(self):
        return [self.data, f"{self.window:,} / {self.every:,}", self.support]


def make_row(data, window, every, support):
    return Workload(data, scale_size(window), scale_size(every), support)


TUNED = [
    make_row("kosarak_head", 20_000, 500, "0.3%"),
    make_row("retail", 50_000, 1_000, "0.2%"),
    make_row("retail", 50_000, 1_000, "0.1%"),
    make_row("bms1", 20_000, 500, "0.2%"),
    make_row("msnbc", 100_000, 1_000, "0.1%"),
    make_row("mushroom", 4_000, 200, "10%"),
    make_row("T10I4D100K", 50_000, 1_000, "0.1%"),
]
UNTUNED = [
    make_row("kosarak_head", 30_000, 300, "0.4%"),
    make_row("retail", 20_000, 1_000, "0.5%"),
    make_row("bms1", 40_000, 400, "0.15%"),
    make_row("msnbc", 50_000, 2_500, "0.05%"),
    make_row("T10I4D100K", 80_000, 800, "0.5%"),
    make_row("groceries", 7_000, 100, "0.2%"),
]
HARD = [
    make_row("retail", 50_000, 500, "0.006%"),
    make_row("kosarak_head", 20_000, 500, "0.08%"),
    make_row("retail", 20_000, 20_000, "0.2%"),
    make_row("retail, renamed every 10,000", 20_000, 1_000, "0.2%"),
    make_row("retail, resampled", 1_000_000, 1_000, "0.1%"),
]


@cache
def load_dataset(name):
    if name == "groceries":
        return read_baskets(DATA / "groceries.csv.gz", ",")
    if name.startswith("retail, renamed"):
        return [
            [f"{n // 10_000}/{i}" for i in basket]
            for n, basket in enumerate(load_dataset("retail"))
        ]
    if name == "retail, resampled":
        lines = list(map(" ".join, load_dataset("retail")))
        return [line.split() for line in random.Random(0).choices(lines, k=scale_size(1_050_000))]
    return read_baskets(DATA / f"{name}.dat.gz")[:200_000]


def time_slides(row, export, mine=None, **options):
    """Return the mean seconds for a slide and `export`, a few snapshots, and those for `mine`.

    `mine(baskets, min_count)` runs after every slide, so each slide starts with cold CPU caches.
    """
    baskets, (_, window, every, support) = load_dataset(row.data), row
    gc.collect()
    gc.freeze()  # Neither side should pay for collections that walk the whole data set.
    miner = RuleMiner(window=window, every=every, min_support=support, warmup=window, **options)
    miner.update(baskets[:window])
    starts = range(window, len(baskets) - every + 1, every)[:MAX_SLIDES]
    own_s, peer_s, snapshots = [], [], []
    for number, block in enumerate([baskets[start : start + every] for start in starts]):
        update_s, (snapshot,) = time_call(miner.update, block)
        own_s.append(update_s + time_call(export, snapshot)[0])
        if mine:
            peer_s.append(time_call(mine, get_window(row, snapshot), snapshot.min_count)[0])
        if number % -(-len(starts) // CHECKED_SLIDES) == 0:
            snapshots.append(snapshot)
    return fmean(own_s), snapshots, fmean(peer_s or [0])


def get_window(row, snapshot):
    return load_dataset(row.data)[snapshot.seen - row.window : snapshot.seen]


def choose_algorithm(row, mine):
    """Return the pyfim algorithm with which `mine` is faster on the first window of `row`."""
    window = load_dataset(row.data)[: row.window]
    min_count = math.ceil(Fraction(row.support.removesuffix("%")) * row.window / 100)
    return min(
        peer.ALGORITHMS,
        key=lambda algorithm: min(
            time_call(mine, algorithm, window, min_count)[0] for _ in range(ROUNDS)
        ),
    )


def time_best_round(rounds, row, export, mine, **options):
    mine = partial(mine, choose_algorithm(row, mine))
    results = [time_slides(row, export, mine, **options) for _ in range(rounds)]
    own_s, snapshots, peer_s = zip(*results, strict=True)
    return min(own_s), min(peer_s), snapshots[-1]


def mine_peer_closed_sets(algorithm, baskets, min_count):
    return algorithm(baskets, target="c", supp=-min_count)


def measure_closed_sets(name, rows, rounds=ROUNDS):
    columns = ["Data", "Window / every", "Support", "Closed sets", "Ours, ms", "pyfim, ms", "Ratio"]
    table = Table(name, columns)
    for row in rows:
        export = lambda snapshot: snapshot.itemsets.to_polars()  # noqa: E731
        own_s, peer_s, snapshots = time_best_round(
            rounds, row, export, mine_peer_closed_sets, rules="none"
        )
        for snapshot in snapshots:
            expected = peer.mine_closed_sets(get_window(row, snapshot), snapshot.min_count)
            assert not snapshot.limited and peer.get_itemset_counts(snapshot) == expected
        sizes = round(fmean(len(snapshot.itemsets) for snapshot in snapshots))
        table.add_row(*row.format_label(), sizes, own_s * 1e3, peer_s * 1e3, peer_s / own_s)
    if rows is not HARD:
        table.add_row(
            "**Geometric mean**", *[""] * 5, geometric_mean(row[-1] for row in table.rows)
        )
    return table


def measure_rules():
    columns = ["Data", "Window / every", "Support", "Our rules", "pyfim's", "Ours, ms", "pyfim, ms"]
    table = Table("rules", [*columns, "Ratio"])
    for row in TUNED:
        export = lambda snapshot: snapshot.rules.to_polars()  # noqa: E731
        if row.data == "mushroom":  # Tens of millions of rules: far beyond `max_patterns`.
            continue
        own_s, peer_s, snapshots = time_best_round(2, row, export, peer.mine_rules, rules="all")
        last = snapshots[-1]
        found = peer.mine_rules(peer.ALGORITHMS[0], get_window(row, last), last.min_count)
        expected = {
            (tuple(sorted(body)), (head,), n) for head, body, n, _, lift in found if lift > 1
        }
        singles = (r for r in last.rules if len(r.consequent) == 1)
        assert {(r.antecedent, r.consequent, r.count) for r in singles} == expected
        table.add_row(
            *row.format_label(),
            len(last.rules),
            len(found),
            own_s * 1e3,
            peer_s * 1e3,
            peer_s / own_s,
        )
    return table


def mine_peer_json(algorithm, baskets, min_count):
    sets = [
        {"items": s, "count": n, "support": n / len(baskets)}
        for s, n in mine_peer_closed_sets(algorithm, baskets, min_count)
    ]
    rules = [
        {
            "antecedent": body,
            "consequent": [head],
            "count": n,
            "support": n / len(baskets),
            "confidence": c,
            "lift": lift,
        }
        for head, body, n, c, lift in peer.mine_rules(algorithm, baskets, min_count, "acl")
    ]
    return json.dumps({"itemsets": sets, "rules": rules})


def measure_json():
    columns = ["Data", "Window / every", "Support", "Rules", "MB", "Ours, ms", "pyfim, ms", "Ratio"]
    table = Table("json", columns)
    for row in TUNED[:5]:
        own_s, peer_s, snapshots = time_best_round(
            2, row, lambda snapshot: snapshot.to_json(), mine_peer_json
        )
        size = len(snapshots[-1].to_json()) / 1e6
        table.add_row(
            *row.format_label(),
            len(snapshots[-1].rules),
            size,
            own_s * 1e3,
            peer_s * 1e3,
            peer_s / own_s,
        )
    return table


def run():
    for name, kind in (("mushroom", "minimal"), ("retail", "all")):  # Load the kernels.
        options = {"window": 500, "min_support": 0.5 if name == "mushroom" else 0.01, "rules": kind}
        RuleMiner(**options).update(load_dataset(name)[:3_000])[-1].to_json()
    yield measure_closed_sets("closed", TUNED)
    yield measure_closed_sets("untuned", UNTUNED)
    yield measure_rules()
    yield measure_json()
    yield measure_closed_sets("hard", HARD, rounds=1)
