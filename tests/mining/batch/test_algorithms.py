"""The behaviour specific to each batch algorithm, and worst-case inputs."""

import json
import pickle
import random
import tracemalloc

import pytest

from streamminer import OptionError
from streamminer.batch_miner import mine
from streamminer.core.baskets import as_baskets
from streamminer.options.batch import ALGORITHMS
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline.batch_job import BatchJob
from streamminer.pipeline.window_miner import WindowMiner
from tests.mining.batch.support import every_algorithm, mine_as_stream, mine_with_stats
from tests.streams import get_shared_path

LONG_BASKET = [f"a{n:03}" for n in range(100)]


def generate_baskets(length, seed=0):
    """Yield `length` baskets with 5 of 300 items. A fifth also have part of a 5-item bundle."""
    rng = random.Random(seed)
    for _ in range(length):
        basket = [f"i{int(300 * rng.random() ** 2)}" for _ in range(5)]
        yield basket + [item for item in "abcde" if rng.random() < 0.8] * (rng.random() < 0.2)


@every_algorithm
def test_two_long_baskets_have_two_closed_sets(algorithm):
    snapshot = mine([LONG_BASKET, LONG_BASKET[:50]], min_count=1, algorithm=algorithm)
    assert [(list(s.items), s.count) for s in snapshot.itemsets] == [
        (LONG_BASKET[:50], 2),
        (LONG_BASKET, 1),
    ]


@pytest.mark.parametrize("algorithm", ["dic", "dhp", "partition", "sampling"])
def test_long_pattern_in_one_partition_is_found(algorithm):
    baskets = [LONG_BASKET] * 100 + [*generate_baskets(4_000)] + [LONG_BASKET[:50]] * 100
    snapshot = mine(baskets, min_count=50, algorithm=algorithm, memory="1MB")
    assert snapshot.to_json() == mine_as_stream(baskets, min_count=50).to_json()


def test_reported_passes_and_candidates_match_each_algorithm(caplog):
    baskets = list(generate_baskets(20_000))
    runs = {
        name: mine_with_stats(caplog, baskets, min_support=0.005, algorithm=name, memory="10MB")
        for name in ALGORITHMS
    }
    apriori = runs["apriori"]
    assert len({run.snapshot.to_json() for run in runs.values()}) == 1
    item_count = sum(len(s.items) == 1 for s in apriori.snapshot.itemsets)
    assert apriori.pairs == item_count * (item_count - 1) // 2
    assert apriori.passes >= 4 and runs["dic"].passes <= apriori.passes - 2
    assert runs["dhp"].pairs < apriori.pairs / 10
    assert runs["partition"].passes == runs["sampling"].passes == 2
    assert runs["eclat"].passes == runs["fpgrowth"].passes == 1


def test_sampling_miss_adds_a_pass_and_keeps_the_result(caplog, monkeypatch):
    baskets = list(generate_baskets(2_000))
    options = {"min_count": 60, "algorithm": "sampling"}
    baseline = mine_with_stats(caplog, baskets, **options)
    monkeypatch.setattr("streamminer.mining.batch.algorithms.sampling.TARGET_SAMPLE_COUNT", 0.1)
    missed = mine_with_stats(caplog, baskets, **options)
    assert missed.passes > baseline.passes == 2
    assert missed.snapshot.to_json() == baseline.snapshot.to_json()


def test_seed_determines_the_sample(caplog):
    baskets, options = list(generate_baskets(2_000)), {"min_count": 20, "algorithm": "sampling"}
    first, repeated, other = (
        mine_with_stats(caplog, baskets, seed=s, **options) for s in (1, 1, 2)
    )
    assert first.candidates == repeated.candidates != other.candidates


def test_auto_chooses_by_size_and_density(caplog):
    rng = random.Random(0)
    sparse = list(generate_baskets(50_000))
    similar = [rng.sample("abcdefgh", 4) for _ in range(50_000)]
    dissimilar = [rng.sample(LONG_BASKET[:40], 12) for _ in range(50_000)]
    assert mine_with_stats(caplog, sparse).algorithm == "eclat"
    assert mine_with_stats(caplog, similar).algorithm == "fpgrowth"
    assert mine_with_stats(caplog, dissimilar, min_support=0.2).algorithm == "eclat"
    assert mine_with_stats(caplog, similar, memory="1MB").algorithm == "partition"
    with pytest.raises(OptionError, match=r"memory must be at least 7MB .* got 1,048,576 bytes"):
        mine(similar, memory="1MB", algorithm="eclat")
    assert mine_with_stats(caplog, similar, memory="7MB", algorithm="eclat").passes == 1


def test_partition_stays_within_budget_on_log_ten_times_larger():
    """NumPy's and Numba's arrays are traced. The benchmark measures a whole process."""
    baskets, budget_bytes, copy_count = list(generate_baskets(10_000)), 4 * 2**20, 140
    assert copy_count * sum(8 + 4 * len(set(basket)) for basket in baskets) >= 10 * budget_bytes
    options = {"algorithm": "partition", "memory": budget_bytes, "min_support": 0.02}
    expected, block = mine(baskets, **options).itemsets, as_baskets(baskets)
    tracemalloc.start()
    try:
        with BatchJob(PipelineOptions(**options)) as job:
            backend = job.create_backend()
            for _ in range(copy_count):
                backend.append(block)
            counts = backend.run_checkpoint(200 * copy_count, lambda classes: classes.closed.counts)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= budget_bytes and backend.report[1].passes == 2
    assert counts[1:].tolist() == [copy_count * itemset.count for itemset in expected]


class PicklingWorkers:
    """Three simulated workers that pickle all arguments and results, and record block sizes."""

    def __init__(self):
        self.block_sizes = []

    def __len__(self):
        return 3

    def map(self, function, blocks):
        for block in blocks:
            self.block_sizes.append(block.size)
            function, block = pickle.loads(pickle.dumps((function, block)))
            yield pickle.loads(pickle.dumps(function(block)))


def test_partitions_can_be_mined_by_remote_workers():
    baskets, workers = list(generate_baskets(3_000)), PicklingWorkers()
    with BatchJob(PipelineOptions(min_count=30), workers) as job:
        miner = WindowMiner(job.options, backend=job.create_backend())
        [snapshot] = [*miner.feed_baskets(as_baskets(baskets)), *miner.finish()]
    assert snapshot.to_json() == mine(baskets, min_count=30).to_json()
    assert len(workers.block_sizes) == 6 and sum(workers.block_sizes) == 2 * len(baskets)
    with pytest.raises(OptionError, match="must be partition on a cluster"):
        BatchJob(PipelineOptions(algorithm="dic"), workers)


@every_algorithm
def test_results_match_reference_cases(algorithm):
    for case in map(json.loads, get_shared_path("cases.jsonl").read_text().splitlines()):
        if "window" not in case["options"]:
            snapshot = mine(case["baskets"], algorithm=algorithm, **case["options"])
            assert sorted([list(s.items), s.count] for s in snapshot.itemsets) == sorted(
                case["itemsets"]
            )
            rules = ([list(r.antecedent), list(r.consequent), r.count] for r in snapshot.rules)
            assert sorted(rules) == sorted(case["rules"]), case["name"]


def test_dic_saves_passes_and_dhp_saves_pairs_on_retail(caplog):
    path = get_shared_path("data/retail.dat.gz")
    apriori, dic, dhp = (
        mine_with_stats(caplog, path, min_support=0.002, algorithm=name)
        for name in ("apriori", "dic", "dhp")
    )
    assert dic.passes < apriori.passes and dhp.pairs < apriori.pairs / 100
