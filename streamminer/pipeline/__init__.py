"""The deterministic pipeline from events to snapshots: scheduling, groups, shards and state."""

from streamminer.pipeline.batch_job import BatchJob
from streamminer.pipeline.jit_warmup import warm_up_extensions
from streamminer.pipeline.pending_alerts import PendingAlerts
from streamminer.pipeline.pipeline import Pipeline, PipelineOutput, PipelineStatus
from streamminer.pipeline.runner import PipelineRunner
from streamminer.pipeline.shards.factories import create_sharded_factories
from streamminer.pipeline.window_miner import WindowMiner
from streamminer.pipeline.window_state import WindowState

__all__ = [
    "BatchJob",
    "PendingAlerts",
    "Pipeline",
    "PipelineOutput",
    "PipelineRunner",
    "PipelineStatus",
    "WindowMiner",
    "WindowState",
    "create_sharded_factories",
    "warm_up_extensions",
]
