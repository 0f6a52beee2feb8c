"""Decoding the same files in several processes, each of which decodes every n-th block."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from streamminer.core import EventBatch
from streamminer.errors import InputError, OptionError
from streamminer.options import PipelineOptions
from streamminer.sources.files.locations import InputPaths, expand_paths
from streamminer.sources.files.opening import check_inputs, open_input
from streamminer.sources.formats.assembly import EventAssembler
from streamminer.sources.formats.fields import Field


class DecodedBlock(NamedTuple):
    """The events of one block, and the state of the decoder after it."""

    batch: EventBatch
    unseen_fields: frozenset[Field]
    bytes_read: int


ShardBlocks = Iterator[DecodedBlock | InputError | None]
"""The blocks of one shard. None marks the end of a file, and an error is the last element."""


def decode_shard(
    paths: InputPaths, options: PipelineOptions, shard_index: int, shard_count: int
) -> ShardBlocks:
    """Yield the decoded blocks of shard `shard_index`. Every shard reads all of `paths`."""
    block_mask, assembler = cycle(index == shard_index for index in range(shard_count)), None
    paths = expand_paths(paths)
    for partition, (path, size) in check_inputs(paths).items():
        if size is None:
            raise OptionError("a pipe cannot be read by several processes")
        with open_input(path, options, siblings=paths) as file:
            if file.is_empty:
                continue
            assembler = assembler or EventAssembler(file.layout)
            try:
                for batch in file.decode_batches(assembler, partition, block_mask):
                    yield DecodedBlock(batch, frozenset(assembler.unseen_fields), file.bytes_read)
            except InputError as error:
                yield error
                return
        yield None


class ShardBlockMerger:
    """Interleaves the decoded blocks of `shards` in input order."""

    def __init__(self, shards: Sequence[ShardBlocks]) -> None:
        self._shards, self._current_shard = shards, 0
        self.bytes_read = 0

    def decode_batches(self, assembler: EventAssembler) -> Iterator[EventBatch]:
        """Yield the batches of the next file, and update `assembler.unseen_fields`."""
        while (block := next(self._shards[self._current_shard])) is not None:
            if isinstance(block, InputError):
                raise block
            self._current_shard = (self._current_shard + 1) % len(self._shards)
            assembler.unseen_fields &= block.unseen_fields
            self.bytes_read = max(self.bytes_read, block.bytes_read)
            yield block.batch
        for index, shard in enumerate(self._shards):
            if index != self._current_shard and next(shard) is not None:
                raise InputError("the file differs between the processes that read it")
        self.bytes_read = 0
