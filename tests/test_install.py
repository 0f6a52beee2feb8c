"""The built wheel, and an installation without a writable cache directory."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_wheel_contains_every_file_of_both_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    expected_files = {
        path.relative_to(package.parent).as_posix()
        for package in (ROOT / "streamminer", ROOT / "consumers" / "streamminer_consumers")
        for path in package.rglob("*.*")
        if "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info" not in name} == expected_files


def test_kernels_run_without_writable_cache_directory(tmp_path):
    """A regular file occupies each cache path, which also blocks writes by root."""
    shutil.copytree(
        ROOT / "streamminer", tmp_path / "streamminer", ignore=shutil.ignore_patterns("__pycache__")
    )
    for cache_path in ("streamminer/core/arrays/__pycache__", "home"):
        (tmp_path / cache_path).touch()
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    script = (
        "import numpy as np; from streamminer.core.arrays import ragged;"
        "print(ragged.RaggedArray.from_lists([[1], [2, 3]]).take(np.array([1])).values, ragged._take_rows.dispatcher.stats.cache_path)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
    )
    assert output == b"[2 3] None\n"
