import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from streamminer import RuleMiner
from streamminer_consumers.dashboard import flow, history, progress, state
from streamminer_consumers.dashboard.api import NotFoundError
from streamminer_consumers.dashboard.archive import SnapshotArchive
from tests.consumers.dashboard.support import (
    make_api,
    make_change,
    make_group_snapshots,
    make_shop_snapshots,
    make_status,
)
from tests.streams import generate_drifting_baskets


def mine_snapshots(rng, **options):
    miner = RuleMiner(window=40, every=15, min_count=3, warmup=0, **options)
    return list(miner.mine(generate_drifting_baskets(rng, 150, longest=5)))


@pytest.mark.parametrize("has_collisions", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_history_contains_exactly_the_published_points(seed, has_collisions, monkeypatch):
    if has_collisions:
        monkeypatch.setattr(history, "hash", lambda name: 1, raising=False)
    rng = random.Random(seed)
    snapshots, api = mine_snapshots(rng), make_api([])
    by_sides = [{(r.antecedent, r.consequent): r for r in each.rules} for each in snapshots]
    all_sides = sorted({sides for rules in by_sides for sides in rules})
    targets = [*rng.sample(all_sides, min(len(all_sides), 4)), (("never",), ("seen",))]
    for snapshot_count, snapshot in enumerate(snapshots, 1):
        api.state.publish_snapshot(snapshot)
        for left, right in targets:
            result = api.get_history(left[::-1], right)
            rules = [each.get((left, right)) for each in by_sides[:snapshot_count]]
            assert result["sequence"] == list(range(1, snapshot_count + 1))
            assert result["published"] == [rule is not None for rule in rules]
            for measure in ("support", "confidence", "lift"):
                values = zip(result[measure], rules, strict=True)
                assert all(value == getattr(rule, measure) for value, rule in values if rule)


@pytest.mark.parametrize("seed", range(6))
def test_unpublished_rule_has_measures_only_where_frequent(seed):
    rng = random.Random(seed)
    baskets = generate_drifting_baskets(rng, 150, longest=5)
    snapshots = RuleMiner(window=40, every=15, min_count=3, warmup=0).update(baskets)
    api = make_api(snapshots)
    for basket in rng.sample([each for each in map(set, baskets) if len(each) > 1], 5):
        right, *left = rng.sample(sorted(basket), min(len(basket), rng.choice([2, 3])))
        result = api.get_history(left, [right])
        for index, snapshot in enumerate(snapshots):
            window = baskets[: snapshot.seen][-40:]
            both, first, second = (
                sum(set(items) <= set(each) for each in window)
                for items in ([*left, right], left, [right])
            )
            size, point = len(window), [result[m][index] for m in ("support", "confidence", "lift")]
            if both < 3:
                assert point == [None] * 3
            else:
                assert point == [both / size, both / first, both * size / (first * second)]


def test_measures_are_not_derived_from_incomplete_itemsets():
    result = make_api(make_shop_snapshots(9, 3, itemsets="maximal")).get_history(["cart"], ["pay"])
    assert (result["published"], result["confidence"]) == ([True, False], [0.9, None])


@pytest.mark.parametrize("seed", range(6))
def test_paths_form_a_tree_of_the_most_frequent_from_start(seed):
    for snapshot in mine_snapshots(random.Random(seed), paths=True):
        api = make_api([snapshot])
        assert set(api.get_paths()["starts"]) == {path.items[0] for path in snapshot.paths}
        for start in api.get_paths()["starts"]:
            result = api.get_paths(start=start)
            own = [path for path in snapshot.paths if path.items[0] == start]
            short = [path for path in own if len(path.items) <= flow.MAX_STEPS]
            short.sort(key=lambda path: (-path.count, len(path.items)))
            returned = [tuple(path["items"]) for path in result["paths"]]
            assert returned == [path.items for path in short[: flow.MAX_PATHS]]
            assert all(items[:-1] in [(start,), *returned[:n]] for n, items in enumerate(returned))
            assert result["total"] == len(own)
            assert result["start_count"] == snapshot.count([start])


def test_start_count_does_not_depend_on_published_itemsets_or_rules():
    snapshots = make_shop_snapshots(3, paths=True, itemsets="maximal", rules="none")
    assert make_api(snapshots).get_paths(start="cart")["start_count"] == 10


def test_groups_have_their_own_rules_histories_and_alerts():
    north = [replace(snapshot, group="north") for snapshot in make_shop_snapshots(9, 9)]
    api = make_api([*north, *make_group_snapshots({"": 0})])
    api.state.publish_alert(make_change(2, group="north"))
    assert [summary["group"] for summary in api.get_groups()["groups"]] == ["", "north"]
    assert api.get_status()["snapshot"]["group"] == "north"
    assert [api.get_rules(group, search="pay")["matches"] for group in ("north", "")] == [2, 0]
    assert api.get_history(["cart"], ["pay"], "north")["published"] == [True, True]
    assert api.get_history(["cart"], ["pay"], "")["published"] == [False]
    assert [len(api.get_alerts(group)["alerts"]) for group in (None, "north", "")] == [1, 1, 0]
    comparison = api.get_comparison(["cart"], ["pay"])["groups"]
    assert [(row["group"], row["confidence"]) for row in comparison] == [("", None), ("north", 0.9)]
    with pytest.raises(NotFoundError, match="'west'"):
        api.get_rules("west")


def test_alert_feed_retains_latest_alerts_and_counts_all():
    api, total = make_api([]), state.MAX_ALERTS + 20
    for sequence in range(1, total + 1):
        api.state.publish_alert(make_change(sequence))
    sequences = [alert["sequence"] for alert in api.get_alerts(limit=1_000)["alerts"]]
    assert sequences == list(range(total, 20, -1))
    assert api.get_status()["alerts"] == total


def test_paused_snapshot_outlasts_downsampling_and_live_pages():
    first, later = make_shop_snapshots(9, 6)
    api = make_api([])
    api.state.archive = SnapshotArchive(max_bytes=1)
    api.state.publish_snapshot(first)
    api.get_status(sequence=1)
    for sequence in range(2, 20):
        api.state.publish_snapshot(replace(later, sequence=sequence))
        api.get_status()
    assert api.get_rules(search="cart -> pay", sequence=1)["rules"][0]["confidence"] == 0.9
    assert api.get_history(["cart"], ["pay"], sequence=1)["confidence"] == [0.9]
    assert api.get_rules(sequence=18)["sequence"] == 18
    with pytest.raises(NotFoundError, match="sequence 5"):
        api.get_rules(sequence=5)


@pytest.fixture
def clock(monkeypatch):
    fake_clock = SimpleNamespace(now_s=100.0, monotonic=lambda: fake_clock.now_s)
    monkeypatch.setattr(progress, "time", fake_clock)
    return fake_clock


def test_throughput_falls_to_zero_in_a_stall_and_stops_with_the_stream(clock):
    api = make_api([])
    for tenth in range(1, 31):
        clock.now_s = 100 + tenth / 10
        api.state.report_status(make_status(read=50 * tenth, rejected=Counter(late=2)), lag=7)
    status = api.get_status()
    assert [sample["records_per_second"] for sample in status["throughput"]] == [500, 500, 500]
    assert (status["lag"], status["records"]["used"], status["state"]) == (7, 1_498, "warming")
    clock.now_s += 5
    assert api.get_status()["throughput"][-1]["records_per_second"] == 0
    api.state.mark_ended("ended")
    clock.now_s += 500
    assert (api.get_status()["seconds"], api.get_status()["health"]) == (8, "ok")


@pytest.mark.parametrize(
    ("idle_s", "report", "expected"),
    [
        (59, None, "ok"),
        (61, None, "stalled"),
        (61, (10, 0), "silent"),
        (61, (10, 5), "stalled"),
        (61, (11, 5), "ok"),
    ],
)
def test_health_tells_silence_from_a_hung_miner(clock, idle_s, report, expected):
    api = make_api([])
    api.state.report_status(make_status(read=10))
    clock.now_s += idle_s
    if report:
        read_count, lag = report
        api.state.report_status(make_status(read=read_count), lag)
    assert api.get_status()["health"] == expected
