"""Alerts are repeatable, and their counts are those of a naive twin."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from streamminer.alerts.changes import bitmap_cache, history, watch
from streamminer.alerts.changes.evidence import AlertThresholds
from streamminer.alerts.changes.scan import scan_all_rules, scan_rules
from streamminer.core.baskets import as_baskets
from streamminer.core.state.changelog import StateChangelog
from tests.alerts.support import SHOP, create_miner, generate_phases, generate_visits
from tests.streams import generate_drifting_baskets


class RestartableMiner:
    """A miner that can be replaced by one restored from its changelog."""

    def __init__(self, **options):
        self.options, self.records = options, {}
        self.miner, self.changelog = create_miner(**options), StateChangelog()

    def commit_state(self):
        changes = self.changelog.compute_changes(self.miner.save_state())
        self.records = {
            key: value for key, value in (self.records | changes).items() if value is not None
        }
        return changes

    def restart_miner(self, **options):
        self.commit_state()
        self.miner, self.changelog = create_miner(**self.options | options), StateChangelog()
        self.miner.restore_state(self.changelog.load_records(self.records))

    def feed_baskets(self, baskets):
        return [
            alert.to_json()
            for snapshot in self.miner.feed_baskets(baskets)
            for alert in snapshot.alerts
        ]


@pytest.fixture
def small_limits(monkeypatch):
    """Lower the limits so that a short stream reaches them all."""
    monkeypatch.setattr(history, "MAX_BLOCK_SIZE", 300)
    monkeypatch.setattr(history, "VOCABULARY_SLACK", 50)
    monkeypatch.setattr(watch, "MAX_OUTCOMES", 400)


@pytest.mark.parametrize(
    ("window", "every"), [(1_500, 100), (3_000, 40), (400, 1_000), ("20m", "2m"), ("all", "3m")]
)
def test_alerts_do_not_depend_on_batches_or_restarts(small_limits, window, every):
    rng = Random(f"{window} {every}")
    changes = [{}, {"pay": 0.1}, {"sale": 0.3}, {"read": 0, "sale": 0.3}, {"pay": 0}, {}]
    lists = generate_phases(rng, *((2_000, change) for change in changes))
    lists = [[*basket, f"once{n}"] for n, basket in enumerate(lists)]
    times = np.cumsum(rng.choices([0, 10**6, 2 * 10**6, 10**10], [999, 999, 999, 1], k=len(lists)))
    baskets = replace(as_baskets(lists), times=times)
    options = {"window": window, "every": every, "min_support": "4%"}
    options["watch"] = ["cart -> thanks", "coupon -> redeem", "home -> search"]
    expected = RestartableMiner(**options).feed_baskets(baskets)
    assert len(expected) >= 4

    run, actual = RestartableMiner(**options), []
    for start, stop in pairwise([0, *sorted(rng.sample(range(len(lists)), 24)), len(lists)]):
        actual += run.feed_baskets(baskets.slice(start, stop))
        rng.choice([run.commit_state, run.commit_state, run.restart_miner])()
    assert actual == expected


def test_state_is_bounded_and_written_incrementally():
    rng, run, sizes = Random(1), RestartableMiner(**SHOP | {"watch": "blog -> read"}), []
    for iteration in range(120):
        run.feed_baskets(
            as_baskets([[*visit, f"day{iteration // 4}"] for visit in generate_visits(rng, 500)])
        )
        written = sum(
            len(value or b"")
            for key, value in run.commit_state().items()
            if key.startswith("alerts")
        )
        sizes.append(
            (
                written,
                sum(len(value) for key, value in run.records.items() if key.startswith("alerts")),
            )
        )
    written, retained = np.array(sizes).T
    assert retained[100:].max() < 1.3 * retained[60:80].max()
    assert np.median(written[60:]) < retained[60:].min() / 5


def test_watch_option_can_change_at_restart():
    rng, run = Random(2), RestartableMiner(**SHOP | {"watch": "blog -> read"})
    assert run.feed_baskets(as_baskets(generate_visits(rng, 12_000))) == []
    run.restart_miner(watch="cart -> thanks")
    (alert,) = run.feed_baskets(as_baskets(generate_visits(rng, 3_000, pay=0)))
    assert '"antecedent":["cart"],"consequent":["thanks"]' in alert


@pytest.mark.parametrize("seed", range(6))
def test_tracked_rule_counts_match_naive_counts(small_limits, monkeypatch, seed):
    rng = Random(seed)
    monkeypatch.setattr(bitmap_cache, "MAX_WORDS", rng.choice([1, 200, 2**22]))
    lists = generate_drifting_baskets(rng, 3_500, longest=4)
    miner = create_miner(
        window=rng.choice([100, 1_500]), every=rng.choice([35, 70]), min_support=0.1
    )
    tracked_rules, checked_count = miner._watcher._tracked_rules, 0
    for snapshot in miner.feed_baskets(as_baskets(lists)):
        block_history, sides = (
            tracked_rules.history,
            tracked_rules.get_sides(np.arange(tracked_rules.size)),
        )
        assert {(rule.antecedent, rule.consequent) for rule in snapshot.rules} <= set(sides)
        block = rng.randrange(block_history.first_block, block_history.stop_block)
        rows = [
            set(row)
            for row in lists[
                block_history.get_block_start(block) : block_history.get_block_start(block + 1)
            ]
        ]
        counts = tracked_rules.get_counts(np.arange(tracked_rules.size), block, block + 1)
        for rule in rng.sample(range(tracked_rules.size), min(tracked_rules.size, 10)):
            left, right = map(set, sides[rule])
            naive = sum(left | right <= row for row in rows), sum(left <= row for row in rows)
            assert tuple(column[rule] for column in counts) == (*naive, len(rows))
            checked_count += 1
    assert checked_count


def test_prefilter_drops_no_change():
    miner, actual = create_miner(**SHOP, false_alarms=1e-99), 0
    tracked_rules, thresholds = miner._watcher._tracked_rules, AlertThresholds(0.01, 0.5, 0.02)
    for _ in miner.feed_baskets(
        as_baskets(generate_phases(Random(5), (9_000, {}), (6_000, {"pay": 0.65})))
    ):
        rules = np.arange(tracked_rules.size)
        expected = scan_rules(
            tracked_rules, rules, tracked_rules.baseline_starts[rules], thresholds, 1e-3
        )
        assert (
            scan_all_rules(tracked_rules, thresholds, 1e-3).rules.tolist()
            == expected.rules.tolist()
        )
        actual += expected.size
    assert actual > 100
