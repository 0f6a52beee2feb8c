"""The rules of a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from streamminer.core.arrays import FloatArray, Int64Array, ItemNames
from streamminer.core.patterns import Measures, RuleTable
from streamminer.snapshot.listing import TableSequence
from streamminer.text import format_items

if TYPE_CHECKING:
    import pandas as pd

BASE_MEASURES = ("support", "confidence", "lift")
"""The measures that every published rule has."""

_MLXTEND_COLUMNS = {
    "leverage": "leverage",
    "conviction": "conviction",
    "zhang": "zhangs_metric",
    "jaccard": "jaccard",
    "certainty": "certainty",
    "kulczynski": "kulczynski",
}


class _MeasureDescriptor:
    """A read-only attribute of `Rule` that the `Measures` method of the same name computes."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self.__doc__ = name, getattr(Measures, name).__doc__

    def __get__(self, rule: Rule | None, owner: type) -> float:
        if rule is None:
            return self  # type: ignore[return-value]
        joint, antecedent, consequent = np.array(
            [[rule.count], [rule.antecedent_count], [rule.consequent_count]]
        )
        return float(
            Measures(joint, antecedent, consequent, rule.transactions).compute_measure(self._name)[
                0
            ]
        )


@dataclass(frozen=True, repr=False)
class Rule:
    """An association rule `antecedent → consequent`. Its four counts determine every measure.

    Examples
    --------
    >>> rule = Rule(("cart",), ("pay",), 3, antecedent_count=4, consequent_count=3, transactions=6)
    >>> rule.confidence, rule.lift
    (0.75, 1.5)
    """

    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    count: int
    """The number of transactions with both sides."""
    antecedent_count: int
    consequent_count: int
    transactions: int
    adjusted_p_value: float | None = field(default=None, compare=False)
    """`p_value` corrected for the number of rules tested; None unless the options request it."""

    support = _MeasureDescriptor()
    confidence = _MeasureDescriptor()
    lift = _MeasureDescriptor()
    leverage = _MeasureDescriptor()
    conviction = _MeasureDescriptor()
    jaccard = _MeasureDescriptor()
    cosine = _MeasureDescriptor()
    kulczynski = _MeasureDescriptor()
    zhang = _MeasureDescriptor()
    certainty = _MeasureDescriptor()
    odds_ratio = _MeasureDescriptor()
    chi_square = _MeasureDescriptor()
    p_value = _MeasureDescriptor()

    def __str__(self) -> str:
        measures = f"count {self.count:,}, confidence {self.confidence:.3g}, lift {self.lift:.3g}"
        return f"{format_items(self.antecedent)} → {format_items(self.consequent)} ({measures})"

    def __repr__(self) -> str:
        return f"<Rule {self}>"


class Rules(TableSequence[Rule, RuleTable]):
    """A sequence of `Rule`, sorted by the `rank_by` measure: by default, by descending lift."""

    hint: str | None = None
    """See `Snapshot.hint`."""

    def __init__(
        self,
        names: ItemNames,
        transactions: int,
        table: RuleTable,
        extra_measures: Mapping[str, FloatArray] | None = None,
    ) -> None:
        super().__init__(names, transactions, table)
        self.extra_measures = extra_measures or {}
        """The additional measures that the options request, by name."""

    def take(self, indices: Int64Array) -> Self:
        """Return the rules at `indices`, in that order."""
        extra_measures = {name: values[indices] for name, values in self.extra_measures.items()}
        return type(self)(self.names, self.transactions, self.table.take(indices), extra_measures)

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n  {self.hint}" if self.hint else "")

    def get_measure(self, name: str) -> FloatArray:
        """Return the measure `name`, such as `"lift"`, of every rule."""
        if name in self.extra_measures:
            return self.extra_measures[name]
        return self.table.get_measures(self.transactions).compute_measure(name)

    def to_polars(self) -> pl.DataFrame:
        """Return a frame with `antecedent`, `consequent`, `count` and a column per measure."""
        antecedents, consequents, counts, *_ = self.table
        measures = {name: self.get_measure(name) for name in (*BASE_MEASURES, *self.extra_measures)}
        return self.names.build_frame(
            {"antecedent": antecedents, "consequent": consequents, "count": counts, **measures}
        )

    def to_mlxtend(self) -> pd.DataFrame:
        """Return a pandas frame with the columns of mlxtend's `association_rules`."""
        frame, table = self.to_pandas(), self.table
        columns = {
            "antecedents": frame["antecedent"].map(frozenset),
            "consequents": frame["consequent"].map(frozenset),
            "antecedent support": table.antecedent_counts / self.transactions,
            "consequent support": table.consequent_counts / self.transactions,
            **{name: self.get_measure(name) for name in BASE_MEASURES},
            "representativity": 1.0,  # No transaction has a missing value.
            **{
                mlxtend_name: self.get_measure(name)
                for name, mlxtend_name in _MLXTEND_COLUMNS.items()
            },
        }
        return frame[[]].assign(**columns)

    def _build_element(self, index: int) -> Rule:
        table, adjusted_p_values = self.table, self.extra_measures.get("adjusted_p_value")
        return Rule(
            self._get_item_names(table.antecedents, index),
            self._get_item_names(table.consequents, index),
            int(table.counts[index]),
            int(table.antecedent_counts[index]),
            int(table.consequent_counts[index]),
            self.transactions,
            None if adjusted_p_values is None else float(adjusted_p_values[index]),
        )
