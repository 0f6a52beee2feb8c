"""The naive twin of `FunnelCounter`, and a window that feeds the real one."""

import re
from collections import deque
from itertools import combinations

import numpy as np

from streamminer.core import Vocabulary
from streamminer.core.arrays import RaggedArray, StringArray, compute_offsets
from streamminer.rules.funnels import FunnelCounter
from streamminer.snapshot import Funnel, FunnelSegment


def match_pattern(pattern, item):
    expression = "".join({"*": ".*", "?": "."}.get(char) or re.escape(char) for char in pattern)
    return re.fullmatch(expression, item, re.DOTALL) is not None


def count_steps(steps, transactions):
    return tuple(
        sum(
            any(
                all(map(match_pattern, steps[:length], chosen, strict=True))
                for chosen in combinations(clicks, length)
            )
            for clicks, _ in transactions
        )
        for length in range(1, len(steps) + 1)
    )


def count_funnel(steps, transactions, fields, max_segments):
    """Recount a funnel in pairs of a click list and a list of `field=value` names."""
    segments = []
    for field in fields:
        names = {name for _, row in transactions for name in row if name.startswith(f"{field}=")}
        rows = [
            (
                field,
                name.partition("=")[2],
                count_steps(steps, [t for t in transactions if name in t[1]]),
            )
            for name in sorted(names)
        ]
        rows.sort(key=lambda row: -row[2][0])
        segments += [row for row in rows if row[2][0]][:max_segments]
    segments = tuple(FunnelSegment(*row) for row in segments)
    return Funnel(tuple(steps), count_steps(steps, transactions), segments)


class FunnelWindow:
    """Holds batches of transactions as rows of ids."""

    def __init__(self, funnels, fields=()):
        self.vocabulary, self.batches = Vocabulary(), deque()
        self.counter = FunnelCounter(
            funnels, self.vocabulary.get_names, self.vocabulary.get_names, fields
        )

    def encode_rows(self, lists):
        ids = self.vocabulary.intern_names(
            StringArray.from_strings([name for names in lists for name in names])
        )
        return RaggedArray(compute_offsets(np.array(list(map(len, lists)), np.int64)), ids)

    def append_batch(self, transactions):
        batch = [self.encode_rows([each[side] for each in transactions]) for side in (0, 1)]
        self.counter.add_rows(*batch)
        self.batches.append(batch)

    def evict_batch(self):
        self.counter.remove_rows(*self.batches.popleft())

    def recycle_ids(self):
        is_used = np.zeros(self.vocabulary.capacity, np.bool_)
        for batch in self.batches:
            for rows in batch:
                is_used[rows.values] = True
        self.vocabulary.keep_only(is_used)
        self.counter.invalidate_ids()
