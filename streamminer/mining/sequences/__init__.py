"""Counters that depend on the order of the items in a transaction."""
