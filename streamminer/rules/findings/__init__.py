"""Findings: the strongest distinct, statistically significant associations in a window."""
