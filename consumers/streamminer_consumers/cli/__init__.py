"""The `streamminer` command."""

from streamminer_consumers.cli.entry import main

__all__ = ["main"]
