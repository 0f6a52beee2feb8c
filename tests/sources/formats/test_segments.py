"""The option `segment`, and the segments that presets supply."""

import polars as pl
import pytest

from streamminer import EventMiner
from streamminer.errors import InputError
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.sources.formats.decoder import MessageDecoder
from tests.sources.formats.support import (
    EVENTS,
    START,
    decode_messages,
    make_message_batch,
    read_files,
    write_file,
)

IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/17.0 Mobile/15E148 Safari/604.1"
)
FIREFOX = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:130.0) Gecko/20100101 Firefox/130.0"
CLICKS = [
    {"user": f"u{index % 9}", "page": f"/{index % 4}", "at": START + index, "os": "x", "app": "1"}
    for index in range(60)
]


def get_segments(result):
    return [
        {key[6:]: value for key, value in event.items() if key.startswith("field:")}
        for event in result.events
    ]


def test_access_log_segments_come_from_the_user_agent(tmp_path):
    request = '192.0.2.1 - - [05/Jan/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "{}"'
    path = write_file(tmp_path / "site.log", map(request.format, [IPHONE, FIREFOX, "-", "x"]))
    assert get_segments(read_files(path)) == [{}] * 4
    assert get_segments(read_files(path, alerts=True)) == [
        {"browser": "safari", "os": "ios"},
        {"browser": "firefox", "os": "windows"},
        {"browser": None, "os": None},
        {"browser": "other", "os": "other"},
    ]
    explicit = read_files(path, alerts=True, segment=["os", "method"])
    assert get_segments(explicit)[0] == {"os": "ios", "method": "GET"}


@pytest.mark.parametrize("copies", [1, 100])
def test_missing_or_nested_preset_segment_is_null(copies):
    context = {"userAgent": FIREFOX, "app": {"version": {"major": 1}}}
    event = {"type": "track", "event": "a", "userId": "u", "timestamp": START, "context": context}
    result = decode_messages([event] * copies, preset="segment", alerts=True)
    expected = {"browser": "firefox", "os": "windows", "country": None, "app_version": None}
    assert get_segments(result) == [expected] * copies


@pytest.mark.parametrize("format_name", ["csv", "parquet"])
def test_table_may_lack_preset_segments(tmp_path, format_name, caplog):
    row = {"event": "page_view", "user_id": "u", "page_urlpath": "/", "derived_tstamp": START}
    path = tmp_path / f"a.{format_name}"
    getattr(pl.DataFrame([row | {"geo_country": "DE"}]), f"write_{format_name}")(path)
    result = read_files(path, preset="snowplow", alerts=True)
    assert get_segments(result) == [{"browser": None, "os": None, "country": "DE"}]
    assert not caplog.messages


def test_misspelled_segment_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'app'"):
        read_files(write_file(tmp_path / "a.jsonl", CLICKS), **EVENTS, alerts=True, segment="App")


def test_segments_are_not_mined():
    *_, snapshot = EventMiner(**EVENTS, alerts=True, segment="os", min_count=1).mine(CLICKS)
    assert {item for itemset in snapshot.itemsets for item in itemset.items} == {
        click["page"] for click in CLICKS
    }


@pytest.mark.parametrize(("before", "after"), [([], ["os"]), (["os"], ["app"]), (["os"], [])])
def test_segment_may_change_while_events_wait(before, after):
    def run_pipeline(segments):
        state, outputs = {}, []
        for start, segment in zip((0, 30), segments, strict=True):
            options = PipelineOptions(**EVENTS, alerts=True, segment=segment, grace="10s")
            decoder = MessageDecoder(options, timestamps=False)
            assert decoder.properties.segment_fields == tuple(segment)
            pipeline = Pipeline(options, decoder.properties)
            if state:
                pipeline.restore_state({k: v for k, v in state.items() if v is not None})
            batch = make_message_batch(CLICKS[start : start + 30], start)
            outputs += pipeline.push_batch(decoder.decode_messages(batch))
            state |= pipeline.collect_state_changes()
        return [output.to_json() for output in [*outputs, *pipeline.finish()]]

    assert run_pipeline([before, after]) == run_pipeline([[], []]) != []
