"""Helpers that run the batch algorithms on small logs with reduced internal limits."""

import logging
import re
from collections import namedtuple

import pytest

from streamminer import RuleMiner, batch_miner
from streamminer.batch_miner import mine
from streamminer.mining.batch import closed, closure, pairs, proposals, tree
from streamminer.options.batch import ALGORITHMS, BatchOptions

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)

Run = namedtuple("Run", "snapshot algorithm passes candidates pairs")


def shrink_limits(monkeypatch, rng, algorithm):
    """Shrink blocks, chunks and the memory budget, so that 100 baskets cross every boundary."""
    if algorithm not in ("eclat", "fpgrowth"):
        memory_bytes = rng.choice([500, 2_000, 10_000, 2**30])
        monkeypatch.setattr(BatchOptions, "memory_bytes", memory_bytes)
    monkeypatch.setattr(batch_miner, "_BLOCK_SIZE", rng.choice([1, 7, 1000]))
    monkeypatch.setattr(closed, "INITIAL_CAPACITY", rng.choice([1, 50, 4096]))
    monkeypatch.setattr(closure, "INITIAL_EXTENSIONS_PER_GENERATOR", rng.choice([1, 8]))
    monkeypatch.setattr(pairs, "CHUNK_SIZE", rng.choice([5, 4096]))
    monkeypatch.setattr(proposals, "NON_GENERATOR_BUDGET", rng.choice([0, 5, 2000]))
    monkeypatch.setattr(tree, "JOIN_CHUNK_SIZE", rng.choice([3, 4096]))


def mine_as_stream(baskets, **options):
    """Return the final snapshot of a stream with an unbounded window."""
    [snapshot] = RuleMiner(window="all", every=10**9, **options).mine(baskets)
    return snapshot


def mine_with_stats(caplog, source, **options):
    """Return the snapshot of `mine`, with the algorithm and statistics that it logs."""
    caplog.clear()
    with caplog.at_level(logging.INFO, "streamminer"):
        snapshot = mine(source, **options)
    pattern = r"(\w+): (\d+) pass(?:es)?, (\d+) candidates \((\d+) pairs\)"
    line = re.sub(r",(?=\d)", "", caplog.messages[-1])
    name, passes, candidates, pair_count = re.fullmatch(pattern, line).groups()
    return Run(snapshot, name, int(passes), int(candidates), int(pair_count))
