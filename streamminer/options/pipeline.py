"""All the options of the library, as one typed object that is passed down the pipeline."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate

from streamminer.options.alerts import AlertOptions, ChangeOptions
from streamminer.options.batch import BatchOptions
from streamminer.options.input import InputOptions, RejectionOptions, SegmentOptions
from streamminer.options.loading import OptionLoader
from streamminer.options.miner import MinerOptions
from streamminer.options.stream import StreamOptions


@dataclass(kw_only=True, eq=False)
class PipelineOptions(
    BatchOptions,
    ChangeOptions,
    AlertOptions,
    StreamOptions,
    MinerOptions,
    RejectionOptions,
    SegmentOptions,
    InputOptions,
):
    """The keyword arguments of `EventMiner`, `mine` and `testing.replay`."""

    @property
    def uses_segments(self) -> bool:
        """Whether a result is broken down by segment, so that the segment fields are read."""
        return self.has_alerts or self.counts_segments


def parse_pipeline_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    """Parse the keyword arguments of `PipelineOptions`. An unknown name gets a suggestion."""
    return OptionLoader([PipelineOptions]).parse_keywords(keywords)


def accept_options[**P, First, Result](
    group: Callable[P, object],
) -> Callable[[Callable[Concatenate[First, ...], Result]], Callable[Concatenate[First, P], Result]]:
    """Type a function's keyword arguments as the fields of `group`, for mypy and for `help`."""

    def set_signature(function: Any) -> Any:
        signature = inspect.signature(function, annotation_format=Format.STRING)
        positional = [p for p in signature.parameters.values() if p.kind < p.KEYWORD_ONLY]
        keywords = inspect.signature(group).parameters.values()
        function.__signature__ = signature.replace(parameters=[*positional, *keywords])
        return function

    return set_signature
