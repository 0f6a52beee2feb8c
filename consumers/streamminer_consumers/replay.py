"""The command `streamminer replay`."""

from streamminer.options import AlertOptions
from streamminer.sources import FileSource, expand_paths
from streamminer_consumers.driver import EventSource, run_source
from streamminer_consumers.options.cluster import ClusterOptions
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.output import ResumeOptions
from streamminer_consumers.output.file import check_output_paths
from streamminer_consumers.pacing import apply_pacing
from streamminer_consumers.resume import open_replay_state


def main(config: Config, files: list[str]) -> None:
    """Run `files` through the streaming pipeline."""
    files, alerts = expand_paths(files), config[AlertOptions].alerts
    check_output_paths(files, config)  # This includes the files that `select_files` skips.
    alerts_path = alerts if isinstance(alerts, str) else None
    with open_replay_state(config[ResumeOptions].state_dir, alerts_path) as state:
        files = state.select_files(files) if state else files
        if config[ClusterOptions].cluster:
            from streamminer_consumers.cluster.files import replay_on_cluster

            replay_on_cluster(config, files, state)
            return
        with FileSource(files, config.pipeline_options) as file_source:
            source: EventSource = state.resume_source(file_source) if state else file_source
            run_source(apply_pacing(source, config), config, state)
