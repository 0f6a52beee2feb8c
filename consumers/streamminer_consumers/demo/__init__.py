"""`streamminer demo`."""

from streamminer_consumers.demo.command import main

__all__ = ["main"]
