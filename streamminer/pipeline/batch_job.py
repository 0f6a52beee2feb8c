"""The options, resource limits and backends of one batch mining run."""

import logging
from collections import defaultdict
from dataclasses import astuple, replace
from typing import Self

from streamminer.errors import OptionError
from streamminer.mining import (
    BatchBackend,
    InProcessWorkers,
    MiningStats,
    ResourceLimits,
    Spool,
    Workers,
)
from streamminer.options import PipelineOptions

_log = logging.getLogger("streamminer")


class BatchJob:
    """A context manager. On exit it deletes the spool file and logs the mining statistics."""

    def __init__(self, options: PipelineOptions, workers: Workers | None = None) -> None:
        """Create a job. With `workers`, the algorithm is `partition`, and they process its parts."""
        if workers is not None:
            if (name := options.algorithm) not in ("auto", "partition"):
                raise OptionError(f"algorithm must be partition on a cluster, got {name!r}")
            options = replace(options, algorithm="partition")
        self._workers = InProcessWorkers() if workers is None else workers
        self.options = replace(options, window="all", every=None, alerts=False, watch=())
        """With these options, the only snapshot is the final one, of the whole log."""
        self._limits = ResourceLimits(options.max_patterns, self.options.memory_bytes)
        self._spool = Spool(self._limits.spool_bytes)
        self._backends: list[BatchBackend] = []

    def create_backend(self) -> BatchBackend:
        """Return a backend for one group. All groups share the memory budget."""
        self._backends.append(BatchBackend(self.options, self._limits, self._spool, self._workers))
        return self._backends[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self._spool.close()
        stats_by_algorithm = defaultdict(list)
        for name, stats in (
            backend.report for backend in self._backends if backend.report and not exception_type
        ):
            stats_by_algorithm[name].append(astuple(stats))
        for name, rows in stats_by_algorithm.items():
            suffix = f", over {len(rows):,} groups" * (len(rows) > 1)
            _log.info("%s: %s%s", name, MiningStats(*map(sum, zip(*rows, strict=True))), suffix)
