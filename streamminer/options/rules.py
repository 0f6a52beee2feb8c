"""Options that filter and rank the strong rules."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from streamminer.options.declaration import OptionGroup, Repeated, declare_option
from streamminer.options.parsers import (
    Ratio,
    make_choice_parser,
    make_integer_parser,
    make_ratio_parser,
    make_text_parser,
    parse_boolean,
    parse_text,
    to_fraction,
)

MEASURES = (
    "count",
    "support",
    "confidence",
    "lift",
    "leverage",
    "conviction",
    "jaccard",
    "cosine",
    "kulczynski",
    "zhang",
    "certainty",
    "odds_ratio",
    "chi_square",
    "p_value",
    "adjusted_p_value",
)


class MeasureCondition(NamedTuple):
    """A comparison of one measure with a threshold."""

    measure: str
    comparison: str
    threshold: Fraction


def parse_measure_condition(value: Any) -> MeasureCondition:
    """Parse a condition such as `conviction>=1.2`."""
    parts = re.fullmatch(r"\s*(\w+)\s*(<=|>=|<|>)(.+)", parse_text(value))
    if not parts:
        raise ValueError("must be a condition such as conviction>=1.2")
    return MeasureCondition(
        make_choice_parser(*MEASURES)(parts[1]), parts[2], to_fraction(parts[3])
    )


def _parse_measures(value: Any) -> str:
    names = [
        make_choice_parser(*MEASURES, "all")(name.strip()) for name in parse_text(value).split(",")
    ]
    return ",".join(names)


@dataclass(kw_only=True, eq=False)
class RuleOptions(OptionGroup):
    """Measures, constraints and ranking."""

    title = "choosing rules"

    measures: Repeated[str] = declare_option(
        (),
        _parse_measures,
        f"additional measures of each rule: {', '.join(MEASURES[4:])} or all",
        "NAMES",
        repeated=True,
    )
    require: Repeated[str] = declare_option(
        (),
        make_text_parser(parse_measure_condition),
        "keep the rules that satisfy a condition such as 'conviction>=1.2'; may be repeated",
        "CONDITION",
        repeated=True,
    )
    significant: bool = declare_option(
        False, parse_boolean, "keep the rules whose adjusted_p_value is at most alpha"
    )
    alpha: Ratio = declare_option(
        0.05, make_ratio_parser(1, zero=False), "the level of significance", "RATIO"
    )
    rank_by: str = declare_option(
        "lift", make_choice_parser(*MEASURES), "order rules by this measure, best first", "MEASURE"
    )
    top: int | None = declare_option(
        None, make_integer_parser(1), "keep only the first K rules", "K"
    )
    antecedent: Repeated[str] = declare_option(
        (),
        parse_text,
        "antecedents have only items that match one of these patterns, with * and ?",
        "PATTERN",
        repeated=True,
    )
    consequent: Repeated[str] = declare_option(
        (),
        parse_text,
        "consequents have only items that match one of these patterns, with * and ?",
        "PATTERN",
        repeated=True,
    )
    max_antecedent: int | None = declare_option(
        None, make_integer_parser(1), "maximum number of items in an antecedent", "N"
    )
    max_consequent: int | None = declare_option(
        None, make_integer_parser(1), "maximum number of items in a consequent", "N"
    )
    max_length: int | None = declare_option(
        None,
        make_integer_parser(1),
        "maximum number of items in a published itemset, rule or path",
        "N",
    )
    min_improvement: Ratio | None = declare_option(
        None,
        make_ratio_parser(1),
        "a rule's confidence must exceed that of each simpler rule by more than this, which may be 0",
        "RATIO",
    )
    cross_dimensions: bool = declare_option(
        False, parse_boolean, "keep the rules whose two sides have no dimension in common"
    )
    drop_explained: Ratio | None = declare_option(
        None,
        make_ratio_parser(1),
        "omit a rule whose support and confidence are within this fraction of what a rule "
        "about its ancestors predicts, such as 10%",
        "RATIO",
    )

    def get_extra_measures(self) -> tuple[str, ...]:
        """Return the measures that rules have in addition to count, support, confidence and lift."""
        requested = {name for names in self.measures for name in names.split(",")}
        requested |= {
            self.rank_by,
            *(parse_measure_condition(condition).measure for condition in self.require),
        }
        requested |= {"p_value", "adjusted_p_value"} if self.significant else set()
        return tuple(name for name in MEASURES[4:] if name in requested or "all" in requested)
