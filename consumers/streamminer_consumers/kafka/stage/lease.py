"""Leader election.

The leader keeps writing a heartbeat into the offset metadata of its consumer group. An instance
that finds the heartbeat empty, or unchanged for the timeout, writes its own. That decides only
which instance tries to work. Safety rests on the transactional id, under which only its latest
user can commit. So clocks need not agree, and two simultaneous claims only waste a restore.
"""

import threading
import time
from contextlib import closing

from streamminer.options import parse_duration_us
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.errors import RetriableError
from streamminer_consumers.kafka.retry import RETRY_TIMEOUT_S, iter_attempts
from streamminer_consumers.kafka.stage.instance import StageInstance

_POLLS_PER_TIMEOUT = 16


class Lease:
    """Acquires and renews the lease on its own thread, so that slow mining cannot lose it."""

    def __init__(self, instance: StageInstance) -> None:
        self._instance, self._instance_id = instance, instance.instance_id
        self._timeout_s = parse_duration_us(instance.options.takeover_after) / 1e6
        self.holder: str | None = None
        """The id of the instance that is known to be alive and leading."""
        self._error: Exception | None = None
        self._polled_at = time.monotonic()
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="lease", daemon=True)
        self._thread.start()

    @property
    def is_leader(self) -> bool | None:
        """None until the holder is known. Raises the error that ended the lease thread."""
        if self._error is not None:
            raise self._error
        return None if self.holder is None else self.holder == self._instance_id

    def close(self) -> None:
        """Release the lease, so that a standby takes over at once."""
        self._close_event.set()
        self._thread.join(2)

    def _run_loop(self) -> None:
        for _ in iter_attempts(stop_event=self._close_event):
            try:  # Only a new connection finds the group's coordinator after it has moved.
                with closing(ClusterAdmin(self._instance.settings, 0, 0)) as cluster:
                    self._maintain_lease(cluster)
            except Exception as error:
                outage_s = time.monotonic() - self._polled_at
                if not isinstance(error, RetriableError) or outage_s > max(
                    self._timeout_s, RETRY_TIMEOUT_S
                ):
                    self._error = error
                    return

    def _maintain_lease(self, cluster: ClusterAdmin) -> None:
        group, topic = self._instance.names.group, self._instance.names.state
        previous_heartbeat, changed_at = None, 0.0
        while True:
            polled_at, heartbeat = time.monotonic(), cluster.read_offset_metadata(group, topic)
            writer = heartbeat.rpartition(" ")[0]
            if heartbeat != previous_heartbeat:
                self.holder = self.holder if previous_heartbeat is None else writer or None
                previous_heartbeat, changed_at = heartbeat, time.monotonic()
            if self._close_event.is_set():
                if writer == self._instance_id:
                    cluster.write_offset_metadata(group, topic, "")
                return
            if writer in ("", self._instance_id) or polled_at - changed_at > self._timeout_s:
                cluster.write_offset_metadata(
                    group, topic, f"{self._instance_id} {time.monotonic_ns()}"
                )
                self.holder = self._instance_id
            self._polled_at = polled_at
            self._close_event.wait(self._timeout_s / _POLLS_PER_TIMEOUT)
