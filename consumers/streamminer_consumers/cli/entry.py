"""Running a command, and translating its errors into a message and an exit code."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType

from streamminer.errors import StreamminerError, redact_credentials
from streamminer.text import escape_controls
from streamminer_consumers.cli.arguments import parse_arguments
from streamminer_consumers.options.output import OutputOptions

_SIGNAL_EXIT_BASE = 128


class _StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which the progress display redirects."""

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{getattr(record, 'label', 'warning')}: " * (record.levelno >= logging.WARNING)
        print(label + escape_controls(record.getMessage()), file=sys.stderr, flush=True)


@cache
def _import_command(name: str) -> ModuleType:
    """Import the consumer `name`, and exempt the libraries' objects from garbage collection.

    They live as long as the process, so traversing them would only delay a short run.
    """
    gc.disable()
    try:
        return import_module(f"streamminer_consumers.{name}")
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, and return its exit code. Call it on the main thread."""
    log, handler = logging.getLogger("streamminer"), _StderrHandler()
    stop_signal = signal.SIGINT

    def raise_interrupt(*_: object) -> None:
        """Handle SIGTERM as Ctrl-C, so that the command completes its output files."""
        nonlocal stop_signal
        stop_signal = signal.SIGTERM
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGTERM, raise_interrupt)
    try:
        command, config, files = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        log.setLevel(logging.WARNING if config[OutputOptions].quiet else logging.INFO)
        log.addHandler(handler)
        _import_command(command.module).main(config, files)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _SIGNAL_EXIT_BASE + stop_signal
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it on exit.
        return _SIGNAL_EXIT_BASE + 13
    except (StreamminerError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = redact_credentials(f"{error.filename}: {error.strerror}")
        print("streamminer:", "\n".join(map(escape_controls, message.split("\n"))), file=sys.stderr)
        return getattr(error, "exit_code", 2)
    finally:
        log.removeHandler(handler)
        signal.signal(signal.SIGTERM, previous_handler)
    return 0
