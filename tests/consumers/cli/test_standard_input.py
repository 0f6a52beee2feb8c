"""Event time on standard input."""

import itertools
import time
from collections import Counter

import pytest

from streamminer.core.events import EventBatch, Rejection, StreamProperties
from streamminer.options import PipelineOptions
from streamminer.pipeline import PipelineRunner
from tests.pipeline.support import SECOND, START, make_event_batch


@pytest.mark.parametrize(
    "unused",
    [{"filtered": Counter(crawlers=1)}, {"rejected": [Rejection(0, 2, "malformed", "not JSON")]}],
    ids=["filtered", "rejected"],
)
def test_unused_lines_do_not_keep_sessions_open(unused, monkeypatch):
    events = [{"partition": 0, "offset": 1, "items": ["a"], "time": START, "session": "ann"}]
    options, seconds = PipelineOptions(time="t", session_gap="1m"), itertools.count()
    runner = PipelineRunner(options, StreamProperties(True, True, True), (), lambda _: None)
    monkeypatch.setattr(time, "monotonic_ns", lambda: next(seconds) * SECOND * 1_000)
    batch = make_event_batch(events)
    list(runner.process_batches([batch, *[EventBatch(batch.events.clear(), **unused)] * 150]))
    assert runner.pipeline.get_status().transactions == 1
