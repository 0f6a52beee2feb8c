"""Counts are exact, alerts are repeatable, and the state is bounded and saved incrementally."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

from streamminer.alerts.steps.kernels import layout
from streamminer.alerts.steps.monitor import StepMonitor
from streamminer.errors import InputError, OptionError, StateError
from tests.alerts.steps.support import (
    DAY,
    FIELDS,
    HOUR,
    MINUTE_US,
    START_US,
    Store,
    between,
    break_step,
    delay_clicks,
    feed_clicks,
    generate_clicks,
    merge_clicks,
    replay_clicks,
    summarize_breaks,
)

WATCHED = [("/help", "/sale")]


@pytest.fixture(scope="module")
def clicks():
    """Two broken steps, of which one outlasts the ring, a silence, and late events."""
    clicks = break_step(generate_clicks(14 * HOUR), "/cart", "/pay", 200, 500, browser="safari")
    clicks = break_step(clicks, "/login", "/account", 300, 360).remove(between(700, 730))
    is_late = pl.col("draw").first().over("visitor") < 0.05
    return delay_clicks(clicks, pl.col("time") + is_late * 3 * MINUTE_US).remove(
        (pl.col("watermark") - START_US).is_between(700 * MINUTE_US, 730 * MINUTE_US)
    )


def dump_alerts(alerts):
    return json.dumps([alert.to_dict() for alert in alerts])


def measure_memory(monitor):
    return sum(array.nbytes for array in monitor._counters.state)


@pytest.mark.parametrize("seed", range(4))
def test_alerts_do_not_depend_on_batches_watermark_calls_or_restores(clicks, seed):
    expected_monitor = StepMonitor(FIELDS, watched_steps=WATCHED)
    expected = feed_clicks(expected_monitor, clicks)
    assert len(expected) == 6
    rng, store, alerts, position = np.random.default_rng(seed), Store(), [], 0
    monitor = StepMonitor(FIELDS, watched_steps=WATCHED)
    while position < len(clicks):
        batch = clicks.slice(position, int(rng.choice([1, 7, 60, 900])))
        position += len(batch)
        if rng.random() < 0.3:
            alerts += monitor.advance_watermark(batch["watermark"][0])
        alerts += feed_clicks(monitor, batch)
        if rng.random() < 0.5:
            store.commit(monitor)
            if rng.random() < 0.2:
                monitor = store.restore_state(StepMonitor(FIELDS, watched_steps=WATCHED))
            if rng.random() < 0.1:
                monitor._store.discard_journal()
    assert dump_alerts(alerts) == dump_alerts(expected)
    assert monitor.get_status() == expected_monitor.get_status()
    assert monitor._counters.state.rows.tolist() == expected_monitor._counters.state.rows.tolist()


def test_cohort_counts_equal_a_recount(clicks):
    clicks = clicks.filter(between(0, 180))
    monitor = StepMonitor(FIELDS)
    feed_clicks(monitor, clicks)
    arrivals, completions, previous = Counter(), Counter(), {}
    for click in clicks.iter_rows(named=True):
        values = [(field, click[field]) for field in FIELDS]
        bucket, source = click["time"] // MINUTE_US, previous.get(click["visitor"])
        previous[click["visitor"]] = click["page"], bucket
        for segment in ((), (values[0],), (values[1],), tuple(values)):
            for page in (None, click["page"]):
                arrivals[page, segment, bucket] += 1
                for origin in (None, source[0]) if source else ():
                    completions[origin, page, segment, source[1]] += 1
    counters = monitor._counters
    rows = np.flatnonzero(counters.state.rows["kind"] != layout.FREE)
    assert len(rows) > 200
    for index, row in zip(rows, counters.state.rows[rows], strict=True):
        segment = tuple(counters.get_segment_names(row["segment"]).items())
        buckets = range(row["created_at"] + 1, counters.now + 1)
        if row["kind"] == layout.PAGE:
            expected = [
                arrivals[counters.get_page_name(row["source_key"]), segment, bucket]
                for bucket in buckets
            ]
        else:
            expected = [
                completions[*counters.get_step_names(index), segment, bucket] for bucket in buckets
            ]
        assert (
            counters.state.counts[np.array(buckets, int) % layout.RING_LENGTH, index].tolist()
            == expected
        )


def test_commit_writes_only_the_new_events(clicks):
    monitor, store = StepMonitor(FIELDS), Store()
    feed_clicks(monitor, clicks.head(-20))
    checkpoint = store.commit(monitor)
    assert store.commit(monitor) == {}
    monitor.advance_watermark(clicks["watermark"][-21])
    assert store.commit(monitor) == {}
    feed_clicks(monitor, clicks.tail(20))
    written = store.commit(monitor)
    assert all(key.startswith("manifest") for key in written.keys() & checkpoint.keys())
    assert sum(map(len, written.values())) < 4000
    assert store.commit(store.restore_state(StepMonitor(FIELDS))) == {}


def test_journal_is_replaced_by_a_checkpoint(clicks):
    monitor = StepMonitor(FIELDS)
    record_counts = []
    for batch in clicks.head(700).iter_slices(1):
        feed_clicks(monitor, batch)
        record_counts.append(len(monitor.save_state()))
    assert record_counts[-1] < 200 < max(record_counts) < 650


def test_restore_applies_new_watched_steps(clicks):
    monitor, store = StepMonitor(FIELDS), Store()
    feed_clicks(monitor, clicks.head(1000))
    store.commit(monitor)
    restored = store.restore_state(StepMonitor(FIELDS, watched_steps=[("/new", "/newer")]))
    assert restored.get_status().row_count == monitor.get_status().row_count + 7
    assert store.commit(restored)


def test_restore_refuses_other_fields_and_damaged_records(clicks):
    monitor = StepMonitor(FIELDS)
    feed_clicks(monitor, clicks.head(100))
    stored = {key: read() for key, read in monitor.save_state().items()}
    with pytest.raises(
        StateError, match=r"segment_fields=\['browser', 'country'\], expected \['os'\]"
    ):
        StepMonitor(["os"]).restore_state(stored)
    with pytest.raises(StateError):
        StepMonitor(FIELDS).restore_state(stored | {"1/arrays/rows": stored["1/arrays/counts"]})


def test_state_is_bounded_with_ever_new_pages_and_values_and_still_finds_a_fault():
    noise = generate_clicks(3 * DAY, 40, seed=1, site={"/": {"/item": 0.9}})
    number = pl.int_range(pl.len())
    noise = noise.with_columns(
        page="/item/" + (number // 12).cast(str), country=(number // 400).cast(str)
    )
    shop = break_step(generate_clicks(3 * DAY), "/cart", "/pay", 3 * DAY - HOUR, 3 * DAY)
    clicks = merge_clicks(shop, noise).with_columns(user=number.cast(str))
    fields, alerts, sizes = (*FIELDS, "user"), [], []
    monitor = StepMonitor(fields)
    for day in range(3):
        alerts += feed_clicks(monitor, clicks.filter(between(day * DAY, (day + 1) * DAY)), fields)
        sizes.append(measure_memory(monitor))
    assert summarize_breaks(alerts) == ["weakened /cart >/pay"]
    assert sizes[1] == sizes[2]
    assert len(monitor._counters.names) < layout.MAX_ROWS
    assert sum(len(read()) for read in monitor.save_state().values()) < 20e6


def test_flood_of_visitors_is_sampled_and_breaks_no_step():
    bots = generate_clicks(30, 12_000, seed=1, site={}, start=240, entry="/cart")
    clicks = merge_clicks(generate_clicks(7 * HOUR), bots)
    monitor = StepMonitor(FIELDS)
    assert feed_clicks(monitor, clicks.filter(between(0, 270))) == []
    assert monitor.get_status().sampling_rate < 1
    assert feed_clicks(monitor, clicks.filter(between(270, 420))) == []
    assert monitor.get_status().sampling_rate == 1


def test_small_monitor_is_small():
    monitor = StepMonitor()
    assert monitor.save_state() == {}
    feed_clicks(monitor, generate_clicks(10, 1), ())
    assert measure_memory(monitor) < 250_000
    assert sum(len(read()) for read in monitor.save_state().values()) < 8000


def test_gap_of_years_expires_the_silence_and_starts_anew():
    later = break_step(
        generate_clicks(200, start=1000 * DAY), "/cart", "/pay", 1000 * DAY + 150, 2000 * DAY
    )
    alerts = replay_clicks(merge_clicks(generate_clicks(200), later))
    assert summarize_breaks(alerts) == ["silence", "resolved", "weakened /cart >/pay"]


def test_incident_ids_differ_between_groups(clicks):
    first, second = (replay_clicks(clicks, group=group)[0] for group in "ab")
    assert first.incident_id != second.incident_id


def test_missing_texts_and_extreme_times_are_counted_safely():
    monitor, texts = StepMonitor(["os"]), pl.Series(["a", None, "", "a"])
    times = [START_US, -(2**62), 2**62, START_US]
    assert monitor.add_events(texts, texts, times, [texts], [START_US] * 4) == []
    assert monitor.get_status().expired_event_count == 1


def test_invalid_arguments_are_refused():
    with pytest.raises(OptionError, match="at most 8 distinct fields"):
        StepMonitor(list("abcdefghi"))
    with pytest.raises(OptionError, match="two distinct pages"):
        StepMonitor(watched_steps=[("/a", "/a")])
    texts = pl.Series(["a"])
    with pytest.raises(InputError, match="equal lengths"):
        StepMonitor().add_events(texts, texts, [1, 2])
    with pytest.raises(InputError, match="must have 1 columns, got 0"):
        StepMonitor(["os"]).add_events(texts, texts, [1])
    with pytest.raises(InputError, match="years 1 to 9999"):
        StepMonitor().add_events(texts, texts, [2**62])
