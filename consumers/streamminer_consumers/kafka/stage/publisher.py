"""The transactional producer, which runs on its own thread while the next batch is mined."""

import queue
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from kafka import ConsumerGroupMetadata, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.errors import translate_errors
from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.options.kafka import StageNames

_MAX_JOBS = 16
_MAX_UNACKNOWLEDGED_BYTES = 16 * 2**20
_MESSAGE_OVERHEAD_BYTES = 1_000


class Message(NamedTuple):
    """A message to publish. Messages with the same key stay in order."""

    topic: str
    key: bytes
    value: bytes | None
    partition: int | None = None


class TransactionalPublisher:
    """A producer that fences all its predecessors, and aborts their open transaction.

    kafka-python's commit has no timeout. So whenever the calling thread blocks, it keeps calling
    `on_wait`, which may raise. After any error the publisher must be closed.
    """

    def __init__(
        self, settings: ClientSettings, names: StageNames, on_wait: Callable[[], object]
    ) -> None:
        self._names, self._on_wait = names, on_wait
        self._jobs: queue.Queue[Callable[[], object]] = queue.Queue(_MAX_JOBS)
        self._error: Exception | None = None
        self._in_transaction = False
        self._unacknowledged: list[Any] = []
        self._unacknowledged_bytes = 0
        with translate_errors():
            self._producer = settings.create_client(
                KafkaProducer,
                transactional_id=names.state,
                transaction_timeout_ms=600_000,  # It stays open while a whole batch is mined.
                max_block_ms=10_000,
                batch_size=2**19,
                retry_backoff_ms=20,
            )
            try:
                self._producer.init_transactions()
            except BaseException:
                self._producer.close(timeout=0)
                raise
        self._thread = threading.Thread(target=self._run_jobs, name="publisher", daemon=True)
        self._thread.start()

    def send_messages(self, messages: Iterable[Message]) -> None:
        """Add `messages` to the transaction. The publisher thread iterates over them later."""
        self._submit_job(partial(self._send_messages, messages))

    def commit_transaction(self, offsets: Offsets, on_commit: Callable[[], object]) -> None:
        """Commit with the input `offsets`. The publisher thread then calls `on_commit`."""
        self._submit_job(partial(self._commit_transaction, offsets, on_commit))

    def raise_if_failed(self) -> None:
        """Raise the error that ended the publisher thread, if any."""
        if self._error is not None:
            raise self._error

    def wait_for(self, event: threading.Event) -> None:
        """Wait for `event`, which an `on_commit` callback sets."""
        while not event.wait(0.1):
            self.raise_if_failed()
            self._on_wait()

    def close(self) -> None:
        """Drop the queued jobs, and abort the open transaction."""
        self._jobs.shutdown(immediate=True)
        self._thread.join(2)

    def _submit_job(self, job: Callable[[], object]) -> None:
        while True:
            self.raise_if_failed()
            with suppress(queue.Full):
                return self._jobs.put(job, timeout=0.1)
            self._on_wait()

    def _run_jobs(self) -> None:
        try:
            with translate_errors():
                with suppress(queue.ShutDown):
                    while True:
                        self._jobs.get()()
                if self._in_transaction:
                    self._producer.abort_transaction()
        except Exception as error:
            self._error = error
        with suppress(KafkaError):
            self._producer.flush()
        self._producer.close(timeout=0)

    def _begin_transaction(self) -> None:
        if not self._in_transaction:
            self._producer.begin_transaction()
            self._in_transaction = True

    def _send_messages(self, messages: Iterable[Message]) -> None:
        for topic, key, value, partition in messages:
            self._begin_transaction()
            self._unacknowledged.append(self._producer.send(topic, value, key, partition=partition))
            self._unacknowledged_bytes += len(value or b"") + _MESSAGE_OVERHEAD_BYTES
            if self._unacknowledged_bytes > _MAX_UNACKNOWLEDGED_BYTES:
                self._await_acknowledgements()

    def _await_acknowledgements(self) -> None:
        for future in self._unacknowledged:
            future.get()
        self._unacknowledged, self._unacknowledged_bytes = [], 0

    def _commit_transaction(self, offsets: Offsets, on_commit: Callable[[], object]) -> None:
        self._begin_transaction()
        self._producer.send_offsets_to_transaction(
            {
                TopicPartition(self._names.input, p): OffsetAndMetadata(o)
                for p, o in offsets.items()
            },
            ConsumerGroupMetadata(self._names.group),
        )
        self._await_acknowledgements()
        self._producer.commit_transaction()
        self._in_transaction = False
        on_commit()
