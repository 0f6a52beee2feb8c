"""The options and inputs of the fixtures. A change here invalidates every release's fixtures."""

import json
import random

START_TIME_S = 1_700_000_000
PARTITION_COUNT = 2
TAXONOMY_CSV = "child,parent\n/cart,funnel\n/pay,funnel\n/café,content\n"
TAXONOMY = {"/cart": "funnel", "/pay": "funnel", "/café": "content"}

RULE_MINER_OPTIONS = {
    "rule_miner_count_window": {
        "window": 600,
        "every": 250,
        "min_count": 20,
        "taxonomy": TAXONOMY,
        "bin": "price=q4",
        "measures": "all",
    },
    "rule_miner_time_window": {
        "window": "10m",
        "every": "4m",
        "min_count": 20,
        "taxonomy": "taxonomy.csv",
        "bin": "price=0,30,60",
        "paths": True,
    },
}
_SESSION_OPTIONS = {
    "session": "visitor",
    "item": "page",
    "time": "time",
    "session_gap": "1m",
    "grace": "30s",
    "min_count": 30,
    "alerts": True,
    "watch": "/cart -> /pay",
}
EVENT_MINER_OPTIONS = {
    "event_miner_count_window": {
        **_SESSION_OPTIONS,
        "window": 1000,
        "every": 200,
        "taxonomy": "url",
        "paths": True,
    },
    "event_miner_time_window": {
        **_SESSION_OPTIONS,
        "window": "20m",
        "every": "4m",
        "group_by": "site",
        "category": "section",
        "with_": "device",
        "bin": "price=q2",
    },
}
STAGE_OPTIONS = {
    **_SESSION_OPTIONS,
    "window": "20m",
    "every": "4m",
    "group_by": "site",
    "taxonomy": TAXONOMY,
    "bin": "price=0,50",
    "paths": True,
    "exclude": "^/admin",
    "where": "device!=crawler",
}
GOLDEN_OPTIONS = EVENT_MINER_OPTIONS["event_miner_count_window"] | {"group_by": "site"}


def generate_visits(visit_count):
    """Yield each visit's pages and price. From 3,000 to 6,000, even visits rarely reach /pay."""
    rng = random.Random(1)
    for index in range(visit_count):
        pages = ["/home"]
        if rng.random() < 0.5:
            pay_probability = 0.1 if index % 2 == 0 and 3_000 <= index < 6_000 else 0.9
            pages += ["/cart", "/pay", "/pay/done"] if rng.random() < pay_probability else ["/cart"]
        if rng.random() < 0.4:
            pages.append("/café")
        yield pages, int(rng.random() * 100)


def generate_baskets():
    """Return 2,000 baskets and their times in seconds."""
    baskets = [[*pages, f"price={price}"] for pages, price in generate_visits(2_000)]
    return baskets, [START_TIME_S + index for index in range(len(baskets))]


def generate_events():
    """Return the events of 9,000 overlapping visits to two sites, in time order."""
    events = [
        {
            "site": "éa"[index % 2],
            "visitor": f"v{index}",
            "page": page,
            "section": "funnel" if page.startswith(("/cart", "/pay")) else "content",
            "device": "phone" if index % 3 else "desktop",
            "price": price,
            "time": START_TIME_S + index + 2.125 * step,
        }
        for index, (pages, price) in enumerate(generate_visits(9_000))
        for step, page in enumerate(pages)
    ]
    return sorted(events, key=lambda event: event["time"])


def write_event_log(path):
    """Write the events to `path` as JSON lines."""
    path.write_text("".join(f"{json.dumps(event)}\n" for event in generate_events()))


def serialize_snapshots(snapshots):
    """Return the parsed JSON of each snapshot, with its alerts."""
    return [
        {
            "snapshot": json.loads(snapshot.to_json()),
            "alerts": [json.loads(alert.to_json()) for alert in snapshot.alerts],
        }
        for snapshot in snapshots
    ]


def continue_rule_miner(miner, input_offset):
    """Return what `miner` reports now, and what it publishes for the remaining baskets."""
    baskets, times = generate_baskets()
    return {
        "latest": serialize_snapshots([miner.latest]),
        "count": miner.count(["/cart", "/pay"]),
        "snapshots": serialize_snapshots(miner.mine(baskets[input_offset:], times[input_offset:])),
    }


def continue_event_miner(miner, input_offset):
    """Return what `miner` reports now, and what it publishes for the remaining events."""
    return {
        "latest": serialize_snapshots([miner.latest]),
        "snapshots": serialize_snapshots(
            miner.update(generate_events()[input_offset:]) + miner.finish()
        ),
        "records": {"read": miner.tally.read, "used": miner.tally.used},
    }
