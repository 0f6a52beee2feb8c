"""Parsers for each record format, shared by files, messages and in-memory records."""
