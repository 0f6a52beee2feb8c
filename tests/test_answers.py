"""Findings, funnels, recommendations, automatic support and hints, through the public miners."""

import json
import pickle
import random
import re
import subprocess
import sys
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest

from streamminer import EventMiner, InputError, OptionError, RuleMiner, Snapshot, StateError, mine
from streamminer.core import StreamProperties, row_log
from streamminer.options import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.pipeline.jit_warmup import warm_up_extensions
from streamminer.rules import selector
from streamminer.rules.findings import refinement, triples
from streamminer_consumers.cli import main
from tests import naive
from tests.rules.findings.support import generate_noise, plant_groups
from tests.rules.naive_funnels import count_funnel
from tests.streams import generate_drifting_baskets, split_randomly

FUNNEL = "/p/* -> /cart -> /pay"


def generate_visits(rng, count):
    """Return visits with repeated clicks, over a catalogue that drifts."""
    return [
        rng.choices([f"/p/{n // 20}", f"/p/{n // 7}", "/cart", "/pay", "/"], k=rng.randint(0, 7))
        + ["/help", "/contact"] * (rng.random() < 0.3)
        for n in range(count)
    ]


def serialize_snapshots(snapshots):
    return [snapshot.to_json() for snapshot in snapshots]


@pytest.mark.parametrize("seed", range(6))
def test_answers_are_independent_of_batches_pickles_and_queries(seed, monkeypatch):
    monkeypatch.setattr(row_log, "VOCABULARY_SLACK", -(10**6))  # Recycle ids at every append.
    rng = random.Random(seed)
    visits = generate_visits(rng, 600)
    options = {"window": 200, "every": 50, "min_count": 5, "findings": 3, "funnel": FUNNEL}
    options |= [{}, {"paths": True}, {"taxonomy": "url"}][seed % 3]
    reference, miner, snapshots = RuleMiner(**options), RuleMiner(**options), []
    expected = reference.update(visits)
    for batch in split_randomly(rng, visits):
        snapshots += miner.update(batch)
        if rng.random() < 0.05:
            miner.snapshot()
            miner.recommend(["/cart"])
        if rng.random() < 0.05:
            miner = pickle.loads(pickle.dumps(miner))
    assert serialize_snapshots(snapshots) == serialize_snapshots(expected)
    assert miner.recommend(["/", "/cart"]) == reference.recommend(["/", "/cart"]) != []
    for snapshot in expected:
        window = [(visit, []) for visit in visits[: snapshot.seen][-200:]]
        assert list(snapshot.funnels) == [count_funnel(FUNNEL.split(" -> "), window, [], None)]
        assert Snapshot.from_json(snapshot.to_json()) == snapshot
    assert expected[-1].findings[0].items == ("/contact", "/help")


def test_whole_log_has_the_answers_of_one_window():
    visits = generate_visits(random.Random(0), 500)
    visits = [[*visit, f"price={len(visit)}"] for visit in visits]
    options = {"findings": 5, "funnel": FUNNEL, "min_count": 20, "bin": "price=q2"}
    (expected,) = RuleMiner(window="all", **options).mine(visits)
    assert mine(visits, **options).to_json() == expected.to_json()
    assert expected.findings and expected.funnels[0].counts[-1]


def test_findings_do_not_depend_on_thresholds():
    rng = np.random.default_rng(0)
    baskets = generate_noise(rng, 60_000)
    groups = plant_groups(rng, baskets)
    findings = mine(baskets, findings=30).findings
    assert sorted(finding.items for finding in findings) == sorted(groups)
    assert mine(baskets, findings=30, min_support=0.5, min_confidence=1).findings == findings


