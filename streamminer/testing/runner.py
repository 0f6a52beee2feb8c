"""Running logs, frames or lists of records through the pipeline for a test."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, Protocol, cast, overload

from streamminer.core import EventBatch, Rejection, StreamProperties
from streamminer.errors import InputError
from streamminer.options import (
    DEFAULT_LIVE_EVERY,
    OptionLoader,
    PipelineOptions,
    accept_options,
    parse_pipeline_keywords,
)
from streamminer.pipeline import PendingAlerts, PipelineRunner
from streamminer.sources import ExternalSorter, FileSource, MemoryDecoder
from streamminer.testing.log_contents import LogContents
from streamminer.testing.replay_result import Replay

_File = str | os.PathLike[str]
_Log = _File | Iterable[Any] | Any
"""A path, an iterable of records, or a Polars, pandas or Arrow frame."""


@dataclass(kw_only=True)
class _ReplayArguments(PipelineOptions):
    """The keyword arguments of `replay`, for its type signature."""

    config: _File | None = None


class _ReplayFunction[**P](Protocol):
    """The type of `replay`. A `ParamSpec` cannot follow `*logs`, so it has overloads."""

    @overload
    def __call__(self, log: _Log, /, *args: P.args, **options: P.kwargs) -> Replay: ...

    @overload
    def __call__(self, log: _Log, next_log: _Log, /, *logs: _Log, **options: Any) -> Replay: ...


class _Source(NamedTuple):
    batches: Iterable[EventBatch]
    properties: StreamProperties
    names: Sequence[str]


def _accept_logs[**P](function: Callable[Concatenate[Any, P], Replay]) -> _ReplayFunction[P]:
    return cast(_ReplayFunction[P], function)


@_accept_logs
@accept_options(_ReplayArguments)
def replay(*logs: _Log, config: _File | None = None, **options: Any) -> Replay:
    """Run `logs` through the pipeline, and return a result that has assertion methods.

    The environment is not read, nothing is written or served, and alerts are on.

    Parameters
    ----------
    *logs
        The paths of log files; or Polars, pandas or Arrow frames, and lists of dicts. Like files,
        records in memory are sorted by time.
    config
        The path of a TOML file with options.
    **options
        Options, which override those in `config`.

    Raises
    ------
    OptionError
        If an option is unknown or invalid.
    InputError
        If a log cannot be read, `logs` mixes paths and records, or a record is rejected and
        `strict` is set.

    Examples
    --------
    >>> pages = {"ann": ["cart", "pay"], "bob": ["home"], "eve": ["cart", "pay"]}
    >>> events = [{"user": user, "page": page} for user in pages for page in pages[user]]
    >>> replay(events, session="user", item="page", min_count=2).assert_rule("cart -> pay").lift
    1.5
    """
    values = OptionLoader.from_entry_points().read_toml(Path(config)) if config else {}
    values = {"alerts": True, "ordered": True} | values | parse_pipeline_keywords(options)
    settings, rejected = PipelineOptions.from_values(values), list[Rejection]()
    with _open_source(logs, settings) as source:
        if "topic" in values and source.properties.has_times:  # The file configures a live stage.
            settings = replace(settings, every=settings.every or DEFAULT_LIVE_EVERY)
        runner = PipelineRunner(settings, source.properties, source.names, rejected.append)
        contents, pending_alerts = LogContents(settings, source.properties), PendingAlerts()
        outputs = runner.run_to_end(map(contents.record_batch, source.batches))
        snapshots = list(pending_alerts.attach_to_snapshots(outputs))
    if pending_alerts.alerts:
        snapshots.append(pending_alerts.attach_remaining(snapshots.pop()))
    return Replay(snapshots, rejected, runner.pipeline, settings, contents)


@contextmanager
def _open_source(logs: Sequence[_Log], options: PipelineOptions) -> Iterator[_Source]:
    paths = [log for log in logs if isinstance(log, str | os.PathLike)]
    if len(paths) == len(logs):
        with FileSource(paths, options) as files:
            yield _Source(files, files.properties, files.names)
        return
    if paths:
        raise InputError(f"logs must be all paths or all in memory, got {paths[0]!r} with records")
    decoder = MemoryDecoder(options)
    batches: Iterable[EventBatch] = list(map(decoder.decode_records, logs))
    decoder.check_fields(final=True)
    properties = decoder.layout.get_properties(is_live=False)
    if properties.has_times:
        batches = ExternalSorter().sort_batches(batches)
    yield _Source(batches, properties, ())
