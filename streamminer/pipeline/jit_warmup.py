"""Compiling the kernels of findings, funnels and prediction before they are needed."""

import numpy as np

from streamminer.core.baskets import as_baskets
from streamminer.options import MinerOptions
from streamminer.pipeline.window_miner import WindowMiner


def warm_up_extensions(options: MinerOptions, *, with_predictor: bool) -> None:
    """Run the extensions that `options` enable on synthetic visits, and discard the results.

    A sample of real input would not do: most of these kernels run only if there are associations.
    """
    rng, visits = np.random.default_rng(0), []
    draws = rng.random((1_500, 5)) < [0.5, 0.5, 0.15, 0.2, 0.04]
    for has_a, has_b, is_exception, has_family, has_rare in draws.tolist():
        visit = ["a"] * has_a + ["b"] * has_b + ["c"] * (has_a ^ has_b ^ is_exception)
        visits.append(visit + ["x", "y", "z"] * has_family + ["p", "q"] * has_rare)
    miner = WindowMiner(
        MinerOptions(
            window=1_000,
            every=250,
            min_lift=1_000,  # There is no rule, so the hint's kernels are compiled too.
            findings=options.findings and 10,
            consequent=["c"] if options.consequent else [],
            funnel=["a -> b"] if options.funnel else [],
            ordered=options.is_ordered,
        )
    )
    for _ in miner.feed_baskets(as_baskets(visits)):
        if with_predictor:
            miner.window_state.get_predictor().recommend(["a", "b"])
