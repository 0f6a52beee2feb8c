"""The retry loop that all broker requests and waits share."""

import itertools
import math
import threading
import time
from collections.abc import Iterator

RETRY_TIMEOUT_S = 5.0
"""The default retry timeout of a request. It is long enough for a partition leader election."""

_RETRY_INTERVAL_S = 0.2


def iter_attempts(
    timeout_s: float = math.inf, stop_event: threading.Event | None = None
) -> Iterator[int]:
    """Yield attempt numbers from 0, with a pause between attempts.

    There is always a first attempt. Iteration ends after `timeout_s`, or once `stop_event` is set.
    """
    deadline = time.monotonic() + timeout_s
    for attempt in itertools.count():
        yield attempt
        if time.monotonic() >= deadline or (stop_event or threading.Event()).wait(
            _RETRY_INTERVAL_S
        ):
            return
