"""Mining a whole log: against pyfim, algorithm against algorithm, and within a memory budget."""

import gc
import gzip
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import fim

from streamminer.batch_miner import mine
from streamminer.options.batch import ALGORITHMS, parse_byte_size
from streamminer.options.parsers import to_fraction
from tests.benchmarks.harness import DATA, Table, choose_value, select_cases, time_call
from tests.streams import read_baskets

WORKLOADS = [
    ("kosarak_head", "0.3%"),
    ("retail", "0.1%"),
    ("bms1", "0.2%"),
    ("msnbc", "0.1%"),
    ("mushroom", "10%"),
    ("T10I4D100K", "0.1%"),
]
REPEATS = choose_value(3, 1)
BUDGET = choose_value("64MB", "1MB")


def run():
    yield compare_with_pyfim()
    yield compare_algorithms()
    yield measure_memory_budget()


def mine_file(path, support, algorithm="auto"):
    return mine(path, min_support=support, rules="none", algorithm=algorithm).itemsets.to_polars()


def mine_with_peer(path, support, method):
    baskets = read_baskets(path)
    min_count = math.ceil(to_fraction(support) * len(baskets))
    baskets.append([])  # Or pyfim leaves out the set of the items that are in every basket.
    return method(baskets, target="c", supp=-min_count)


def compare_with_pyfim():
    columns = ["Data", "Support", "Closed sets", "Read and pyfim, ms", "`auto`, ms", "Speed-up"]
    table, ratios = Table("whole-log", columns), []
    for name, support in select_cases(WORKLOADS):
        path, own, peer = DATA / f"{name}.dat.gz", [], []
        found = {(frozenset(items), count) for items, count, *_ in mine_file(path, support).rows()}
        gc.collect()
        gc.freeze()  # The peer's lists must not pay for collecting Numba's objects.
        for _ in range(REPEATS):
            own.append(time_call(mine_file, path, support)[0])
            for method in (fim.fpgrowth, fim.eclat):
                seconds, expected = time_call(mine_with_peer, path, support, method)
                peer.append(seconds)
        assert found == {(frozenset(items), count) for items, count in expected}
        ratios.append(min(peer) / min(own))
        table.add_row(name, support, len(found), 1000 * min(peer), 1000 * min(own), ratios[-1])
    gc.unfreeze()
    table.add_row("Geometric mean", "", "", "", "", geometric_mean(ratios))
    return table


def compare_algorithms():
    table = Table("whole-log-algorithms", ["Data", *(f"`{name}`, ms" for name in ALGORITHMS[1:])])
    for algorithm in ALGORITHMS:
        mine_file(DATA / "mushroom.dat.gz", "40%", algorithm)
    for name, support in select_cases(WORKLOADS):
        path = DATA / f"{name}.dat.gz"
        runs = [time_call(mine_file, path, support, algorithm) for algorithm in ALGORITHMS[1:]]
        assert all(found.equals(runs[0][1]) for _, found in runs)
        table.add_row(f"{name}, {support}", *(1000 * seconds for seconds, _ in runs))
    return table


def measure_memory_budget(budget=BUDGET):
    """Mine copies of retail that total ten times `budget`, and record the peak memory."""
    columns = ["Log, MB", "`memory`, MB", "Seconds", "Peak, MB", "Peak on 1,000 baskets, MB"]
    table = Table("whole-log-memory", columns)
    text = gzip.decompress((DATA / "retail.dat.gz").read_bytes())
    copies = 10 * parse_byte_size(budget) // len(text) + 1
    options = ["--algorithm", "partition", "--memory", budget, "--min-support", "0.5%"]
    with tempfile.TemporaryDirectory() as directory:
        small, large = Path(directory, "small.dat"), Path(directory, "large.dat")
        small.write_bytes(text)
        with large.open("wb") as file:
            file.writelines([text] * copies)
        expected, _ = run_measured_command(small, *options)
        small.write_bytes(b"".join(text.splitlines(keepends=True)[:1000]))
        _, base = run_measured_command(small, *options)
        seconds, (found, peak) = time_call(run_measured_command, large, *options)
    assert [(s["items"], s["count"]) for s in found["itemsets"]] == [
        (s["items"], copies * s["count"]) for s in expected["itemsets"]
    ]
    table.add_row(
        copies * len(text) >> 20, parse_byte_size(budget) >> 20, seconds, peak >> 20, base >> 20
    )
    return table


def run_measured_command(path, *options):
    """Return the snapshot of `streamminer mine`, and its peak resident bytes."""
    command = [sys.executable, "-c", _MEASURED, "mine", str(path), "--quiet", *options]
    result = subprocess.run(command, capture_output=True, check=True, text=True)
    return json.loads(result.stdout), 1024 * int(result.stderr.split("VmHWM:")[1].split()[0])


# The peak in getrusage would include this process's, from before the exec.
_MEASURED = """
import sys
from streamminer_consumers.cli import main
code = main()
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(code)
"""
