"""The main property tests, with the kernels as users run them: unchecked, or interpreted.

Bounds checks prevent vectorization, so the other tests run different machine code.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from streamminer import RuleMiner
from streamminer.alerts.steps.monitor import StepMonitor
from tests.alerts.steps.support import FIELDS, Store, break_step, feed_clicks, generate_clicks
from tests.core.arrays import test_simd
from tests.mining.dic import test_properties as engine_tests
from tests.mining.sequences import test_paths
from tests.pipeline import test_properties as pipeline_tests

ROOT = Path(__file__).parents[1]
MODULES = (engine_tests, test_paths, pipeline_tests)

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("NUMBA_DISABLE_JIT")), reason="the JIT is disabled"
)


def run_tests(modules, selection, **environment):
    paths = [module.__file__ for module in modules]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-k", selection, *paths],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_property_tests_pass_without_bounds_checks():
    """Run the tests without parameters, every tenth seed, and the compiled SIMD operations."""
    output = run_tests(
        (test_simd, *MODULES),
        "not [ or 0] or compiled",
        NUMBA_BOUNDSCHECK="0",
        NUMBA_CACHE_DIR=str(Path(os.environ["NUMBA_CACHE_DIR"], "unchecked")),
    )
    assert "kernel bounds checks: off" in output


def test_property_tests_pass_with_interpreted_kernels(tmp_path):
    run_tests(
        MODULES,
        "[0] or [1] or [2] or [3]",
        STREAMMINER_INTERPRETER_STEPS=str(10**12),
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert not [path.name for path in tmp_path.rglob("*.nbi")]


def test_first_readme_command_compiles_nothing_and_prints_the_same(tmp_path):
    lines = (ROOT / "README.md").read_text("utf-8").splitlines()
    command = next(line for line in lines if line.startswith("$ streamminer replay"))
    outputs = [
        subprocess.check_output(
            [sys.executable, "-m", "streamminer_consumers", *shlex.split(command)[2:]],
            cwd=ROOT / "docs" / "examples",
            env=os.environ | environment,
        )
        for environment in (
            {},
            {"STREAMMINER_INTERPRETER_STEPS": "", "NUMBA_CACHE_DIR": str(tmp_path)},
        )
    ]
    assert outputs[0] == outputs[1] != b""
    assert not [path.name for path in tmp_path.rglob("*.nbi")]


def describe_features():
    """Return the records and state of a monitor, and a miner's findings and recommendations."""
    clicks, monitor = generate_clicks(150, 6), StepMonitor(FIELDS)
    clicks = break_step(clicks, "/cart", "/pay", 100, 150)
    records, store = feed_clicks(monitor, clicks), Store()
    store.commit(monitor)
    assert records
    miner = RuleMiner(window=200, every=100, findings=5, significant=True, ordered=True)
    visits = clicks.group_by("visitor", maintain_order=True).agg("page")["page"][:300]
    snapshots = [snapshot.to_json() for snapshot in miner.update(visits) if snapshot.findings]
    assert snapshots
    return repr([records, store.records, snapshots, miner.recommend(["/", "/cart"])])


def test_floating_point_kernels_give_the_same_bytes_when_interpreted(tmp_path):
    script = f"from {__name__} import describe_features; print(describe_features(), end='')"
    environment = {"STREAMMINER_INTERPRETER_STEPS": str(10**12), "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | environment, text=True
    )
    assert output == describe_features()
    assert not list(tmp_path.glob("*/driver.*.nbi"))  # The monitor was interpreted.
