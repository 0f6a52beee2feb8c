"""JIT warm-up: a standby mines a few input records, so that a takeover compiles nothing."""

from contextlib import closing

from streamminer.alerts import warm_up_step_monitor
from streamminer.core.arrays import disable_interpreter
from streamminer.pipeline import warm_up_extensions
from streamminer.snapshot import Snapshot
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.snapshot_messages import split_snapshot
from streamminer_consumers.kafka.stage.instance import StageInstance
from streamminer_consumers.kafka.stage.runtime import LocalRuntime

_MIN_RECORDS, _MAX_RECORDS = 100, 2_000
_WARMUP_OPTIONS = {"window": 128, "every": 32, "warmup": 32, "min_support": 0.1, "min_count": 8}


def warm_up_kernels(instance: StageInstance, cluster: ClusterAdmin) -> bool:
    """Mine, save and restore the latest input records. Return False if there are too few."""
    disable_interpreter()
    starts, ends = cluster.get_offset_ranges(instance.names.input)
    largest = max(ends, key=lambda partition: ends[partition] - starts[partition])
    if ends[largest] - starts[largest] < _MIN_RECORDS:
        return False
    with closing(LocalRuntime(instance.config.replace(**_WARMUP_OPTIONS))) as runtime:
        runtime.assign_offsets({largest: max(ends[largest] - _MAX_RECORDS, starts[largest])})
        batch, _ = runtime.read_batch(_MAX_RECORDS, 5)
    if batch is not None:
        pipeline, restored = runtime.create_pipeline(), runtime.create_pipeline()
        outputs = list(pipeline.push_batch(batch.decode()))
        restored.restore_state({k: v for k, v in pipeline.collect_state_changes().items() if v})
        for output in [*outputs, *restored.finish()]:
            if isinstance(output, Snapshot):
                split_snapshot(output)
    if instance.config.pipeline_options.has_alerts and runtime.decoder.properties.has_sessions:
        warm_up_step_monitor()
    serves_recommendations = bool(instance.config.explicit_values.get("serve"))
    warm_up_extensions(instance.config.pipeline_options, with_predictor=serves_recommendations)
    return True
