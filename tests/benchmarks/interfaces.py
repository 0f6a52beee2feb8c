"""The same work through each interface, and the whole process compared with a script."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import polars as pl

from streamminer import EventMiner, RuleMiner
from tests.benchmarks.click_log import FIELDS, generate_clicks, run_command, to_flags
from tests.benchmarks.engine import load_dataset
from tests.benchmarks.features import measure_features
from tests.benchmarks.harness import Table, choose_value, select_cases, time_call
from tests.benchmarks.shop_clicks import simulate_clicks

WINDOW = choose_value(100_000, 20_000)
"""In a measurement, this is the default of `replay`."""

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def read_closed_sets(path):
    with path.open() as lines:
        return {
            snapshot["seen"]: {
                (*sorted(itemset["items"]), itemset["count"]) for itemset in snapshot["itemsets"]
            }
            for snapshot in map(json.loads, lines)
        }


def time_peer_script(log, output):
    command = [sys.executable, "-m", "tests.benchmarks.duckdb_script", log, str(WINDOW)]
    with output.open("wb") as file:
        return time_call(subprocess.run, command, stdout=file, check=True)[0]


def measure_process(directory):
    table = Table("process", ["Events", "MB", "Snapshots", "Ours, s", "Script, s", "Ratio"])
    log, own_output, peer_output = (directory / name for name in ("log.jsonl", "own", "peer"))
    clicks, _ = simulate_clicks(
        days=choose_value(15, 1), visits_per_day=choose_value(100_000, 5_000)
    )
    clicks.write_ndjson(log)
    options = to_flags(FIELDS | {"window": WINDOW})
    own_s = min(
        run_command("replay", log, *options, output=own_output) for _ in select_cases(range(3))
    )
    peer_s = min(time_peer_script(log, peer_output) for _ in select_cases(range(2)))
    expected = read_closed_sets(peer_output)
    assert expected and expected == read_closed_sets(own_output)
    size_mb = round(log.stat().st_size / 1e6)
    table.add_row(len(clicks), size_mb, len(expected), own_s, peer_s, peer_s / own_s)
    return table


def measure_python_calls():
    table = Table("python", ["Call", "Input", "Per second"])
    baskets, options = (
        random.Random(0).choices(load_dataset("retail"), k=choose_value(500_000, 10_000)),
        {"min_support": "0.2%"},
    )

    def learn_individually(miner, records):
        for record in records:
            miner.learn_one(record)
        return miner.latest

    def learn_batch(miner, records):
        return miner.update(records)[-1]

    def mine_lazily(miner, records):
        return list(miner.mine(iter(records)))[-1]

    def add_measurement(label, call, miner, records, results):
        seconds, snapshot = time_call(call, miner, records)
        results.add(snapshot.to_json())
        table.add_row(*label, round(len(records) / seconds, -4))

    results = set()
    for label, call, records in (
        (("`RuleMiner.learn_one`", "baskets, one by one"), learn_individually, baskets),
        (("`RuleMiner.mine`", "an iterator of baskets"), mine_lazily, baskets),
        (("`RuleMiner.update`", "a list of baskets"), learn_batch, baskets),
        (("`RuleMiner.update`", "a pandas column"), learn_batch, pd.Series(baskets)),
        (("`RuleMiner.update`", "a Polars column"), learn_batch, pl.Series(baskets)),
    ):
        add_measurement(label, call, RuleMiner(**options), records, results)
    events, options = (
        generate_clicks(choose_value(1_000_000, 200_000)),
        options | FIELDS,
    )
    for label, call, records in (
        (("`EventMiner.learn_one`", "events, one by one"), learn_individually, events.to_dicts()),
        (("`EventMiner.update`", "a pandas frame"), learn_batch, events.to_pandas()),
        (("`EventMiner.update`", "a Polars frame"), learn_batch, events),
    ):
        add_measurement(label, call, EventMiner(**options), records, results)
    assert len(results) == 2
    return table


def measure_startup(directory):
    table = Table("start", ["Command", "Empty cache, s", "The same again, s"])
    options = to_flags(FIELDS | {"max_length": 2, "top": 4, "output": "table"})
    replay = ["replay", EXAMPLES / "shop.jsonl", *options]
    commands = {
        "`streamminer --help`": ["--help"],
        "The README's `replay` of 1,023 clicks": replay,
        "That with `--alerts`": [*replay, "--alerts", os.devnull],
        "`demo`, which compiles": ["demo", "--output", "table"],
    }
    for number, (label, arguments) in enumerate(commands.items()):
        first_run = {
            "NUMBA_CACHE_DIR": str(directory / f"cache-{number}"),
            "STREAMMINER_INTERPRETER_STEPS": "",
        }
        seconds = [
            run_command(*arguments, **choose_value(first_run, {}))
            for _ in range(choose_value(4, 1))
        ]
        table.add_row(label, seconds[0], min(seconds[1:] or seconds))
    return table


def run():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        yield measure_startup(directory)
        yield measure_process(directory)
        yield measure_features(directory)
    RuleMiner(min_support="0.2%").update(load_dataset("retail"))  # Load the kernels.
    list(EventMiner(**FIELDS).mine(generate_clicks(1_000).to_dicts()))
    yield measure_python_calls()
