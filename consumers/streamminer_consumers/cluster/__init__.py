"""Shards on Ray, which does the scheduling and the transport."""
