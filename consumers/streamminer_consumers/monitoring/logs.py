"""Log lines with a time and a level, as plain text or as JSON."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from streamminer.errors import StreamminerError, redact_credentials
from streamminer.text import escape_controls, format_iso_time


class _LineHandler(logging.Handler):
    def __init__(self, log_format: str) -> None:
        super().__init__()
        self._log_format = log_format

    def emit(self, record: logging.LogRecord) -> None:
        timestamp = format_iso_time(datetime.fromtimestamp(record.created, UTC), "milliseconds")
        level = record.levelname.lower()
        message = redact_credentials(self.format(record))
        if self._log_format == "json":
            line = json.dumps({"time": timestamp, "level": level, "message": message})
        else:
            line = f"{timestamp} {level} {escape_controls(message)}"
        print(line, file=sys.stderr, flush=True)


@contextmanager
def configure_logging(log_format: str) -> Iterator[None]:
    """Log in `log_format`, `plain` or `json`. With `json`, also log an error from the block."""
    logger = logging.getLogger("streamminer")
    previous_handlers, logger.handlers = logger.handlers, [_LineHandler(log_format)]
    try:
        yield
    except Exception as error:
        if log_format != "json":
            raise
        is_expected = isinstance(error, StreamminerError | OSError)
        logger.error("%s", error, exc_info=not is_expected)
        raise SystemExit(getattr(error, "exit_code", 2) if is_expected else 1) from None
    finally:
        logger.handlers = previous_handlers
