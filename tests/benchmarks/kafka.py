"""The whole Kafka stage compared with hand-written scripts, on a broker that shares the machine."""

import gc
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

import confluent_kafka
import numpy as np

from streamminer_consumers.kafka import clients
from tests.benchmarks import kafka_scripts as scripts
from tests.benchmarks.harness import DATA, Table, choose_value, scale_size, select_cases, time_call
from tests.consumers.kafka.brokers import EXTERNAL, Broker, LocalBroker, make_settings
from tests.consumers.kafka.stages import Stage
from tests.streams import read_baskets

EVERY = choose_value(1_000, 20)
WINDOW = scale_size(50_000)
BASKET_COUNT = scale_size(88_000)
LARGE_WINDOW = scale_size(1_000_000)
GAP_SECONDS = 300
SCRIPT_RULE_OPTIONS = ["--rules", "all", "--max-consequent", "1"]
EVENT_OPTIONS = ["--session", "visitor", "--item", "page", "--time", "time"]
EVENT_OPTIONS += ["--session-gap", f"{GAP_SECONDS}s"]


@contextmanager
def open_stage_factory():
    """Yield a function that creates stages, on `STREAMMINER_TEST_BROKERS` or a local broker."""
    with tempfile.TemporaryDirectory() as directory:
        broker = Broker(EXTERNAL) if EXTERNAL else LocalBroker(Path(directory) / "broker")
        try:
            yield lambda options, **keywords: Stage(broker, Path(directory), options, **keywords)
        finally:
            if not EXTERNAL:
                broker.kill()


def build_mining_options(window, support):
    options = {"window": window, "warmup": window, "every": EVERY, "min-support": support}
    return [*(f"--{name}={value}" for name, value in options.items()), *SCRIPT_RULE_OPTIONS]


def build_click_events(visits):
    """Return the pages of `visits` as JSON events 10 ms apart, with nearby visits interleaved."""
    rng, events = random.Random(1), []
    for index, pages in enumerate(visits):
        step = rng.uniform(0, 400) / len(pages)
        events += [(index + step * n, f"v{index}", page) for n, page in enumerate(pages)]
    return [
        b'{"visitor":"%s","page":"%s","time":%.2f}'
        % (visitor.encode(), page.encode(), 17e8 + n / 100)
        for n, (_, visitor, page) in enumerate(sorted(events))
    ]


def parse_patterns(line):
    snapshot = json.loads(line)
    return (
        snapshot["seen"],
        sorted((row["items"], row["count"]) for row in snapshot["itemsets"]),
        sorted((r["antecedent"], r["consequent"], r["count"]) for r in snapshot["rules"]),
    )


def run_script(address, topic, output, client, records, window, support, events=False):
    read, write = scripts.CLIENTS[client]
    with closing(read(address, topic)) as values:
        baskets = islice(values, records)
        baskets = scripts.iter_sessions(baskets, GAP_SECONDS - 0.005) if events else baskets
        write(address, output, scripts.iter_snapshots(baskets, window, EVERY, support))


def time_script_and_stage(
    stage, records, window, support, script_client, stage_clients, events=False
):
    """Return the seconds of the script and of the stage per client. Their results must agree."""
    broker = stage.broker
    stage.produce_values(records)
    gc.freeze()  # Exclude the benchmark's own data from garbage collections.
    output = broker.create_topic(max_message_bytes=str(scripts.MAX_MESSAGE_BYTES))
    script_arguments = broker.address, stage.topic, output
    seconds = [
        time_call(
            run_script, *script_arguments, script_client, len(records), window, support, events
        )[0]
    ]
    expected = [parse_patterns(message.value) for message in broker.read_messages(output)]
    for client in stage_clients:
        output = f"{stage.topic}-{client}"
        elapsed_s, code = time_call(
            stage.run_to_end, "--kafka-client", client, "--output-topic", output
        )
        assert (
            code == 0 and list(map(parse_patterns, broker.read_snapshots(output))) == expected != []
        )
        seconds.append(elapsed_s)
    gc.unfreeze()
    return seconds


def warm_up(create_stage, retail):
    """Load the kernels, and let the broker create its internal topics."""
    for options, records in (
        ([], retail[: scale_size(4_000)]),
        (EVENT_OPTIONS, build_click_events(retail[: scale_size(4_000)])),
    ):
        stage = create_stage([*build_mining_options(scale_size(2_000), "0.01"), *options])
        stage.produce_values(records)
        assert stage.run_to_end() == stage.run_to_end("--min-confidence", "0.6") == 0


def measure_baskets(create_stage, retail):
    columns = ["Support", "Script, baskets/s", "Stage, kafka-python", "Speed-up"]
    table = Table("kafka-baskets", [*columns, "Stage, confluent-kafka", "Speed-up"])
    records = retail[:BASKET_COUNT]
    for support in select_cases(("0.002", "0.001")):
        stage = create_stage(build_mining_options(WINDOW, support))
        peer, *stage_seconds = time_script_and_stage(
            stage, records, WINDOW, support, "kafka-python", scripts.CLIENTS
        )
        cells = [
            cell
            for elapsed_s in stage_seconds
            for cell in (round(len(records) / elapsed_s), peer / elapsed_s)
        ]
        table.add_row(f"{float(support):.1%}", round(len(records) / peer), *cells)
    return table


