"""The `watch` option."""

from random import Random

import polars as pl
import pytest

from streamminer import EventMiner
from streamminer.alerts.changes import unmatched_watches
from streamminer.errors import OptionError
from streamminer.options.alerts import parse_rule
from streamminer.options.pipeline import PipelineOptions
from tests.alerts.support import collect_alerts, generate_phases, summarize_alerts


def test_infrequent_rule_is_tested_only_if_watched():
    baskets = generate_phases(Random(1), (25_000, {}), (20_000, {"redeem": 0.1}), (20_000, {}))
    assert collect_alerts(baskets) == []
    alerts = collect_alerts(baskets, watch="coupon -> redeem")
    assert summarize_alerts(alerts) == ["coupon -> redeem weakened", "coupon -> redeem resolved"]
    assert all(alert.watched for alert in alerts)
    assert alerts[0].before > 0.8 and alerts[0].after < 0.4


def test_watch_detects_change_in_rule_too_rare_for_history():
    def generate_period(item):
        return ([["a", item]] + [["other"]] * 499) * 60

    baskets = generate_period("b") + generate_period("c") + generate_period("b")
    alerts = collect_alerts(baskets, window=1_000, every=50, rules="none", watch="a -> b")
    assert [(alert.kind, alert.before, alert.after) for alert in alerts] == [
        ("weakened", 1, 0),
        ("resolved", 0, 1),
    ]


def test_watched_rule_leads_its_incident():
    baskets = generate_phases(Random(2), (12_000, {}), (6_000, {"pay": 0.2}), (22_000, {}))
    alerts = collect_alerts(baskets, watch=["home, cart -> thanks", "blog -> read", "no -> such"])
    assert summarize_alerts(alerts) == [
        "cart, home -> thanks vanished",
        "cart, home -> thanks resolved",
    ]
    assert "cart -> pay vanished" in summarize_alerts(alerts[0].related)


def test_watch_detects_break_between_checkpoints():
    baskets = generate_phases(Random(3), (24_000, {}), (600, {"pay": 0}), (15_400, {}))
    assert collect_alerts(baskets, every=20_000) == []
    alerts = collect_alerts(baskets, every=20_000, watch="cart -> pay")
    assert summarize_alerts(alerts) == ["cart -> pay vanished", "cart -> pay resolved"]
    assert alerts[0].after < 0.1


def test_slow_drift_accumulates():
    phases = [(8_000, {"pay": 0.9 - index / 25}) for index in range(9)]
    alerts = collect_alerts(
        generate_phases(Random(4), *phases), window=1_000, rules="none", watch="cart -> pay"
    )
    assert alerts and {alert.kind for alert in alerts} <= {"weakened", "vanished"}


@pytest.mark.parametrize(("threshold", "count_before_finish"), [(50_000, 0), (10, 1)])
def test_misspelled_watch_logs_one_warning_for_all_groups(
    caplog, monkeypatch, threshold, count_before_finish
):
    monkeypatch.setattr(unmatched_watches, "WARNING_TRANSACTION_COUNT", threshold)
    events = pl.DataFrame(
        [
            {"visitor": visitor, "page": page, "time": 3600 * visitor, "site": visitor % 2}
            for visitor in range(200)
            for page in ("/", "/cart" if visitor % 2 else "/pay")
        ]
    )
    watch = ["/ -> /cart", "/ -> /pay", "/ -> /pya"]
    miner = EventMiner(session="visitor", item="page", time="time", group_by="site", watch=watch)
    for batch in events.iter_slices(100):
        miner.update(batch)
    assert len(caplog.messages) == count_before_finish
    miner.finish()
    [message] = caplog.messages
    assert message.startswith("watch '/ -> /pya' cannot be tested yet: none of ")
    assert "transactions contains '/pya'." in message


def test_parse_rule_handles_spaces_and_quotes():
    assert parse_rule("b,a→ c d") == (("a", "b"), ("c d",))
    assert parse_rule('"x->y" -> "p, q"') == (("x->y",), ("p, q",))


@pytest.mark.parametrize(
    "rule", ["a", "a ->", "-> b", "a -> b -> c", "a,,b -> c", "a -> a", "a\nb -> c"]
)
def test_invalid_rule_is_rejected(rule):
    with pytest.raises(OptionError, match="watch must"):
        PipelineOptions(watch=rule)
