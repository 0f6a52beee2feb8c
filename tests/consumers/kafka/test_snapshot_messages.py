"""Splitting a snapshot into messages, and joining them again."""

import json
import random
from contextlib import suppress
from itertools import chain

import pytest

from streamminer import InputError, RuleMiner
from streamminer_consumers.kafka.snapshot_messages import SnapshotAssembler, split_snapshot
from tests.streams import generate_drifting_baskets


def mine_snapshot(baskets, **options):
    miner = RuleMiner(window="all", min_count=2, **options)
    miner.update(baskets)
    return miner.snapshot()


@pytest.mark.parametrize("seed", range(25))
def test_parts_fit_max_bytes_and_reassemble_identically(seed):
    rng = random.Random(seed)
    baskets, max_bytes = (
        generate_drifting_baskets(rng, rng.choice([0, 5, 60])),
        rng.choice([500, 700, 3_000, 10**6]),
    )
    long_item = "".join(rng.choices('"\\\n\x01é\U0001f6d2a', k=rng.choice([1, 300, 2_000])))
    snapshot = mine_snapshot(
        [*baskets, [long_item, "x"], [long_item, "x"]], paths=rng.random() < 0.5
    )
    messages, assembler = split_snapshot(snapshot, max_bytes), SnapshotAssembler()
    assert max(map(len, messages)) <= max_bytes
    *unfinished, assembled = map(assembler.add_message, messages)
    assert unfinished == [None] * len(unfinished)
    assert assembled.to_json() == snapshot.to_json()
    for index, part in enumerate(map(json.loads, messages), 1):
        expected = snapshot.get_header() | {"part": index, "parts": len(messages)}
        assert expected.items() <= part.items() and set(snapshot.to_frames()) <= set(part)


def test_lists_of_parts_concatenate_to_the_snapshot():
    snapshot = mine_snapshot(generate_drifting_baskets(random.Random(1), 80))
    expected, parts = (
        json.loads(snapshot.to_json()),
        list(map(json.loads, split_snapshot(snapshot, 900))),
    )
    assert len(parts) > 3
    for name in ("itemsets", "rules"):
        assert [row for part in parts for row in part[name]] == expected[name]
    assert list(map(json.loads, split_snapshot(snapshot))) == [expected | {"part": 1, "parts": 1}]


def test_snapshot_without_its_first_part_is_skipped():
    messages, assembler = (
        split_snapshot(mine_snapshot(generate_drifting_baskets(random.Random(1), 80)), 900),
        SnapshotAssembler(),
    )
    snapshots = [
        assembler.add_message(message) for message in [*messages[1:], *messages[:2], *messages]
    ]
    assert [snapshot is not None for snapshot in snapshots] == [False] * (len(snapshots) - 1) + [
        True
    ]


def assemble_snapshots(messages):
    """Return the JSON of the snapshots in `messages`, up to the first `InputError`."""
    assembler, snapshots = SnapshotAssembler(), []
    with suppress(InputError):
        for snapshot in filter(None, map(assembler.add_message, messages)):
            snapshots.append(snapshot.to_json())
    return snapshots


def test_lost_repeated_or_mixed_parts_never_give_a_wrong_snapshot():
    rng = random.Random(0)
    snapshots = [
        mine_snapshot(generate_drifting_baskets(rng, size) + [["x" * 900]] * 2)
        for size in (12, 13, 14)
    ]
    expected = [snapshot.to_json() for snapshot in snapshots]
    streams = [split_snapshot(snapshot, 900) for snapshot in snapshots]
    assert assemble_snapshots(chain(*streams)) == expected
    for _ in range(300):
        first, second = rng.choices(streams, k=2)
        cut = rng.randrange(len(first) + 1)
        messages = first[:cut] + second[max(cut + rng.choice([0, 0, 1, -1]), 0) :]
        assert set(assemble_snapshots(messages)) <= set(expected)


def test_mutated_part_is_rejected_or_gives_a_valid_snapshot():
    rng = random.Random(0)
    messages = split_snapshot(
        mine_snapshot(generate_drifting_baskets(rng, 12) + [["x" * 900]] * 2, paths=True), 1_200
    )
    values = [None, True, -1, 0, 0.5, 10**30, 1e999, "", "\ud800", [], [[]], [1], {}, {"a": 1}]
    for _ in range(600):
        parts = list(map(json.loads, messages))
        container, key = parts, rng.randrange(len(parts))
        while isinstance(inner := container[key], dict | list) and inner and rng.random() < 0.85:
            container = inner
            key = rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(values)
        for line in assemble_snapshots(json.dumps(part).encode() for part in parts):
            assert json.loads(line)["itemsets"] is not None


@pytest.mark.parametrize(
    "message",
    [None, b"", b"[]", b"\xff", b'{"part":1}', b'{"part":1,"parts":"1"}', b'{"part":1,"parts":1}'],
)
def test_foreign_messages_are_rejected(message):
    with pytest.raises(InputError):
        SnapshotAssembler().add_message(message)
