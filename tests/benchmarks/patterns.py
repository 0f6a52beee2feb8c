"""Paths and prediction."""

import gzip
import random
from collections import Counter
from csv import DictReader
from itertools import groupby
from statistics import fmean, quantiles

from streamminer import RuleMiner
from tests.benchmarks.engine import TUNED, get_window, load_dataset, make_row, time_slides
from tests.benchmarks.harness import DATA, Table, choose_value, time_call

K = 3


def recount_paths(visits, min_count):
    """Count the frequent paths with a `Counter`, by length, extending frequent prefixes only."""
    visits = [tuple(item for item, _ in groupby(visit)) for visit in visits]
    found, frequent, length = {}, None, 2
    while visits := [visit for visit in visits if len(visit) >= length]:
        counts = Counter()
        for visit in visits:
            runs = (visit[start : start + length] for start in range(len(visit) - length + 1))
            counts.update({run for run in runs if frequent is None or run[:-1] in frequent})
        frequent = {run: count for run, count in counts.items() if count >= min_count}
        if not frequent:
            break
        found, length = found | frequent, length + 1
    return found


def measure_paths():
    columns = ["Data", "Window / every", "Support", "Paths", "Ours, ms", "Recount, ms", "Ratio"]
    table = Table("paths", columns)
    for row in (TUNED[4], TUNED[0]):
        ours, snapshots, _ = time_slides(
            row, lambda s: s.paths.to_polars(), paths=True, rules="none"
        )
        runs = [time_call(recount_paths, get_window(row, s), s.min_count) for s in snapshots]
        for snapshot, (_, expected) in zip(snapshots, runs, strict=True):
            assert {path.items: path.count for path in snapshot.paths} == expected
        theirs = fmean(seconds for seconds, _ in runs)
        table.add_row(
            *row.format_label(), len(snapshots[-1].paths), ours * 1e3, theirs * 1e3, theirs / ours
        )
    return table


def measure_recommend_latency():
    table = Table("recommend", ["Data", "Rules", "Median, µs", "99th percentile, µs"])
    for row in (
        make_row("kosarak_head", 20_000, 0, "0.14%"),
        make_row("T10I4D100K", 50_000, 0, "0.12%"),
    ):
        baskets = load_dataset(row.data)
        miner = RuleMiner(window=row.window, every=row.window, min_support=row.support)
        (snapshot,) = miner.update(baskets[: row.window])
        snapshot.recommend(baskets[0])  # Builds the index.
        seconds = [time_call(snapshot.recommend, b, 5)[0] for b in baskets[row.window :][:10_000]]
        percentiles = quantiles(seconds, n=100)
        table.add_row(row.data, len(snapshot.rules), percentiles[49] * 1e6, percentiles[98] * 1e6)
    return table


def load_eshop_visits():
    with gzip.open(DATA / "eshop_clicks.csv.gz", "rt") as lines:
        visits = groupby(DictReader(lines, delimiter=";"), lambda row: row["session ID"])
        return [[row["page 2 (clothing model)"] for row in rows] for _, rows in visits]


def compute_hit_rates(visits, window, every):
    """Hide one item of each visit, and predict it from the rest before learning the visit."""
    options = {"min_support": "0.2%", "min_confidence": 0.02, "max_consequent": 1}
    miner, rng, hits = RuleMiner(window=window, every=every, **options), random.Random(0), []
    for start in range(0, len(visits), every):
        block, snapshot = visits[start : start + every], miner.latest
        if snapshot is not None:
            recent = Counter(
                item for visit in visits[max(start - window, 0) : start] for item in set(visit)
            )
            popular = sorted(recent, key=lambda item: (-recent[item], item))[:100]
            for visit in (sorted(set(visit)) for visit in block if len(set(visit)) > 1):
                hidden = visit.pop(rng.randrange(len(visit)))
                ours = [item for item, _ in snapshot.recommend(visit, K)]
                popular_items = [item for item in popular if item not in visit]
                filled = list(dict.fromkeys(ours + popular_items))
                hits.append([hidden in each[:K] for each in (ours, filled, popular_items)])
        miner.update(block)
    return len(hits), [f"{fmean(column):.1%}" for column in zip(*hits, strict=True)]


def measure_hit_rates():
    columns = [
        "Data",
        "Visits tested",
        "`recommend`",
        "Filled up with popular items",
        "Popular items",
    ]
    table = Table("hits", columns)
    for name in ("eshop_clicks", "bms1", "msnbc"):
        visits = load_eshop_visits() if name == "eshop_clicks" else load_dataset(name)[:100_000]
        tested, rates = compute_hit_rates(visits, window=choose_value(10_000, 1_000), every=1_000)
        table.add_row(name, tested, *rates)
    return table


def run():
    RuleMiner(window=500, paths=True).update(load_dataset("msnbc")[:30_000])  # Load the kernels.
    yield measure_paths()
    yield measure_recommend_latency()
    yield measure_hit_rates()
