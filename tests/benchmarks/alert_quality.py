"""False, missed and late alerts on public data.

The figures do not depend on timing. The defaults were chosen on seeds below 100.
"""

from collections import Counter

import numpy as np
import polars as pl

from streamminer.core.baskets import Baskets
from tests.alerts.support import create_miner
from tests.benchmarks.harness import DATA, Table, choose_value, select_cases
from tests.streams import read_baskets

FILES = select_cases(("kosarak_head", "retail"))
EVERY = 1_000
OPTIONS = {"window": 20_000, "every": EVERY, "min_support": "0.3%"}
FIRST_SEED = 1_000
STEADY_RUNS, DECREASE_RUNS, NEW_RULE_RUNS = choose_value((5, 100, 40), (1, 1, 2))
STEADY_CHECKPOINTS = choose_value(1_000, 25)


def read_visits(name):
    return pl.Series(read_baskets(DATA / f"{name}.dat.gz"), dtype=pl.List(pl.String))


def sample_visits(rng, pool, checkpoints):
    return pool.gather(rng.integers(len(pool), size=checkpoints * EVERY))


def insert_rule(rng, baskets, support, confidence):
    """Add A to `baskets` at `support`, and B to those at `confidence` and to 2% of the others."""
    has_a = rng.random(len(baskets)) < support
    has_b = rng.random(len(baskets)) < np.where(has_a, confidence, 0.02)
    frame = pl.DataFrame({"items": baskets, "A": has_a, "B": has_b})
    added = (pl.when(item).then(pl.lit(item)) for item in "AB")
    return frame.select(pl.concat_list("items", *added)).to_series()


def iter_snapshots(baskets):
    return create_miner(**OPTIONS).feed_baskets(Baskets.from_polars(baskets))


def collect_incidents(baskets):
    """Return the number of snapshots, and the alerts that open an incident."""
    alerts = [snapshot.alerts for snapshot in iter_snapshots(baskets)]
    return len(alerts), [alert for batch in alerts for alert in batch if alert.kind != "resolved"]


def simulate_decrease(rng, pool):
    """Halve a rule's confidence near checkpoint 30. Return each alert with its delay."""
    baskets = sample_visits(rng, pool, 60)
    change = int(rng.integers(25 * EVERY, 35 * EVERY))
    confidence = np.where(np.arange(len(baskets)) < change, 0.6, 0.3)
    stream = iter_snapshots(insert_rule(rng, baskets, 0.05, confidence))
    results = [(snapshot.seen, alert) for snapshot in stream for alert in snapshot.alerts]
    return [(-((change - seen) // EVERY), alert) for seen, alert in results]


def simulate_new_rule(rng, pool):
    """Add a rule with a support from 0.32% to 4%. Return each alert with its delay."""
    baskets = sample_visits(rng, pool, 60)
    change = int(rng.integers(25 * EVERY, 35 * EVERY))
    support = np.where(np.arange(len(baskets)) < change, 0, 0.004 * 12.5 ** rng.random())
    frequent_at, results = None, []
    for snapshot in iter_snapshots(insert_rule(rng, baskets, support, 0.8)):
        results += [(snapshot.sequence, alert) for alert in snapshot.alerts]
        rules = (
            snapshot.rules.to_polars() if frequent_at is None and snapshot.seen > change else None
        )
        if (
            rules is not None
            and ((rules["antecedent"] == ["A"]) & (rules["consequent"] == ["B"])).any()
        ):
            frequent_at = snapshot.sequence
    return (
        None
        if frequent_at is None
        else [(sequence - frequent_at, alert) for sequence, alert in results]
    )


def score_runs(runs):
    """Count all runs, timely ones, and those with only an A → B alert. Add the median delay."""
    runs, counts, delays = [alerts for alerts in runs if alerts is not None], Counter(), []
    for alerts in runs:
        relevant = [
            (delay, alert)
            for delay, alert in alerts
            if {"A", "B"} & {*alert.antecedent, *alert.consequent}
        ]
        if relevant and 0 <= relevant[0][0] <= 5:
            (delay, first), is_only = relevant[0], len(alerts) == 1
            led = (first.antecedent, first.consequent) == (("A",), ("B",))
            counts.update(timely=1, led=is_only and led)
            delays.append(delay)
    return len(runs), counts["timely"], counts["led"], int(np.median(delays))


def measure_dataset(name, steady_runs, decrease_runs, new_rule_runs):
    """Return the table's column for the data set `name`."""
    pool = read_visits(name)
    rngs = (np.random.default_rng(FIRST_SEED + index) for index in range(10_000))
    steady = [
        collect_incidents(sample_visits(next(rngs), pool, STEADY_CHECKPOINTS))
        for _ in range(steady_runs)
    ]
    column = [
        f"{sum(len(results) for _, results in steady)} in {sum(count for count, _ in steady):,}"
    ]
    for change, count in ((simulate_decrease, decrease_runs), (simulate_new_rule, new_rule_runs)):
        runs, timely, led, delay = score_runs(change(next(rngs), pool) for _ in range(count))
        column += [f"{timely} of {runs}", led, delay]
    checkpoints, results = collect_incidents(pool)
    return [*column, f"{len(results)} in {checkpoints}"]


def run(runs=(STEADY_RUNS, DECREASE_RUNS, NEW_RULE_RUNS)):
    table = Table("alert-quality", ["", *FILES])
    detail_labels = (
        "… in which it is the run's only alert, and is led by the rule",
        "Median delay in checkpoints",
    )
    labels = (
        "**Steady:** false incidents in so many checkpoints",
        "**A fall:** runs with an alert within five checkpoints",
        *detail_labels,
        "**A new rule:** runs with an alert within five checkpoints of its becoming frequent",
        *detail_labels,
        "**The file in its real order:** incidents in so many checkpoints",
    )
    for row in zip(labels, *(measure_dataset(name, *runs) for name in FILES), strict=True):
        table.add_row(*row)
    yield table
