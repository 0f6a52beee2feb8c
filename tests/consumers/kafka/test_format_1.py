"""Every release must resume from `format_1.zip`, the content of a state topic in format 1.

Never regenerate that file: a new format gets a file of its own.
"""

import json
import random
import zipfile
from pathlib import Path

import numpy as np

from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.snapshot import Snapshot
from streamminer.sources.formats.decoder import MessageBatch, MessageDecoder
from streamminer_consumers.kafka.admin import TopicInfo
from streamminer_consumers.kafka.stage.store import StateStore

FIXTURE = Path(__file__).with_name("format_1.zip")
OPTIONS = PipelineOptions(
    session="visitor",
    item="page",
    time="time",
    group_by="site",
    session_gap="1m",
    grace="30s",
    window="20m",
    every="4m",
    min_support="5%",
    alerts=True,
)
STORED_EVENT_COUNT = 14_000
"""The number of events that the fixture has consumed."""


def generate_events():
    """Return two sites' events. On site `a`, payments drop from visit 4,000 to visit 7,000."""
    rng, events = random.Random(1), []
    for visit in range(11_000):
        site, pages = "aé"[visit % 2], ["home"]
        if rng.random() < 0.5:
            pays = rng.random() < (0.1 if site == "a" and 4_000 <= visit < 7_000 else 0.9)
            pages += ["cart", "pay"][: 1 + pays]
        pages += ["blog"] * (rng.random() < 0.5)
        for page in pages:
            time = 1_700_000_000 + visit + len(events) % 7 / 8
            events.append({"site": site, "visitor": visit, "page": page, "time": time})
    return events


def push_events(pipeline, start, stop=None):
    """Push `events[start:stop]` to `pipeline` over two partitions, and return the snapshots."""
    values = [json.dumps(event).encode() for event in generate_events()[start:stop]]
    indices = np.arange(start, start + len(values))
    records = MessageBatch(values, (indices % 2).astype(np.int32), indices // 2)
    pipeline.expect_partitions([0, 1])
    outputs = pipeline.push_batch(MessageDecoder(OPTIONS, timestamps=True).decode_messages(records))
    return [output for output in outputs if isinstance(output, Snapshot)]


def create_pipeline():
    return Pipeline(OPTIONS, MessageDecoder(OPTIONS, timestamps=True).properties)


def test_format_1_state_resumes_with_identical_snapshots():
    with zipfile.ZipFile(FIXTURE) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    restored, uninterrupted = create_pipeline(), create_pipeline()
    committed = StateStore("state").restore_state(
        records, restored, "clicks", TopicInfo(None, [0, 1])
    )
    assert committed.offsets == {0: STORED_EVENT_COUNT // 2, 1: STORED_EVENT_COUNT // 2}
    status = restored.get_status()
    assert status.groups == 2 and status.open_sessions > 0 and status.waiting > 0
    push_events(uninterrupted, 0, STORED_EVENT_COUNT)
    actual, expected = (
        # Only the uninterrupted pipeline has a baseline for breaks.
        [
            output
            for output in (*push_events(pipeline, STORED_EVENT_COUNT), *pipeline.finish())
            if isinstance(output, Snapshot)
        ]
        for pipeline in (restored, uninterrupted)
    )
    assert (
        [output.to_json() for output in actual] == [output.to_json() for output in expected] != []
    )
    # The resolution requires the open incident from the stored state.
    alerts = [(alert.group, alert.kind) for snapshot in actual for alert in snapshot.alerts]
    assert alerts == [("a", "resolved")]
