"""The paths of a snapshot, and its next-step rules."""

from dataclasses import dataclass

from streamminer.core.arrays import Int64Array
from streamminer.snapshot.itemsets import Itemset, Itemsets
from streamminer.snapshot.rules import Rules
from streamminer.text import escape_controls


@dataclass(frozen=True, slots=True)
class Path(Itemset):
    """Items that occur consecutively, in this order."""

    def _format_items(self) -> str:
        return " › ".join(map(escape_controls, self.items))


class Paths(Itemsets):
    """A sequence of `Path`, sorted by descending count."""

    element_type = Path
    item_counts: Int64Array | None = None
    """The count of each of `names` that starts a path. It is not in the JSON, or in a slice."""


class NextSteps(Rules):
    """Rules from a path to the next step, sorted by descending lift.

    `count` is that of the extended path, so only support, confidence and lift are meaningful.
    """
