"""The watermark and the event clock of a live stream."""

import numpy as np
import pytest

from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.sources.formats.decoder import MessageBatch, MessageDecoder
from tests.pipeline.support import (
    SECOND,
    START,
    create_pipeline,
    make_event_batch,
    run_pipeline,
    to_json_lines,
)

YEAR_S = 365 * 86_400


def create_events(seconds, partition=0, session=None):
    return [
        {
            "partition": partition,
            "offset": offset,
            "items": ["a", "bc"[offset % 2]],
            "time": START + second * SECOND,
            "session": session or f"v{offset}",
        }
        for offset, second in enumerate(seconds)
    ]


def collect_rejections(stream, size=1, **options):
    rejected = []
    batches = [stream[start : start + size] for start in range(0, len(stream), size)]
    run_pipeline(stream, batches, live=True, on_reject=rejected.append, **options)
    return [(rejection.offset, rejection.kind) for rejection in rejected]


@pytest.mark.parametrize(("options", "limit_s"), [({}, 86_400), ({"max_lateness": "0s"}, 0)])
def test_event_is_rejected_only_beyond_max_lateness(options, limit_s):
    stream = create_events([*range(100), 39 - limit_s, 38 - limit_s, 100])
    assert collect_rejections(stream, grace="1m", **options) == [(101, "late")]


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("index", [0, 3, 20, 40])
@pytest.mark.parametrize("second", [70 * YEAR_S, -START // SECOND])
def test_outlier_time_is_rejected_and_does_not_change_snapshots(second, index, size):
    seconds = list(range(40))
    stream = create_events([*seconds[:index], second, *seconds[index:]])
    assert collect_rejections(stream, size) == [(index, "stray")]
    options = {"window": "10s", "every": "5s"}
    valid_events = stream[:index] + stream[index + 1 :]
    assert to_json_lines(run_pipeline(stream, live=True, **options)) == to_json_lines(
        run_pipeline(valid_events, **options)
    )


def test_one_skewed_visitor_causes_no_rejections():
    stream = create_events([*range(20), *[3_600] * 30, *range(20, 40)])
    for event in stream[20:50]:
        event["session"] = "wrong clock"
    assert collect_rejections(stream) == []


@pytest.mark.parametrize("skew_s", [3_600, 50 * YEAR_S])
@pytest.mark.parametrize("index", [0, 20])
@pytest.mark.parametrize("skewed_visitors", ["x", "xxx", "xy" * 9, "x" * 1_001], ids=len)
def test_skewed_clocks_before_idle_period_do_not_reject_other_events(
    skew_s, index, skewed_visitors
):
    stream, rejected = (
        create_events([*range(index), *[skew_s] * len(skewed_visitors), *range(index, 40)]),
        [],
    )
    for event, visitor in zip(stream[index:], skewed_visitors, strict=False):
        event["session"] = visitor
    pipeline, split_index = (
        create_pipeline(stream, live=True, on_reject=rejected.append),
        index + len(skewed_visitors),
    )
    list(pipeline.push_batch(make_event_batch(stream[:split_index]), now_us=START + 40 * SECOND))
    run_ticks(pipeline, [0, 11], {0})
    list(pipeline.push_batch(make_event_batch(stream[split_index:]), now_us=START + 51 * SECOND))
    list(pipeline.finish())
    assert [rejection.offset for rejection in rejected] == (
        list(range(index, split_index)) if skew_s > 3_600 else []
    )


def test_times_far_ahead_of_wall_clock_are_rejected_for_any_visitor_count():
    stream, rejected = create_events([*range(20), *[50 * YEAR_S] * 20, *range(20, 40)]), []
    pipeline = create_pipeline(stream, live=True, on_reject=rejected.append)
    list(pipeline.push_batch(make_event_batch(stream), now_us=START))
    assert [(rejection.offset, rejection.kind) for rejection in rejected] == [
        (n, "stray") for n in range(20, 40)
    ]


def test_first_event_on_new_partition_does_not_confirm_its_own_time():
    stream, rejected = create_events(range(200)), []
    pipeline = create_pipeline(stream, live=True, on_reject=rejected.append)
    list(pipeline.push_batch(make_event_batch(stream)))
    list(
        pipeline.push_batch(
            make_event_batch(create_events([3 * 86_400, *range(200, 220)], partition=1))
        )
    )
    assert rejected == []


def test_default_max_session_duration_scales_with_session_gap():
    assert (
        run_pipeline(create_events([0, 200_000, 400_000], session="ann"), session_gap="7d")[-1].seen
        == 1
    )


@pytest.mark.parametrize(
    "seconds",
    [
        [*range(20), *range(YEAR_S, YEAR_S + 20)],
        [*range(20), YEAR_S, *range(2 * YEAR_S, 2 * YEAR_S + 20)],
        range(0, YEAR_S, YEAR_S // 20),
    ],
)
def test_events_after_a_long_gap_are_not_outliers(seconds):
    assert collect_rejections(create_events(seconds)) == []


def run_ticks(pipeline, seconds, caught_up):
    return [
        snapshot for second in seconds for snapshot in pipeline.tick(second * SECOND, caught_up)
    ]


def test_idle_partition_blocks_watermark_only_until_idle_timeout():
    stream = create_events(range(100))
    pipeline = create_pipeline(stream, live=True, session_gap="1s", grace=0, every=10)
    pipeline.expect_partitions([1])
    assert (
        list(pipeline.push_batch(make_event_batch(stream)))
        == run_ticks(pipeline, [0, 9], {1})
        == []
    )
    assert (pipeline.get_status().waiting, pipeline.get_slowest_partition()) == (100, 1)
    assert len(run_ticks(pipeline, [10], {1})) == 9


@pytest.mark.parametrize("later_seconds", [range(20, 2_000), []])
def test_time_jump_on_sparse_partition_is_accepted(later_seconds):
    sparse, busy, rejected = (
        create_events([*range(10), 600], partition=1),
        create_events([*range(20), *later_seconds]),
        [],
    )
    pipeline = create_pipeline(sparse + busy, live=True, on_reject=rejected.append, grace="1s")
    list(pipeline.push_batch(make_event_batch(sparse + busy[:20])))
    run_ticks(pipeline, [0, 11], {1} if later_seconds else {0, 1})
    list(pipeline.push_batch(make_event_batch(busy[20:], busy)))
    run_ticks(pipeline, [12, 5_000], {0, 1})
    assert (rejected, pipeline.get_status().waiting) == ([], 0)


def test_idle_stream_closes_sessions_only_when_caught_up():
    stream = create_events(range(3), session="ann")
    pipeline = create_pipeline(stream, live=True, window="1h", every="10m")
    assert (
        list(pipeline.push_batch(make_event_batch(stream)))
        == run_ticks(pipeline, range(0, 9_001, 100), set())
        == []
    )
    assert run_ticks(pipeline, range(9_000, 10_800, 10), {0}) == []
    assert pipeline.get_status().open_sessions == 1
    snapshots = run_ticks(pipeline, range(10_800, 90_000, 100), {0})
    assert [snapshot.transactions for snapshot in snapshots] == [1] * 6 + [0]


def test_idle_clock_advance_is_stored():
    stream, rejected = create_events(range(20)), []
    pipeline = create_pipeline(stream, live=True)
    list(pipeline.push_batch(make_event_batch(stream)))
    run_ticks(pipeline, [0, 10, 600], {0})
    restored = create_pipeline(stream, live=True, max_lateness=0, on_reject=rejected.append)
    restored.restore_state(pipeline.collect_state_changes())
    list(restored.push_batch(make_event_batch(create_events([30, 700]))))
    assert [(rejection.offset, rejection.kind) for rejection in rejected] == [(0, "late")]


def test_timestamps_used_only_for_ordering_reject_no_basket():
    stream = create_events([*range(1_000, 1_020), 0, -YEAR_S, 9 * YEAR_S, *range(500, 520)])
    stream = [{k: v for k, v in event.items() if k != "session"} for event in stream]
    live = run_pipeline(stream, live=True, time=None, window=9, every=4)
    assert to_json_lines(live) == to_json_lines(
        run_pipeline([e | {"time": START} for e in stream], window=9, every=4)
    )


def test_groups_and_sessions_beyond_their_limits_are_counted():
    stream = [event | {"group": "xyz"[event["offset"] % 3]} for event in create_events(range(9))]
    stream[0]["items"] = [str(n) for n in range(10_001)]
    pipeline = create_pipeline(stream, max_groups=2, max_sessions=4)
    snapshots = [*pipeline.push_batch(make_event_batch(stream)), *pipeline.finish()]
    assert [(snapshot.group, snapshot.seen) for snapshot in snapshots] == [("x", 2), ("y", 3)]
    assert str(pipeline.tally) == (
        "9 records read: 6 used, 0 filtered, 3 rejected (3 too many groups); "
        "2 sessions closed early (max_sessions); 1 oversized sessions dropped"
    )


@pytest.mark.parametrize("factor", [10**3, -(10**3)])
@pytest.mark.parametrize("invalid_offsets", [{20}, set(range(40))], ids=["one", "all"])
@pytest.mark.parametrize("options", [{}, {"session": "v", "item": "p"}], ids=["baskets", "events"])
def test_timestamp_outside_datetime_range_is_rejected(options, invalid_offsets, factor):
    pipeline_options, rejected = PipelineOptions(**options, every="1m", warmup=0, min_count=1), []
    decoder = MessageDecoder(pipeline_options, timestamps=True)
    pipeline = Pipeline(pipeline_options, decoder.properties, rejected.append)
    values = [b'{"v":%d,"p":"a","items":["a"]}' % number for number in range(40)]
    times = np.array([START * (factor if n in invalid_offsets else 1) for n in range(40)])
    batch = decoder.decode_messages(
        MessageBatch(values, np.zeros(40, np.int32), np.arange(40), times)
    )
    list(pipeline.push_batch(batch, START))
    list(pipeline.finish())
    assert {
        rejection.offset for rejection in rejected if "milliseconds" in rejection.reason
    } == invalid_offsets
    assert pipeline.get_status().transactions == pipeline.tally.used == 40 - len(invalid_offsets)
