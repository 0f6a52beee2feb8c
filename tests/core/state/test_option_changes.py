"""A restart with options that reinterpret the input is refused."""

import json

import pytest

from streamminer import StateError
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import state_compatibility
from tests.core.state.test_state import restore_pipeline, store_state

UNRECORDED_IN_0_2_0 = {
    "exclude": "^/admin",
    "include": "^/shop",
    "where": "type=page",
    "keep": "assets",
    "time_format": "%d/%m/%Y",
    "format": "baskets",
    "encoding": "cp1252",
    "separator": "pipe",
    "item_separator": "pipe",
    "columns": "a,b",
}


@pytest.mark.parametrize(
    ("name", "value"), [*UNRECORDED_IN_0_2_0.items(), ("time_zone", "Europe/Berlin")]
)
def test_adding_or_removing_an_input_option_is_refused(name, value):
    restore_pipeline(store_state(**{name: value}), **{name: value})
    with pytest.raises(StateError, match=f"{name} was 'not set'"):
        restore_pipeline(store_state(), **{name: value})
    with pytest.raises(StateError, match=f"{name} was .* and is 'not set'"):
        restore_pipeline(store_state(**{name: value}))


def test_overriding_the_drop_query_of_a_preset_is_refused():
    with pytest.raises(StateError, match="drop_query"):
        restore_pipeline(store_state(preset="ga4"), preset="ga4", drop_query=False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"exclude": ["a", "b"]}, {"exclude": ["b", "a", "b"]}),
        ({}, {"format": "jsonl", "encoding": "UTF8", "drop_query": False}),
        ({}, {"format": "avro", "avro_schema": "version-2.avsc"}),
    ],
)
def test_equivalent_input_options_are_accepted(before, after):
    assert restore_pipeline(store_state(**before), **after).get_status().transactions > 0


def check_against_0_2_0(**options):
    pipeline_options = PipelineOptions(preset="ga4", **options)
    stored_options = json.dumps({"preset": "ga4", "window": 100_000}).encode()
    state_compatibility.check_state_options(
        stored_options,
        state_compatibility.extract_state_options(pipeline_options, has_sessions=False),
    )


def test_state_of_0_2_0_adopts_only_the_options_that_it_did_not_record():
    check_against_0_2_0(**UNRECORDED_IN_0_2_0, drop_query=False)
    with pytest.raises(StateError, match="item was 'not set'"):
        check_against_0_2_0(item="page")
    with pytest.raises(StateError, match="time_zone was 'not set'"):
        check_against_0_2_0(time_zone="Europe/Berlin")  # Release 0.2.0 always used UTC.
