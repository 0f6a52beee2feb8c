"""Reading several inputs as one stream of events."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Self

from streamminer.core import EventBatch
from streamminer.errors import InputError
from streamminer.options import PipelineOptions
from streamminer.sources.files.locations import STDIN, InputPaths
from streamminer.sources.files.opening import check_inputs, open_input
from streamminer.sources.files.prefetch import PrefetchIterator
from streamminer.sources.files.sharding import ShardBlockMerger, ShardBlocks
from streamminer.sources.files.sorting import ExternalSorter
from streamminer.sources.files.streams import get_display_name
from streamminer.sources.files.validation import NO_RECORDS, InputValidator
from streamminer.sources.formats.layout import RecordLayout


class FileSource:
    """The events of the files `paths`, or of standard input. Iterate once, in a `with` block.

    Files with times are sorted. Standard input is yielded as it arrives, with empty batches while
    it is idle, and the constructor blocks until its first line shows the format.

    With `shards`, the results of `decode_shard` in other processes replace local decoding.
    """

    def __init__(
        self, paths: InputPaths, options: PipelineOptions, shards: Sequence[ShardBlocks] = ()
    ) -> None:
        self._block_merger = ShardBlockMerger(shards) if shards else None
        self._inputs, self._options = check_inputs(paths), options
        self.names = [get_display_name(path) for path, _ in self._inputs.values()]
        self._layout: RecordLayout
        self._bytes_read, self._sorter = 0, ExternalSorter(options.memory_bytes)
        self._stack = ExitStack()
        self._batches = self._stack.enter_context(closing(self._read_batches()))
        next(self._batches, None)
        self.properties = self._layout.get_properties(is_live=self._inputs[0][0] == STDIN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[EventBatch]:
        return self.iter_batches(iter)

    def iter_batches(
        self, transform: Callable[[Iterator[EventBatch]], Iterator[EventBatch]]
    ) -> Iterator[EventBatch]:
        """Return the batches, with `transform` applied to them in input order, before any sort."""
        batches: Iterator[EventBatch] = filter(None, self._batches)
        if self.properties.is_live:
            return transform(batches)
        if self.properties.has_times:
            sorted_batches = self._sorter.sort_batches(transform(batches))
            batches, transform = self._stack.enter_context(closing(sorted_batches)), iter
        return transform(self._prefetch_batches(batches))

    def iter_unsorted(self) -> Iterator[EventBatch]:
        """Return the batches of files with times in input order, and store their events."""
        self._stack.callback(self._sorter.close)
        return self._sorter.add_batches(self._prefetch_batches(filter(None, self._batches)))

    @property
    def is_ordered(self) -> bool:
        """Whether the events from `iter_unsorted` so far are in time order, without outliers."""
        return self._sorter.is_ordered

    def iter_sorted(self) -> Iterator[EventBatch]:
        """Return the events of `iter_unsorted`, which must be exhausted, in time order."""
        return self._prefetch_batches(self._sorter.iter_sorted())

    def get_progress(self) -> tuple[int, int | None]:
        """Return the completed and the total work in bytes. With a sort, reading counts as half."""
        sizes = [size for _, size in self._inputs.values()]
        if None in sizes:
            return self._bytes_read, None
        done = self._bytes_read
        if self.properties.has_times:
            done = (
                done + done * self._sorter.output_row_count // max(self._sorter.input_row_count, 1)
            ) // 2
        return done, sum(filter(None, sizes))

    def _prefetch_batches(self, batches: Iterator[EventBatch]) -> Iterator[EventBatch]:
        prefetcher = PrefetchIterator(batches, 2)
        self._stack.callback(prefetcher.close, None)
        return iter(prefetcher)

    def _read_batches(self) -> Generator[EventBatch | None]:
        """Yield None once the layout is known, and then each batch in input order."""
        validator, paths = None, [path for path, _ in self._inputs.values()]
        for partition, (path, size) in self._inputs.items():
            with open_input(path, self._options, siblings=paths) as file:
                if file.is_empty:
                    continue
                if validator is None:
                    self._layout, validator = (
                        file.layout,
                        InputValidator(file.layout, is_live=path == STDIN),
                    )
                    yield None
                if file.layout.fields != self._layout.fields:
                    raise InputError("its format differs from that of the preceding files")
                start = self._bytes_read
                merger, assembler = self._block_merger, validator.assembler
                batches = (
                    merger.decode_batches(assembler)
                    if merger
                    else file.decode_batches(assembler, partition)
                )
                for batch in validator.validate_batches(file, batches):
                    self._bytes_read = start + (merger or file).bytes_read
                    yield batch
                self._bytes_read = start + (size or file.bytes_read)
        if error := validator.find_stream_error() if validator else NO_RECORDS:
            inputs = ", ".join(self.names[:3]) + (", ..." if len(self.names) > 3 else "")
            raise InputError(f"{inputs}: {error}")
