"""The incidents that are reported for scenarios of changing probabilities."""

import json
from random import Random

import pytest
from scipy.stats import fisher_exact

from streamminer import Alert
from streamminer.alerts.changes.evidence import RuleCounts, compute_p_value
from streamminer_consumers.cli import main
from streamminer_consumers.options.config import Config
from tests.alerts.support import collect_alerts, generate_phases, summarize_alerts

BASELINE = (12_000, {})
FAILED, RESOLVED = "cart -> pay vanished", "cart -> pay resolved"
SALE = "sale -> jacket appeared"

SCENARIOS = {
    "a stationary stream": ([(30_000, {})], []),
    "confidence at the threshold": ([(15_000, {"read": 0.5}), (15_000, {"read": 0.49})], []),
    "a change below the minimum": ([BASELINE, (20_000, {"pay": 0.76})], []),
    "an atypical start": ([(1_500, {"pay": 0.1}), (25_000, {})], []),
    "a break": ([BASELINE, (6_000, {"pay": 0.2}), (25_000, {})], [FAILED, RESOLVED]),
    "a total break": ([BASELINE, (6_000, {"pay": 0}), (25_000, {})], [FAILED, RESOLVED]),
    "a break of one checkpoint": ([BASELINE, (500, {"pay": 0}), (22_000, {})], [FAILED, RESOLVED]),
    "a permanent change": ([BASELINE, (35_000, {"pay": 0.3})], [FAILED]),
    "a late recovery": ([BASELINE, (35_000, {"pay": 0}), (22_000, {})], [FAILED, RESOLVED]),
    "a recovery in two steps": (
        [BASELINE, (15_000, {"pay": 0}), (15_000, {"pay": 0.4}), BASELINE],
        [FAILED, RESOLVED],
    ),
    "a recovery to better than before": (
        [BASELINE, (5_000, {"pay": 0.2}), (15_000, {"pay": 0.99})],
        [FAILED, RESOLVED],
    ),
    "a recurrence": ([BASELINE, *[(4_000, {"pay": 0.2}), (4_000, {})] * 2], [FAILED, RESOLVED] * 2),
    "a gradual decline": (
        [
            BASELINE,
            *((1_000, {"pay": 0.8 - index / 40}) for index in range(24)),
            (9_000, {"pay": 0.2}),
        ],
        ["cart -> pay weakened"],
    ),
    "a second fall from a permanent change": (
        [BASELINE, (25_000, {"pay": 0.6}), (9_000, {"pay": 0.1})],
        ["cart -> pay weakened", FAILED],
    ),
    "a small decrease followed by a break": (
        [BASELINE, (6_000, {"pay": 0.62}), (4_000, {"pay": 0.02})],
        ["cart -> pay weakened", FAILED],
    ),
    "a rise that turns into a fall": (
        [BASELINE, (5_000, {"read": 0.9}), (5_000, {"read": 0.1}), BASELINE],
        [f"blog -> read {kind}" for kind in ("strengthened", "resolved", "vanished", "resolved")],
    ),
    "a campaign": (
        [BASELINE, (15_000, {"sale": 0.1}), (22_000, {})],
        [SALE, "sale -> jacket resolved"],
    ),
    "a break during a campaign": (
        [BASELINE, (3_000, {"sale": 0.5}), (9_000, {"sale": 0.5, "pay": 0.2})],
        [SALE, FAILED],
    ),
    "two causes at once": (
        [BASELINE, (12_000, {"pay": 0.1, "read": 0.05})],
        [FAILED, "blog -> read vanished"],
    ),
    "a second cause behind the same page": (
        [BASELINE, (6_000, {"pay": 0.2}), (9_000, {"pay": 0.2, "wish": 0.1})],
        [FAILED, "cart -> wish vanished"],
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_cause_is_reported_once(name):
    phases, expected = SCENARIOS[name]
    assert summarize_alerts(collect_alerts(generate_phases(Random(name), *phases))) == expected


@pytest.fixture(scope="module")
def outage():
    return generate_phases(Random(1), BASELINE, (8_000, {"pay": 0.2}), BASELINE)


@pytest.mark.parametrize(
    "options",
    [
        {"window": "all"},
        {"window": 1_000, "every": 4_000},
        {"every": 50},
        {"rules": "all"},
        {"consequent": "pay"},
        {"top": 1, "antecedent": "cart", "consequent": "pay"},
        {"max_patterns": 150, "min_support": "0.1%"},
    ],
    ids=str,
)
def test_incidents_do_not_depend_on_mining_options(outage, options):
    opened, resolved = summarize_alerts(collect_alerts(outage, **options))
    assert opened in (FAILED, "cart -> pay weakened")
    assert resolved == RESOLVED


def test_only_published_rules_are_tracked(outage):
    assert collect_alerts(outage, antecedent="blog", consequent="read") == []
    assert collect_alerts(outage, rules="none") == []


def test_alert_has_measures_and_related_rules(outage):
    opened, resolved = (
        json.loads(alert.to_json()) for alert in collect_alerts(outage, max_related=8)
    )
    paid = ["pay" in visit for visit in outage[12_000:12_500] if "cart" in visit]
    assert opened["sequence"] == 24  # The first checkpoint, at 500 visits, is too early to publish.
    assert opened["before"] == pytest.approx(0.8, abs=0.02)
    assert opened["after"] == sum(paid) / len(paid)
    assert opened["p_value"] < 1e-9
    assert opened["incident"] == resolved["incident"] == 1
    assert resolved["after"] > 0.7 > 0.3 > resolved["before"]
    sides = [(rule["antecedent"], rule["consequent"]) for rule in opened["related"]]
    assert len(sides) == 8 and opened["more_related"] > 0
    assert (["cart"], ["pay"]) not in sides
    assert all({"pay", "thanks"} & {*left, *right} for left, right in sides)


def test_rule_that_slowly_becomes_frequent_is_reported_as_appeared():
    baskets = generate_phases(Random(1), (22_000, {}), (20_000, {"sale": 0.0155}))
    (alert,) = collect_alerts(baskets, consequent="jacket")
    assert summarize_alerts([alert]) == [SALE]
    assert alert.sequence > 43 + 15


def test_min_change_filters_small_changes():
    baskets = generate_phases(Random(2), (20_000, {}), (15_000, {"pay": 0.72}))
    assert collect_alerts(baskets, min_change=0.2) == []
    assert summarize_alerts(collect_alerts(baskets, min_change=0.03)) == ["cart -> pay weakened"]


def test_constantly_oscillating_rule_raises_no_alert():
    rng = Random(3)
    phases = [(500, {"pay": 0.7 + (-1) ** index * 0.2}) for index in range(80)]
    assert [
        alert for alert in collect_alerts(generate_phases(rng, *phases)) if alert.sequence > 10
    ] == []


def test_p_values_are_twice_the_smaller_tail_of_fishers_test():
    rng = Random(4)
    for _ in range(50):
        old_trials, new_trials = rng.randint(1, 300), rng.randint(1, 60)
        old_hits, new_hits = rng.randint(0, old_trials), rng.randint(0, new_trials)
        table = [[old_hits, old_trials - old_hits], [new_hits, new_trials - new_hits]]
        tail = min(fisher_exact(table, side).pvalue for side in ("less", "greater"))
        actual = compute_p_value(
            RuleCounts(old_hits, old_trials, 500), RuleCounts(new_hits, new_trials, 500), False
        )
        assert actual == pytest.approx(min(2 * tail, 1))


def test_demo_reports_campaign_and_fault(tmp_path):
    assert main(["demo", "--alerts", str(tmp_path / "alerts.jsonl")]) == 0
    lines = (tmp_path / "alerts.jsonl").read_text().splitlines()
    alerts = [Alert.from_dict(json.loads(line)) for line in lines]
    assert summarize_alerts(alerts) == [
        "/winter-sale -> /winter-sale/down-jacket appeared",
        "/checkout -> /pay weakened",
        "/checkout -> /pay resolved",
    ]
    assert [(alert.time.hour, alert.severity, alert.segment) for alert in alerts] == [
        (8, "change", {}),
        (14, "break", {"browser": "safari"}),
        (17, "break", {"browser": "safari"}),
    ]


def test_alerts_are_enabled_only_with_an_output():
    assert not Config(min_change=0.2).pipeline_options.has_alerts
    for option in ({"alerts": "a"}, {"watch": "a -> b"}, {"report": "r.html"}):
        assert Config(**option).pipeline_options.has_alerts
