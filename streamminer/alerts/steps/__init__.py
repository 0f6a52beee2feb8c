"""The step monitor: broken steps and silence, found in events as they arrive.

events → counts by step and segment → tests → diagnosis and localisation → alerts
"""

from streamminer.alerts.steps.monitor import MAX_WATCHED_STEPS, MonitorStatus, StepMonitor

__all__ = ["MAX_WATCHED_STEPS", "MonitorStatus", "StepMonitor"]
