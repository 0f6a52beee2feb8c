"""Deferring the costs of patterns does not change the result of a quota."""

from functools import partial

import numpy as np
import pytest

from streamminer.core.patterns import Quota


@pytest.mark.parametrize("seed", range(20))
def test_deferred_costs_give_the_same_lower_bound(seed):
    rng = np.random.default_rng(seed)
    eager, deferring = Quota(300), Quota(300)
    for _ in range(12):
        counts, costs = rng.integers(1, 20, (2, rng.integers(8)))
        eager.add_patterns(counts, costs)
        if rng.random() < 0.7:
            max_total = int(costs.sum() + rng.integers(40))
            deferring.defer_patterns(counts, max_total, partial(np.copy, costs))
        else:
            deferring.add_patterns(counts, costs)
        assert deferring.find_lower_bound() == eager.find_lower_bound()


def test_costs_far_below_the_limit_are_not_computed():
    quota = Quota(300)
    quota.defer_patterns(np.array([5]), 300, pytest.fail)
    assert quota.find_lower_bound() == 0
