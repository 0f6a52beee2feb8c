"""The data behind the page. The mining thread stores references here, and requests read them."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from streamminer.options import MinerOptions
from streamminer.pipeline import PipelineStatus
from streamminer.rules import Predictor
from streamminer.snapshot import Alert, Snapshot
from streamminer_consumers.dashboard.archive import SnapshotArchive
from streamminer_consumers.dashboard.incidents import IncidentLog
from streamminer_consumers.dashboard.progress import ProgressTracker
from streamminer_consumers.options.config import Config

MAX_ALERTS = 500
_PREDICTOR_UPDATE_INTERVAL_S = 0.2
_MAX_YIELD_SHARE = 0.75


class DashboardState:
    """A sink's data. Readers take a field or copy a container atomically, with no lock."""

    def __init__(
        self, config: Config, title: str, get_stage_phase: Callable[[], str] | None = None
    ) -> None:
        self.title, self.options = title, config[MinerOptions]
        self.started_at = datetime.now(UTC)
        self.is_resumed = False
        """Whether the pipeline was restored from stored state."""
        self.archive, self.incidents = SnapshotArchive(), IncidentLog()
        self.progress = ProgressTracker()
        self.alerts: deque[Alert] = deque(maxlen=MAX_ALERTS)
        self.alert_count = 0
        self.needs_predictors = False
        """Set by the first request for a recommendation. Until then mining maintains none."""
        self.predictors: Mapping[str | None, Predictor] | None = None
        self.yield_to_requests: Callable[[], None] = lambda: None
        """Blocks the mining thread while requests for recommendations are queued."""
        self._next_yield_s = self._next_predictor_update_s = 0.0
        self._status: PipelineStatus | None = None
        self._get_stage_phase = get_stage_phase
        self._final_phase: str | None = None

    @property
    def has_ended(self) -> bool:
        """Whether mining has ended."""
        return self._final_phase is not None

    @property
    def phase(self) -> str:
        """`warming` until the first snapshot, then `live`, then `ended`, `stopped` or `failed`."""
        return self._final_phase or ("live" if self.archive.get_groups() else "warming")

    def get_health(self) -> str:
        """Return the phase of a Kafka stage that is not leading, or else the stream's health."""
        stage_phase = self._get_stage_phase() if self._get_stage_phase else "leading"
        return self.progress.get_health() if stage_phase == "leading" else stage_phase

    def publish_snapshot(self, snapshot: Snapshot) -> None:
        """Archive `snapshot`, and let queued recommendations run for a bounded share of the time."""
        self.archive.add_snapshot(snapshot)
        if (start_s := time.monotonic()) >= self._next_yield_s:
            self.yield_to_requests()
            self._next_yield_s = start_s + (time.monotonic() - start_s) / _MAX_YIELD_SHARE

    def publish_alert(self, alert: Alert) -> None:
        """Append `alert` to the feed, and update its incident."""
        self.incidents.add_alert(alert)
        self.alerts.append(alert)
        self.alert_count += 1

    def report_status(self, status: PipelineStatus, lag: int | None = None) -> None:
        """Record the progress, the open incidents and the predictors of `status`."""
        self._status, self.is_resumed = status, status.is_restored
        if self.needs_predictors and time.monotonic() >= self._next_predictor_update_s:
            self.update_predictors()
        self.progress.record_status(status, lag)
        self.incidents.set_open_incidents(status.incidents)

    def update_predictors(self) -> None:
        """Bring the predictors up to date with the windows. Only the mining thread may call this."""
        predictors = self._status.get_predictors() if self._status else {}
        for predictor in predictors.values():
            predictor.synchronize_window()
        self.predictors = predictors
        self._next_predictor_update_s = time.monotonic() + _PREDICTOR_UPDATE_INTERVAL_S

    def mark_ended(self, phase: str) -> None:
        """Set the final `phase`, and freeze the elapsed time."""
        self.progress.stop_clock()
        self._final_phase = phase
