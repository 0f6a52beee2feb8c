"""Logs with an incident, and ways to split them into files."""

import json
import random
from pathlib import Path

START_S = 1_700_000_000
STATE = ["--state-dir", "state"]
WINDOW = ["--window", "600", "--every", "100", "--min-count", "5", "--warmup", "0"]
EVENTS = ["--session", "visitor", "--item", "page", "--time", "time", "--session-gap", "1m"]
OPTIONS_BY_KIND = {
    "events": [*EVENTS, *WINDOW, "--paths"],
    "timed baskets": ["--items", "items", "--time", "time", *WINDOW],
    "baskets": ["--items", "items", *WINDOW],
}


def generate_records(kind, visit_count=3_050, seed=0):
    """Return records in time order, with equal times. Payments fail in the third quarter."""
    rng, records = random.Random(seed), []
    for visit in range(visit_count):
        pages = rng.choice([["home"], ["home", "help"], ["cart", "pay"], ["home", "cart", "pay"]])
        if 0.5 < visit / visit_count < 0.75:
            pages = [page for page in pages if page != "pay"]
        time = START_S + visit // 2 * 6
        if kind == "events":
            records += [
                {"visitor": f"v{visit}", "page": page, "time": time + step * rng.choice([10, 12])}
                for step, page in enumerate(pages)
            ]
        else:
            records.append({"items": pages, "time": time})
    return sorted(records, key=lambda record: record["time"])


def split_records(records, rng, overlap_s=0):
    """Return three parts of `records`. Their times overlap by up to `overlap_s`."""
    records = sorted(records, key=lambda record: record["time"] + rng.randint(0, overlap_s))
    first, second = (int(len(records) * rng.uniform(low, low + 0.2)) for low in (0.4, 0.65))
    return records[:first], records[first:second], records[second:]


def format_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write_log(name, records):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(format_lines(records))
    return name
