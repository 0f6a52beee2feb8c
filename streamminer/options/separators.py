"""Parsing and detecting the separator of delimited text."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from streamminer.options.parsers import parse_text

_BY_NAME = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}
_QUOTED = re.compile(r'"[^"]*"')


def parse_separator(value: Any) -> str:
    """Return the character that `value` is or names, such as `;` for `semicolon`."""
    separator = _BY_NAME.get(parse_text(value), str(value))
    if (
        len(separator) != 1
        or not separator.isascii()
        or separator.isalnum()
        or separator in '"\r\n'
    ):
        raise ValueError("must be comma, semicolon, tab, space, pipe or one punctuation mark")
    return separator


def detect_separator(lines: Sequence[str], candidates: str = "\t;,|") -> str | None:
    """Return the one of `candidates` that occurs outside quotes in the most `lines`, if any does.

    A tie goes to the candidate whose count per line is the most uniform.
    """
    unquoted = [_QUOTED.sub("", line) if '"' in line else line for line in lines]
    histograms = {
        candidate: Counter(line.count(candidate) for line in unquoted if candidate in line)
        for candidate in candidates
    }
    scores = {
        key: (counts.total(), max(counts.values())) for key, counts in histograms.items() if counts
    }
    return max(scores, key=scores.__getitem__, default=None)
