"""The script that wrote this directory's fixtures. It runs only with release 0.2.0 installed.

Never regenerate the fixtures with other code, and leave this script out of refactorings. A later
release gets its own directory. Each expected output comes from a miner that was never stored.
"""

import gzip
import json
import os
import pickle
import sys
import tempfile
import zipfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np
from streamminer.options.config import Config
from streamminer.records import Decoder, Records

from streamminer import EventMiner, RuleMiner
from streamminer.pipeline import Pipeline
from streamminer.testing import replay
from streamminer_consumers.kafka.stage.store import Bookmark, Store

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
sys.path.append(str(OUTPUT_DIRECTORY.parent))
import scenarios  # noqa: E402


def write_expected(name, input_offset, output):
    text = json.dumps({"input_offset": input_offset, "output": output})
    (OUTPUT_DIRECTORY / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def write_rule_miner(name, options):
    miner, input_offset = RuleMiner(**options), 1_111
    baskets, times = scenarios.generate_baskets()
    miner.update(baskets[:input_offset], times[:input_offset])
    (OUTPUT_DIRECTORY / f"{name}.pickle").write_bytes(pickle.dumps(miner))
    write_expected(name, input_offset, scenarios.continue_rule_miner(miner, input_offset))
    return miner.latest


def write_event_miner(name, options):
    """Pickle the miner while its latest snapshot has an alert, so that the pickle holds one."""
    miner, events, input_offset = EventMiner(**options), scenarios.generate_events(), 0
    while not (miner.latest and miner.latest.alerts):
        assert input_offset < len(events)
        miner.update(events[input_offset : input_offset + 100])
        input_offset += 100
    status = miner._pipeline.status()
    assert status.open_sessions and status.waiting
    (OUTPUT_DIRECTORY / f"{name}.pickle").write_bytes(pickle.dumps(miner))
    write_expected(name, input_offset, scenarios.continue_event_miner(miner, input_offset))
    return miner.latest


def write_kafka_state():
    config, input_offset = Config(**scenarios.STAGE_OPTIONS), 14_000
    decoder = Decoder(config, timestamps=True)
    pipeline, events = Pipeline(config, decoder.shape), scenarios.generate_events()
    pipeline.expect(range(scenarios.PARTITION_COUNT))

    def push_events(start, stop):
        values = [json.dumps(event).encode() for event in events[start:stop]]
        offsets, partitions = np.divmod(np.arange(start, stop), scenarios.PARTITION_COUNT)
        records = Records(values, partitions.astype(np.int32), offsets)
        return list(pipeline.push(decoder.decode(records)))

    push_events(0, input_offset)
    status = pipeline.status()
    assert status.open_sessions and status.waiting
    bookmark = Bookmark(
        "clicks", "topic-id", {0: 7_000, 1: 7_000}, {"a": 1}, [[1, 6_999]], "digest"
    )
    with zipfile.ZipFile(OUTPUT_DIRECTORY / "kafka_state.zip", "w") as archive:
        for key, value in sorted(
            Store("state").changes(pipeline.state_changes(), bookmark).items()
        ):
            archive.writestr(zipfile.ZipInfo(key), value, zipfile.ZIP_DEFLATED)
    snapshots = [*push_events(input_offset, len(events)), *pipeline.finish()]
    write_expected("kafka_state", input_offset, scenarios.serialize_snapshots(snapshots))


def write_fixtures():
    Path("taxonomy.csv").write_text(scenarios.TAXONOMY_CSV, "utf-8")
    snapshots = [write_rule_miner(*entry) for entry in scenarios.RULE_MINER_OPTIONS.items()]
    snapshots += [write_event_miner(*entry) for entry in scenarios.EVENT_MINER_OPTIONS.items()]
    lines = "".join(f"{snapshot.to_json()}\n" for snapshot in snapshots)
    (OUTPUT_DIRECTORY / "snapshots.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))
    write_kafka_state()
    scenarios.write_event_log(Path("events.jsonl"))
    os.environ["STREAMMINER_UPDATE_GOLDEN"] = "1"
    result = replay("events.jsonl", **scenarios.GOLDEN_OPTIONS)
    result.assert_golden(OUTPUT_DIRECTORY / "golden.txt")


if __name__ == "__main__":
    assert version("streamminer") == "0.2.0"
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_fixtures()
