"""Times without an offset are read in `time_zone`."""

import json
import pickle
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from streamminer import EventMiner
from streamminer.errors import OptionError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files.source import FileSource
from streamminer.sources.formats.in_memory import MemoryDecoder
from tests.pipeline.support import to_json_lines

FIELDS = {"session": "user", "item": "page", "time": "at"}
NOON = datetime(2025, 7, 1, 12, tzinfo=UTC)
LOCAL_NOON = NOON.astimezone(ZoneInfo("Europe/Berlin"))


def decode_time(records, **options):
    pipeline_options = PipelineOptions(**FIELDS, time_zone="Europe/Berlin", **options)
    return datetime.fromtimestamp(
        MemoryDecoder(pipeline_options).decode_records(records).events["time"][0] / 1e6, UTC
    )


@pytest.mark.parametrize("container", [list, pl.DataFrame])
@pytest.mark.parametrize(
    ("value", "time_format"),
    [
        ("2025-07-01 14:00", None),
        ("20250701140000", None),
        ("2025-07-01T12:00:00Z", None),
        ("2025-07-01T07:00:00-05", None),
        ("01/Jul/2025:13:00:00 +0100", None),
        (int(NOON.timestamp()), None),
        (NOON, None),
        (LOCAL_NOON, None),
        (LOCAL_NOON.replace(tzinfo=None), None),
        ("01.07.2025 14:00", "%d.%m.%Y %H:%M"),
        ("01.07.2025 12:00 +0000", "%d.%m.%Y %H:%M %z"),
        (str(45_839 + 14 / 24), "spreadsheet"),
    ],
)
def test_time_zone_applies_only_to_times_without_offset(value, time_format, container):
    records = container([{"user": "u", "page": "a", "at": value}])
    assert decode_time(records, time_format=time_format) == NOON


def test_skipped_local_time_keeps_previous_offset():
    records = [{"user": "u", "page": "a", "at": "2025-03-30 02:30"}]
    assert decode_time(records) == datetime(2025, 3, 30, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize("name", ["Berlin", "", "../x", "Europe", "+02:00"])
def test_unknown_time_zone_is_refused(name):
    with pytest.raises(OptionError, match=r"time.zone"):
        EventMiner(**FIELDS, time_zone=name)


@pytest.mark.parametrize(
    ("time_zone", "start"),
    [
        ("Europe/Berlin", datetime(2025, 10, 25, 23, tzinfo=UTC)),
        ("Australia/Lord_Howe", datetime(2025, 4, 5, 13, tzinfo=UTC)),
    ],
)
def test_repeated_hour_gives_same_result_as_utc(time_zone, start, tmp_path):
    times = [start + timedelta(seconds=20 * n) for n in range(720)]
    utc = [{"user": n // 7, "page": n % 5, "at": t.isoformat()} for n, t in enumerate(times)]
    local = [
        event | {"at": f"{time.astimezone(ZoneInfo(time_zone)):%F %T}"}
        for event, time in zip(utc, times, strict=True)
    ]
    options = FIELDS | {"window": "30m", "every": "10m", "session_gap": "5m", "warmup": 0}
    expected = to_json_lines(EventMiner(**options).mine(utc))
    options["time_zone"] = time_zone

    miner, snapshots = EventMiner(**options), []
    for index in range(0, len(local), 50):
        snapshots += miner.update(local[index : index + 50])
        miner = pickle.loads(pickle.dumps(miner))
    assert to_json_lines(snapshots + miner.finish()) == expected
    assert to_json_lines(EventMiner(**options).mine(pl.DataFrame(local))) == expected

    path = tmp_path / "local.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in local))
    with FileSource([str(path)], PipelineOptions(**options)) as source:
        file_times = [time for batch in source for time in batch.events["time"]]
    assert file_times == [time.timestamp() * 1e6 for time in times]
