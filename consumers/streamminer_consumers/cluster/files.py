"""`replay` and `mine` on a cluster."""

import logging
from collections.abc import Callable
from contextlib import closing
from itertools import count
from typing import TYPE_CHECKING, Any

from streamminer.options import PipelineOptions
from streamminer.pipeline import BatchJob, create_sharded_factories
from streamminer.sources import FileSource, ListedPath, decode_shard, expand_paths
from streamminer_consumers.cluster.connection import connect_cluster
from streamminer_consumers.driver import Driver, EventSource, open_driver
from streamminer_consumers.options.cluster import ClusterOptions
from streamminer_consumers.options.config import Config
from streamminer_consumers.pacing import apply_pacing
from streamminer_consumers.resume import ReplayState

if TYPE_CHECKING:
    from streamminer_consumers.cluster.actors import RayShardPool

MAX_RESTARTS = 3

_log = logging.getLogger("streamminer")


class _FileShard:
    """Reads the files, and decodes the blocks that belong to one shard."""

    def __init__(
        self, shard: int, shard_count: int, paths: list[str], options: PipelineOptions
    ) -> None:
        self._blocks = decode_shard(paths, options, shard, shard_count)

    def decode_next_block(self) -> Any:
        return next(self._blocks, None)


def replay_on_cluster(config: Config, files: list[str], state: ReplayState | None) -> None:
    """Replay `files` with the decoding, the sessions and the window in shards."""

    def run_attempt(driver: Driver, shards: RayShardPool) -> None:
        with open_sharded_source(files, config.pipeline_options, shards) as file_source:
            source: EventSource = state.resume_source(file_source) if state else file_source
            factories = create_sharded_factories(shards, config.pipeline_options)
            driver.mine_source(apply_pacing(source, config), config.pipeline_options, *factories)

    _run_with_restarts(config, files, run_attempt, state)


def mine_on_cluster(config: Config, files: list[str]) -> None:
    """Mine `files` with the Partition algorithm; the shards decode, mine and count the parts."""

    def run_attempt(driver: Driver, shards: RayShardPool) -> None:
        with (
            BatchJob(config.pipeline_options, shards) as job,
            open_sharded_source(files, job.options, shards) as source,
        ):
            _, create_sessioniser = create_sharded_factories(shards, config.pipeline_options)
            driver.mine_source(source, job.options, job.create_backend, create_sessioniser)

    _run_with_restarts(config, files, run_attempt)


def _run_with_restarts(
    config: Config,
    files: list[str],
    run_attempt: Callable[[Driver, RayShardPool], None],
    state: ReplayState | None = None,
) -> None:
    """Call `run_attempt` again when a shard is lost. The driver skips the published output."""
    options = config[ClusterOptions]
    with open_driver(files, config, state) as driver, connect_cluster(options) as shard_count:
        from streamminer_consumers.cluster.actors import RayShardPool, ShardLostError

        for restart_count in count():
            try:
                with closing(RayShardPool(shard_count)) as shards:
                    return run_attempt(driver, shards)
            except ShardLostError as error:
                if restart_count == MAX_RESTARTS or state or not _are_regular_files(files):
                    raise
                _log.warning("Starting again from the first record, because %s.", error)


def _are_regular_files(files: list[str]) -> bool:
    """Return whether `files` can be read more than once, unlike a pipe."""
    return all(isinstance(name, ListedPath) for name in expand_paths(files))


def open_sharded_source(
    files: list[str], options: PipelineOptions, shards: RayShardPool
) -> FileSource:
    """Return a source whose `files` are decoded by `shards`. A pipe is decoded locally."""
    if not _are_regular_files(files):
        return FileSource(files, options)
    proxy = shards.create_proxy(
        _FileShard,
        len(shards),
        [name.location for name in expand_paths(files) if isinstance(name, ListedPath)],
        options,
    )
    blocks = [proxy.iter_results(shard, "decode_next_block") for shard in range(len(shards))]
    return FileSource(files, options, blocks)
