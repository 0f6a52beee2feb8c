"""The features of the next-item model.

An item's score is a weighted sum of its probabilities in several distributions. A weight depends
on the distribution's kind, lag and support level and on the item's count level, which together are
the *component*, and on the item's state in the query. Kernels in other files compile these
constants in, and Numba's cache does not notice a change here: edit those files too.
"""

import math
from typing import NamedTuple

from streamminer.core.arrays import Int32Array, Int64Array

POPULARITY = 0
"""The items of the whole window."""
NEXT = 1
"""The click directly after an item."""
FORWARD = 2
"""The clicks at distances from 2 after an item, weighted by 1 / distance."""
BACKWARD = 3
"""The clicks before an item, weighted by 1 / distance."""
NEXT_AFTER_PAIR = 4
"""The click directly after two consecutive items."""
REVISIT = 5
"""The query's own clicks, weighted by 1 / (lag + 1)."""
BASKET = 6
"""The other items of the baskets that contain an item, weighted by 1 / basket size."""
BASKET_PAIR = 7
"""Likewise, for the baskets that contain two items."""
KIND_COUNT = 8

MAX_LAG = 4
"""The lag of the query's last click is 0. In a basket, the lag is the item's rank by rarity."""

SUPPORT_LEVEL_COUNT = 5
"""The support level is the base-4 logarithm of the number of occurrences counted, rounded down."""

COUNT_THRESHOLDS = (1.5, 8.0)
"""The count level is how many of these an item's approximate count in a distribution exceeds."""
COUNT_LEVEL_COUNT = len(COUNT_THRESHOLDS) + 1

UNSEEN, SEEN, CURRENT = range(3)
"""An item is absent from the query, is in it, or is its last click."""
STATE_COUNT = 3

WEIGHT_SHAPE = (KIND_COUNT, MAX_LAG + 1, SUPPORT_LEVEL_COUNT, COUNT_LEVEL_COUNT, STATE_COUNT)
"""A feature is a flat index into this shape, and a component one into its first four axes."""
FEATURE_COUNT = math.prod(WEIGHT_SHAPE)

PROBABILITY_SCALE = 2**30
"""Probabilities are fixed-point integers, and this is 1."""

UNKNOWN_ITEM = -1
"""The id of a query's item that is not in the window."""


class Terms(NamedTuple):
    """Query `q` has the terms `offsets[q]` to `offsets[q + 1]`: an item's value in a component."""

    offsets: Int64Array
    items: Int32Array
    components: Int32Array
    values: Int32Array
