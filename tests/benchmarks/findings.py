"""Findings and funnels: planted groups, false findings, stability, cost per slide, and peers.

`python -m tests.benchmarks.findings [TABLE...]` prints some of the tables. Times are CPU times.
"""

import gc
import sys
import time
from dataclasses import astuple
from functools import cache
from itertools import combinations, pairwise
from statistics import median

import numpy as np
import polars as pl

from streamminer import RuleMiner
from streamminer.options.answers import parse_funnel
from streamminer.rules.findings.finder import AssociationFinder
from streamminer.rules.funnels import FunnelCounter
from tests.benchmarks.engine import MAX_SLIDES, ROUNDS, TUNED, UNTUNED, load_dataset
from tests.benchmarks.harness import DATA, Table, choose_value, scale_size, select_cases
from tests.rules.findings.support import (
    SIZE_DISTRIBUTIONS,
    CountingWindow,
    find_in_baskets,
    generate_noise,
    plant_groups,
)
from tests.rules.naive_funnels import FunnelWindow
from tests.streams import read_baskets

NOISE_MODELS = [(1000, 1.0), (50, 0.5), (3000, 1.3), (500, 0.0)]
FUNNELS = {
    "kosarak_head": "6 -> 1* -> 3",
    "bms1": "10* -> 12* -> 3*",
    "msnbc": "frontpage -> *news -> *s",
}
CONSEQUENTS = {"kosarak_head": "3", "bms1": "12895", "msnbc": "news"}


def measure_cpu_time(function, *arguments, **keywords):
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


@cache
def load_baskets(name):
    if name != "eshop_clicks":
        return load_dataset(name)
    clicks = pl.read_csv(DATA / "eshop_clicks.csv.gz", separator=";", infer_schema=False)
    visits = clicks.group_by("session ID", maintain_order=True).agg("page 2 (clothing model)")
    return visits["page 2 (clothing model)"].to_list()


def measure_recovery():
    variants = {"Complete": (1.0, False), "70% present": (0.7, False), "And in noise": (0.7, True)}
    table = Table("findings-planted", ["Basket sizes", *variants, "False findings in 20 runs"])
    for sizes in select_cases(list(SIZE_DISTRIBUTIONS)):
        rng, cells = np.random.default_rng(2024), []
        for presence, from_noise in variants.values():
            baskets = generate_noise(rng, scale_size(60_000), sizes)
            groups = plant_groups(rng, baskets, presence, from_noise)
            findings = find_in_baskets(baskets, limit=50)
            cells.append(f"{len(findings)} ({len({f.items for f in findings} & {*groups})} exact)")
        runs = (
            generate_noise(rng, scale_size(60_000), sizes, *model) for model in NOISE_MODELS * 5
        )
        table.add_row(sizes, *cells, sum(bool(find_in_baskets(baskets)) for baskets in runs))
    return table


def iter_findings(baskets, window_size, every, has_state):
    window, finder = CountingWindow(baskets[:window_size]), AssociationFinder(10)
    for start in range(window_size, len(baskets), every):
        window.append(baskets[start : start + every])
        window.evict_oldest(every)
        if not has_state:
            finder.restore_state([])
        yield finder.find_associations(window.counter)


def measure_stability():
    columns = ["Data", "State", "Replaced", "Reordered", "Items changed", "Rule changed"]
    table, rng = Table("findings-stability", columns), np.random.default_rng(0)
    planted = generate_noise(rng, scale_size(70_000), "geometric")
    plant_groups(rng, planted, 0.7)
    streams = {"planted": planted}
    for name in ("groceries", "eshop_clicks", "kosarak_head", "bms1"):  # Resampled, to be steady.
        baskets = load_baskets(name)
        streams[name] = [
            baskets[index] for index in rng.integers(len(baskets), size=scale_size(70_000))
        ]
    for name, baskets in streams.items():
        for has_state in (False, True):
            results = iter_findings(baskets, scale_size(20_000), scale_size(500), has_state)
            changes = np.array([compare_findings(*pair) for pair in pairwise(results)])
            shares = (f"{share:.0%}" for share in changes.mean(axis=0))
            table.add_row(name, "yes" if has_state else "no", *shares)
    return table


def compare_findings(before, after):
    """Return whether a finding was replaced, the order changed, items changed, a rule changed."""
    matches = []
    for finding in after:
        shared = [len({*finding.items} & {*other.items}) for other in before]
        if max(shared, default=0) > 1:
            matches.append((shared.index(max(shared)), finding))
    ranks = [rank for rank, _ in matches]
    return (
        len(matches) < len(after),
        ranks != sorted(ranks),
        any(before[rank].items != finding.items for rank, finding in matches),
        any(
            astuple(before[rank].rule)[:2] != astuple(finding.rule)[:2] for rank, finding in matches
        ),
    )


def time_slides(row, variants):
    """Return the mean CPU seconds of a slide with each of the option sets `variants`, interleaved."""
    baskets, (_, size, every, support) = load_dataset(row.data), row
    gc.collect()
    gc.freeze()
    common = {"window": size, "every": every, "min_support": support, "warmup": size}
    miners = [RuleMiner(**common, **options) for options in variants]
    for miner in miners:
        miner.update(baskets[:size])
    miners[-1].recommend([])  # From now on its predictor slides too.

    def mine_slide(miner, block):
        miner.update(block)[0].rules.to_polars()

    starts = range(size, len(baskets) - every + 1, every)[:MAX_SLIDES]
    blocks = (baskets[start : start + every] for start in starts)
    return np.mean(
        [[measure_cpu_time(mine_slide, m, block)[0] for m in miners] for block in blocks], 0
    )


