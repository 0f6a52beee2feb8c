"""The live page, its JSON API, and the self-contained report."""

from streamminer_consumers.dashboard.sink import DashboardSink, open_sinks, serve_until_interrupted

__all__ = ["DashboardSink", "open_sinks", "serve_until_interrupted"]
