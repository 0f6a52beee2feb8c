"""What the names of items determine: their order, their fields and the constraints on them."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from streamminer.core.arrays import BoolArray, Int32Array, Int64Array, ensure_capacity
from streamminer.rules.findings.counts import CountSource
from streamminer.rules.item_metadata import parse_dimension
from streamminer.text import compile_wildcards

_SPARE_NAMES = 2**13


class ItemConstraints:
    """Decides by their names which items may be combined.

    Parameters
    ----------
    consequent
        Item patterns. If there are any, findings are conditions for the matching items.
    antecedent
        Item patterns that the items of a condition must match. By default, all items do.
    fields
        Field names, in addition to those that the form `field=value` identifies.
    get_ancestors
        Returns all the taxonomy ancestors of an item.
    """

    def __init__(
        self,
        consequent: Sequence[str] = (),
        antecedent: Sequence[str] = (),
        fields: Sequence[str] = (),
        get_ancestors: Callable[[str], Sequence[str]] | None = None,
    ) -> None:
        self.has_consequent, self.get_ancestors = bool(consequent), get_ancestors
        self.is_consequent = compile_wildcards(consequent or ["*"])
        self.is_antecedent = compile_wildcards(antecedent or ["*"])
        self.field_prefixes = [f"{field}=" for field in fields]


class NameIndex:
    """The names and properties of items by id, kept from one checkpoint to the next.

    The arrays end with an element that belongs to no id, so the index -1 means an unknown item.
    """

    def __init__(self, constraints: ItemConstraints) -> None:
        self.constraints, self._sweep_count = constraints, 0
        self._clear_entries()

    def _clear_entries(self) -> None:
        self.name_by_id: dict[int, str] = {}
        self.id_by_name: dict[str, int] = {}
        self.ranks: Int64Array = np.full(1, -1)
        """Each item's index in code point order, or -1 without an entry."""
        self.fields: Int32Array = np.zeros(1, np.int32)
        self.is_consequent: BoolArray = np.zeros(1, np.bool_)
        self.is_antecedent: BoolArray = np.zeros(1, np.bool_)
        self._sorted_ids = array("q")
        self._sorted_names: list[str] = []
        self._field_by_prefix = {"": -1}

    def add_ids(self, source: CountSource, ids: Int64Array) -> None:
        """Make sure that `ids`, which are ascending, have entries."""
        is_oversized = len(self.name_by_id) > 2 * len(ids) + _SPARE_NAMES
        if is_oversized or source.sweep_count != self._sweep_count:
            self._sweep_count = source.sweep_count
            self._clear_entries()
        if len(ids) and ids[-1] + 2 > len(self.ranks):
            length = int(ids[-1]) + 2
            self.ranks = ensure_capacity(self.ranks, length, fill=-1)
            self.fields = ensure_capacity(self.fields, length)
            self.is_consequent = ensure_capacity(self.is_consequent, length)
            self.is_antecedent = ensure_capacity(self.is_antecedent, length)
        if len(missing := ids[self.ranks[ids] < 0]):
            self._insert_entries(
                sorted(zip(source.get_names(missing), missing.tolist(), strict=True))
            )

    def _insert_entries(self, entries: list[tuple[str, int]]) -> None:
        constraints, fields = self.constraints, self._field_by_prefix
        for name, item in entries:
            self.name_by_id[item], self.id_by_name[name] = name, item
            index = bisect_left(self._sorted_names, name)
            self._sorted_names.insert(index, name)
            self._sorted_ids.insert(index, item)
            prefix = parse_dimension(name, constraints.field_prefixes) if "=" in name else ""
            self.fields[item] = fields.setdefault(prefix, len(fields))
            if constraints.has_consequent:
                self.is_consequent[item] = constraints.is_consequent(name)
                self.is_antecedent[item] = constraints.is_antecedent(name)
        self.ranks[np.array(self._sorted_ids)] = np.arange(len(self._sorted_ids))
