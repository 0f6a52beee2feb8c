"""What the searches for families and for conditions have in common."""

import math
from typing import NamedTuple

from streamminer.core.arrays import kernel
from streamminer.rules.findings.counts import CountSource
from streamminer.rules.findings.items import ItemTable
from streamminer.rules.findings.results import Association, FindingKey

HYSTERESIS = 1.5
"""A finding or rule of the previous checkpoint yields only to one with this times its score."""


class Search(NamedTuple):
    """The input of one search among the associations that have `min_score`."""

    source: CountSource
    items: ItemTable
    item_count: int
    """The number of items with `min_count` in the window, which may exceed those in `items`."""
    transaction_count: int
    limit: int
    min_count: int
    min_score: float
    previous: list[FindingKey]


class SearchResult(NamedTuple):
    """The associations that were selected, and the bounds on what could change the selection."""

    associations: list[Association]
    last_priority: float
    """The score of the last association selected, including `HYSTERESIS`."""
    min_member_count: float = math.inf
    """No item with a lower count can be a member of the selected families."""


@kernel
def compute_min_support_count(score: float, transaction_count: int) -> int:
    """Return a count below which no item, and no positively associated pair, reaches `score`.

    The score of `n` transactions is at most their entropy, which is below `n·(1 + ln(total / n))`.
    """
    low, high = 1, transaction_count
    while low < high:
        middle = (low + high) // 2
        if middle * (1 + math.log(transaction_count / middle)) >= score:
            high = middle
        else:
            low = middle + 1
    return low
