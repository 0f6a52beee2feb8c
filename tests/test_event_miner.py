"""`EventMiner`, compared with the replay of a file."""

import pickle
import random

import polars as pl
import pytest

from streamminer.errors import InputError, OptionError
from streamminer.event_miner import EventMiner
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.sources.files.source import FileSource
from tests.dependencies import require_module
from tests.pipeline.support import to_json_lines
from tests.sources.formats.support import EVENTS, START, generate_clicks, write_file
from tests.streams import split_randomly

OPTIONS = {**EVENTS, "window": 20, "every": 7, "min_count": 2, "session_gap": "10m"}


@pytest.fixture
def events():
    return generate_clicks(random.Random(0), 300)


@pytest.fixture
def expected_lines(events, tmp_path):
    options = PipelineOptions(**OPTIONS)
    with FileSource([write_file(tmp_path / "a.jsonl", events)], options) as source:
        pipeline = Pipeline(options, source.properties)
        snapshots = to_json_lines(
            [
                *(snapshot for batch in source for snapshot in pipeline.push_batch(batch)),
                *pipeline.finish(),
            ]
        )
    assert len(snapshots) > 10
    return snapshots


def iter_reused_dict(events):
    event = {}
    for element in events:
        event.update(element)
        yield event


def as_pandas(events):
    pandas = require_module("pandas")
    frame = pandas.DataFrame(events)
    return frame.assign(at=pandas.to_datetime(frame["at"], unit="s"))


def as_mixed_type_frame(events):
    return as_pandas(events).assign(
        at=[str(e["at"]) if n % 2 else e["at"] for n, e in enumerate(events)]
    )


@pytest.mark.parametrize(
    "convert", [list, iter_reused_dict, pl.DataFrame, as_pandas, as_mixed_type_frame]
)
def test_every_input_type_matches_file_replay(events, expected_lines, convert):
    assert to_json_lines(EventMiner(**OPTIONS).mine(convert(events))) == expected_lines
    miner, snapshots = EventMiner(**OPTIONS), []
    for batch in filter(None, split_randomly(random.Random(5), events)):
        snapshots += miner.update(convert(batch))
    assert to_json_lines(snapshots + miner.finish()) == expected_lines
    assert miner.tally.used == len(events)


def test_a_frame_is_sorted_and_a_list_is_live(events, expected_lines):
    backwards = sorted(events, key=lambda event: -event["at"])
    assert to_json_lines(EventMiner(**OPTIONS).mine(pl.DataFrame(backwards))) == expected_lines
    miner = EventMiner(**OPTIONS, on_reject=lambda _: None)
    list(miner.mine(backwards))
    assert miner.tally.late_events > 250 and miner.tally.used == len(events)


def test_unpickled_miner_produces_identical_snapshots(events, expected_lines):
    miner = EventMiner(**OPTIONS)
    for number, event in enumerate(events[:200]):
        miner.learn_one(event)
        if number % 50 == 49:
            pickle.dumps(miner)
            miner = pickle.loads(pickle.dumps(miner))
    sequence = miner.latest.sequence
    assert miner.latest.to_json() == expected_lines[sequence - 1]
    assert to_json_lines(miner.mine(events[200:])) == expected_lines
    assert miner.tally.read == len(events)
    assert pickle.loads(pickle.dumps(miner)).latest.to_json() == expected_lines[-1]


def test_ticks_close_the_sessions_of_an_idle_stream():
    miner = EventMiner(**OPTIONS | {"every": 1, "min_count": 1})
    miner.learn_one({"user": "u", "page": "a", "at": START})
    assert miner.tick(0) + miner.tick(20) + miner.tick(60) == []
    [snapshot] = miner.tick(3600)
    assert snapshot.transactions == 1


def test_mine_reads_an_endless_stream_lazily():
    endless = ({"user": n, "page": "a", "at": START + 60 * n} for n in range(10**12))
    assert next(EventMiner(**OPTIONS).mine(endless)).sequence == 1


def test_bad_records_are_counted_and_reported(events):
    rejected = []
    miner = EventMiner(**OPTIONS, on_reject=rejected.append)
    miner.update([events[0], "text", {**events[1], "at": "soon"}])
    assert [rejection.offset for rejection in rejected] == [2, 3]
    assert (miner.tally.read, miner.tally.used) == (3, 1)


def test_usage_errors_name_their_cause(events):
    with pytest.raises(OptionError, match="Did you mean 'session_gap'"):
        EventMiner(**EVENTS, sesion_gap="1m")
    for source in (events, pl.DataFrame(events)):
        with pytest.raises(InputError, match="Did you mean 'user'"):
            EventMiner(**EVENTS | {"session": "users"}).update(source)
        with pytest.raises(InputError, match="no field 'url'"):
            list(EventMiner(**EVENTS | {"item": "url"}).mine(source))
    miner = EventMiner(**EVENTS)
    with pytest.raises(InputError, match="several events"):
        miner.update(events[0])
    miner.finish()
    with pytest.raises(InputError, match="has ended"):
        miner.learn_one(events[0])


def test_update_returns_snapshots_triggered_by_learn_one():
    miner = EventMiner(items="items", every=10, min_count=1)
    for _ in range(50):
        miner.learn_one({"items": ["a"]})
    assert miner.tally.used == 50
    assert [snapshot.seen for snapshot in miner.update([{"items": ["b"]}] * 10)] == [
        10,
        20,
        30,
        40,
        50,
        60,
    ]


@pytest.mark.parametrize("pickled", [False, True])
def test_all_unclaimed_snapshots_are_returned_once(pickled):
    options, baskets = {"items": "items", "every": 1, "min_count": 1}, [{"items": ["a"]}] * 150
    miner, reference = EventMiner(**options), EventMiner(**options)
    for _ in range(2):
        for basket in baskets:
            miner.learn_one(basket)
        expected = to_json_lines(reference.update(baskets))
        assert miner.latest.to_json() == expected[-1] and len(expected) == 150
        miner = pickle.loads(pickle.dumps(miner)) if pickled else miner
        assert to_json_lines(miner.update([])) == expected
        assert miner.update([]) == []


def test_strict_error_counts_no_record_of_the_batch():
    miner = EventMiner(items="items", strict=True)
    with pytest.raises(InputError, match="record 2"):
        miner.update([{"items": ["a"]}, {"other": 1}])
    assert miner.tally.read == 0


def test_a_pickled_miner_keeps_the_alerts_of_its_latest_snapshot():
    miner = EventMiner(items="items", window=2_000, every=200, alerts=True)
    steady, broken = [["cart", "pay"], ["home"]] * 100, [["cart"], ["home", "pay"]] * 100
    for baskets in [steady] * 30 + [broken] * 10:
        if any(
            element.alerts for element in miner.update([{"items": element} for element in baskets])
        ):
            break
    assert pickle.loads(pickle.dumps(miner)).latest.alerts == miner.latest.alerts != ()


@pytest.mark.parametrize("field", ["browsr", "country"])
@pytest.mark.parametrize("option", ["segment", "with_"])
def test_field_that_no_record_has_is_logged_once(option, field, caplog):
    miner = EventMiner(session="user", item="page", funnel="a -> b", **{option: field})
    for user in range(3):
        miner.update([{"user": user, "page": "a", "browser": "safari"}])
    miner.finish()
    assert caplog.text.count(f"there is no field {field!r}") == 1
