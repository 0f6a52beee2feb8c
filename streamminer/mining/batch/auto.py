"""Selection of an algorithm by the size and density of the log."""

import numpy as np

from streamminer.mining.batch.algorithms import eclat, fpgrowth
from streamminer.mining.batch.task import MiningTask

MIN_DENSITY = 0.05
"""A log is dense if the average transaction contains this fraction of the frequent items."""


def choose_algorithm(task: MiningTask) -> str:
    """Return the name of the algorithm that `auto` selects for `task`.

    An FP-tree is fast only if transactions share prefixes, and very slow otherwise. They must do so
    if the items' entropy allows few more distinct transactions than the log contains.
    """
    if not task.fits_in_memory(eclat.MEMORY_FACTOR):
        return "partition"
    supports = task.counts[task.counts < task.size] / task.size
    entropy = -(supports * np.log2(supports) + (1 - supports) * np.log2(1 - supports)).sum()
    has_shared_prefixes = entropy <= task.size.bit_length() + 1
    is_dense = task.occurrences >= MIN_DENSITY * task.item_count * task.size
    return (
        "fpgrowth"
        if task.size >= 50_000
        and is_dense
        and has_shared_prefixes
        and task.fits_in_memory(fpgrowth.MEMORY_FACTOR)
        else "eclat"
    )
