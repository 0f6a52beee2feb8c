"""Sharded sessions and windows produce the output of a single process. Shards are local objects."""

import pickle
import random

import pytest

from streamminer.core.events import StreamProperties
from streamminer.mining.window import store
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.pipeline.shards import window
from streamminer.pipeline.shards.factories import create_sharded_factories
from tests.mining.dic.test_properties import generate_options
from tests.pipeline import support
from tests.pipeline.test_properties import generate_options as generate_session_options
from tests.streams import generate_drifting_baskets, split_randomly


class LocalShards(list):
    """A shard pool and proxy that pickles all arguments and results, as a transport would."""

    def create_proxy(self, factory, *arguments):
        return LocalShards(factory(shard, *arguments) for shard in self)

    def call_all(self, method, *arguments):
        return self.call_each(method, [arguments] * len(self))

    def call_each(self, method, arguments):
        calls = zip(self, pickle.loads(pickle.dumps(arguments)), strict=True)
        return pickle.loads(
            pickle.dumps(
                [getattr(instance, method)(*call_arguments) for instance, call_arguments in calls]
            )
        )


def run_sharded(rng, stream, options, live=False):
    """Return the JSON lines of a run that randomly restores its state with another shard count."""
    pipeline_options = PipelineOptions(**{"min_count": 1, "warmup": 0} | options)
    properties = StreamProperties("session" in stream[0], "time" in stream[0], live)

    def create_pipeline():
        return Pipeline(
            pipeline_options,
            properties,
            None,
            *create_sharded_factories(LocalShards(range(rng.randint(1, 3))), pipeline_options),
        )

    pipeline, stored, snapshots = create_pipeline(), {}, []
    for batch in split_randomly(rng, stream):
        snapshots += pipeline.push_batch(support.make_event_batch(batch, stream))
        if rng.random() < 0.05:
            stored = support.commit_state(stored, pipeline)
            pipeline = create_pipeline()
            pipeline.restore_state(stored)
    return support.to_json_lines([*snapshots, *pipeline.finish()])


@pytest.mark.parametrize("seed", range(30))
def test_sharded_window_matches_single_process(seed, monkeypatch):
    monkeypatch.setattr(store, "VOCABULARY_SLACK", 0)
    monkeypatch.setattr(window, "MAX_UNSENT", 5)
    rng = random.Random(seed)
    options = generate_options(rng)
    baskets = generate_drifting_baskets(rng, min(300, options["every"] * 20))
    stream = [{"partition": 0, "offset": 0, "items": basket} for basket in baskets]
    assert run_sharded(rng, stream, options) == support.to_json_lines(
        support.run_pipeline(stream, **options)
    )


@pytest.mark.parametrize("seed", range(15))
def test_sharded_sessions_match_single_process(seed):
    rng = random.Random(seed)
    stream = support.generate_clicks(rng, 120, groups=["x", "y"])
    options = generate_session_options(rng) | {"max_sessions": 999, "group_by": "site", "time": "t"}
    options |= {"paths": True, "taxonomy": {"a": "A", "b": "A"}}
    assert run_sharded(rng, stream, options) == support.to_json_lines(
        support.run_pipeline(stream, **options)
    )


@pytest.mark.parametrize("seed", range(4))
def test_sharded_late_events_and_retired_groups_match_single_process(seed):
    rng = random.Random(seed)
    stream = support.scatter_events(
        rng, support.generate_clicks(rng, 200, list("xyz")), 1, 200 * support.SECOND
    )
    options = {"time": "t", "group_by": "site", "max_groups": 2, "window": 20, "every": 10}
    options |= {"grace": "2s", "session_gap": "20s"}
    expected = support.to_json_lines(support.run_pipeline(stream, live=True, **options))
    assert run_sharded(rng, stream, options, live=True) == expected


@pytest.mark.parametrize("seed", range(3))
def test_sharded_findings_funnels_and_auto_support_match_single_process(seed):
    rng = random.Random(seed)
    baskets = generate_drifting_baskets(rng, 400)
    stream = [{"partition": 0, "offset": 0, "items": basket} for basket in baskets]
    options = {"window": 150, "every": 50, "min_support": "auto", "min_count": 5}
    options |= {"findings": 5, "funnel": "*1 -> * -> *2"}
    expected = support.to_json_lines(support.run_pipeline(stream, **options))
    assert run_sharded(rng, stream, options) == expected
