"""The Kafka stage's pipeline and state store, without a broker."""

import json

import numpy as np

from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline import Pipeline
from streamminer.sources.formats.decoder import MessageBatch, MessageDecoder
from streamminer_consumers.kafka.admin import TopicInfo
from streamminer_consumers.kafka.stage.store import StateStore
from tests.compatibility.scenarios import PARTITION_COUNT, STAGE_OPTIONS, generate_events


def restore_stage(records):
    """Return the store, the pipeline and the committed offsets restored from `records`."""
    config, store = PipelineOptions(**STAGE_OPTIONS), StateStore("state")
    pipeline = Pipeline(config, MessageDecoder(config, timestamps=True).properties)
    topic = TopicInfo("topic-id", list(range(PARTITION_COUNT)))
    return store, pipeline, store.restore_state(records, pipeline, "clicks", topic)


def push_events(pipeline, start, stop=None):
    """Push `events[start:stop]`, assigned round-robin to partitions. Return the snapshots."""
    values = [json.dumps(event).encode() for event in generate_events()[start:stop]]
    offsets, partitions = np.divmod(np.arange(start, start + len(values)), PARTITION_COUNT)
    decoder = MessageDecoder(PipelineOptions(**STAGE_OPTIONS), timestamps=True)
    pipeline.expect_partitions(range(PARTITION_COUNT))
    return list(
        pipeline.push_batch(
            decoder.decode_messages(MessageBatch(values, partitions.astype(np.int32), offsets))
        )
    )
