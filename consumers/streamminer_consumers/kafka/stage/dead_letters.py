"""Dead letters: each rejected record's origin, reason and size, and on request its value."""

import base64
import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from streamminer.core import Rejection
from streamminer.core.state import pack_json
from streamminer.sources import MessageBatch
from streamminer_consumers.kafka.stage.publisher import Message
from streamminer_consumers.options.kafka import StageNames

MAX_VALUE_BYTES = 100_000
"""The longest value that a dead letter copies. JSON escaping may multiply its size by six."""

_MAX_RECENT_BATCHES = 64
_MAX_RECENT_BYTES = 32 * 2**20
_WARNING_INTERVAL_S = 60


class DeadLetterQueue:
    """Collects rejections. Recent batches are retained, since a timestamp may be rejected late."""

    def __init__(self, names: StageNames, *, copy_values: bool) -> None:
        self._names, self._copy_values = names, copy_values
        self.rejections: list[Rejection] = []
        self._recent_batches: deque[tuple[MessageBatch, int]] = deque(maxlen=_MAX_RECENT_BATCHES)
        self._next_warning_at: dict[str, float] = {}

    def retain_batch(self, messages: MessageBatch) -> None:
        """Retain `messages`, in case one of them is rejected."""
        while sum(size for _, size in self._recent_batches) > _MAX_RECENT_BYTES:
            self._recent_batches.popleft()
        self._recent_batches.append((messages, sum(map(len, filter(None, messages.values)))))

    def add_rejection(self, rejection: Rejection) -> None:
        """Queue `rejection`, and log at most one warning per kind and minute."""
        self.rejections.append(rejection)
        if (now := time.monotonic()) >= self._next_warning_at.get(rejection.kind, 0):
            self._next_warning_at[rejection.kind] = now + _WARNING_INTERVAL_S
            logging.getLogger("streamminer").warning(
                "Rejected partition %d, offset %d (%s): %s. See topic %s for all rejections.",
                *rejection,
                self._names.dead_letters,
            )

    def drain_messages(self) -> Iterator[Message]:
        """Empty the queue into a lazy iterator of dead letters, which another thread may run."""
        rejections, self.rejections = self.rejections, []
        batches = [batch for batch, _ in self._recent_batches]
        return _build_messages(self._names, rejections, batches, self._copy_values)


def _build_messages(
    names: StageNames,
    rejections: Sequence[Rejection],
    batches: Sequence[MessageBatch],
    copy_values: bool,
) -> Iterator[Message]:
    values: dict[tuple[int, int], bytes | None] = {}
    rejected_offsets = np.array([rejection.offset for rejection in rejections])
    for batch in batches:
        rows = np.flatnonzero(np.isin(batch.offsets, rejected_offsets))
        origins = zip(batch.partitions[rows].tolist(), batch.offsets[rows].tolist(), strict=True)
        values |= zip(origins, map(batch.values.__getitem__, rows.tolist()), strict=True)
    for partition, offset, kind, reason in rejections:
        fields = {
            "topic": names.input,
            "partition": partition,
            "offset": offset,
            "kind": kind,
            "reason": reason[:10_000],
        }
        if (value := values.get((partition, offset))) is not None:
            fields |= {"size": len(value)} | (
                _describe_value(value[:MAX_VALUE_BYTES]) if copy_values else {}
            )
        key = f"{names.input}/{partition}/{offset}".encode()
        yield Message(names.dead_letters, key, pack_json(fields))


def _describe_value(value: bytes) -> dict[str, str]:
    try:
        return {"value": value.decode()}
    except UnicodeDecodeError:
        return {"value_base64": base64.b64encode(value).decode()}
