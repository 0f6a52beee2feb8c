"""Running an iterator on a background thread, ahead of its consumer."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress


class PrefetchIterator[T]:
    """Buffers up to `depth` of `values`. A producer's exception is raised after its values."""

    def __init__(self, values: Iterator[T], depth: int) -> None:
        self._queue: queue.Queue[T] = queue.Queue(depth)
        self._error: BaseException = EOFError()
        self._thread = threading.Thread(target=self._produce_values, args=(values,), daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[T]:
        with suppress(EOFError):
            while True:
                if (value := self.get(timeout_s=1)) is not None:
                    yield value

    def get(self, timeout_s: float) -> T | None:
        """Return the next value, or None after `timeout_s`. Raise `EOFError` at the end."""
        try:
            return self._queue.get(timeout=timeout_s)
        except queue.Empty:
            return None
        except queue.ShutDown:
            raise self._error from self._error.__cause__

    def close(self, timeout_s: float | None) -> None:
        """Discard the buffered values, and wait up to `timeout_s` for the thread to exit."""
        self._queue.shutdown(immediate=True)
        self._thread.join(timeout_s)

    def _produce_values(self, values: Iterator[T]) -> None:
        try:
            with suppress(queue.ShutDown):
                for value in values:
                    self._queue.put(value)
        except BaseException as error:
            self._error = error
        self._queue.shutdown()
