"""Seeded event streams, and helpers that run them through a pipeline."""

import polars as pl

from streamminer.core.events import EventBatch, StreamProperties
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline

SECOND = 1_000_000
START = 1_700_000_000 * SECOND
SCHEMA = {
    "partition": pl.Int32,
    "offset": pl.Int64,
    "items": pl.List(pl.String),
    "time": pl.Int64,
    "session": pl.String,
    "group": pl.String,
}


def generate_clicks(rng, length, groups=None):
    """Return events in time order, with ties, gaps, and events with zero or several items."""
    time, events = START + rng.randrange(60) * SECOND, []
    visitors = [f"{rng.choice(['v', 'visitor-é-'])}{n}" for n in range(rng.choice([2, 9, 40]))]
    for offset in range(length):
        time += rng.choice([0, 0, 1, 1, 2, 5] * 5 + [90]) * SECOND
        items = rng.choices("abcdef", k=rng.choice([0, 1, 1, 1, 1, 2]))
        event = {"partition": 0, "offset": offset, "items": items, "time": time}
        event["session"] = rng.choice(visitors)
        events.append(event | ({"group": rng.choice(groups)} if groups else {}))
    return events


def drop_columns(events, *columns):
    return [{k: v for k, v in event.items() if k not in columns} for event in events]


def make_event_batch(events, template_events=None):
    columns = (template_events or events)[0]
    return EventBatch(pl.DataFrame(events, {k: SCHEMA.get(k, pl.String) for k in columns}))


def create_pipeline(events, live=False, on_reject=None, **options):
    properties = StreamProperties("session" in events[0], "time" in events[0], live)
    if "group" in events[0]:
        options["group_by"] = "site"
    if properties.has_times:
        options = {"time": "t"} | options
    pipeline = Pipeline(
        PipelineOptions(**{"min_count": 1, "warmup": 0} | options), properties, on_reject
    )
    pipeline.expect_partitions({event["partition"] for event in events})
    return pipeline


def run_pipeline(events, batches=None, **options):
    """Return the snapshots of a complete run over `events`, pushed as `batches`."""
    pipeline = create_pipeline(events, **options)
    snapshots = [
        snapshot
        for batch in batches or [events]
        for snapshot in pipeline.push_batch(make_event_batch(batch, events))
    ]
    return [*snapshots, *pipeline.finish()]


def commit_state(records, pipeline):
    """Return `records` with the state changes of `pipeline` applied, as a compacted topic would."""
    records = records | pipeline.collect_state_changes()
    return {key: record for key, record in records.items() if record is not None}


def to_json_lines(snapshots):
    return [snapshot.to_json() for snapshot in snapshots]


def scatter_events(rng, events, partition_count, max_delay_us):
    """Spread `events` over partitions, delay each randomly, and return them in arrival order."""
    partition_logs = [[] for _ in range(partition_count)]
    for event in sorted(events, key=lambda event: event["time"] + rng.randint(0, max_delay_us)):
        partition = rng.randrange(partition_count)
        partition_logs[partition].append(
            event | {"partition": partition, "offset": len(partition_logs[partition])}
        )
    arrivals = []
    while any(partition_logs):
        partition_log, size = rng.choice(partition_logs), rng.choice([1, 5, 50])
        arrivals += partition_log[:size]
        del partition_log[:size]
    return arrivals


def sort_events(events):
    return sorted(events, key=lambda event: (event["time"], event["partition"], event["offset"]))
