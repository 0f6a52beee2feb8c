"""Kernels work with a damaged or unusable cache directory."""

import shutil

import numba
import pytest

from streamminer.core.arrays.jit import _prepare_cache_directory, kernel


def increment_value(value):
    return value + 1


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is cached without the JIT")
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "zeroed"])
def test_damaged_cache_file_is_replaced(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(increment_value)(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    data = path.read_bytes()
    path.write_bytes({"empty": b"", "truncated": data[:-50], "zeroed": bytes(len(data))}[damage])
    _prepare_cache_directory.cache_clear()  # As in a new process.
    assert kernel(increment_value)(1) == 2
    _prepare_cache_directory.cache_clear()
    reloaded = kernel(increment_value)
    assert reloaded(1) == 2 and reloaded.dispatcher.stats.cache_hits.total() == 1


def test_cache_is_not_written_to_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert kernel(increment_value)(1) == 2
    assert not list(tmp_path.rglob("*.nb[ic]"))
