"""The exception types. A command prints the message of a `StreamminerError` and exits with 2."""

import difflib
import re
from collections.abc import Iterable

# `pathlib` reduces a URL's two slashes to one. A password may hold an unescaped slash or at sign.
_URL_USERINFO = re.compile(r"(?<=\w:/)(/?)(?:[^\s/:]*:\S*|[^\s/]+)@")
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w.-]{0,40}(?:password|pwd|secret|token|key|sig|signature)=)[^\s&;'\"]+", re.IGNORECASE
)


class StreamminerError(Exception):
    """The base class of the errors that streamminer raises. Messages never contain credentials."""

    exit_code = 2

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_credentials(message))


class OptionError(StreamminerError, ValueError):
    """An option has an invalid value, or conflicts with another option."""


class InputError(StreamminerError, ValueError):
    """A basket, record or file is invalid."""


class StateError(StreamminerError):
    """Stored state is corrupt, or incompatible with the options."""


class PatternLimitError(Exception):
    """The patterns at a threshold exceed a limit. Miners respond by raising the threshold.

    Every `min_count` below `lower_bound` is known to exceed the limit too. `is_tight` means that
    `lower_bound` satisfies this limit, though it may exceed another.
    """

    def __init__(self, lower_bound: int = 0, is_tight: bool = False) -> None:
        super().__init__(lower_bound, is_tight)
        self.lower_bound, self.is_tight = lower_bound, is_tight


def redact_credentials(message: str) -> str:
    """Replace the user information and the secret parameters of each URL in `message`.

    >>> redact_credentials("cannot read https://ann:s3cret@logs.example/a.csv?day=1&token=abc")
    'cannot read https://***@logs.example/a.csv?day=1&token=***'
    """
    return _SECRET_PARAMETER.sub(r"\1***", _URL_USERINFO.sub(r"\1***@", message))


def format_suggestion(word: str, known: Iterable[str], closeness: float = 0.6) -> str:
    """Return a sentence that names the closest of `known` to `word`, or "" if none is close.

    >>> format_suggestion("windw", ["window", "every"])
    " Did you mean 'window'?"
    """
    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=closeness)
    return f" Did you mean {matches[0]!r}?" if matches else ""