def measure_overhead():
    columns = ["Data", "Window / every", "Support", "Slide, ms", "Findings and a funnel"]
    columns += [
        "Slide with a consequent, ms",
        "Conditions and a funnel",
        "`ordered` and `recommend`",
    ]
    table = Table("findings-overhead", columns)
    for row in select_cases([row for row in TUNED + UNTUNED if row.data in FUNNELS]):
        answers = {"findings": 10, "funnel": FUNNELS[row.data]}
        consequent = {"consequent": CONSEQUENTS[row.data]}
        variants = [{}, answers, consequent, consequent | answers, {"ordered": True}]
        times_ms = 1e3 * np.min([time_slides(row, variants) for _ in range(ROUNDS)], axis=0)
        plain, families, constrained, conditions, ordered = times_ms.tolist()
        ratios = families / plain, conditions / constrained, ordered / plain
        added = [f"{ratio - 1:+.0%}" for ratio in ratios]
        table.add_row(*row.format_label(), plain, added[0], constrained, *added[1:])
    return table


def compare_kingfisher():
    from kingfisher_bnb import find_rules_from_data

    columns = ["Data", "Ours, ms", "Kingfisher, ms", "Distinct among its 10", "Its 10 covered"]
    table = Table("findings-kingfisher", [*columns, "Ours among its 100"])
    for name in ("groceries", "eshop_clicks"):
        baskets = load_baskets(name)
        names = sorted({item for basket in baskets for item in basket})
        ids = {item: index for index, item in enumerate(names)}
        rows = [sorted({ids[item] for item in basket}) for basket in baskets]
        ours = median(measure_cpu_time(find_in_baskets, baskets, 10)[0] for _ in range(3))
        findings = find_in_baskets(baskets, 10)
        options = {"k": len(names) - 1, "l_max": 3, "t_type": 3, "min_fr": 5}
        theirs, _ = measure_cpu_time(find_rules_from_data, rows, q=10, **options)
        rules = sorted(find_rules_from_data(rows, q=100, **options), key=lambda r: r.measure_value)
        itemsets = [{names[item] for item in (*r.antecedent, r.consequent)} for r in rules]
        for finding, itemset in zip(findings, itemsets, strict=False):
            print(f"    {finding.items} | {sorted(itemset)}")
        repeated = {b for a, b in combinations(range(10), 2) if len(itemsets[a] & itemsets[b]) > 1}
        covered = sum(any(len(s & {*f.items}) > 1 for f in findings) for s in itemsets[:10])
        listed = sum(any(len(s & {*f.items}) > 1 for s in itemsets) for f in findings)
        table.add_row(name, ours * 1e3, theirs * 1e3, 10 - len(repeated), covered, listed)
    return table


def query_funnel(connection, steps):
    """Count a funnel in the table `clicks`, joining each step to the previous one's first click."""
    stages = ["s0 AS (SELECT DISTINCT visit, -1 AS rank FROM clicks)"] + [
        f"s{n} AS (SELECT visit, min(c.rank) AS rank FROM s{n - 1} p JOIN clicks c USING (visit) "
        f"WHERE c.rank > p.rank AND c.page GLOB ${n} GROUP BY visit)"
        for n in range(1, len(steps) + 1)
    ]
    counts = ", ".join(f"(SELECT count(*) FROM s{n})" for n in range(1, len(steps) + 1))
    return connection.execute(f"WITH {', '.join(stages)} SELECT {counts}", steps).fetchone()


def compare_duckdb():
    import duckdb

    visits, evicted = read_baskets(DATA / "msnbc.dat.gz"), scale_size(100_000)
    frame = pl.DataFrame({"page": visits[evicted:]}).with_row_index("visit").explode("page")
    connection = duckdb.connect()
    connection.register("clicks", frame.with_row_index("rank").to_arrow())
    table = Table("funnels-duckdb", ["Funnel", "Counts, equal in both", "Ours, ms", "DuckDB, ms"])
    window = FunnelWindow([])
    batches = [window.encode_rows(part) for part in (visits[:evicted], visits[evicted:])]
    for text in choose_value(
        [FUNNELS["msnbc"], "news -> news -> news", "* -> ?ech -> m* -> frontpage"], ["1* -> ?"]
    ):
        steps = parse_funnel(text)
        counter = FunnelCounter([steps], window.vocabulary.get_names, window.vocabulary.get_names)
        counter.add_rows(batches[0])
        ours, _ = measure_cpu_time(counter.add_rows, batches[1])
        counter.remove_rows(batches[0])
        theirs, expected = measure_cpu_time(query_funnel, connection, steps)
        assert counter.get_funnels()[0].counts == expected
        table.add_row(f"`{text}`", " / ".join(f"{n:,}" for n in expected), ours * 1e3, theirs * 1e3)
    return table


TABLES = {
    "planted": measure_recovery,
    "stability": measure_stability,
    "overhead": measure_overhead,
    "kingfisher": compare_kingfisher,
    "duckdb": compare_duckdb,
}


def run():
    return (measure() for measure in TABLES.values())


if __name__ == "__main__":
    if DATA.is_dir():
        for table_name in sys.argv[1:] or TABLES:
            TABLES[table_name]()
    else:
        print(f"Skipped: the public data is not in {DATA}.")
