"""The life cycle of an instance: connect, stand by, lead, and restart after a retriable error."""

import logging
import math
import time
from contextlib import ExitStack, closing

from streamminer.errors import OptionError
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.errors import FencedError, RetriableError
from streamminer_consumers.kafka.stage.instance import StageInstance
from streamminer_consumers.kafka.stage.jit_warmup import warm_up_kernels
from streamminer_consumers.kafka.stage.leader import LeaderTask
from streamminer_consumers.kafka.stage.lease import Lease
from streamminer_consumers.kafka.stage.topics import prepare_topics
from streamminer_consumers.options.kafka import TopicOptions

_log = logging.getLogger("streamminer")
_WARNING_INTERVAL_S, _MAX_BACKOFF_S, _BACKOFF_RESET_S = 30, 16, 120


def supervise_instance(instance: StageInstance) -> bool:
    """Run `instance` until its stop event. Return whether the end of `until_end` was reached.

    Brokers that have never responded are an error. After the first response, retries never end.
    """
    health, has_connected = instance.health, False
    warned_at, failed_at, backoff_s = -math.inf, -math.inf, 1
    while not instance.stop_event.is_set():
        try:
            timeout_s = 0 if has_connected else None
            cluster = ClusterAdmin(instance.settings, timeout_s, stop_event=instance.stop_event)
            has_connected = True
            return _run_attempt(instance, cluster)
        except RetriableError as error:
            if instance.stop_event.is_set() and health.phase in ("connecting", "restoring"):
                break
            if not has_connected:
                raise
            now, is_new_failure = time.monotonic(), health.phase != "connecting"
            if is_new_failure:  # Back off, or a recurring fault becomes a loop of restores.
                is_recurring, failed_at = now - failed_at <= _BACKOFF_RESET_S, now
                backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S) if is_recurring else 1
            if is_new_failure or now - warned_at > _WARNING_INTERVAL_S:
                warned_at = now
                if isinstance(error, FencedError):
                    _log.warning("Fenced: %s. This instance has stopped mining.", error)
                else:
                    _log.warning("Waiting to resume from the last commit: %s.", error)
            instance.metrics.interruptions.inc(is_new_failure)
            health.enter_phase("connecting")  # First: a leader without incidents resolves them.
            instance.metrics.clear_gauges()
            instance.stop_event.wait(backoff_s if is_new_failure else 1)
    return False


def _run_attempt(instance: StageInstance, cluster: ClusterAdmin) -> bool:
    """Stand by, then lead. Return whether the end of `until_end` was reached."""
    with closing(cluster), ExitStack() as stack:
        prepare_topics(cluster, instance.names, instance.config[TopicOptions].replication_factor)
        lease = stack.enter_context(closing(Lease(instance)))
        if not _await_leadership(instance, cluster, lease):
            return False
        instance.health.enter_phase("restoring")
        task = LeaderTask(instance, cluster, lease, stack)
        instance.health.enter_phase("leading")
        return task.run()


def _await_leadership(instance: StageInstance, cluster: ClusterAdmin, lease: Lease) -> bool:
    """Wait until `lease` is acquired. Return False if the stop event is set first."""
    health, checked_at, is_warm = instance.health, time.monotonic(), False
    while not (is_leader := lease.is_leader):
        if is_leader is False and instance.must_reset:
            raise OptionError(f"reset needs all other instances stopped, but {lease.holder} leads")
        is_new_standby = is_leader is False and health.phase != "standby"
        if is_new_standby or time.monotonic() - checked_at > 2:
            cluster.get_topic(instance.names.input)  # Raises in an outage.
            is_warm = is_warm or (is_leader is False and warm_up_kernels(instance, cluster))
            health.record_heartbeat()
            checked_at = time.monotonic()
        if is_new_standby:
            _log.info("Standing by: %s leads.", lease.holder)
            health.enter_phase("standby")
        if instance.stop_event.wait(0.01 if is_leader is None else 0.05):
            return False
    return True
