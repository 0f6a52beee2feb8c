"""Batch mining of a complete log from Python."""

import logging
import os
from collections.abc import Iterable, Iterator, Sized
from itertools import islice, repeat
from typing import Any

import polars as pl

from streamminer.core import Rejection
from streamminer.core.baskets import Baskets, as_baskets, copy_basket, get_basket_column
from streamminer.errors import InputError, OptionError
from streamminer.options import (
    InputOptions,
    PipelineOptions,
    accept_options,
    parse_pipeline_keywords,
)
from streamminer.pipeline import BatchJob, PipelineRunner, WindowMiner
from streamminer.snapshot import Snapshot
from streamminer.sources import FileSource

_log = logging.getLogger("streamminer")
_BLOCK_SIZE = 2**13

BatchSource = Iterable[Any] | os.PathLike[str]
"""Baskets, a path, or a list of `pathlib.Path`s. A list of plain strings would be ambiguous."""


@accept_options(PipelineOptions)
def mine(source: BatchSource, **options: Any) -> Snapshot:
    """Mine a complete log, and return the snapshot that a stream with `window="all"` ends with.

    Parameters
    ----------
    source
        Baskets, as `RuleMiner.update` takes them, or a path, or a list of `pathlib.Path`. A path
        may also be a directory, a glob pattern, or an `s3://` or `gs://` URL.
    **options
        The options of `RuleMiner`, with `algorithm`, `memory` and `seed`. For files, also the
        input options.

    Returns
    -------
    Snapshot
        The itemsets and rules of all transactions.

    Raises
    ------
    OptionError
        If an option is invalid, or the result exceeds `max_patterns`. The message then names a
        support that fits.
    InputError
        If the input cannot be read or, with `strict`, a record is rejected.

    Examples
    --------
    >>> baskets = [["cart", "pay"], ["home"], ["home", "cart", "pay"], ["home", "help"]]
    >>> mine(baskets, min_count=2, algorithm="apriori").rules
    2 rules
      cart → pay (count 2, confidence 1, lift 2)
      pay → cart (count 2, confidence 1, lift 2)
    """
    if options.get("group_by") is not None:
        raise OptionError("group_by gives a snapshot for each group, so call mine_groups")
    with BatchJob(PipelineOptions(**parse_pipeline_keywords(options))) as job:
        paths = _get_paths(source)
        [snapshot] = _mine_files(paths, job) if paths else _mine_baskets(source, job)
    return snapshot


@accept_options(PipelineOptions)
def mine_groups(source: BatchSource, **options: Any) -> dict[str, Snapshot]:
    """Mine files separately for each value of the field `group_by`.

    Parameters
    ----------
    source
        A path, or a list of `pathlib.Path`.
    **options
        The options of `mine`. `group_by` is required.

    Returns
    -------
    dict[str, Snapshot]
        The snapshot of each group.

    Raises
    ------
    OptionError
        If `group_by` is missing, and as in `mine`.
    InputError
        If `source` is not a path, and as in `mine`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "orders.jsonl")
    ...     _ = path.write_text('{"shop": "north", "items": ["tea"]}')
    ...     snapshots = mine_groups(path, items="items", group_by="shop")
    >>> snapshots["north"].transactions
    1
    """
    if not (paths := _get_paths(source)):
        raise InputError("mine_groups takes a path or a list of Paths: baskets have no fields")
    if options.get("group_by") is None:
        raise OptionError("mine_groups needs group_by, the field whose values are the groups")
    with BatchJob(PipelineOptions(**parse_pipeline_keywords(options))) as job:
        return {snapshot.group or "": snapshot for snapshot in _mine_files(paths, job)}


def _get_paths(source: Any) -> list[str]:
    """Return the paths that `source` names, or an empty list if it is baskets."""
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)]
    if isinstance(source, list | tuple) and all(isinstance(path, os.PathLike) for path in source):
        return [os.fspath(path) for path in source]
    return []


def _mine_files(paths: list[str], job: BatchJob) -> Iterator[Snapshot]:
    first_errors: list[InputError] = []

    def on_reject(rejection: Rejection) -> None:
        if not first_errors:
            first_errors.append(rejection.to_error(source.names))

    with FileSource(paths, job.options) as source:
        runner = PipelineRunner(
            job.options, source.properties, source.names, on_reject, job.create_backend
        )
        yield from (output for output in runner.run_to_end(source) if isinstance(output, Snapshot))
    tally = runner.pipeline.tally
    level = logging.WARNING if first_errors or tally.sessions_oversized else logging.INFO
    _log.log(level, "%s%s", tally, "".join(f". The first: {error}" for error in first_errors))


def _mine_baskets(source: Any, job: BatchJob) -> Iterator[Snapshot]:
    for option in InputOptions.iter_options():
        if getattr(job.options, option.name) != option.default:
            raise OptionError(f"{option.external_name} is for files, and these are baskets")
    miner = WindowMiner(job.options, backend=job.create_backend())
    for block in _iter_blocks(get_basket_column(source), job.options.get_field_names()):
        yield from miner.feed_baskets(block)
    yield from miner.finish()


def _iter_blocks(source: Iterable[Any], value_fields: tuple[str, ...]) -> Iterator[Baskets]:
    if isinstance(source, pl.Series):
        return (
            as_baskets(source.slice(start, _BLOCK_SIZE), value_fields)
            for start in range(0, len(source), _BLOCK_SIZE)
        )
    is_sized = isinstance(source, Sized)
    baskets = iter(source) if is_sized else map(copy_basket, source, repeat(value_fields))
    return map(
        as_baskets, iter(lambda: list(islice(baskets, _BLOCK_SIZE)), []), repeat(value_fields)
    )
