"""The run loop: it feeds batches to a pipeline, reads the clocks, and implements `strict`."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from streamminer.core import EventBatch, Rejection, StreamProperties
from streamminer.errors import InputError
from streamminer.mining import Backend
from streamminer.options import PipelineOptions
from streamminer.pipeline.pipeline import Pipeline, PipelineOutput
from streamminer.transactions import RejectionCallback, Sessioniser, SessioniserFactory


class PipelineRunner:
    """Runs a pipeline on a single-partition source: files, standard input or records in memory.

    With `strict`, the first rejected record raises `InputError`; otherwise `on_reject` receives
    each one. `input_names` are the file names for that error, and are empty for records in memory.
    """

    def __init__(
        self,
        options: PipelineOptions,
        properties: StreamProperties,
        input_names: Sequence[str],
        on_reject: RejectionCallback,
        create_backend: Callable[[], Backend] | None = None,
        create_sessioniser: SessioniserFactory = Sessioniser,
    ) -> None:
        self._input_names, self._is_live = input_names, properties.is_live
        on_reject = self._raise_rejection if options.strict else on_reject
        self.pipeline = Pipeline(options, properties, on_reject, create_backend, create_sessioniser)

    def run_to_end(self, batches: Iterable[EventBatch]) -> Iterator[PipelineOutput]:
        """Yield the output of `batches`, and then the final snapshots."""
        yield from self.process_batches(batches)
        yield from self.pipeline.finish()

    def process_batches(self, batches: Iterable[EventBatch]) -> Iterator[PipelineOutput]:
        """Yield the output of `batches`. A live source is idle when its batch has no events."""
        for batch in batches:
            yield from self.push_batch(batch)
            if self._is_live and not len(batch.events):
                yield from self.tick()

    def push_batch(self, batch: EventBatch) -> Iterator[PipelineOutput]:
        """Yield the output of `batch`, which has just arrived."""
        return self.pipeline.push_batch(batch, time.time_ns() // 1000)

    def tick(self, now_us: int | None = None) -> Iterator[PipelineOutput]:
        """Report that the source is idle at `now_us`, which defaults to the monotonic clock."""
        now_us = time.monotonic_ns() // 1000 if now_us is None else now_us
        return self.pipeline.tick(now_us, caught_up=[0])

    def _raise_rejection(self, rejection: Rejection) -> None:
        if rejection.partition < 0:
            raise InputError(f"a buffered event of an earlier run: {rejection.reason}")
        if self._input_names:
            raise rejection.to_error(self._input_names)
        raise InputError(f"record {rejection.offset}: {rejection.reason}")
