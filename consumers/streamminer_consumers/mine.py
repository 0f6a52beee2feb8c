"""The command `streamminer mine`."""

from streamminer.options import AlertOptions
from streamminer.pipeline import BatchJob
from streamminer.sources import FileSource, expand_paths
from streamminer_consumers.driver import open_driver
from streamminer_consumers.options.cluster import ClusterOptions
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.dashboard import DashboardOptions
from streamminer_consumers.options.notifications import NotificationOptions


def main(config: Config, files: list[str]) -> None:
    """Mine `files` as one batch, and publish the final snapshot."""
    # A shared file may set these.
    config = config.drop_groups(AlertOptions, DashboardOptions, NotificationOptions)
    if config[ClusterOptions].cluster:
        from streamminer_consumers.cluster.files import mine_on_cluster

        mine_on_cluster(config, expand_paths(files))
        return
    with (
        BatchJob(config.pipeline_options) as job,
        FileSource(files, job.options) as source,
        open_driver(source.names, config) as driver,
    ):
        driver.mine_source(source, job.options, job.create_backend)
