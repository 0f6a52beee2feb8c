"""Detecting significant changes in the published rules, and grouping them into incidents."""
