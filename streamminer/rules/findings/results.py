"""Findings during a search, and between two checkpoints."""

from typing import NamedTuple


class Association(NamedTuple):
    """A finding before it is ordered and named. Items are indices into an `ItemTable`."""

    members: list[int]
    """The first `rule_size` members are the rule's antecedent, followed by its consequent."""
    seed_size: int
    """The first `seed_size` members are those that `score` measures."""
    rule_size: int
    counts: tuple[int, int, int]
    """The counts of the rule's items together, of its antecedent and of its consequent."""
    score: float


class FindingKey(NamedTuple):
    """What the next checkpoint needs to know about a finding: `Association` by item names."""

    members: tuple[str, ...]
    seed_size: int
    rule_size: int
