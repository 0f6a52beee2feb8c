"""Next-item prediction on public data: accuracy compared with two baselines, and latency.

Each log is split by order: the first 80% of its transactions are the window, and the rest is
predicted.
"""

import gzip
import random
import statistics
import time
from collections import Counter, defaultdict
from functools import cache
from itertools import islice, permutations

import numpy as np
import polars as pl

from streamminer.core.baskets import Baskets
from streamminer.rules.prediction.predictor import NextItemPredictor
from tests.benchmarks.harness import DATA, Table, scale_size
from tests.streams import read_baskets

K = 20
MAX_TRANSACTION_COUNT = 125_000
MAX_QUERY_COUNT = scale_size(10_000)
CLICKSTREAMS = ("msnbc", "kosarak_head", "eshop_clicks")
BASKET_LOGS = ("groceries", "retail", "bms1", "eshop_clicks", "msnbc")
PROTOCOLS = ("Every click", "Consecutive repeats merged", "Unseen items only")


@cache
def read_log(name):
    if name == "eshop_clicks":
        clicks = pl.read_csv(DATA / "eshop_clicks.csv.gz", separator=";", infer_schema=False)
        visits = clicks.group_by("session ID", maintain_order=True).agg("page 2 (clothing model)")
        return visits.to_series(1).to_list()
    if name == "groceries":
        return read_baskets(DATA / "groceries.csv.gz", ",")
    with gzip.open(DATA / f"{name}.dat.gz", "rt") as lines:
        return [line.split() for line in islice(lines, MAX_TRANSACTION_COUNT)]


def split_log(transactions):
    split = len(transactions) * 4 // 5
    return transactions[:split], transactions[split:]


def to_baskets(transactions):
    return Baskets.from_polars(pl.Series(transactions, dtype=pl.List(pl.String)))


def build_predictor(window, ordered):
    predictor = NextItemPredictor(ordered=ordered)
    predictor.append(to_baskets(window))
    predictor.update_weights()
    return predictor


def build_sequential_rules(window):
    """Return Ludewig and Jannach's baseline, with popular items after its own."""
    weights = defaultdict(Counter)
    for visit in window:
        for position, item in enumerate(visit):
            for distance, later in enumerate(visit[position + 1 : position + 11], 1):
                weights[item][later] += 1 / distance
    popular = [item for item, _ in Counter(i for visit in window for i in visit).most_common(200)]

    @cache
    def rank_after(item):
        return list(dict.fromkeys([other for other, _ in weights[item].most_common()] + popular))

    def recommend(items, exclude_seen):
        excluded = set(items) if exclude_seen else ()
        return list(islice((item for item in rank_after(items[-1]) if item not in excluded), K))

    return recommend


def build_cooccurrence(window):
    """Return a baseline that adds up pair counts, raw or divided by the basket item's count."""
    names = sorted({item for basket in window for item in basket})
    ids = {name: index for index, name in enumerate(names)}
    counts = np.bincount([ids[item] for basket in window for item in basket])
    pairs = defaultdict(Counter)
    for basket in window:
        for item, other in permutations(map(ids.get, basket), 2):
            pairs[item][other] += 1
    rows = {item: np.array(list(row.items())).T for item, row in pairs.items()}

    def recommend(items, normalise):
        known, scores = [ids[item] for item in items if item in ids], 1e-12 * counts
        for item in filter(rows.__contains__, known):
            scores[rows[item][0]] += rows[item][1] / (counts[item] if normalise else 1)
        scores[known] = -1
        best = np.argpartition(-scores, min(K, len(names) - 1))[:K]
        return [names[index] for index in best[np.argsort(-scores[best])]]

    return recommend


def sample_queries(queries):
    return random.Random(0).sample(queries, min(len(queries), MAX_QUERY_COUNT))


def measure_mrr(recommend, queries, *arguments):
    rankings = ((recommend(items, *arguments), target) for items, target in queries)
    return statistics.fmean(
        1 / (ranking.index(target) + 1) if target in ranking else 0 for ranking, target in rankings
    )


def measure_predictor(predictor, queries, exclude_seen=False):
    """Return the MRR, and the median and 99th percentile of the CPU time per call in µs."""
    times_us = []

    def recommend(items):
        start = time.thread_time()
        ranking = predictor.recommend(items, K, exclude_seen=exclude_seen)
        times_us.append(1e6 * (time.thread_time() - start))
        return [each.item for each in ranking]

    return measure_mrr(recommend, queries), *np.percentile(times_us, [50, 99]).tolist()


def compare_clicks(visits, protocol):
    """Return the baseline's MRR, followed by the result of `measure_predictor`."""
    if protocol == "Consecutive repeats merged":
        visits = [[b for a, b in zip([None, *v], v, strict=False) if a != b] for v in visits]
    window, test = split_log(visits)
    exclude_seen = protocol == "Unseen items only"
    positions = [
        (visit, index)
        for visit in test
        for index in range(1, len(visit))
        if not (exclude_seen and visit.index(visit[index]) < index)
    ]
    queries = [(visit[:index], visit[index]) for visit, index in sample_queries(positions)]
    baseline = measure_mrr(build_sequential_rules(window), queries, exclude_seen)
    return baseline, *measure_predictor(build_predictor(window, True), queries, exclude_seen)


def compare_baskets(baskets):
    """Like `compare_clicks` with one item of each basket hidden, and the better baseline."""
    window, test = split_log([sorted(set(basket)) for basket in baskets])
    rng = random.Random(0)
    shuffled = [rng.sample(basket, len(basket)) for basket in test if len(basket) > 1]
    queries = sample_queries([(basket[1:], basket[0]) for basket in shuffled])
    recommend = build_cooccurrence(window)
    baseline = max(measure_mrr(recommend, queries, normalise) for normalise in (False, True))
    return baseline, *measure_predictor(build_predictor(window, False), queries)


def run():
    columns = ["Baseline", "MRR@20", "Ratio", "Median, µs", "99th percentile, µs"]
    table = Table("next-click", ["Data", "Predicted", *columns])
    for protocol in PROTOCOLS:
        for name in CLICKSTREAMS:
            baseline, mrr, *times_us = compare_clicks(read_log(name), protocol)
            table.add_row(name, protocol, baseline, mrr, f"{mrr / baseline:.3f}", *times_us)
    yield table

    table = Table("missing-item", ["Data", *columns])
    for name in BASKET_LOGS:
        baseline, mrr, *times_us = compare_baskets(read_log(name))
        table.add_row(name, baseline, mrr, f"{mrr / baseline:.3f}", *times_us)
    yield table
