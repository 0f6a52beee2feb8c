"""Field paths, compared with a naive implementation for each reader of nested records."""

import random

import polars as pl
import pytest

from streamminer.errors import StreamminerError
from tests.fuzzing import SEEDS, mutate_text
from tests.sources.formats.support import decode_messages, read_files

KEYS = ["a", "b", "é c", "^k$", "*"]


def generate_path(rng, depth):
    """Return a random path, a generator of matching values, and a function that follows it."""
    if not depth:
        return "", lambda: rng.choice(["x", "y z", "007", None]), lambda value: [value]
    name, generate, follow = generate_path(rng, depth - 1)
    key, kind = rng.choice(KEYS), rng.choice(["key", "key", "each", "index", "lookup"])

    def generate_list(element):
        return lambda: None if rng.random() < 0.1 else [element() for _ in range(rng.randrange(4))]

    def descend(select):
        return lambda value: (
            [] if value is None else [v for element in select(value) for v in follow(element)]
        )

    if kind == "key":
        return (
            f".{key}{name}",
            lambda: {key: generate(), "n": 1},
            descend(lambda value: [value[key]]),
        )
    if kind == "each":
        return f"[]{name}", generate_list(generate), descend(lambda value: value)
    if kind == "index":
        return f"[1]{name}", generate_list(generate), descend(lambda value: value[1:2])
    lookup_value = rng.choice(["p", "p.q", "p|q", 7, True])
    return (
        f"[id={str(lookup_value).lower()}].v{name}",
        generate_list(
            lambda: {"id": rng.choice([lookup_value, type(lookup_value)()]), "v": generate()}
        ),
        descend(
            lambda value: [element["v"] for element in value if element["id"] == lookup_value][:1]
        ),
    )


def get_items(result):
    item_lists = ([element] if isinstance(element, str) else element for element in result.items)
    return [item for element in item_lists for item in element]


@pytest.mark.parametrize("seed", range(15 * SEEDS))
def test_field_path_selects_the_expected_values(seed, tmp_path):
    rng = random.Random(seed)
    name, generate, follow = generate_path(rng, rng.randint(1, 3))
    records = [{"user": "u", "top": generate()} for _ in range(300)]
    expected = [value for record in records for value in follow(record["top"]) if value]
    options = {"session": "user", "item": rng.choice(["", "absent|"]) + f"top{name}"}
    pl.DataFrame(records, infer_schema_length=None).write_parquet(tmp_path / "f.parquet")
    assert get_items(decode_messages(records, **options)) == expected, options
    assert get_items(decode_messages(records, batch_size=20, **options)) == expected, options
    assert get_items(read_files(tmp_path / "f.parquet", **options)) == expected, options


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_path_is_refused_or_independent_of_batch_size(seed):
    rng = random.Random(seed)
    for _ in range(25):
        name, generate, _ = generate_path(rng, rng.randint(1, 3))
        records = [{"user": "u", "top": generate()} for _ in range(300)]
        options = {"session": "user", "item": mutate_text(rng, f"top{name}", "[].|=0 *")}
        try:
            result = decode_messages(records, **options)
        except StreamminerError as error:
            assert "item" in str(error)
            continue
        assert len(result.events) + len(result.rejected) + result.filtered.total() == len(records)
        assert get_items(result) == get_items(decode_messages(records, batch_size=20, **options)), (
            options
        )
