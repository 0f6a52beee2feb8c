"""Options for mining a whole log."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from streamminer.options.declaration import OptionGroup, declare_option
from streamminer.options.parsers import make_choice_parser, make_integer_parser, make_text_parser

ALGORITHMS = ("auto", "apriori", "dhp", "dic", "partition", "sampling", "eclat", "fpgrowth")

_EXPONENT_BY_PREFIX = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:([KMGT])I?)?B?")


def parse_byte_size(value: Any) -> int:
    """Parse a size of at least 1MB into bytes. A kilobyte has 1,024 bytes.

    >>> parse_byte_size("1.5GB"), parse_byte_size("512Mi")
    (1610612736, 536870912)
    """
    match = _SIZE.fullmatch(str(value).strip().upper())
    size = int(Fraction(match[1]) * 2 ** _EXPONENT_BY_PREFIX[match[2] or ""]) if match else 0
    if not 2**20 <= size <= 2**50:
        raise ValueError("must be a size from 1MB to 1024TB, such as 512MB or 4GB")
    return size


@dataclass(kw_only=True, eq=False)
class BatchOptions(OptionGroup):
    """The batch algorithm and its resources."""

    title = "whole-log mining"

    algorithm: str = declare_option(
        "auto",
        make_choice_parser(*ALGORITHMS),
        f"{', '.join(ALGORITHMS)}: all give the same result",
        "NAME",
    )
    memory: str | int = declare_option(
        "2GB",
        make_text_parser(parse_byte_size),
        "memory for the transactions; a larger log is spilled to a temporary file, "
        "and is mined in parts",
        "SIZE",
    )
    seed: int = declare_option(
        0, make_integer_parser(0), "the random seed of the sampling algorithm", "N"
    )

    @property
    def memory_bytes(self) -> int:
        """`memory` in bytes."""
        return parse_byte_size(self.memory)
