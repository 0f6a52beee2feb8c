"""The findings of a snapshot."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from streamminer.snapshot.chart import Bar, draw_bars
from streamminer.snapshot.records import RecordSequence
from streamminer.snapshot.rules import BASE_MEASURES, Rule
from streamminer.text import escape_controls, format_items, format_percentage

_ITEMS = pl.List(pl.String)
_RULE_SCHEMA: dict[str, Any] = {
    "antecedent": _ITEMS,
    "consequent": _ITEMS,
    "count": pl.Int64,
    **dict.fromkeys(BASE_MEASURES, pl.Float64),
    "antecedent_count": pl.Int64,
    "consequent_count": pl.Int64,
}


@dataclass(frozen=True, slots=True)
class Finding:
    """A family of associated items, or a condition that changes the rate of a consequent.

    Examples
    --------
    >>> rule = Rule(("flour",), ("sugar",), 30, 100, consequent_count=50, transactions=1_000)
    >>> print(Finding(("flour", "sugar"), rule, adjusted_p_value=1e-15))
    With flour, 30% have sugar (30 of 100), against 5% overall: 6.0 times as many.
    """

    items: tuple[str, ...]
    """The family or the condition, in code point order."""
    rule: Rule
    """The strongest rule, with one consequent. Its lift is below 1 if the rate is lowered."""
    adjusted_p_value: float
    """The one-sided Fisher's exact test of `rule`, with Bonferroni's correction."""

    @property
    def is_positive(self) -> bool:
        """Whether the antecedent raises the rate of the consequent. Otherwise it lowers it."""
        rule = self.rule
        return rule.count * rule.transactions > rule.antecedent_count * rule.consequent_count

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        rule = self.rule
        expected = rule.antecedent_count * rule.consequent_count
        return {
            "items": list(self.items),
            "rule": {
                "antecedent": list(rule.antecedent),
                "consequent": list(rule.consequent),
                "count": rule.count,
                "support": rule.count / rule.transactions,
                "confidence": rule.count / rule.antecedent_count,
                "lift": rule.count * rule.transactions / expected,
                "antecedent_count": rule.antecedent_count,
                "consequent_count": rule.consequent_count,
            },
            "adjusted_p_value": self.adjusted_p_value,
        }

    def __str__(self) -> str:
        rule = self.rule
        condition = " and ".join(map(escape_controls, rule.antecedent))
        rate = format_percentage(rule.confidence)
        overall = format_percentage(rule.consequent_count / rule.transactions)
        if not self.is_positive:
            effect = f"{format_percentage(1 - rule.lift)} fewer"
        elif rule.lift < 2:
            effect = f"{format_percentage(rule.lift - 1)} more"
        else:
            effect = f"{rule.lift:,.{int(rule.lift < 10)}f} times as many"
        return (
            f"With {condition}, {rate} have {format_items(rule.consequent)} "
            f"({rule.count:,} of {rule.antecedent_count:,}), against {overall} overall: {effect}."
        )


class Findings(RecordSequence[Finding]):
    """A sequence of `Finding`, strongest first."""

    json_schema = {  # noqa: RUF012
        "items": _ITEMS,
        "rule": pl.Struct(_RULE_SCHEMA),
        "adjusted_p_value": pl.Float64,
    }

    def to_polars(self) -> pl.DataFrame:
        """Return a frame with `items`, the fields of each `rule`, and `adjusted_p_value`."""
        return self.to_json_frame().unnest("rule")

    def _repr_html_(self) -> str:
        bars = []
        for finding in self:
            rule = finding.rule
            rate, overall = rule.confidence, rule.consequent_count / rule.transactions
            others = sorted(set(finding.items) - {*rule.antecedent, *rule.consequent})
            label = f"{format_items(rule.antecedent)} → {format_items(rule.consequent)}"
            label += f" (also {format_items(others)})" if others else ""
            note = f"{format_percentage(rate)} of {rule.antecedent_count:,}"
            bars.append(Bar(label, rate, overall, f"{note}, {format_percentage(overall)} overall"))
        return draw_bars(self._format_length(), bars)

    def _iter_names(self) -> Iterator[str]:
        return (item for finding in self for item in (*finding.items, *finding.rule.consequent))
