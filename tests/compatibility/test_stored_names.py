"""The keys, JSON fields, columns and class paths that the current code stores.

A rename must leave `stored_names.txt` unchanged. A deliberate format change edits it, and needs a
migration for every line that it removes.
"""

import json
import pickle
import pickletools
import re
from compression import zstd
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from streamminer import EventMiner, RuleMiner
from streamminer.core.state.changelog import StateChangelog
from tests.compatibility import scenarios
from tests.compatibility.stage import restore_stage
from tests.compatibility.test_release_0_2_0 import load_expected, load_kafka_records

ARROW_STREAM_PREFIX = b"\xff\xff\xff\xff"
ZSTD_PREFIX = b"\x28\xb5\x2f\xfd"
NUMPY_PREFIX = b"\x93NUMPY"


def normalize_key(key):
    """Replace the digests, indexes and ranges in a key with `*`."""
    return re.sub(r"(?<![^/])([0-9a-f]{20,24}|[0-9-]+)(?![^/])", "*", key)


def list_json_fields(value, path):
    """Yield `path`, and the path of every field nested in `value`."""
    yield path
    if isinstance(value, dict):
        for name, field in value.items():
            yield from list_json_fields(field, f"{path} .{normalize_key(name)}")
    elif isinstance(value, list):
        for element in value:
            yield from list_json_fields(element, path)


def list_record_names(records):
    """Yield each state entry's key, with its JSON fields or its columns and their types."""
    for key, value in StateChangelog().load_records(records).items():
        path = f"state {normalize_key(key)}"
        value = zstd.decompress(value) if value.startswith(ZSTD_PREFIX) else value
        if value.startswith(NUMPY_PREFIX):
            yield f"{path} {np.load(BytesIO(value)).dtype.descr}"
        elif value.startswith(ARROW_STREAM_PREFIX):
            schema = pl.read_ipc_stream(BytesIO(value)).schema
            yield from (f"{path} column {name}: {dtype}" for name, dtype in schema.items())
        elif value.startswith((b"{", b"[")):
            yield from list_json_fields(json.loads(value), path)
        else:
            yield path


def list_pickle_names(miner):
    """Yield the names in a miner's pickle. Option names are documented, so they are left out."""
    prefix, state = f"pickle {type(miner).__name__}", miner.__getstate__()
    yield from list_record_names(state["records"])
    yield from list_json_fields(state | {"records": None, "options": None}, prefix)
    for opcode, argument, _ in pickletools.genops(pickle.dumps(miner, protocol=3)):
        if opcode.name == "GLOBAL":
            yield f"pickle class {argument}"
    for alert in state.get("alerts", ()):
        yield from list_json_fields(alert.__getstate__(), "pickle Alert")
    if (taxonomy := state["options"].get("taxonomy")) == "taxonomy.csv":
        yield from (f"pickle TaxonomyFile .{name}" for name in taxonomy.__getstate__())


def list_stored_names():
    Path("taxonomy.csv").write_text(scenarios.TAXONOMY_CSV, "utf-8")
    for options in scenarios.RULE_MINER_OPTIONS.values():
        miner = RuleMiner(**options)
        miner.update(*scenarios.generate_baskets())
        yield from list_pickle_names(miner)
    for name, options in scenarios.EVENT_MINER_OPTIONS.items():
        miner = EventMiner(**options)
        miner.update(scenarios.generate_events()[: load_expected(name)[0]])
        yield from list_pickle_names(miner)
    store, pipeline, committed = restore_stage(load_kafka_records())
    committed.offsets[0] += 1
    records = load_kafka_records() | store.compute_changes(
        pipeline.collect_state_changes(), committed
    )
    stage_records = {
        key.removeprefix("stage:"): value
        for key, value in records.items()
        if key.startswith("stage:") and value is not None
    }
    yield from (f"stage {name}" for name in list_record_names(stage_records))


def test_stored_names_are_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = set(Path(__file__).with_name("stored_names.txt").read_text("utf-8").splitlines())
    actual = set(list_stored_names())
    changes = [f"-{name}" for name in sorted(expected - actual)]
    changes += [f"+{name}" for name in sorted(actual - expected)]
    assert not changes, "the stored names differ from stored_names.txt:\n" + "\n".join(changes)
