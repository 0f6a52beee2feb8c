"""Printing and saving snapshots."""

from streamminer_consumers.output.choose import get_output_format, open_output

__all__ = ["get_output_format", "open_output"]
