"""Grouped miners with a backlog, compared with miners that receive one transaction at a time."""

import random

import polars as pl
import pytest

from streamminer.core.baskets import as_baskets
from streamminer.core.state.changelog import StateChangelog
from streamminer.options.miner import MinerOptions
from streamminer.pipeline import backlog
from streamminer.pipeline.groups import GroupedMiners
from streamminer.pipeline.window_miner import WindowMiner
from tests.streams import generate_drifting_baskets


@pytest.mark.parametrize("seed", range(8))
def test_backlog_preserves_snapshots_and_their_order(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(backlog, "MAX_BATCHES", rng.choice([1, 4, 128]))
    options = MinerOptions(
        window=20, every=rng.choice([3, 15]), min_count=2, warmup=rng.choice([0, 20])
    )

    def create_groups():
        return GroupedMiners(lambda group: WindowMiner(options, group), None, grouped=True)

    groups, reference_miners, baskets, fed_count = (
        create_groups(),
        {},
        generate_drifting_baskets(rng, 300),
        0,
    )
    while batch := baskets[fed_count : fed_count + rng.choice([1, 4, 30])]:
        keys, expected = rng.choices("abcde", [9, 4, 2, 1, 1], k=len(batch)), []
        for key, basket in zip(keys, batch, strict=True):
            expected += reference_miners.setdefault(key, WindowMiner(options, key)).feed_baskets(
                as_baskets([basket])
            )
        assert list(groups.feed_baskets(as_baskets(batch), pl.Series(keys))) == expected
        fed_count += len(batch)
        if rng.random() < 0.1:
            records, groups = StateChangelog().compute_changes(groups.save_state()), create_groups()
            groups.restore_state(StateChangelog().load_records(records))
        assert (groups.transactions, len(groups)) == (fed_count, len(reference_miners))
    assert list(groups.finish()) == [
        snapshot for key in sorted(reference_miners) for snapshot in reference_miners[key].finish()
    ]
