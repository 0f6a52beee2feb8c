"""Detection, localisation, false incidents and cost of the step monitor.

`python -m tests.benchmarks.step_monitor [SECTION...]` prints the tables. The monitor's constants
were chosen on seeds up to 201. `STEP_MONITOR_CACHE` names a directory for the generated logs.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from streamminer.alerts.steps.monitor import StepMonitor
from tests.alerts.steps.support import feed_clicks
from tests.benchmarks.harness import (
    DATA,
    IS_SMOKE_TEST,
    Table,
    choose_value,
    scale_size,
    select_cases,
)
from tests.benchmarks.shop_clicks import DAY, HOUR, MONDAY, plan_faults, simulate_clicks
from tests.benchmarks.shop_scores import compute_median_loss, score_alerts

FIELDS = ("browser", "country", "version")
SEEDS = (202, 203, 204, 205)
OTHER_FAULTS = [
    {"from": "/", "to": "/search", "segment": {}},
    {"from": "/", "to": "/login", "segment": {"browser": "chrome"}},
    {"from": "/checkout", "to": "/shipping", "segment": {"country": "gb"}},
    {"from": "/cart", "to": "/checkout", "segment": {"country": "pl"}},
    {"from": "/payment", "to": "/thanks", "segment": {"browser": "chrome", "country": "gb"}},
    {"kind": "page", "to": "/c/3", "segment": {}},
    {"kind": "silence", "segment": {"country": "de"}},
    {"from": "/login", "to": "/account", "fails": 0.7, "segment": {"country": "de"}},
    {"kind": "page", "to": "/cart", "segment": {"browser": "safari"}},
    {"from": "/shipping", "to": "/payment", "segment": {"browser": "safari"}},
    {"kind": "silence", "segment": {"browser": "firefox"}},
    {"from": "/account", "to": "/", "segment": {}},
]


def plan_other_faults(rng, days):
    """Other steps and segments, at the times of the standard faults."""
    slots = plan_faults(rng, days)
    return [
        {"kind": "step", "fails": 1.0, "start": slot["start"], "end": slot["start"] + 2 * HOUR}
        | fault
        for slot, fault in zip(slots, OTHER_FAULTS, strict=True)
    ]


def plan_simultaneous_faults(rng, days):
    """Pairs of the other faults, which start together."""
    faults = plan_other_faults(rng, days)
    for first, second in zip(faults[:6], faults[6:], strict=True):
        second |= {"start": first["start"], "end": first["end"]}
    return faults


def plan_early_faults(rng, days):
    """The standard faults after one day instead of eight, which keeps a large log short."""
    faults = plan_faults(rng, days + 7)
    return [fault | {key: fault[key] - 7 * DAY for key in ("start", "end")} for fault in faults]


def plan_first_day_fault(rng, days):
    steps = [
        ("/payment", "/thanks"),
        ("/cart", "/checkout"),
        ("/checkout", "/shipping"),
        ("/login", "/account"),
    ]
    source, target = steps[rng.integers(len(steps))]
    times = {"start": MONDAY + 13 * HOUR, "end": MONDAY + DAY}
    return [{"kind": "step", "from": source, "to": target, "fails": 1.0, "segment": {}, **times}]


def load_log(seed, days, visits_per_day, plan=plan_faults):
    directory = os.environ.get("STEP_MONITOR_CACHE")
    path = directory and Path(directory, f"{seed}_{days}_{visits_per_day}_{plan.__name__}.parquet")
    if path and path.with_suffix(".json").exists():
        return pl.read_parquet(path), json.loads(path.with_suffix(".json").read_text())
    clicks, faults = simulate_clicks(seed, days, visits_per_day, plan)
    clicks = clicks.with_columns(pl.col("visitor").cast(str), pl.col("time").dt.epoch("us"))
    if path:
        clicks.write_parquet(path, compression="lz4")
        path.with_suffix(".json").write_text(json.dumps(faults))
    return clicks, faults


def score_monitor_alerts(faults, records):
    """Score faults that start together one by one, each without the incidents of the other."""
    alerts = [alert.to_dict() for alert in records]
    results, false_incidents = score_alerts(faults, alerts)
    for index, fault in enumerate(faults):
        if sum(other["start"] == fault["start"] for other in faults) > 1:
            pages = [fault["to"]] if "to" in fault else []
            own = [alert for alert in alerts if alert["consequent"] == pages]
            count = {"incident_count": results[index]["incident_count"]}
            results[index] = score_alerts([fault], own)[0][0] | count
    return results, false_incidents


def measure_quality():
    """Score the monitor on each scenario. A cell lists the result of each seed."""
    columns = ["Faults", "Seeds", "Localised", "Incidents", "Median loss, clicks", "False"]
    table = Table("step-monitor-quality", columns)
    for label, (seeds, days, visits_per_day, plan) in SCENARIOS.items():
        rows = []
        for seed in select_cases(seeds):
            clicks, faults = load_log(seed, days, choose_value(visits_per_day, 1_000), plan)
            alerts = feed_clicks(StepMonitor(FIELDS), clicks, FIELDS)
            results, false_incidents = score_monitor_alerts(faults, alerts)
            totals = (sum(row[key] for row in results) for key in ("localised", "incident_count"))
            rows.append([*totals, compute_median_loss(results), len(false_incidents)])
        cells = [", ".join(f"{value:g}" for value in column) for column in zip(*rows, strict=True)]
        table.add_row(label, len(rows), f"{cells[0]} of {len(faults)}", *cells[1:])
    return table


def time_command(*arguments):
    """Run `streamminer` with `arguments`, and return its wall time and its CPU time in seconds."""
    command = [sys.executable, "-m", "streamminer_consumers", *map(str, arguments)]
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def measure_overhead():
    """Compare a whole `replay` process with and without alerts and three segment fields."""
    columns = ["Log", "Without, s", "With alerts and segments", "CPU without, s", "CPU with"]
    table = Table("step-monitor-overhead", columns)
    clicks, _ = load_log(SEEDS[0], 14, scale_size(100_000))
    clicks = clicks.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC")))
    with tempfile.TemporaryDirectory() as directory:
        alert_arguments = [f"--alerts={directory}/alerts", *(f"--segment={f}" for f in FIELDS)]
        for label, write in select_cases(
            [("jsonl", clicks.write_ndjson), ("parquet", clicks.write_parquet)]
        ):
            write(path := Path(directory, f"clicks.{label}"))
            arguments = [
                "replay",
                path,
                "--session=visitor",
                "--item=page",
                "--time=time",
                "--quiet",
            ]
            rounds = [
                [time_command(*arguments), time_command(*arguments, *alert_arguments)]
                for _ in select_cases(range(3))
            ]
            plain, monitored = np.min(rounds, axis=0)
            wall_increase, cpu_increase = (f"{ratio - 1:+.0%}" for ratio in monitored / plain)
            table.add_row(label, float(plain[0]), wall_increase, float(plain[1]), cpu_increase)
    return table


def read_public_logs():
    if IS_SMOKE_TEST:  # The generated substitutes have no times.
        yield "generated", load_log(SEEDS[0], 1, 1_000)[0], ["browser"]
        return
    pattern = r'^(?<visitor>\S+) \S+ \S+ \[(?<time>[^\]]+)\] "\S+ (?<page>[^ ?]+)[^"]*" .*"(?<agent>[^"]*)"$'
    lines = pl.Series(gzip.decompress((DATA / "access.log.gz").read_bytes()).decode().splitlines())
    access = lines.str.extract_groups(pattern).struct.unnest().drop_nulls()
    access = access.with_columns(pl.col("time").str.to_datetime("%d/%b/%Y:%T %z").dt.epoch("us"))
    yield "access.log", access, ["agent"]
    is_asset = pl.col("page").str.contains(r"\.(png|jpe?g|gif|ico|css|js|ttf|woff)$")
    yield "access.log without assets", access.remove(is_asset), ["agent"]
    shop = pl.read_csv(DATA / "eshop_clicks.csv.gz", separator=";")
    for name, column in (
        ("models", "page 2 (clothing model)"),
        ("categories", "page 1 (main category)"),
    ):
        clicks = shop.select(
            pl.col("country").cast(str),
            visitor=pl.col("session ID").cast(str),
            page=pl.col(column).cast(str),
            time=pl.datetime("year", "month", "day").dt.epoch("us"),
        )
        yield f"eshop_clicks by {name}", clicks, ["country"]


def measure_public_logs():
    table = Table("step-monitor-public", ["Log", "Clicks", "Evaluated minutes", "Breaks"])
    for name, clicks, fields in read_public_logs():
        monitor = StepMonitor(fields)
        records = feed_clicks(monitor, clicks.sort("time", maintain_order=True), fields)
        break_count = sum(alert.kind != "resolved" for alert in records)
        table.add_row(name, len(clicks), monitor.get_status().evaluated_minutes, break_count)
    return table


def measure_endurance():
    """Eight weeks, in which every day has new products and nearly every click a new `user`."""
    table = Table("step-monitor-endurance", ["Week", "Rows", "Arrays, MB", "Stored, MB", "Breaks"])
    fields = (*FIELDS, "user")
    monitor = StepMonitor(fields)
    for week in range(choose_value(8, 2)):
        clicks, _ = load_log(SEEDS[week % len(SEEDS)], 14, scale_size(100_000))
        clicks = clicks.filter(pl.col("time") < (MONDAY + 7 * DAY) * 10**6)
        clicks = clicks.with_columns(pl.col("time") + week * 7 * DAY * 10**6)
        day = (pl.col("time") // (DAY * 10**6)).cast(str)
        clicks = clicks.with_columns(
            pl.col("visitor", "version") + f"-{week}",
            page=pl.when(pl.col("page").str.starts_with("/p/"))
            .then(pl.col("page") + "-" + day)
            .otherwise("page"),
            user=(pl.int_range(pl.len()) % 1_000_000).cast(str),
        )
        break_count = sum(
            alert.kind != "resolved" for alert in feed_clicks(monitor, clicks, fields)
        )
        array_bytes = sum(array.nbytes for array in monitor._counters.state)
        stored_bytes = sum(len(read()) for read in monitor.save_state().values())
        table.add_row(
            week + 1,
            monitor.get_status().row_count,
            array_bytes / 1e6,
            stored_bytes / 1e6,
            break_count,
        )
    return table


SCENARIOS = {
    "Standard": (SEEDS, 14, 100_000, plan_faults),
    "Other steps and segments": (SEEDS, 14, 100_000, plan_other_faults),
    "The same, two at once": (SEEDS, 14, 100_000, plan_simultaneous_faults),
    "A tenth of the traffic": (SEEDS, 14, 10_000, plan_faults),
    "Ten times the traffic, four days": (SEEDS[:2], 4, 1_000_000, plan_early_faults),
    "First day, 12,000 visits": (range(202, 210), 1, 12_000, plan_first_day_fault),
}
SECTIONS = {
    "quality": measure_quality,
    "public": measure_public_logs,
    "endurance": measure_endurance,
    "overhead": measure_overhead,
}


def run(names=tuple(SECTIONS)):
    for name in names:
        yield SECTIONS[name]()


if __name__ == "__main__":
    for table in run(sys.argv[1:] or SECTIONS):
        print(table.to_markdown())
