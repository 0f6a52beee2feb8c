"""The accuracy of `rank_segments` on RobustSpot's incidents, with its authors' labels."""

import json
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

import polars as pl

from streamminer.alerts.localisation import rank_segments
from tests.benchmarks.harness import IS_SMOKE_TEST, Table, choose_value
from tests.streams import SHARED


class RankedIncident(NamedTuple):
    causes: list[dict]
    segments: list[dict]
    cpu_time_ms: float


def rank_incidents(directory):
    """Rank the segments of each incident. Minute 0 is the incident; earlier ones are the baseline."""
    counts, incidents = pl.read_parquet(directory / "counts.parquet"), []
    for label in map(json.loads, (directory / "labels.jsonl").read_text().splitlines()):
        rows, columns = counts.filter(case=label["case"]), [*label["fields"], "trials", "failures"]
        baseline, current = rows.filter(pl.col("minute") < 0), rows.filter(minute=0)
        start = time.process_time()
        segments = rank_segments(baseline.select(columns), current.select(columns))
        cpu_time_ms = 1e3 * (time.process_time() - start)
        incidents.append(RankedIncident(label["causes"], segments, cpu_time_ms))
    return incidents


def measure_accuracy(incidents):
    """Return the F1 of the first segment, and the share of incidents with a label in the top five."""
    hit_count = sum(incident.segments[0] in incident.causes for incident in incidents)
    cause_count = sum(len(incident.causes) for incident in incidents)
    top_five_count = sum(
        any(c in incident.segments for c in incident.causes) for incident in incidents
    )
    return 2 * hit_count / (len(incidents) + cause_count), top_five_count / len(incidents)


def write_generated_incidents(directory):
    """Write two small incidents in the format of the labelled ones."""
    rows = [
        {"case": case, "minute": minute, "cdn": cdn, "trials": 100}
        | {"failures": 50 if (minute, cdn) == (0, case) else 5}
        for case, minute, cdn in product("ab", (-1, 0), "abc")
    ]
    labels = [{"case": case, "fields": ["cdn"], "causes": [{"cdn": case}]} for case in "ab"]
    pl.DataFrame(rows).write_parquet(directory / "counts.parquet")
    pl.DataFrame(labels).write_ndjson(directory / "labels.jsonl")


def run():
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = choose_value(SHARED / "incidents", Path(temporary_directory))
        if IS_SMOKE_TEST:
            write_generated_incidents(directory)
        incidents = rank_incidents(directory)
    table = Table("localisation", ["Incidents", "F1", "Label in top five", "Median ms"])
    f1, top_five_rate = measure_accuracy(incidents)
    median_ms = statistics.median(incident.cpu_time_ms for incident in incidents)
    table.add_row(len(incidents), f1, f"{top_five_rate:.1%}", median_ms)
    yield table
