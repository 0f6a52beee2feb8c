"""Each benchmark runs to its end, with its result checks, at a tiny size on generated data."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.benchmarks.__main__ import MODULES, PAGE
from tests.dependencies import require_module, requires_ray
from tests.streams import write_generated_data
from tests.test_public_data import SUPPORTS

CASES = [pytest.param(name, marks=[requires_ray] if name == "cluster" else []) for name in MODULES]


@pytest.fixture(scope="module")
def shared_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shared")
    (directory / "data").mkdir()
    for name in (*SUPPORTS, "eshop_clicks.csv.gz"):
        write_generated_data(directory / "data" / name)
    return directory


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
@pytest.mark.parametrize("name", CASES)
def test_benchmark_runs_at_tiny_size(name, shared_directory):
    peers = {"findings": ["duckdb", "kingfisher_bnb"], "interfaces": ["duckdb"]}
    for module in ["fim", *peers.get(name, [])]:
        require_module(module)
    page_before = PAGE.read_bytes()
    variables = {"STREAMMINER_TEST_SMOKE": "1", "STREAMMINER_TEST_SHARED": str(shared_directory)}
    result = subprocess.run(
        [sys.executable, "-m", "tests.benchmarks", name],
        cwd=Path(__file__).parents[1],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout, "the benchmark printed no table row"
    assert PAGE.read_bytes() == page_before
