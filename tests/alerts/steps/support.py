"""Small click logs with planted faults, and ways to feed them to a monitor."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from streamminer.alerts.steps.monitor import StepMonitor
from streamminer.core.state import StateChangelog

MINUTE_US = 60_000_000
START = datetime(2026, 1, 5, tzinfo=UTC)
START_US = int(START.timestamp()) * 10**6
HOUR, DAY = 60, 1440
FIELDS = ("browser", "country")
BROWSERS = {"chrome": 0.5, "safari": 0.3, "firefox": 0.2}
COUNTRIES = {"de": 0.5, "gb": 0.3, "us": 0.2}
SITE = {
    "/": {"/cart": 0.45, "/help": 0.25, "/login": 0.2},
    "/cart": {"/pay": 0.75, "/sale": 0.15},
    "/pay": {"/thanks": 0.85},
    "/help": {"/chat": 0.6, "/sale": 0.3},
    "/login": {"/account": 0.8, "/sale": 0.12},
    "/sale": {"/about": 0.6},
}


def get_time(minute):
    return START + timedelta(minutes=minute)


def get_minute(time):
    return (time - START) / timedelta(minutes=1)


def between(start, end):
    """Select the clicks from minute `start` to minute `end`."""
    return pl.col("time").is_between(
        START_US + start * MINUTE_US, START_US + end * MINUTE_US, "left"
    )


def generate_clicks(
    duration, visits_per_minute=20, *, seed=0, site=SITE, start=0, entry="/", complete=False
):
    """Random walks over `site`. Each click has its `source`, and `draw`, a uniform number.

    The log is cut at its end unless `complete`, in which case every visit runs to its last page.
    """
    rng = np.random.default_rng(seed)
    count = int(duration * visits_per_minute)
    visits = pl.DataFrame(
        {
            "visitor": f"{seed}-" + pl.int_range(count, eager=True).cast(pl.String),
            "time": START_US
            + (rng.uniform(start, start + duration, count) * MINUTE_US).astype(int),
            "browser": rng.choice(list(BROWSERS), count, p=list(BROWSERS.values())),
            "country": rng.choice(list(COUNTRIES), count, p=list(COUNTRIES.values())),
        }
    ).with_columns(page=pl.lit(entry), source=pl.lit(""))
    parts = [visits]
    for part in parts:
        targets = site.get(part["page"][0], {}) if len(part) else {}
        choices = np.searchsorted(np.cumsum(list(targets.values())), rng.random(len(part)))
        for index, target in enumerate(targets):
            moved = part.filter(choices == index)
            delays = np.minimum(rng.lognormal(3.4, 1, len(moved)), 1500) * 10**6
            times = moved["time"] + delays.astype(int)
            parts.append(moved.with_columns(time=times, source="page", page=pl.lit(target)))
    clicks = pl.concat(parts).sort("time", "visitor")
    clicks = clicks.with_columns(draw=rng.random(len(clicks)))
    return clicks if complete else clicks.filter(between(start, start + duration))


def break_step(clicks, source, target, start, end, *, share=1.0, detour=None, **segment):
    """End a share of the visits at a step, or send them to `detour`. `source` None is any page."""
    fails = between(start, end) & (pl.col("page") == target) & (pl.col("draw") < share)
    for field, value in ({**segment, "source": source} if source else segment).items():
        fails &= pl.col(field) == value
    is_lost = fails.cum_sum().over("visitor") > 0
    if detour is None:
        return clicks.filter(~is_lost)
    page = pl.when(fails).then(pl.lit(detour)).otherwise("page")
    return clicks.filter(fails | ~is_lost).with_columns(page=page)


def to_events(clicks):
    """Return `clicks` with a time column that the pipeline reads."""
    return clicks.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC")))


def merge_clicks(*logs):
    return pl.concat(logs).sort("time", "visitor")


def delay_clicks(clicks, arrival):
    """Reorder `clicks` by the expression `arrival`, which is also their watermark."""
    return clicks.with_columns(watermark=arrival).sort("watermark", maintain_order=True)


def feed_clicks(monitor, clicks, fields=FIELDS, batch_size=50_000):
    return [
        record
        for batch in clicks.iter_slices(batch_size)
        for record in monitor.add_events(
            batch["visitor"],
            batch["page"],
            batch["time"],
            [batch[field] for field in fields],
            batch.get_column("watermark", default=None),
        )
    ]


def replay_clicks(clicks, fields=FIELDS, **options):
    return feed_clicks(StepMonitor(fields, **options), clicks, fields)


def summarize_breaks(records):
    """Return each record's kind, pages and segment values as one line."""
    return [
        " ".join(
            [
                alert.kind,
                *alert.antecedent,
                *(f">{page}" for page in alert.consequent),
                *alert.segment.values(),
            ]
        )
        for alert in records
    ]


class Store:
    """A compacted topic of a monitor's records."""

    def __init__(self):
        self.records, self._changelog = {}, StateChangelog()

    def commit(self, monitor):
        """Store the monitor's state, and return the records that were written."""
        changes = self._changelog.compute_changes(monitor.save_state())
        self.records = {k: v for k, v in (self.records | changes).items() if v is not None}
        return {key: record for key, record in changes.items() if record is not None}

    def restore_state(self, monitor):
        self._changelog = StateChangelog()
        monitor.restore_state(self._changelog.load_records(self.records))
        return monitor
