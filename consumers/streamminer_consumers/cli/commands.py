"""The commands and their options. A command's module is imported only when it runs."""

from typing import NamedTuple

from streamminer.options import (
    AlertOptions,
    AnswerOptions,
    BatchOptions,
    ChangeOptions,
    InputOptions,
    ItemOptions,
    MiningOptions,
    OptionGroup,
    RejectionOptions,
    RuleOptions,
    SegmentOptions,
    StreamOptions,
)
from streamminer_consumers.options import dashboard, kafka
from streamminer_consumers.options.cluster import ClusterOptions
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.options.output import (
    DemoOptions,
    LogOptions,
    OutputOptions,
    ReplayOptions,
    ResumeOptions,
)


class Command(NamedTuple):
    """A command. Its module has a `main(config: Config, files: list[str]) -> None`."""

    name: str
    summary: str
    module: str
    groups: tuple[type[OptionGroup], ...]
    files: str | int | None = None
    """The number of file arguments, as an `argparse` `nargs` value."""


_PATTERNS = (MiningOptions, AnswerOptions, RuleOptions, ItemOptions)
_PIPELINE = (InputOptions, SegmentOptions, *_PATTERNS, StreamOptions, ClusterOptions)
_RESULTS = (OutputOptions, LogOptions, RejectionOptions)
_MONITORING = (AlertOptions, ChangeOptions, NotificationOptions, dashboard.DashboardOptions)

COMMANDS = (
    Command(
        "demo",
        "Mine a generated shop clickstream.",
        "demo",
        (DemoOptions, SegmentOptions, *_PATTERNS, *_RESULTS, ReplayOptions, *_MONITORING),
    ),
    Command(
        "replay",
        "Run a logged stream through the pipeline. The file - is standard input.",
        "replay",
        (*_PIPELINE, *_RESULTS, ReplayOptions, ResumeOptions, *_MONITORING),
        files="+",
    ),
    Command(
        "run",
        "Mine a Kafka topic, and publish the snapshots to another.",
        "kafka.run",
        (*kafka.RUN, *_PIPELINE, *_MONITORING),
    ),
    Command(
        "feed",
        "Put a log on a Kafka topic.",
        "kafka.feed",
        (*kafka.FEED, InputOptions),
        files="+",
    ),
    Command(
        "tail",
        "Show the latest rules on a Kafka topic.",
        "kafka.tail",
        (*kafka.TAIL, OutputOptions),
    ),
    Command(
        "mine",
        "Mine a whole log once.",
        "mine",
        (*_PIPELINE, BatchOptions, *_RESULTS),
        files="+",
    ),
    Command(
        "diff",
        "Compare two saved snapshots.",
        "diff",
        (ChangeOptions, OutputOptions),
        files=2,
    ),
)
