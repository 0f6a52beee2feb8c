"""The published JSON Schemas describe every field of the real output."""

import json
import random
from importlib.resources import files

import pytest
from jsonschema import Draft7Validator

from streamminer import RuleMiner
from streamminer.snapshot.alert import KINDS, SEVERITIES, Alert
from streamminer_consumers.kafka.snapshot_messages import MAX_MESSAGE_BYTES, split_snapshot
from streamminer_consumers.kafka.stage.outbox import _encode_alert
from tests.consumers.kafka.stages import EVENTS, generate_clicks


def load_schema(name, **keywords):
    path = files("streamminer_consumers") / "schemas" / f"{name}.schema.json"
    return json.loads(path.read_text("utf-8"), **keywords)


def forbid_unlisted_fields(node):
    return node | {"additionalProperties": False} if "properties" in node else node


def validate_documents(name, documents):
    """Validate `documents` with no unlisted field allowed. Return the unused top-level fields."""
    Draft7Validator.check_schema(load_schema(name))
    validator = Draft7Validator(load_schema(name, object_hook=forbid_unlisted_fields))
    assert documents
    for document in documents:
        validator.validate(document)
    return validator.schema["properties"].keys() - {key for d in documents for key in d}


def generate_events():
    """Return a shop's clicks, in which Safari's visitors stop paying for a while, and sharing rises."""
    rng, events = random.Random(1), []
    for visit in range(9_000):
        browser = rng.choice(["safari", "chrome"])
        is_broken = browser == "safari" and 5_000 <= visit < 6_500
        shares = rng.random() < (0.5 if visit < 7_500 else 0.95)
        pages = rng.choice(
            [["home", "blog"] + ["share"] * shares, ["home", "cart"] + ["pay"] * (not is_broken)]
        )
        fields = {"site": "de", "browser": browser, "visitor": visit}
        events += [
            fields | {"page": page, "time": 1_700_000_000 + 2 * visit + index / 2}
            for index, page in enumerate(pages)
        ]
    return events


def test_every_topic_of_a_stage_matches_its_schema(new_stage):
    options = "--session visitor --item page --time time --session-gap 1m --window 1h --every 10m"
    options += " --group-by site --segment browser --paths --measures all --itemsets maximal"
    stage = new_stage([*options.split(), "--findings=3", "--funnel=home -> cart -> pay -> none"])
    stage.produce_values([*generate_events(), b"{cut", b"\xff"])
    rules_topic, alert_topic = f"{stage.topic}-table", f"{stage.topic}-alerts"
    topics = ["--rules-topic", rules_topic, "--alert-topic", alert_topic]
    assert stage.run_to_end(*topics, "--dead-letter-values") == 0
    snapshots = stage.broker.read_json(stage.names.output)
    assert validate_documents("snapshot", snapshots[::5]) == {"spill"}
    assert all(snapshots[5][name] for name in ("rules", "next_steps", "findings", "funnels"))
    assert snapshots[5]["funnels"][0]["segments"]
    messages = stage.broker.read_messages(rules_topic)
    assert not validate_documents("rule-key", [json.loads(m.key) for m in messages])
    assert not validate_documents("rule", [json.loads(m.value) for m in messages if m.value])
    alerts = stage.broker.read_json(alert_topic)
    assert validate_documents("alert", alerts) == {"truncated"}
    assert {alert["severity"] for alert in alerts} == set(SEVERITIES)
    assert any(alert["ended_at"] for alert in alerts) and any(a["related"] for a in alerts)
    assert not validate_documents("dead-letter", stage.read_dead_letters())


def test_replay_lines_and_split_snapshots_match_the_schema(replay):
    validate_documents("snapshot", [*map(json.loads, replay(generate_clicks(300), EVENTS))])
    miner = RuleMiner(window=10, min_count=2)
    miner.update([["a", "b" * 2_000], ["c"]] * 3)
    parts = [*map(json.loads, split_snapshot(miner.snapshot(), 900))]
    assert "spill" not in validate_documents("snapshot", parts)


def test_oversized_alert_is_truncated_and_matches_the_schema():
    text = "x" * MAX_MESSAGE_BYTES
    change = {"kind": "weakened", "before": 0.9, "after": 0.1, "p_value": 0.0}
    texts = {
        "antecedent": (text,),
        "consequent": ("pay",),
        "segment": {"app": text},
        "summary": text,
    }
    message = _encode_alert(Alert(sequence=1, **change, **texts))
    assert len(message) <= MAX_MESSAGE_BYTES
    assert "truncated" not in validate_documents("alert", [json.loads(message)])


@pytest.mark.parametrize(("field", "values"), [("kind", KINDS), ("severity", SEVERITIES)])
def test_alert_schema_lists_every_value(field, values):
    assert load_schema("alert")["properties"][field]["enum"] == list(values)
