"""Attribution of changes to leaders, compared with a naive implementation on Python sets."""

import math
from random import Random

import numpy as np
import pytest

from streamminer.alerts.changes import bitmap_cache, causes
from streamminer.alerts.changes.evidence import AlertThresholds
from streamminer.alerts.changes.scan import scan_all_rules
from streamminer.core.baskets import as_baskets
from tests.alerts.support import create_miner, generate_phases


def count_outcomes(baskets, sides, by_support):
    left, right = map(set, sides)
    trials = [basket for basket in baskets if by_support or left <= basket]
    return sum(left | right <= basket for basket in trials), len(trials)


def compute_z_score(before, after, sides, by_support):
    (old_hits, old_trials), (new_hits, new_trials) = (
        count_outcomes(period, sides, by_support) for period in (before, after)
    )
    pooled = (old_hits + new_hits) / max(old_trials + new_trials, 1)
    if not (old_trials and new_trials and 0 < pooled < 1):
        return 0
    return abs(new_hits / new_trials - old_hits / old_trials) / math.sqrt(
        pooled * (1 - pooled) * (1 / old_trials + 1 / new_trials)
    )


def has_changed(before, after, leader):
    return any(
        compute_z_score(before, after, leader, by_support) >= 3 for by_support in (False, True)
    )


def disappears_without(before, after, rule, by_support, cover):
    periods = before, after
    filtered = [[basket for basket in period if not cover <= basket] for period in periods]
    counts = [
        [count_outcomes(period, rule, by_support) for period in pair]
        for pair in (periods, filtered)
    ]
    (old_rate, new_rate), (old_filtered_rate, new_filtered_rate) = (
        [hits / max(trials, 1) for hits, trials in pair] for pair in counts
    )
    residual = (new_filtered_rate - old_filtered_rate) / (new_rate - old_rate)
    uncovered = min(len(rest) / len(period) for rest, period in zip(filtered, periods, strict=True))
    trial_fraction = min(rest[1] / total[1] for total, rest in zip(*counts, strict=True))
    persists = residual >= 0.5 and compute_z_score(*filtered, rule, by_support) >= 3
    return uncovered > 0 and residual * trial_fraction < (1 / 4 if persists else 2 / 3) * uncovered


@pytest.mark.parametrize("seed", range(3))
def test_find_explained_matches_naive_implementation(seed, monkeypatch):
    monkeypatch.setattr(bitmap_cache, "MAX_WORDS", [2**22, 500, 1][seed])
    monkeypatch.setattr(causes, "_PAIR_BATCH_SIZE", [2**17, 20, 2**17][seed])
    rng = Random(seed)
    lists = generate_phases(rng, (3_000, {}), (600, {"pay": 0.4}), (600, {"pay": 0.4, "read": 0.1}))
    miner = create_miner(window=2_000, every=200, min_support="2%", false_alarms=1e-99)
    list(miner.feed_baskets(as_baskets(lists)))
    tracked_rules, baskets = miner._watcher._tracked_rules, list(map(set, lists))
    get_position = tracked_rules.history.get_block_start
    all_changes = scan_all_rules(tracked_rules, AlertThresholds(0.02, 0.5, 0.1), 1e-4)
    changes = all_changes.take(np.array(rng.sample(range(all_changes.size), 8)))
    leaders = np.array(
        [*rng.sample(all_changes.rules.tolist(), 6), *rng.sample(range(tracked_rules.size), 2)]
    )
    settled = np.array([rng.choice([0, tracked_rules.history.stop_block - 5]) for _ in leaders])
    pair_mask = np.array([[rng.random() < 0.8 for _ in leaders] for _ in changes.rules])

    def is_explained(change, column):
        rule, leader = tracked_rules.get_sides(np.array([changes.rules[change], leaders[column]]))
        start, split, by_support = (
            changes.start[change],
            changes.split[change],
            changes.by_support[change],
        )
        before, after = (
            baskets[get_position(start) : get_position(split)],
            baskets[get_position(split) :],
        )
        since_settled = baskets[get_position(max(start, settled[column])) : get_position(split)]
        if compute_z_score(since_settled, after, rule, by_support) >= 4.5 and not has_changed(
            since_settled, after, leader
        ):
            return False
        covers = map(set, (*leader, leader[0] + leader[1]))
        disappears = any(
            disappears_without(before, after, rule, by_support, cover) for cover in covers
        )
        return disappears and has_changed(before, after, leader)

    expected = [
        [pair_mask[row, column] and is_explained(row, column) for column in range(8)]
        for row in range(8)
    ]
    assert (
        causes.find_explained(tracked_rules, changes, leaders, pair_mask, settled).tolist()
        == expected
    )
    assert 0 < np.sum(expected) < pair_mask.sum()
