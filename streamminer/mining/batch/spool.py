"""Storage of transaction blocks between passes, in memory or in a temporary file."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import IO

import numpy as np

from streamminer.core.arrays import RaggedArray
from streamminer.mining.batch.blocks import compute_block_bytes

BlockLoader = Callable[[], RaggedArray]
"""Returns a stored block."""


class Spool:
    """Holds up to `max_memory_bytes` of blocks in memory, and the rest in a temporary file."""

    def __init__(self, max_memory_bytes: int) -> None:
        self._free_bytes = max_memory_bytes
        self._file: IO[bytes] | None = None

    def store_block(self, block: RaggedArray) -> BlockLoader:
        """Store `block`, and return a loader that is valid until `close`."""
        self._free_bytes -= compute_block_bytes(block.size, len(block.values))
        if self._free_bytes >= 0:
            return lambda: block
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="streamminer-")  # noqa: SIM115
        start = self._file.seek(0, os.SEEK_END)
        self._file.writelines(array.data for array in block)
        return partial(_read_block, self._file, start, block.size)

    def close(self) -> None:
        """Delete the temporary file."""
        if self._file is not None:
            self._file.close()


def _read_block(file: IO[bytes], start: int, row_count: int) -> RaggedArray:
    file.seek(start)
    offsets = np.fromfile(file, np.int64, row_count + 1)
    return RaggedArray(offsets, np.fromfile(file, np.int32, offsets[-1]))