def test_json_and_frames_have_the_documented_fields():
    baskets = [["a", "b"]] * 20 + [["a"]] * 5 + [["c"]] * 75
    snapshot = mine(baskets, findings=1, funnel="a -> b -> x -> y")
    fields = json.loads(snapshot.to_json())
    assert fields["findings"][0].pop("adjusted_p_value") < 1e-12
    rule = {"antecedent": ["b"], "consequent": ["a"], "count": 20, "support": 0.2}
    rule |= {"confidence": 1.0, "lift": 4.0, "antecedent_count": 20, "consequent_count": 25}
    assert fields["findings"] == [{"items": ["a", "b"], "rule": rule}]
    counts = {
        "counts": [25, 20, 0, 0],
        "conversion": [None, 0.8, 0, None],
        "drop_off": [0, 5, 20, 0],
    }
    assert fields["funnels"] == [{"steps": ["a", "b", "x", "y"], **counts, "segments": []}]
    assert snapshot.findings.to_polars().columns == ["items", *rule, "adjusted_p_value"]
    assert snapshot.funnels.to_polars().row(1) == (
        "a -> b -> x -> y",
        None,
        None,
        1,
        "b",
        20,
        0.8,
        5,
    )
    assert snapshot.findings.to_pandas()["items"][0] == ("a", "b")
    assert mine([], findings=1).findings.to_polars().is_empty()
    assert mine(baskets).findings is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"antecedent_count":20', '"antecedent_count":0'),
        ('"counts":[20,20]', '"counts":[20,21]'),
        ('"counts":[20,20]', '"counts":[20]'),
        ('"steps":["a","b"]', '"steps":"ab"'),
        ('"steps":["a","b"]', '"steps":[1,2]'),
    ],
)
def test_from_json_rejects_invalid_answers(old, new):
    line = mine([["a", "b"]] * 20 + [["c"]] * 80, findings=1, funnel="a -> b").to_json()
    with pytest.raises(InputError, match="not a snapshot"):
        Snapshot.from_json(line.replace(old, new))


def test_notebook_pictures_are_valid_svg_with_escaped_items():
    item = '<script>"&\x1b'
    snapshot = mine([[item, "b"]] * 20 + [["c"]] * 80, findings=1, funnel=f"{item} -> b")
    for value in (snapshot.findings, snapshot.funnels[0]):
        svg = ElementTree.fromstring(value._repr_html_())
        assert '<script>"&\\x1b' in "".join(svg.itertext())
    assert "<script>" not in snapshot._repr_html_()
    assert snapshot._repr_html_().count("<svg") == 2


def test_next_step_with_a_lift_of_one_is_published():
    visits = [["/cart", "/checkout"]] * 52 + [["/cart"]] * 48
    (rule,) = mine(visits, paths=True).next_steps
    assert (rule.antecedent, rule.confidence, rule.lift) == (("/cart",), 0.52, 1)


@pytest.mark.parametrize("seed", range(8))
def test_auto_support_is_the_lowest_threshold_within_the_limit(seed, monkeypatch):
    monkeypatch.setattr(selector, "MAX_AUTO_ITEMSETS", 12)
    baskets = generate_drifting_baskets(random.Random(seed), 240, longest=5)
    for snapshot in RuleMiner(window=120, every=40, min_support="auto").mine(baskets):
        window = baskets[: snapshot.seen][-120:]
        counts = [row["count"] for row in naive.mine_naively(window, min_count=5)["itemsets"]]
        min_count = counts[12] + 1 if len(counts) > 12 else 5
        assert naive.get_mined_fields(snapshot) == naive.mine_naively(window, min_count=min_count)
    assert naive.get_mined_fields(mine(window, min_support="auto")) == naive.get_mined_fields(
        snapshot
    )


def test_auto_support_is_limited_only_by_max_patterns():
    baskets = [[f"i{n}"] for n in range(20) for _ in range(5 + n)]
    assert mine(baskets, min_support="auto", min_count=7).min_count == 7
    (snapshot,) = RuleMiner(min_support="auto", max_patterns=10).mine(baskets)
    assert (snapshot.limited, snapshot.min_count) == (True, 15)
    with pytest.raises(OptionError, match="level_support requires a numeric min_support"):
        RuleMiner(min_support="auto", level_support=0.1, taxonomy="url")


RARE_PAIR = [["a", "b"]] * 7
WEAK_PAIR = [["c", "d"]] * 30 + [["c"], ["d"]] * 70
RARE_WEAK_PAIR = [["e", "f"]] * 6 + [["e"], ["f"]] * 20


@pytest.mark.parametrize("options", [{}, {"min_count": 20}, {"min_support": 0.01, "min_count": 20}])
@pytest.mark.parametrize(
    ("baskets", "alternative_count"),
    [(RARE_PAIR, 1), (WEAK_PAIR, 1), (RARE_PAIR + WEAK_PAIR, 2), (RARE_WEAK_PAIR, 1)],
)
def test_each_suggestion_of_the_hint_gives_rules(baskets, alternative_count, options):
    baskets = baskets + [["x"]] * (2_000 - len(baskets))
    snapshot = mine(baskets, **options)
    *_, streamed = RuleMiner(every=400, **options).mine(baskets)  # It ends at a checkpoint.
    assert not snapshot.rules
    assert snapshot.hint == streamed.hint
    assert snapshot.hint in repr(snapshot) and snapshot.hint in repr(snapshot.rules)
    alternatives = snapshot.hint.split(" or ")
    assert len(alternatives) == alternative_count
    for text in alternatives:
        result = mine(baskets, **options | dict(re.findall(r"(min_\w+)=([\d.]*\d)", text)))
        assert result.rules and result.hint is None


