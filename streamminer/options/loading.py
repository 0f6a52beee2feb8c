"""Reading option values from keyword arguments, a TOML file and the environment."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self

from streamminer.errors import OptionError, format_suggestion
from streamminer.options.declaration import Option, OptionGroup

ENVIRONMENT_PREFIX = "STREAMMINER_"


class OptionLoader:
    """Parses the values of the options in `groups`, and rejects every other name.

    Each method returns the parsed values of the options that were set, by their Python names.
    """

    def __init__(self, groups: Iterable[type[OptionGroup]]) -> None:
        self.options_by_name = {
            option.external_name: option for group in groups for option in group.iter_options()
        }

    @classmethod
    def from_entry_points(cls) -> Self:
        """Create a loader for the groups that `streamminer.option_groups` entry points list.

        It accepts a TOML file that also configures a consumer, without depending on that consumer.
        """
        plugins = entry_points(group="streamminer.option_groups")
        return cls(group for plugin in plugins for group in plugin.load())

    def parse_keywords(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Parse keyword arguments. A value of None leaves its option unset."""
        pairs = ((self._find_option(n), v) for n, v in keywords.items() if v is not None)
        return {option.name: option.parse_value(value) for option, value in pairs}

    def read_toml(self, path: Path) -> dict[str, Any]:
        """Read a TOML file with one top-level key per option."""
        try:
            document = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise OptionError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise OptionError(f"{path} is not TOML in UTF-8: {error}") from None
        values: dict[str, Any] = {}
        for key, value in document.items():
            if (name := _normalize_name(key)) in values:
                raise OptionError(f"{path}: {name} is set twice")
            values[name] = value
            if isinstance(value, dict):
                if name not in self.options_by_name:
                    raise OptionError(f"{path}: options go at the top level, not under [{key}]")
                if name != "taxonomy":
                    values[name] = [_format_table_entry(path, name, *row) for row in value.items()]
        return self._parse_source(str(path), values)

    def read_environment(self, environment: Mapping[str, str]) -> dict[str, Any]:
        """Read the `STREAMMINER_` variables. A repeated option takes one value per line.

        Kubernetes sets variables such as `STREAMMINER_SERVICE_HOST`, so an unknown name is an
        error only if it is very close to an option's name.
        """
        values: dict[str, Any] = {}
        for variable, value in environment.items():
            name = variable.removeprefix(ENVIRONMENT_PREFIX).lower()
            if not variable.startswith(ENVIRONMENT_PREFIX) or not value:
                continue
            if option := self.options_by_name.get(name):
                values[name] = value.splitlines() if option.repeated else value
            elif hint := format_suggestion(name, self.options_by_name, closeness=0.85):
                raise OptionError(f"the environment variable {variable} is not an option.{hint}")
        return self._parse_source("the environment", values)

    def _parse_source(self, source_name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self.parse_keywords(values)
        except OptionError as error:
            raise OptionError(f"{source_name}: {error}") from None

    def _find_option(self, name: str) -> Option:
        external_name = _normalize_name(name)
        if external_name not in self.options_by_name:
            hint = format_suggestion(external_name, self.options_by_name)
            raise OptionError(f"there is no option {name!r}.{hint}")
        return self.options_by_name[external_name]


def _normalize_name(name: str) -> str:
    return name.replace("-", "_").removesuffix("_")


def _format_table_entry(path: Path, name: str, key: str, value: Any) -> str:
    """A row of a TOML table, as the command line would spell it."""
    if isinstance(value, dict | list):
        raise OptionError(
            f"{path}: in [{name}], {key} needs one value, and a key with dots needs quotes"
        )
    written = str(value).lower() if isinstance(value, bool) else value
    return f"{key}{'=>' if name == 'rewrite' else '='}{written}"
