"""`streamminer run`: the Kafka stage."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

from streamminer.errors import OptionError
from streamminer.options import DEFAULT_LIVE_EVERY, AlertOptions, StreamOptions
from streamminer_consumers import dashboard, monitoring
from streamminer_consumers.cluster.connection import connect_cluster
from streamminer_consumers.kafka.stage.instance import StageInstance
from streamminer_consumers.kafka.stage.runtime import LocalRuntime
from streamminer_consumers.kafka.stage.supervisor import supervise_instance
from streamminer_consumers.notifications import warn_if_unmonitored
from streamminer_consumers.options.cluster import ClusterOptions
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import StageOptions
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.output.hints import HintLogger

_log = logging.getLogger("streamminer")
_SHUTDOWN_TIMEOUT_S = 25
"""Below the 30 s default grace period of Kubernetes."""


def main(config: Config, files: list[str]) -> None:
    """Run one instance of the stage that `config` describes."""
    with monitoring.configure_logging(config[StageOptions].log_format), ExitStack() as stack:
        instance = StageInstance(config.with_defaults(every=DEFAULT_LIVE_EVERY))
        options, names = instance.options, instance.names
        _validate_and_log_stage(instance)
        if config.explicit_values.get("cluster"):
            shard_count = stack.enter_context(connect_cluster(config[ClusterOptions]))
            from streamminer_consumers.kafka.stage.sharded import ShardedRuntime  # It imports Ray.

            # The shards must not receive the secret URLs, which may be what enables alerts.
            shard_config = instance.config.drop_groups(NotificationOptions)
            shard_config = shard_config.replace(alerts=config.pipeline_options.alerts)
            instance.create_runtime = partial(ShardedRuntime, shard_config, shard_count)
        if options.metrics_port is not None:
            address = options.metrics_host, options.metrics_port
            stack.enter_context(
                monitoring.serve_metrics(address, instance.metrics, instance.health)
            )
        sinks = dashboard.open_sinks(instance.config, names.input, lambda: instance.health.phase)
        instance.sinks = [stack.enter_context(sink) for sink in sinks]
        instance.sinks.append(HintLogger(is_live=True))
        signals = stack.enter_context(_handle_stop_signals(instance.stop_event))
        reached_end = supervise_instance(instance)
        _log.info("Stopped.")
    if not reached_end and (options.until_end or signals[0] == signal.SIGINT):
        raise SystemExit(128 + signals[0])


def _validate_and_log_stage(instance: StageInstance) -> None:
    """Reject incompatible options before any broker request, and log the stage's settings."""
    names, runtime = instance.names, LocalRuntime(instance.config)
    if isinstance(instance.config[AlertOptions].alerts, str) and not names.alerts:
        raise OptionError("alerts cannot be a file in a stage: use --alert-topic")
    runtime.create_pipeline()
    _log.info(
        "Mining topic %s into topic %s with %s, in consumer group %s.",
        *(names.input, names.output, runtime.client.NAME, names.group),
    )
    warn_if_unmonitored(instance.config[NotificationOptions], runtime.decoder.properties)
    if runtime.decoder.properties.has_sessions:
        stream = instance.config[StreamOptions]
        _log.info(
            "A session is mined once it closes, so results lag by the session gap of %s, "
            "and by the grace of %s.",
            *(stream.session_gap, stream.grace),
        )


@contextmanager
def _handle_stop_signals(stop_event: threading.Event) -> Iterator[list[int]]:
    """Set `stop_event` on SIGTERM or SIGINT, and yield the list of received signals.

    A second signal, or the shutdown timeout, exits without the final commit.
    """
    signals: list[int] = []

    def exit_without_commit() -> None:
        _log.warning("Stopped without a final commit. The next run repeats the uncommitted work.")
        os._exit(1)

    timer = threading.Timer(_SHUTDOWN_TIMEOUT_S, exit_without_commit)

    def request_stop(signal_number: int, _: FrameType | None) -> None:
        signals.append(signal_number)
        if len(signals) > 1:
            os._exit(128 + signal_number)
        # A handler must take no lock, since the thread that it interrupts may hold it.
        threading.Thread(target=stop_event.set).start()
        timer.start()

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, request_stop))
        stack.callback(timer.cancel)
        yield signals
