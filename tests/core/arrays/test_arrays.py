"""The array kernels, compared with plain Python implementations."""

import ast
import os
import random
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import streamminer
from streamminer.core.arrays.arrow import ItemNames, StringArray
from streamminer.core.arrays.ragged import RaggedArray
from streamminer.core.arrays.sorting import argsort_rows
from streamminer.core.baskets import as_baskets
from streamminer.core.patterns.thresholds import compare_ratios
from streamminer.core.vocabulary import Vocabulary


@pytest.mark.parametrize("seed", range(20))
def test_argsort_rows_matches_sorted(seed):
    rng = random.Random(seed)
    values = [rng.randrange(rng.choice([3, 2**30])) for _ in range(3)]
    prefix = rng.choices(values, k=rng.randint(0, 40))
    rows = [
        prefix[: rng.randint(0, 99)] + rng.choices(values, k=rng.randint(0, 3))
        for _ in range(rng.randint(0, 200))
    ]
    groups = [rng.choice([0, 1, 2**31 - 1]) for _ in rows]
    expected = sorted(range(len(rows)), key=lambda n: (groups[n], rows[n]))
    assert (
        argsort_rows(RaggedArray.from_lists(rows), np.array(groups, np.int64)).tolist() == expected
    )


@pytest.mark.parametrize("seed", range(20))
def test_take_matches_list_indexing(seed):
    rng = random.Random(seed)
    rows = [rng.choices(range(99), k=rng.randint(0, 20)) for _ in range(rng.randint(1, 30))]
    indices = rng.choices(range(len(rows)), k=rng.randint(0, 50))
    taken = RaggedArray.from_lists(rows).take(np.array(indices, np.int64))
    assert [taken.get_row(n).tolist() for n in range(taken.size)] == [rows[n] for n in indices]
    assert len(taken.values) == taken.offsets[-1]


@pytest.mark.parametrize("seed", range(10))
def test_item_indices_convert_to_names_of_any_length(seed):
    rng = random.Random(seed)
    names = ["".join(rng.choices("a\0é", k=rng.randint(1, 15))) for _ in range(30)]
    rows = [rng.choices(range(30), k=rng.randint(0, 5)) for _ in range(20)]
    expected = [[names[index] for index in row] for row in rows]
    for source in (names, StringArray.from_strings(names)):
        assert (
            ItemNames(source).build_series("items", RaggedArray.from_lists(rows)).to_list()
            == expected
        )
        assert (
            ItemNames(source)
            .build_frame({"items": RaggedArray.from_lists(rows)})["items"]
            .to_list()
            == expected
        )


@pytest.mark.parametrize("seed", range(40))
def test_lists_convert_to_baskets_with_control_characters(seed):
    rng = random.Random(seed)
    alphabet, min_length = (
        rng.choice(["ab", "a\2é\x81", "aaaaaaaab\0", "aaaaaaaab\1"]),
        rng.randint(0, 1),
    )
    for _ in range(30):
        baskets = [
            ["".join(rng.choices(alphabet, k=rng.randint(min_length, 18))) for _ in range(size)]
            for size in rng.choices(range(4), k=rng.randint(1, 4))
        ]
        expected = [[item for item in basket if item] for basket in baskets]
        assert as_baskets(baskets).to_polars().to_list() == expected


@pytest.mark.parametrize("seed", range(5))
def test_vocabulary_matches_dict(seed):
    rng, vocabulary, expected_ids = random.Random(seed), Vocabulary(), {}
    for _ in range(30):
        names = [
            "".join(rng.choices("a\0é", k=rng.randint(1, 20))) for _ in range(rng.randint(0, 90))
        ]
        for name, item_id in zip(
            names, vocabulary.intern_names(StringArray.from_strings(names)).tolist(), strict=True
        ):
            assert expected_ids.setdefault(name, item_id) == item_id
        if rng.random() < 0.2:
            expected_ids = {
                name: item_id for name, item_id in expected_ids.items() if rng.random() < 0.5
            }
            vocabulary.keep_only(
                np.isin(np.arange(vocabulary.capacity), list(expected_ids.values()))
            )
        assert vocabulary.get_names(
            np.array(list(expected_ids.values()), np.int64)
        ).to_list() == list(expected_ids)
        assert vocabulary.size == len(expected_ids)


@pytest.mark.parametrize(
    "threshold", ["1/3", "0.3333333333333333", "0.33333333333333333333333334", "0"]
)
def test_thresholds_are_compared_exactly(threshold):
    ratios = [(1, 3), (10**17, 3 * 10**17 + 1), (10**17, 3 * 10**17 - 1), (0, 5), (7, 2)]
    signs = [np.sign(Fraction(*ratio) - Fraction(threshold)) for ratio in ratios]
    assert compare_ratios(*np.array(ratios).T, Fraction(threshold)).tolist() == signs


def test_no_kernel_calls_kernel_in_another_file():
    """Numba does not invalidate a cached kernel when a callee in another file changes."""
    kernels = {}
    for path in Path(streamminer.__file__).parent.rglob("*.py"):
        if (path.parent / "linking.py").exists():  # Such a package is cached under one digest.
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if {"kernel", "inline_kernel"} & set(
                map(ast.unparse, getattr(node, "decorator_list", []))
            ):
                calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
                kernels[path, node.name] = {ast.unparse(call.func) for call in calls}
    names = {name for path, name in kernels if path.stem not in ("jit", "intrinsics")}
    assert "_take_rows" in names
    for (path, _), calls in kernels.items():
        assert all((path, name) in kernels for name in calls & names), path


def test_kernels_run_with_jit_disabled():
    script = (
        "from tests.mining.dic.test_properties import check_stream; [*map(check_stream, range(6))]"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    root = Path(__file__).parents[3]
    assert subprocess.run([sys.executable, "-c", script], env=environment, cwd=root).returncode == 0
