"""Paths and next-step rules, compared with a naive recount."""

import json
import pickle
import random
from collections import Counter
from fractions import Fraction
from itertools import groupby

import pytest

from streamminer import InputError, RuleMiner, Snapshot
from streamminer.mining.sequences import path_counter
from tests.streams import split_randomly


def count_paths_naively(sessions, min_count, max_length):
    counts = Counter()
    for session in sessions:
        steps = tuple(item for item, _ in groupby(session))
        counts.update(
            {steps[a : a + n] for n in range(1, max_length + 1) for a in range(len(steps) - n + 1)}
        )
    paths = sorted((-n, path) for path, n in counts.items() if n >= min_count and len(path) > 1)
    next_steps = []
    for _, path in paths:
        confidence = Fraction(counts[path], counts[path[:-1]])
        lift = confidence * len(sessions) / counts[path[-1:]]
        if confidence >= Fraction(1, 5):
            next_steps.append((-lift, path[:-1], path[-1:], counts[path], float(confidence)))
    expected_steps = [(*rule, float(-negated_lift)) for negated_lift, *rule in sorted(next_steps)]
    return [(path, -negated_count) for negated_count, path in paths], expected_steps


@pytest.mark.parametrize("seed", range(40))
def test_paths_and_next_steps_match_a_recount(seed, monkeypatch):
    monkeypatch.setattr(path_counter, "COUNTER_SLACK", 0)
    rng = random.Random(seed)
    sessions = [rng.choices("abcdefghij"[n // 25 :][:4], k=rng.randint(0, 9)) for n in range(150)]
    window, max_length = rng.choice([3, 20, 45]), rng.choice([None, 2, 4])
    miner = RuleMiner(
        window=window,
        every=rng.choice([2, 9, 50]),
        min_count=rng.choice([1, 2, 4]),
        min_confidence=0.2,
        max_length=max_length,
        max_patterns=rng.choice([10**6, 60]),
        paths=True,
    )
    for batch in split_randomly(rng, sessions):
        for snapshot in miner.update(batch):
            paths, steps = count_paths_naively(
                sessions[: snapshot.seen][-window:], snapshot.min_count, max_length or 9
            )
            assert [(path.items, path.count) for path in snapshot.paths] == paths
            assert [
                (r.antecedent, r.consequent, r.count, r.confidence, r.lift)
                for r in snapshot.next_steps
            ] == steps
        if rng.random() < 0.05:
            miner = pickle.loads(pickle.dumps(miner))


def test_paths_of_three_sentences_survive_json_round_trip():
    sentences = ["I ate rice".split(), "He ate bread".split(), "I ate bread".split()]  # noqa: SIM905
    (snapshot,) = RuleMiner(min_count=2, paths=True).mine(sentences)
    assert json.loads(snapshot.to_json())["paths"] == [
        {"items": ["I", "ate"], "count": 2, "support": 2 / 3},
        {"items": ["ate", "bread"], "count": 2, "support": 2 / 3},
    ]
    assert Snapshot.from_json(snapshot.to_json()) == snapshot
    assert str(snapshot.paths[0]) == "I › ate (count 2, support 0.667)"


def test_path_length_is_limited_to_max_steps():
    (snapshot,) = RuleMiner(min_count=1, paths=True).mine([["a", "b"] * 7_500])
    assert len(snapshot.paths) == 2 * (path_counter.MAX_STEPS - 1)


def test_unordered_baskets_raise():
    miner = RuleMiner(paths=True)
    for learn in (
        miner.learn_one,
        lambda basket: miner.update([basket]),
        lambda basket: [*miner.mine([basket])],
    ):
        with pytest.raises(InputError, match="ordered baskets"):
            learn({"a", "b"})
