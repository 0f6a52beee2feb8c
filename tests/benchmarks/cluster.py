"""The cost of shards on one machine, and the CPU time that they save the driver."""

import hashlib
import tempfile
import time
from contextlib import closing
from itertools import chain
from pathlib import Path

from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.pipeline.shards.factories import create_sharded_factories
from streamminer.sources.files.source import FileSource
from streamminer_consumers.cluster.connection import connect_cluster
from streamminer_consumers.cluster.files import open_sharded_source
from streamminer_consumers.options.cluster import ClusterOptions
from tests.benchmarks.click_log import generate_clicks
from tests.benchmarks.harness import Table, scale_size, select_cases
from tests.benchmarks.limits import read_memory_mb

EVENTS = scale_size(6_000_000)
OPTIONS = PipelineOptions(
    session="visitor", item="page", time="time", window=500_000, every=10_000, min_support="0.2%"
)


def time_replay(source, *factories):
    """Return the output's digest, the snapshot count, and the wall and CPU seconds."""
    wall_s, cpu_s, digest, count = time.perf_counter(), time.process_time(), hashlib.sha256(), 0
    with source:
        pipeline = Pipeline(OPTIONS, source.properties, None, *factories)
        for steps in chain(map(pipeline.push_batch, source), [pipeline.finish()]):
            for snapshot in steps:
                digest.update(snapshot.to_json().encode())
                count += 1
    return digest.digest(), count, time.perf_counter() - wall_s, time.process_time() - cpu_s


def run():
    columns = ["Shards", "Seconds", "Driver's processor seconds", "MB per shard, at its peak"]
    table = Table("cluster", [*columns, "MB exchanged per checkpoint", "of which for counting"])
    with tempfile.TemporaryDirectory() as directory:
        log, small = Path(directory) / "clicks.jsonl", Path(directory) / "small.jsonl"
        generate_clicks(EVENTS).drop("site", "device").write_ndjson(log)
        generate_clicks(scale_size(300_000)).write_ndjson(small)
        time_replay(FileSource([small], OPTIONS))  # Load the kernels.
        expected, _, wall_s, cpu_s = time_replay(FileSource([log], OPTIONS))
        table.add_row("none", wall_s, cpu_s, "", "", "")
        with connect_cluster(ClusterOptions(cluster="local")):
            from streamminer_consumers.cluster.actors import RayShardPool

            for size in select_cases((1, 2, 3)):
                with closing(RayShardPool(size)) as shards:
                    time_replay(
                        open_sharded_source([str(small)], OPTIONS, shards),
                        *create_sharded_factories(shards, OPTIONS),
                    )
                    shards.traffic.clear()
                    source = open_sharded_source([str(log)], OPTIONS, shards)
                    digest, count, wall_s, cpu_s = time_replay(
                        source, *create_sharded_factories(shards, OPTIONS)
                    )
                    assert digest == expected
                    peak = max(read_memory_mb("VmHWM", process) for process in shards.processes)
                    counting = sum(
                        n
                        for method, n in shards.traffic.items()
                        if method not in ("decode_next_block", "push_events", "move_window")
                    )
                    table.add_row(
                        size,
                        wall_s,
                        cpu_s,
                        peak,
                        shards.traffic.total() / count / 1e6,
                        counting / count / 1e6,
                    )
    yield table
