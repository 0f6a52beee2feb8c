"""A soak test of the stage, on a drifting stream with crawlers and invalid records.

    python -m tests.benchmarks.endurance [MINUTES]

The default is 30 minutes. Every invalid record must be a dead letter, the snapshots must equal
those of a replay, and the last third may exceed the middle third only by `MAX_GROWTH`.
"""

import json
import math
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from statistics import mean

from streamminer_consumers.kafka import read_snapshots
from tests.benchmarks.harness import Table, choose_value
from tests.benchmarks.kafka import EVENT_OPTIONS, open_stage_factory
from tests.consumers.kafka.stages import build_command

DEFAULT_MINUTES = choose_value(30, 0.1)
EVENTS_PER_SECOND = 2_000
TIME_SCALE = 20
"""The ratio of event time to wall-clock time."""
PARTITIONS = 4
ROW_COUNT = 6
SECONDS_TO_FILL = 120
"""The time until the window is full. Growth is expected before that."""
MAX_GROWTH = {
    "Memory, MB": 1.15,
    "State, MB": 1.25,
    "Processor time per checkpoint, ms": 1.5,
    "Checkpoint to commit, ms": 1.5,
}
OPTIONS = [*EVENT_OPTIONS, "--window", "30m", "--every", "1m", "--min-support", "0.2%"]


