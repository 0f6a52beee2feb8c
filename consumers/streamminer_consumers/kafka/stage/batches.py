"""Prefetching: the next batch is decoded on a worker thread while the current one is mined."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from streamminer.core import EventBatch
from streamminer.sources import MessageBatch
from streamminer_consumers.kafka.stage.runtime import InputBatch
from streamminer_consumers.kafka.stage.source import TopicSource

_TARGET_BATCH_S = 0.25
"""The target mining time of one batch."""

_MAX_BURST_S = 1.0
"""The maximum duration of a burst of batches. One thread idles at each end of a burst."""

_MIN_BATCH_SIZE, _INITIAL_BATCH_SIZE, MAX_BATCH_SIZE = 16, 4_096, 32_768

_PendingBatch = tuple[MessageBatch, Future[EventBatch], float]


class BatchPrefetcher:
    """Reads and decodes batches, and adapts their size to the mining time."""

    def __init__(self, source: TopicSource) -> None:
        self._source, self._batch_size = source, _INITIAL_BATCH_SIZE
        self._executor = ThreadPoolExecutor(1, "decoder")

    def iter_batches(
        self, timeout_s: float, only_partition: int | None
    ) -> Iterator[tuple[MessageBatch, EventBatch, float]]:
        """Yield a burst of batches: the messages, their events, and the monotonic read time.

        After the burst, the source's offsets are those of the last batch yielded. A first batch
        that is not full is decoded on this thread, and ends the burst.
        """
        if (batch := self._source.read_batch(self._batch_size, timeout_s, only_partition)) is None:
            return
        burst_start = time.monotonic()
        if len(batch.messages.offsets) < self._batch_size:
            yield batch.messages, batch.decode(), burst_start
            self._adapt_size(len(batch.messages.offsets), time.monotonic() - burst_start)
            return
        pending: _PendingBatch | None = self._submit_decoding(batch)
        while pending is not None:
            (messages, future, read_at), pending = pending, None
            if (
                time.monotonic() - burst_start < _MAX_BURST_S
                and self._source.get_lag()
                and only_partition is None
                and (batch := self._source.read_batch(self._batch_size, 0, None))
            ):
                pending = self._submit_decoding(batch)
            batch_start = time.monotonic()
            yield messages, future.result(), read_at
            self._adapt_size(len(messages.offsets), time.monotonic() - batch_start)

    def close(self) -> None:
        """Cancel the pending decoding."""
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _submit_decoding(self, batch: InputBatch) -> _PendingBatch:
        return batch.messages, self._executor.submit(batch.decode), time.monotonic()

    def _adapt_size(self, message_count: int, elapsed_s: float) -> None:
        size = self._batch_size
        if elapsed_s > _TARGET_BATCH_S or message_count == size:
            target = min(int(message_count * _TARGET_BATCH_S / max(elapsed_s, 1e-3)), 4 * size)
            self._batch_size = min(max(target, size // 2, _MIN_BATCH_SIZE), MAX_BATCH_SIZE)
