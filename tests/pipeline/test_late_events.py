"""Live streams with delayed, batched, stalled and skewed producers lose no event."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from streamminer.pipeline.groups import GroupedMiners
from streamminer.transactions.sessions import journal, sessioniser
from tests.pipeline import support
from tests.pipeline.support import SECOND, START, create_pipeline, make_event_batch, to_json_lines


@pytest.fixture
def transactions(monkeypatch):
    """Record `(time in seconds, items)` for every transaction that enters a window."""
    recorded, feed_baskets = [], GroupedMiners.feed_baskets

    def record_and_feed(self, baskets, groups):
        seconds = ((baskets.times - START) // SECOND).tolist()
        recorded.extend(zip(seconds, baskets.to_polars().to_list(), strict=True))
        return feed_baskets(self, baskets, groups)

    monkeypatch.setattr(GroupedMiners, "feed_baskets", record_and_feed)
    return recorded


def create_event(visitor, item, second, arrival_second=None, partition=0):
    event = {"partition": partition, "items": [item], "time": START + second * SECOND}
    return (second if arrival_second is None else arrival_second), event | {"session": visitor}


def create_visit(visitor, second, get_arrival=lambda second: second, partition=0, skew_s=0):
    return [
        create_event(visitor, item, second + index + skew_s, get_arrival(second + index), partition)
        for index, item in enumerate("ab")
    ]


def deliver_events(arrivals, interval_s=5, idle_s=0, restart_rng=None, **options):
    """Push `(arrival second, event)` pairs against a simulated wall clock, without finishing."""
    offsets, events, batches = Counter(), [], defaultdict(list)
    for second, event in sorted(arrivals, key=lambda arrival: arrival[0]):
        events.append(event | {"offset": offsets[event["partition"]]})
        offsets[event["partition"]] += 1
        batches[-(-second // interval_s)].append(events[-1])
    options = {"live": True, "window": "1h", "every": "1h"} | options
    pipeline, stored = create_pipeline(events, **options), {}
    for index in range(min(batches), max(batches) + 1 + idle_s // interval_s):
        now = START + index * interval_s * SECOND
        if index in batches:
            list(pipeline.push_batch(make_event_batch(batches[index]), now))
        list(pipeline.tick(now, set(offsets)))
        if restart_rng and restart_rng.random() < 0.1:
            stored = support.commit_state(stored, pipeline)
            pipeline = create_pipeline(events, **options)
            pipeline.restore_state(stored)
    return pipeline


def create_resent_backlogs():
    return [
        event
        for partition in (0, 1)
        for n in range(370)
        for event in create_visit(
            f"v{partition}-{n}", n * 10 - 3_700, lambda _, p=partition: 15 * p, partition
        )
    ]


def create_stalled_producer():
    def get_arrival(second):
        return 300 if 200 <= second < 300 else second

    steady = [event for n in range(400) for event in create_visit(f"steady{n}", n)]
    return steady + [
        event for n in range(400) for event in create_visit(f"v{n}", n, get_arrival, 1)
    ]


def create_batching_producer():
    return [
        event
        for n in range(900)
        for event in create_visit(f"v{n}", n, lambda s: s // 300 * 300 + 300)
    ]


def create_late_visitors():
    rng = random.Random(0)
    delays_s = [rng.randint(100, 900) * (n % 5 == 0) for n in range(600)]
    return [
        event
        for n, delay_s in enumerate(delays_s)
        for event in create_visit(f"v{n}", n, delay_s.__add__)
    ]


def create_fast_clocks():
    rng = random.Random(0)
    skews_s = [rng.randint(1, 400) * (rng.random() < 0.03) for _ in range(1_500)]
    return [
        event for n, s in enumerate(skews_s) for event in create_visit(f"v{n}", n // 3, skew_s=s)
    ]


@pytest.mark.parametrize(
    "create_arrivals",
    [
        create_resent_backlogs,
        create_stalled_producer,
        create_batching_producer,
        create_late_visitors,
        create_fast_clocks,
    ],
)
def test_every_visit_is_mined_complete(create_arrivals, transactions):
    arrivals = create_arrivals()
    pipeline = deliver_events(arrivals, idle_s=2_400)
    assert [items for _, items in transactions] == [["a", "b"]] * (len(arrivals) // 2)
    assert not pipeline.tally.rejected


def test_backlog_is_split_by_event_time_and_mined_one_gap_after_arrival(transactions):
    steady = [create_event(f"v{n}", "steady", n) for n in range(700)]
    backlog = [("d", -100), ("b", -5_000), ("a", -5_010), ("c", -110), ("e", -50)]
    late = [create_event("phone", item, second, 500) for item, second in backlog]
    deliver_events(steady + late, session_gap="2m", grace="10s")
    assert [(time, items) for time, items in transactions if items != ["steady"]] == [
        (490 + 120, ["a", "b"]),
        (490 + 120, ["c", "d", "e"]),
    ]


def test_late_event_joins_open_session_in_timestamp_order(transactions):
    steady = [create_event(f"v{n}", "steady", n * 5) for n in range(200)]
    visit = [create_event("ann", "a", 0), create_event("ann", "c", 20)]
    pipeline = deliver_events(
        [*steady, *visit, create_event("ann", "b", 10, 300)], session_gap="5m"
    )
    assert [items for _, items in transactions if items != ["steady"]] == [["a", "b", "c"]]
    assert pipeline.tally.late_events == 1


@pytest.mark.parametrize("interval_s", [5, 10_000], ids=["live", "backlog"])
@pytest.mark.parametrize("rate", [1, 0], ids=["running clock", "stopped clock"])
def test_partition_with_one_visitor_does_not_block_watermark(rate, interval_s):
    shop = [create_event(f"v{n}", "a", n) for n in range(1, 1_000)]
    monitor = [create_event("monitor", "/", n * rate, n, 1) for n in range(5, 1_000, 5)]
    idle_s = interval_s * (not rate)
    status = deliver_events(shop + monitor, interval_s, idle_s, session_gap="1m").get_status()
    assert status.transactions >= 870


@pytest.mark.parametrize("skew_s", [400, 2 * 86_400])
def test_producer_ahead_of_wall_clock_does_not_advance_watermark(skew_s):
    steady = [create_event(f"v{n}", "a", n) for n in range(300)]
    fast = [create_event(f"fast{n}", "a", 100 + skew_s, 100) for n in range(50)]
    status = deliver_events(steady + fast).get_status()
    assert not status.tally.rejected and status.clock <= START + 300 * SECOND


def test_fast_clocks_in_a_backlog_do_not_advance_watermark():
    arrivals = [(10**6, event) for _, event in create_fast_clocks()]
    assert deliver_events(arrivals).get_status().clock <= START + 500 * SECOND


def test_sparse_ordered_stream_has_no_late_events():
    arrivals = [create_event(f"v{n}", "a", n * 5) for n in range(100)]
    assert deliver_events(arrivals, grace=0).tally.late_events == 0


def create_random_producer(rng, producer, partition_count):
    """Return the arrivals of a producer that delays, batches, stalls and has a skewed clock."""
    skew_s, delay_s = rng.choice([0, 0, -900, 45, 400]), rng.choice([0, 0, 30, 700])
    batch_s, jitter_s = rng.choice([1, 1, 300]), rng.choice([0, 0, 200])
    stall_start = rng.randrange(1_000)
    stall_end = stall_start + rng.choice([0, 100, 1_500])
    partitions, arrivals = rng.sample(range(partition_count), rng.randint(1, partition_count)), []
    visitor_count = rng.choice([1, 5, 40])
    for index, second in enumerate(sorted(rng.choices(range(1_000), k=rng.randint(20, 120)))):
        sent = stall_end if stall_start <= second < stall_end else second
        arrival = -(-sent // batch_s) * batch_s + delay_s + rng.randint(0, jitter_s)
        visitor, item = f"{producer}/{rng.randrange(visitor_count)}", f"{producer}-{index}"
        arrivals.append(
            create_event(visitor, item, second + skew_s, arrival, rng.choice(partitions))
        )
    return arrivals


@pytest.mark.parametrize("seed", range(30))
def test_every_event_within_max_lateness_is_mined_exactly_once(seed, transactions, monkeypatch):
    monkeypatch.setattr(sessioniser, "COMPACTION_SLACK_ROWS", 3)
    monkeypatch.setattr(journal, "COMPACTION_SLACK_ROWS", 3)
    rng, rejections = random.Random(seed), []
    partition_count, gap_s = rng.randint(2, 4), rng.choice([20, 300])
    max_lateness_s = rng.choice([600, 86_400])
    arrivals = [
        event for n in range(5) for event in create_random_producer(rng, n, partition_count)
    ]
    options = {"session_gap": f"{gap_s}s", "max_lateness": f"{max_lateness_s}s", "min_count": 2}
    pipeline = deliver_events(
        arrivals, rng.choice([20, 60]), 0, rng, on_reject=rejections.append, **options
    )
    list(pipeline.finish())

    logs = defaultdict(list)
    for arrival, event in sorted(arrivals, key=lambda arrival: arrival[0]):
        logs[event["partition"]].append((arrival, event))
    rejected = [logs[rejection.partition][rejection.offset] for rejection in rejections]
    for arrival, event in rejected:
        assert arrival + 60 - (event["time"] - START) // SECOND > max_lateness_s
    events = {event["items"][0]: event for _, event in arrivals}
    mined_items = [item for _, items in transactions for item in items]
    assert sorted(mined_items + [event["items"][0] for _, event in rejected]) == sorted(events)
    for _, items in transactions:
        times = [events[item]["time"] for item in items]
        assert len({events[item]["session"] for item in items}) == 1
        assert all(0 <= b - a < gap_s * SECOND for a, b in pairwise(times))


@pytest.mark.parametrize("seed", range(10))
def test_late_events_give_same_snapshots_for_any_batching_or_restart(seed, monkeypatch):
    monkeypatch.setattr(sessioniser, "COMPACTION_SLACK_ROWS", 3)
    monkeypatch.setattr(journal, "COMPACTION_SLACK_ROWS", 3)
    rng = random.Random(seed)
    events = support.generate_clicks(rng, 500, groups=rng.choice([None, list("uvwxyz")]))
    events = events if seed % 4 else support.drop_columns(events, "session")
    arrivals = support.scatter_events(rng, events, rng.choice([1, 3]), 200 * SECOND)
    options = {"live": True, "grace": "2s", "session_gap": "20s", "window": 30, "every": 10}
    options |= {"max_groups": 4, "max_lateness": "150s"}

    stored, snapshots, pipeline, late_count = {}, [], create_pipeline(arrivals, **options), 0
    for start in range(0, len(arrivals), 13):
        snapshots += pipeline.push_batch(make_event_batch(arrivals[start : start + 13]))
        if rng.random() < 0.3:
            stored = support.commit_state(stored, pipeline)
            late_count += pipeline.tally.late_events
            pipeline = create_pipeline(arrivals, **options)
            pipeline.restore_state(stored)
    by_partition = sorted(arrivals, key=lambda event: event["partition"])
    assert to_json_lines([*snapshots, *pipeline.finish()]) == to_json_lines(
        support.run_pipeline(by_partition, **options)
    )
    assert late_count > 0
