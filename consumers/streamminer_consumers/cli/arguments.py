"""Parsing the command line, with flags generated from the option declarations."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamminer.errors import OptionError, format_suggestion
from streamminer.options import ENVIRONMENT_PREFIX, Option
from streamminer_consumers.cli.commands import COMMANDS, Command
from streamminer_consumers.options.config import Config

_EPILOG = (
    "Every option can also be set in a TOML file (min_support = 0.002) or in the environment "
    f"({ENVIRONMENT_PREFIX}MIN_SUPPORT=0.002). "
    "The command line overrides the environment, which overrides the file."
)


def parse_arguments(arguments: Sequence[str]) -> tuple[Command, Config, list[str]]:
    """Return the command, its options and its files. Exit for `--help` and for invalid usage."""
    commands = {command.name: command for command in COMMANDS}
    if not arguments or arguments[0].startswith("-"):
        # Only the first argument: argparse would echo a later value, even a secret.
        _build_main_parser().parse_args(arguments[:1])
    if arguments[0] not in commands:
        raise OptionError(
            f"there is no command {arguments[0]!r}.{format_suggestion(arguments[0], commands)}"
        )
    command = commands[arguments[0]]
    parser = _build_command_parser(command)
    known, unknown = parser.parse_known_intermixed_args(_mark_bare_flags(arguments[1:]))
    pairs = zip(arguments, arguments[2:], strict=False)
    if any(flag == "--notify" and re.match(r"\w+://", word) for flag, word in pairs):
        # The errors for an unknown argument and for a missing file would show the secret.
        raise OptionError("--notify takes one URL: repeat it for each target, after any input URL")
    if unknown:
        flag = unknown[0].partition("=")[0]
        flags = [_get_flag(option) for group in command.groups for option in group.iter_options()]
        raise OptionError(f"{command.name} does not take {flag!r}.{format_suggestion(flag, flags)}")
    options = vars(known)
    files, path = options.pop("files", []), options.pop("config")
    path = path or os.environ.get(f"{ENVIRONMENT_PREFIX}CONFIG") or None
    config = Config.load(path, os.environ, **options)
    if path is not None:
        from streamminer_consumers.output.file import check_inputs_preserved  # A slow import.

        check_inputs_preserved([Path(path)], config)
    return command, config, files


def _mark_bare_flags(words: Sequence[str]) -> list[str]:
    """Rewrite `--serve` as `--serve=true` if a file follows, so that it is not taken as a value."""
    next_words = (*words[1:], "")
    bare_flags = (
        word == "--serve" and (file == "-" or Path(file).is_file())
        for word, file in zip(words, next_words, strict=False)
    )
    return [word + "=true" * is_bare for word, is_bare in zip(words, bare_flags, strict=True)]


class _SingleFieldAction(argparse.Action):
    """Refuses a second field, which would silently replace the first."""

    def __call__(self, _: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (previous := getattr(namespace, self.dest)) not in (None, value):
            raise OptionError(
                f"{flag} takes one field, got {previous!r} and {value!r}: "
                "give one, or join the two into one column first"
            )
        setattr(namespace, self.dest, value)


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"streamminer {version('streamminer')}")
        parser.exit()


def _build_main_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="streamminer",
        description="Exact closed itemsets and association rules on a sliding window.",
        epilog="Start with: streamminer demo. Each command has its own --help.",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        subparsers.add_parser(command.name, help=command.summary)
    return parser


def _build_command_parser(command: Command) -> argparse.ArgumentParser:
    files = {None: "", "+": " FILE...", 2: " FILE FILE"}[command.files]
    parser = argparse.ArgumentParser(
        prog=f"streamminer {command.name}",
        usage=f"%(prog)s [OPTION...]{files}",
        description=command.summary,
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    if command.files:
        parser.add_argument("files", nargs=command.files, metavar="FILE")
    parser.add_argument("--config", metavar="FILE", help="a TOML file of options")
    for group in command.groups:
        section = parser.add_argument_group(group.title)
        for option in group.iter_options():
            section.add_argument(
                _get_flag(option), dest=option.name, **_get_argument_settings(option)
            )
    return parser


def _get_flag(option: Option) -> str:
    return "--" + option.external_name.replace("_", "-")


def _get_argument_settings(option: Option) -> dict[str, Any]:
    has_default = option.default not in (None, False, ())
    text = (option.help + f" (default: {option.default})" * has_default).replace("%", "%%")
    if option.metavar is None:
        action = argparse.BooleanOptionalAction if option.default else "store_true"
        return {"action": action, "default": None, "help": text}
    if option.metavar.startswith("["):  # The flag without a value means `true`.
        return {"nargs": "?", "const": "true", "metavar": option.metavar[1:-1], "help": text}
    if option.metavar == "FIELD" and not option.repeated:
        return {"action": _SingleFieldAction, "metavar": option.metavar, "help": text}
    action = "append" if option.repeated else "store"
    return {"action": action, "metavar": option.metavar, "help": text}
