"""Alerts: broken steps, silence and rule changes, each reported as one incident."""

from streamminer.alerts.changes.compare import compare_snapshots
from streamminer.alerts.changes.monitor import RuleChangeMonitor
from streamminer.alerts.jit_warmup import warm_up_step_monitor
from streamminer.alerts.localisation import rank_segments
from streamminer.alerts.monitors import AlertCoverage, AlertMonitors

__all__ = [
    "AlertCoverage",
    "AlertMonitors",
    "RuleChangeMonitor",
    "compare_snapshots",
    "rank_segments",
    "warm_up_step_monitor",
]