def measure_events(create_stage, retail):
    columns = ["Data", "Window / every", "Support", "Events", "Script, events/s", "Stage"]
    table = Table("kafka-events", [*columns, "Speed-up"])
    msnbc = read_baskets(DATA / "msnbc.dat.gz")
    for name, visits, window, support in select_cases(
        (
            ("retail", retail[:BASKET_COUNT], WINDOW, "0.002"),
            ("msnbc", msnbc[:200_000], 100_000, "0.001"),
        )
    ):
        records, options = (
            build_click_events(visits),
            [*build_mining_options(window, support), *EVENT_OPTIONS],
        )
        fast = "confluent-kafka"
        rounds = [
            time_script_and_stage(
                create_stage(options), records, window, support, fast, [fast], events=True
            )
            for _ in select_cases(range(2))
        ]
        peer, stage_seconds = map(min, zip(*rounds, strict=True))
        rates = [round(len(records) / seconds) for seconds in (peer, stage_seconds)]
        row = name, f"{window:,} / {EVERY:,}", f"{float(support):.1%}", len(records)
        table.add_row(*row, *rates, peer / stage_seconds)
    return table


def measure_latency_percentiles(stage, output, retail, slides):
    """Return the p50 and p99 ms from sending a checkpoint's last basket to reading its snapshot."""
    producer, values = (
        stage.broker.create_producer(**{"linger.ms": 0}),
        cycle(map(json.dumps, retail)),
    )
    settings = {"group.id": "delays", "enable.auto.commit": False, "fetch.wait.max.ms": 5}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": stage.broker.address, **settings})
    consumer.assign([confluent_kafka.TopicPartition(output, 0, 0)])
    latencies_ms = []
    with closing(consumer):
        for count in [WINDOW, *[EVERY] * (slides + 2)]:
            for value in islice(values, count - 1):
                producer.produce(stage.topic, value)
            producer.flush()
            time.sleep(0.02)
            start, is_last_part = time.perf_counter(), False
            producer.produce(stage.topic, next(values))
            while not is_last_part:
                message = consumer.poll(60)
                assert message is not None and not message.error()
                header = json.loads(
                    message.value().partition(b'"itemsets"')[0].rstrip(b", ") + b"}"
                )
                is_last_part = header.get("part") == header.get("parts")
            latencies_ms.append((time.perf_counter() - start) * 1000)
    return np.percentile(latencies_ms[3:], [50, 99]).tolist()


def measure_latency(create_stage, retail):
    script_slides, stage_slides = choose_value((30, 100), (1, 1))
    table = Table("kafka-delay", ["Miner", "Checkpoints", "Median, ms", "99th percentile, ms"])
    stage = create_stage(build_mining_options(WINDOW, "0.002"))
    output = stage.broker.create_topic(max_message_bytes=str(scripts.MAX_MESSAGE_BYTES))
    script_arguments = (
        stage.broker.address,
        stage.topic,
        output,
        "confluent-kafka",
        None,
        WINDOW,
        "0.002",
    )
    code = f"from tests.benchmarks.kafka import run_script; run_script{script_arguments!r}"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as peer:
        try:
            table.add_row(
                "The script on confluent-kafka",
                script_slides,
                *measure_latency_percentiles(stage, output, retail, script_slides),
            )
        finally:
            peer.kill()
    for client in scripts.CLIENTS:
        with closing(create_stage(build_mining_options(WINDOW, "0.002"))) as stage:
            stage.start("--kafka-client", client).wait_for_log("Leading")
            table.add_row(
                f"The stage, {client}",
                stage_slides,
                *measure_latency_percentiles(stage, stage.names.output, retail, stage_slides),
            )
    return table


def measure_reading_and_restore(create_stage, retail):
    stage = create_stage(
        [f"--window={LARGE_WINDOW}", f"--every={LARGE_WINDOW}", "--min-support=0.2%"]
    )
    stage.produce_values(
        islice(
            cycle([json.dumps(basket, separators=",:").encode() for basket in retail]), LARGE_WINDOW
        )
    )
    reading = Table("kafka-reading", ["Client", "Messages/s"])
    for name in scripts.CLIENTS:
        settings = make_settings(stage.broker.address, kafka_client=name)
        reader = clients.choose_client(settings).Reader(
            settings, stage.topic, True, stage.names.group
        )
        with closing(reader):
            start, offset = time.perf_counter(), 0
            reader.assign_offsets({0: 0})
            while offset < LARGE_WINDOW:
                offset = reader.read_batch(20_000, 0.05)[1].get(0, offset)
            reading.add_row(name, round(offset / (time.perf_counter() - start)))
    yield reading
    assert stage.run_to_end() == 0
    stage.produce_values(
        retail[:1]
    )  # The window's oldest basket, so that its content stays the same.
    seconds, code = time_call(stage.run_to_end)
    before, after = map(parse_patterns, stage.read_snapshots())
    assert code == 0 and before[1:] == after[1:]
    stored = {
        message.key: message.value for message in stage.broker.read_messages(stage.names.state)
    }
    restoring = Table("kafka-restore", ["Transactions", "State, MB", "To the first snapshot, s"])
    restoring.add_row(
        LARGE_WINDOW, sum(len(value or b"") for value in stored.values()) / 1e6, seconds
    )
    yield restoring


def run():
    retail = read_baskets(DATA / "retail.dat.gz")
    with open_stage_factory() as create_stage:
        warm_up(create_stage, retail)
        yield measure_baskets(create_stage, retail)
        yield measure_events(create_stage, retail)
        yield measure_latency(create_stage, retail)
        yield from measure_reading_and_restore(create_stage, retail)
