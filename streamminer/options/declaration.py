"""Option declarations, each of which serves Python, the command line, TOML and the environment."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from streamminer.errors import OptionError, redact_credentials

_USERINFO = re.compile(r"^(\W*(?:[\w+.-]+://)?+)[^:]*:.*@")
"""`USER:PASSWORD@` in the repr of one value, where no scheme is needed and spaces may occur."""

Parser = Callable[[Any], Any]
"""Parses text, or a Python or TOML value. Raises `ValueError` with the violated constraint."""


class Repeated[T](Protocol):
    """The type of a repeatable option: it accepts one value or a sequence, and holds a tuple."""

    def __get__(self, instance: object, owner: type) -> tuple[T, ...]: ...

    def __set__(self, instance: object, value: T | Sequence[T] | None) -> None: ...


class Option(NamedTuple):
    """One option's declaration."""

    name: str
    default: Any
    parse: Parser
    help: str
    metavar: str | None
    """None for a boolean flag."""
    repeated: bool
    """The option may be given several times, and its value is a tuple."""
    secret: bool
    """The value must not appear in messages or reprs."""

    @property
    def external_name(self) -> str:
        """The name outside Python: `with` instead of `with_`."""
        return self.name.removesuffix("_")

    def parse_value(self, value: Any) -> Any:
        """Validate and normalize `value`. None selects the default."""
        if value is None:
            return self.default
        try:
            if not self.repeated:
                return self.parse(value)
            return tuple(map(self.parse, value if isinstance(value, list | tuple) else [value]))
        except OptionError:
            raise
        except ValueError as error:
            received = "" if self.secret else f", not {_format_refused_value(value)}"
            raise OptionError(f"{self.external_name} {error}{received}") from None


def _format_refused_value(value: Any) -> str:
    """Return the repr of `value` without credentials. Truncating first could hide the at sign."""
    return redact_credentials(_USERINFO.sub(r"\1***@", repr(value)))[:200]


def declare_option(
    default: object,
    parse: Parser,
    help: str,
    metavar: str | None = None,
    *,
    repeated: bool = False,
    secret: bool = False,
) -> Any:
    """Declare a field of an `OptionGroup` dataclass."""
    declaration = (parse, help, metavar, repeated, secret)
    return field(default=default, repr=not secret, metadata={"option": declaration})


@dataclass(kw_only=True, eq=False, repr=False)
class OptionGroup:
    """A group of options that is validated on construction."""

    title: ClassVar[str]
    """The group's heading in `--help`."""

    def __post_init__(self) -> None:
        for option in self.iter_options():
            setattr(self, option.name, option.parse_value(getattr(self, option.name)))
        self.validate_options()

    def validate_options(self) -> None:
        """Raise `OptionError` if the options contradict each other."""

    @classmethod
    def iter_options(cls) -> Iterator[Option]:
        """Yield the group's options in the order of `--help`."""
        for member in fields(cls):
            yield Option(member.name, member.default, *member.metadata["option"])

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Create the group from its entries in `values`, ignoring the others."""
        return cls(
            **{
                option.name: values[option.name]
                for option in cls.iter_options()
                if option.name in values
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the value of every option by name."""
        return {option.name: getattr(self, option.name) for option in self.iter_options()}