class Shop:
    """Generates visits from slowly changing page patterns, mixed with pages that occur once."""

    def __init__(self):
        self._rng, self._visits, self._serial = random.Random(1), [], 0
        self._patterns = [self._generate_pattern() for _ in range(200)]

    def generate_events(self, second):
        """Yield the events of the second `second` of the run."""
        rng, start = self._rng, 17e8 + second * TIME_SCALE
        self._patterns[rng.randrange(200)] = self._generate_pattern()
        crawling = second % 60 >= 57  # Its visit has 3,000 pages, or every third time 12,000.
        share = (0.8 if second // 60 % 3 == 0 else 0.5) if crawling else 0
        size = EVENTS_PER_SECOND * 5 // 2 if share == 0.8 else EVENTS_PER_SECOND
        for index in range(size):
            now = round(start + index * TIME_SCALE / size, 3)
            crawler = rng.random() < share
            visitor, page = (
                (f"bot{second // 60}", self._generate_page()) if crawler else self._generate_click()
            )
            yield json.dumps({"visitor": visitor, "page": page, "time": now}).encode()

    def generate_invalid_records(self, second):
        """Return the invalid records for `second`, each with the kind of its dead letter."""
        now = 17e8 + second * TIME_SCALE
        late = json.dumps({"visitor": "late", "page": "/", "time": now - 2 * 86_400})
        stray = json.dumps({"visitor": "stray", "page": "/", "time": 4e9 + second})
        kinds = ("malformed", f'{{"cut {second}'), ("late", late), ("stray", stray)
        return [record for record in kinds if self._rng.random() < 0.3]

    def _generate_click(self):
        rng, visits = self._rng, self._visits
        while len(visits) < 2_000:
            pattern = self._patterns[int(200 * rng.random() ** 2)]
            pages = [page for page in pattern if rng.random() < 0.7]
            visits.append((f"v{self._serial}", ["/", *pages, self._generate_page()]))
        index = rng.randrange(len(visits))
        visitor, pages = visits[index]
        if len(pages) == 1:
            visits[index] = visits[-1]
            visits.pop()
        return visitor, pages.pop()

    def _generate_pattern(self):
        return [self._generate_page() for _ in range(self._rng.randint(2, 6))]

    def _generate_page(self):
        self._serial += 1
        return f"/page/{self._serial}"


def send_traffic(stage, seconds, log, expected_dead_letters):
    """Send records in real time, and yield the running record count after each second."""
    producer, shop = stage.broker.create_producer(**{"enable.idempotence": True}), Shop()
    start, record_count = time.monotonic(), 0
    for second in range(1, seconds + 1):
        events, invalid = list(shop.generate_events(second)), shop.generate_invalid_records(second)
        for message in [*events, *(message for _, message in invalid)]:
            record_count += 1
            producer.produce(stage.topic, message, partition=record_count % PARTITIONS)
        producer.flush()
        log.writelines(message + b"\n" for message in events)
        expected_dead_letters += invalid
        time.sleep(max(start + second - time.monotonic(), 0))
        yield record_count


def measure_intervals(process, counts, seconds):
    """Return a row per interval of the run, with its mean sizes and its times per checkpoint."""
    table, sizes = Table("endurance", ["Minutes", "Records", *MAX_GROWTH]), []
    interval_s, before = seconds // ROW_COUNT, get_totals(process.read_metrics())
    for second, record_count in enumerate(counts, 1):
        if second % 5 and second % interval_s:
            continue
        metrics = process.read_metrics()
        sizes.append((metrics["process_resident_memory_bytes"], metrics["streamminer_state_bytes"]))
        if second % interval_s == 0:
            checkpoints, *spent = (a - b for a, b in zip(get_totals(metrics), before, strict=True))
            table.add_row(
                f"{(second - interval_s) / 60:.2g} to {second / 60:.2g}",
                record_count,
                *(mean(column) / 1e6 for column in zip(*sizes, strict=True)),
                *(1000 * total_s / checkpoints if checkpoints else math.nan for total_s in spent),
            )
            sizes, before = [], get_totals(metrics)
    process.wait_for_commit(record_count)
    return table


def get_totals(metrics):
    delays = "streamminer_publication_seconds"
    names = f"{delays}_count", "process_cpu_seconds_total", f"{delays}_sum"
    return [metrics[name] for name in names]


def check_output(stage, log, expected_dead_letters):
    assert (
        sorted((row["kind"], row["value"]) for row in stage.read_dead_letters())
        == sorted(expected_dead_letters)
        != []
    )
    command = build_command("replay", log, *OPTIONS, "--format", "jsonl", "--alerts", "true")
    published = read_snapshots(stage.broker.address, stage.names.output, from_start=True)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as replay:
        for snapshot, line in zip(published, replay.stdout, strict=True):
            assert snapshot.to_json() == line.rstrip(), f"snapshot {snapshot.sequence} differs"
    assert replay.returncode == 0


def check_growth(table):
    third = ROW_COUNT // 3
    for name, max_ratio in MAX_GROWTH.items():
        column = [row[table.columns.index(name)] for row in table.rows]
        assert mean(column[-third:]) <= max_ratio * mean(column[third:-third]), f"{name} grows"


def compile_kernels(stage):
    shop = Shop()
    stage.produce_values(
        message for second in range(choose_value(25, 2)) for message in shop.generate_events(second)
    )
    assert stage.run_to_end("--warmup", "0", "--alert-topic", f"{stage.topic}-alerts") == 0


def run(minutes=DEFAULT_MINUTES):
    seconds, expected_dead_letters = round(minutes * 60), []
    with (
        open_stage_factory() as create_stage,
        closing(create_stage(OPTIONS, partitions=PARTITIONS)) as stage,
        tempfile.NamedTemporaryFile() as log,
    ):
        compile_kernels(create_stage(OPTIONS))
        # No partition may become idle, or the wall clock would affect the output.
        live = ["--alert-topic", f"{stage.topic}-alerts", "--idle-timeout", "1h"]
        live.append("--dead-letter-values")
        process = stage.start(*live)
        process.wait_for_log("Leading")
        table = measure_intervals(
            process, send_traffic(stage, seconds, log, expected_dead_letters), seconds
        )
        yield table
        assert process.read_metric("interruptions_total") == 0, process.read_log()
        process.stop()
        assert stage.run_to_end(*live) == 0
        log.flush()
        check_output(stage, log.name, expected_dead_letters)
    if seconds >= 3 * SECONDS_TO_FILL:
        check_growth(table)


if __name__ == "__main__":
    for table in run(*map(float, sys.argv[1:])):
        print(table.to_markdown())
