"""The option values of one command, from its arguments, the environment and a TOML file."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from streamminer.options import OptionGroup, OptionLoader, PipelineOptions
from streamminer_consumers.options import kafka
from streamminer_consumers.options.cluster import ClusterOptions
from streamminer_consumers.options.dashboard import DashboardOptions
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.options.output import (
    DemoOptions,
    LogOptions,
    OutputOptions,
    ReplayOptions,
    ResumeOptions,
)

GROUPS: tuple[type[OptionGroup], ...] = (
    PipelineOptions,
    OutputOptions,
    LogOptions,
    ReplayOptions,
    ResumeOptions,
    DemoOptions,
    ClusterOptions,
    DashboardOptions,
    NotificationOptions,
    *kafka.GROUPS,
)
"""Every group that a TOML file may set. The entry point `streamminer.option_groups` names it."""

LOADER = OptionLoader(GROUPS)

_ALERT_DESTINATIONS = ("alert_topic", "notify", "serve", "report")


class Config:
    """Option values by name. `config[Group]` returns one group of them, with its defaults.

    Each command takes the groups that it needs, so one file serves all commands.
    """

    def __init__(self, /, **options: Any) -> None:
        self.explicit_values: Mapping[str, Any] = LOADER.parse_keywords(options)
        """The parsed values of the options that were set."""

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        environment: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Self:
        """Merge the TOML file at `path`, `environment` and `options`, in rising precedence."""
        from_file = {} if path is None else LOADER.read_toml(Path(path))
        return cls(**from_file | LOADER.read_environment(environment or {})).replace(**options)

    @cached_property
    def pipeline_options(self) -> PipelineOptions:
        """The library's options. Alerts are on if an option names a destination for them."""
        values = self.explicit_values
        if any(map(values.get, _ALERT_DESTINATIONS)):
            values = {**values, "alerts": True}
        return PipelineOptions.from_values(values)

    def replace(self, /, **options: Any) -> Self:
        """Return a copy in which `options` are set."""
        return type(self)(**{**self.explicit_values, **LOADER.parse_keywords(options)})

    def with_defaults(self, /, **options: Any) -> Self:
        """Return a copy in which `options` are set unless they already are."""
        return type(self)(**options).replace(**self.explicit_values)

    def drop_groups(self, *groups: type[OptionGroup]) -> Self:
        """Return a copy in which the options of `groups` are not set."""
        names = {option.name for group in groups for option in group.iter_options()}
        return type(self)(**{n: v for n, v in self.explicit_values.items() if n not in names})

    def __getitem__[G: OptionGroup](self, group: type[G]) -> G:
        return group.from_values(self.explicit_values)
