"""Sessions that the end of the input truncates are mined, but not tested for changes."""

import random

import polars as pl
import pytest

from streamminer import EventMiner

END_S = 4 * 3_600


def collect_alerts(failure_start_s, **options):
    rng, rows = random.Random(0), []
    for visitor in range(END_S):
        pages = ["/", "/blog", "/about"]
        if rng.random() < 0.4:
            pays = rng.random() < (0.9 if visitor < failure_start_s else 0.1)
            pages = ["/", "/checkout", "/pay" if pays else "/"]
        rows += [(visitor, page, visitor + 600 * index) for index, page in enumerate(pages)]
    events = pl.DataFrame(rows, ["user", "page", "at"], orient="row").filter(pl.col("at") < END_S)
    miner = EventMiner(session="user", item="page", time="at", window="1h", alerts=True, **options)
    snapshots = list(miner.mine(events.with_columns(pl.col("at") + 1_699_999_200)))
    assert snapshots[-1].seen == END_S
    assert all(
        alert.sequence == snapshot.sequence for snapshot in snapshots for alert in snapshot.alerts
    )
    return [alert for snapshot in snapshots for alert in snapshot.alerts]


@pytest.mark.parametrize("options", [{}, {"watch": ["/checkout -> /pay"]}])
def test_steady_log_that_ends_raises_no_alert(options):
    assert collect_alerts(END_S, **options) == []


def test_failure_after_last_checkpoint_raises_alert():
    alerts = collect_alerts(END_S - 3_400, every=2_000, watch=["/checkout -> /pay"])
    assert [(alert.severity, alert.consequent) for alert in alerts] == [("break", ("/pay",))]


def test_watched_rule_is_tested_after_last_checkpoint():
    alerts = collect_alerts(END_S - 3_400, every=2_000, watch=["/, /checkout -> /pay"])
    assert [alert.kind for alert in alerts if alert.watched] == ["vanished"]
