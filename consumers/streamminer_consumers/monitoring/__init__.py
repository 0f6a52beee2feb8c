"""The stage's observability: metrics, health checks and logs."""

from streamminer_consumers.monitoring.health import Health
from streamminer_consumers.monitoring.logs import configure_logging
from streamminer_consumers.monitoring.metrics import Metrics, SnapshotMetrics
from streamminer_consumers.monitoring.server import serve_metrics

__all__ = ["Health", "Metrics", "SnapshotMetrics", "configure_logging", "serve_metrics"]
