"""Miners with alerts on, and a basket generator with adjustable probabilities."""

from streamminer.alerts.changes.monitor import RuleChangeMonitor
from streamminer.alerts.registry import IncidentRegistry
from streamminer.core.baskets import as_baskets
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline.window_miner import WindowMiner

SHOP = {"window": 10_000, "every": 500, "min_support": "1%"}


def create_miner(**options):
    pipeline_options = PipelineOptions(alerts=True, **options)
    return WindowMiner(
        pipeline_options, watcher=RuleChangeMonitor(pipeline_options, IncidentRegistry(None, 20))
    )


def generate_visits(rng, length, *, pay=0.8, read=0.6, sale=0.0, wish=0.6, redeem=0.9):
    """Return `length` baskets. Each keyword is the probability of a page, given its source."""
    steps = [
        (None, "home", 0.85),
        (None, "search", 0.4),
        (None, "cart", 0.2),
        ("cart", "pay", pay),
        ("pay", "thanks", 0.9),
        ("cart", "wish", wish),
        (None, "blog", 0.15),
        ("blog", "read", read),
        (None, "sale", sale),
        ("sale", "jacket", 0.7),
        (None, "coupon", 0.006),
        ("coupon", "redeem", redeem),
    ]
    baskets = [[] for _ in range(length)]
    for basket in baskets:
        for source, page, probability in steps:
            if (source is None or source in basket) and rng.random() < probability:
                basket.append(page)
    return baskets


def generate_phases(rng, *phases):
    """Concatenate the visits of `phases`: pairs of a length and keywords for `generate_visits`."""
    return [
        basket
        for length, overrides in phases
        for basket in generate_visits(rng, length, **overrides)
    ]


def collect_alerts(baskets, **options):
    snapshots = create_miner(**SHOP | options).feed_baskets(as_baskets(baskets))
    return [alert for snapshot in snapshots for alert in snapshot.alerts]


def summarize_alerts(alerts):
    return [
        f"{', '.join(alert.antecedent)} -> {', '.join(alert.consequent)} {alert.kind}"
        for alert in alerts
    ]
