"""The liveness and readiness of an instance."""

import time
from typing import Literal, get_args

Phase = Literal["connecting", "standby", "restoring", "leading"]
PHASES: tuple[Phase, ...] = get_args(Phase)

STALL_TIMEOUT_S = 600
"""The longest time without a heartbeat of the main loop. It equals the transaction timeout."""


class Health:
    """Tracks the phase. An outage fails readiness but not liveness: a restart would not help."""

    def __init__(self) -> None:
        self.enter_phase("connecting")

    def enter_phase(self, phase: Phase) -> None:
        """Record that the instance is now in `phase`."""
        self.phase = phase
        self.record_heartbeat()

    def record_heartbeat(self) -> None:
        """Record that the main loop is running."""
        self._heartbeat_at = time.monotonic()

    def is_alive(self) -> bool:
        """Return whether the last heartbeat is within `STALL_TIMEOUT_S`."""
        return time.monotonic() - self._heartbeat_at < STALL_TIMEOUT_S

    def is_ready(self) -> bool:
        """Return whether this instance leads or can take over, as a rolling update requires."""
        return self.is_alive() and self.phase in ("leading", "standby")
