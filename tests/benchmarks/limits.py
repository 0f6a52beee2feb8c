"""Memory use, and worst-case windows. Each case is measured in a fresh process. Linux only."""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from streamminer import RuleMiner
from streamminer.core.arrays.arrow import ItemNames
from streamminer.core.arrays.ragged import RaggedArray
from tests.benchmarks.harness import DATA, IS_SMOKE_TEST, Table, choose_value, scale_size, time_call
from tests.streams import read_baskets


def read_memory_mb(field, process="self"):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines()
    )
    return round(int(status[field].split()[0]) / 1000)


def load_retail():
    baskets = read_baskets(DATA / "retail.dat.gz")
    RuleMiner(window=1_000, paths=True).update(baskets[:3_000])  # Load the kernels.
    return baskets


def measure_unique_items():
    popular, miner, sizes = pl.Series(load_retail()).list.head(3), RuleMiner(every=50_000), []
    block_size = scale_size(50_000)
    for block in range(choose_value(400, 41)):
        once = pl.int_range(block * block_size, (block + 1) * block_size, eager=True).cast(
            pl.String
        )
        frame = pl.DataFrame(
            {"popular": popular[block * block_size // 1_000 :][:block_size], "once": once}
        )
        miner.update(
            frame.select(pl.concat_list("popular", "a" + pl.col("once"), "b" + pl.col("once")))
        )
        sizes.append(read_memory_mb("VmRSS"))
    return f"{max(sizes[:40])} MB resident up to 2 million, {max(sizes[40:])} MB up to 20 million"


def measure_large_window():
    baskets, rng = load_retail(), random.Random(0)
    miner, before = (
        RuleMiner(window=1_000_000, every=10_000, min_support="0.1%"),
        read_memory_mb("VmRSS"),
    )
    for _ in range(scale_size(250)):
        miner.update(rng.choices(baskets, k=10_000))
    return f"{read_memory_mb('VmHWM') - before} MB added at the peak"


def measure_many_frequent_items():
    load_retail()
    item_count, window, every = map(scale_size, (50_000, 200_000, 1_000))
    rng, names = np.random.default_rng(0), ItemNames([f"{n:05}" for n in range(item_count)])
    items = rng.integers(0, item_count, (window + 20 * every, 8), dtype=np.int32)
    items[:, 1] = items[:, 0] ^ 1
    baskets = names.build_series(
        "items", RaggedArray(np.arange(0, items.size + 1, 8), items.ravel())
    )
    miner = RuleMiner(window=window, every=every, min_count=5, warmup=window)
    miner.update(baskets[:window])
    seconds, snapshots = time_call(miner.update, baskets[window:])
    singles = int((snapshots[-1].itemsets.to_polars()["items"].list.len() == 1).sum())
    assert (singles, snapshots[-1].limited) == (item_count, False)
    return f"{seconds / 20 * 1e3:.0f} ms per slide,{len(snapshots[-1].itemsets):,} closed sets"


def measure_pattern_explosion():
    load_retail()
    rng = random.Random(0)
    baskets = [rng.sample(range(200), 100) for _ in range(30)]
    seconds, (snapshot,) = time_call(
        list, RuleMiner(min_count=1, max_patterns=choose_value(None, 1_000)).mine(baskets)
    )
    assert snapshot.limited
    return f"limited at min_count {snapshot.min_count} in {seconds:.1f} s, {read_memory_mb('VmHWM'):,} MB at the peak"


def measure_slowest_slide(outlier_basket, **options):
    baskets = load_retail()
    window, every = choose_value((20_000, 1_000), (2_000, 100))
    miner = RuleMiner(window=window, every=every, min_support="0.1%", **options)
    miner.update(baskets[:window])
    baskets[window + every // 2] = outlier_basket
    slowest = max(
        time_call(miner.update, baskets[n : n + every])[0]
        for n in range(window, window + 25 * every, every)
    )
    return f"slowest slide {slowest * 1e3:.0f} ms, {read_memory_mb('VmHWM'):,} MB at the peak"


def measure_large_basket():
    return measure_slowest_slide([str(n) for n in range(10_000)])


def measure_long_visit():
    return measure_slowest_slide(
        [str(n) for n in random.Random(0).choices(range(30, 60), k=15_000)], paths=True
    )


def measure_limited_stream():
    baskets = load_retail()
    window, every = map(scale_size, (50_000, 1_000))

    def time_slides(**options):
        miner = RuleMiner(window=window, every=every, warmup=window, **options)
        miner.update(baskets[: window + every])
        seconds, snapshots = time_call(miner.update, baskets[window + every : window + 11 * every])
        return seconds * 1e3 / len(snapshots), snapshots[-1]

    limited_ms, limited = time_slides(min_count=1, max_patterns=choose_value(100_000, 200))
    direct_ms, direct = time_slides(min_count=limited.min_count)
    assert limited.limited and limited.rules.to_polars().equals(direct.rules.to_polars())
    return (
        f"{limited_ms:.0f} ms per slide, {limited_ms / direct_ms:.1f} times that of asking for "
        f"its last threshold, {limited.min_count}"
    )


CASES = {
    "20 million transactions with 40 million items seen once; window 100,000": measure_unique_items,
    "A window of a million transactions drawn from retail, at 0.1%": measure_large_window,
    "50,000 frequent items; window 200,000, every 1,000": measure_many_frequent_items,
    "30 baskets, each a random half of 200 items, `min_count=1`": measure_pattern_explosion,
    "Retail stays `limited`: window 50,000, `min_count=1`, `max_patterns=100_000`": measure_limited_stream,
    "A basket of 10,000 items passes through the retail stream": measure_large_basket,
    "A visit of 15,000 clicks passes through it, with `paths`": measure_long_visit,
}


def run():
    table = Table("limits", ["Case", "Result"])
    for label, case in CASES.items():
        if IS_SMOKE_TEST:  # Starting the processes would take most of the time.
            table.add_row(label, case())
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            table.add_row(label, executor.submit(case).result())
    yield table
