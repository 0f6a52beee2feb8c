"""Options that add items to a transaction, or count its order."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from os import PathLike
from typing import Any, NamedTuple

from streamminer.errors import OptionError
from streamminer.options.declaration import OptionGroup, Repeated, declare_option
from streamminer.options.parsers import (
    Ratio,
    make_ratio_parser,
    make_text_parser,
    parse_boolean,
    parse_text,
)
from streamminer.options.taxonomy import URL_TAXONOMY, Parents, TaxonomyFile, parse_taxonomy

_MAX_BINS = 100


class BinSpec(NamedTuple):
    """How to bin a numeric field."""

    field: str
    edges: tuple[str, ...]
    """The edges as the user wrote them. Empty if they are learned from `quantiles`."""
    quantiles: int


def parse_bin_spec(value: Any) -> BinSpec:
    """Parse `FIELD=0,30,60` or `FIELD=q4`."""
    field, _, spec = map(str.strip, parse_text(value).rpartition("="))
    if field and re.fullmatch(r"q[0-9]{1,3}", spec) and 2 <= int(spec[1:]) <= _MAX_BINS:
        return BinSpec(field, (), int(spec[1:]))
    edges = tuple(edge.strip() for edge in spec.split(","))
    try:
        numbers = [float(Decimal(edge)) for edge in edges]
    except ArithmeticError, ValueError:
        numbers = [math.nan]
    if (
        not field
        or not all(map(math.isfinite, numbers))
        or any(a >= b for a, b in pairwise(numbers))
    ):
        raise ValueError(f"must be FIELD=0,30,60 with rising edges, or FIELD=q2 to q{_MAX_BINS}")
    return BinSpec(field, edges, 0)


@dataclass(kw_only=True, eq=False)
class ItemOptions(OptionGroup):
    """Paths, hierarchies, dimensions and bins."""

    title = "richer patterns"

    paths: bool = declare_option(
        False, parse_boolean, "also count runs of consecutive items, and give next-step rules"
    )
    taxonomy: str | PathLike[str] | Mapping[str, Any] | None = declare_option(
        None,
        parse_taxonomy,
        f"a CSV file of child,parent rows, or {URL_TAXONOMY} for the segments of each item's path",
        "FILE",
    )
    category: Repeated[str] = declare_option(
        (),
        parse_text,
        "a field that holds the item's category; repeat it from the top level down",
        "FIELD",
        repeated=True,
    )
    level_support: Repeated[Ratio] = declare_option(
        (),
        make_ratio_parser(1, zero=False),
        "min_support for a level of the taxonomy; repeat it from the top level down",
        "RATIO",
        repeated=True,
    )
    with_: Repeated[str] = declare_option(
        (), parse_text, "add the item FIELD=value; may be repeated", "FIELD", repeated=True
    )
    bin: Repeated[str] = declare_option(
        (),
        make_text_parser(parse_bin_spec),
        "add items such as FIELD=[30,60), from FIELD=0,30,60 or from FIELD=q4 for four bins "
        "of equal frequency in the first snapshot's window; may be repeated",
        "SPEC",
        repeated=True,
    )

    def validate_options(self) -> None:
        """See `OptionGroup.validate_options`."""
        super().validate_options()
        if self.category and self.taxonomy not in (None, URL_TAXONOMY):
            raise OptionError("give either category or a taxonomy file, not both")
        if self.level_support and not (self.taxonomy or self.category):
            raise OptionError("level_support needs taxonomy or category")
        _ = self.parents  # Read the file now, so that an invalid one is rejected immediately.

    @property
    def parents(self) -> Parents | None:
        """The taxonomy's table, if it has one."""
        table = self.taxonomy.parents if isinstance(self.taxonomy, TaxonomyFile) else self.taxonomy
        return table if isinstance(table, Parents) else None

    def get_field_names(self) -> tuple[str, ...]:
        """Return the names of the fields that these options read from each record."""
        binned = (parse_bin_spec(spec).field for spec in self.bin)
        return tuple(dict.fromkeys([*self.category, *self.with_, *binned]))
