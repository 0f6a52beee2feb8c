"""Grouping each visitor's events into sessions."""