def test_hint_says_when_no_threshold_helps():
    baskets = RARE_PAIR + [["x"]] * 20
    assert "no two allowed items" in mine(baskets, consequent="x").hint
    assert "other options" in mine(baskets, require="lift>100").hint
    assert mine(baskets, rules="none").hint is None


@pytest.mark.parametrize("option", ["antecedent", "consequent"])
def test_hint_names_a_constraint_that_matches_no_item(option):
    baskets = [["/cart", "/thanks"]] * 20 + [["/help"]] * 20 + [["/thnks?token=1"]]
    assert mine(baskets, **{option: "/thnks"}).hint == (
        f"No rules: {option} '/thnks' matches no item that is in 5 or more transactions. "
        "Did you mean '/thanks'?"
    )


def test_table_title_is_not_wrapped(tmp_path, capsys):
    (tmp_path / "baskets.txt").write_text("a\nb\nc\n" * 10)
    main(["mine", str(tmp_path / "baskets.txt"), "--top", "2", "--output", "table"])
    assert "The first 2 of 3 itemsets\n" in capsys.readouterr().out


def test_recommendations_omit_derived_items_whenever_the_predictor_is_built():
    events = [
        {"user": n, "page": page, "country": "de"}
        for n in range(40)
        for page in ["/shop/a", f"/shop/{n % 3}"]
    ]
    options = {"session": "user", "item": "page", "with_": "country", "taxonomy": "url"}
    early, late = EventMiner(**options), EventMiner(**options)
    assert early.recommend(["/shop/0"]) == []
    for miner in (early, late):
        list(miner.mine(events))
    assert early.recommend(["/shop/0"], 9) == late.recommend(["/shop/0"], 9)
    assert {item for item, _ in late.recommend(["/shop/0"], 9)} == {"/shop/a", "/shop/1", "/shop/2"}


def test_each_group_has_its_own_recommendations():
    events = [{"user": n, "page": p, "site": s} for n in range(9) for s in "xy" for p in ("/", s)]
    miner = EventMiner(session="user", item="page", group_by="site", ordered=True)
    list(miner.mine(events))
    assert [miner.recommend(["/"], 1, group=site)[0].item for site in "xy"] == ["x", "y"]
    assert miner.recommend(["/"], group="z") == []
    assert miner._pipeline.get_status().get_predictors()["y"].recommend(["/"], 1)[0].item == "y"
    with pytest.raises(OptionError, match="group must be given"):
        miner.recommend(["/"])


def test_stored_state_can_lose_click_order_but_not_gain_it():
    def restore_with(before, after):
        properties = StreamProperties(False, False, False)
        records = Pipeline(PipelineOptions(**before), properties).collect_state_changes()
        Pipeline(PipelineOptions(**after), properties).restore_state(records)

    restore_with({"ordered": True}, {"funnel": FUNNEL, "findings": 3})
    restore_with({"paths": True}, {"paths": True, "funnel": FUNNEL})
    restore_with({"funnel": FUNNEL, "findings": 3}, {})
    with pytest.raises(StateError, match="ordered"):
        restore_with({}, {"funnel": FUNNEL})


def test_disabled_answers_are_not_imported():
    script = (
        "import sys; from streamminer import RuleMiner; RuleMiner().update([['a']]);"
        "print([m for m in sys.modules if m.startswith("
        "('streamminer.rules.f', 'streamminer.rules.prediction'))])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == "['streamminer.rules.factories']\n"


@pytest.mark.parametrize("consequent", [[], ["/pay"]])
def test_warm_up_reaches_the_searches_that_need_associations(consequent, monkeypatch):
    module, name = (refinement, "_choose_extension") if consequent else (triples, "score_triples")
    spy = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, spy)
    options = PipelineOptions(findings=1, consequent=consequent, funnel=FUNNEL)
    warm_up_extensions(options, with_predictor=True)
    assert spy.called


@pytest.mark.parametrize("output", ["table", "jsonl"])
def test_commands_report_the_hint_once(output, tmp_path, capsys):
    (tmp_path / "baskets.txt").write_text("tea cup\n" * 8 + "bread\n" * 1_992)
    assert (
        main(["replay", str(tmp_path / "baskets.txt"), "--every", "400", "--output", output]) == 0
    )
    assert "".join(capsys.readouterr()).count("Try --min-support 0.004.") == 1
