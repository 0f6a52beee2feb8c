"""Wrappers for pyfim, the batch miner that the benchmarks compare with."""

import fim

ALGORITHMS = (fim.fpgrowth, fim.eclat)


def mine_closed_sets(baskets, min_count):
    """Return counts by itemset. Without an empty basket, pyfim omits items that are in all."""
    found = fim.fpgrowth([*baskets, []], target="c", supp=-min_count)
    return {tuple(sorted(items)): count for items, count in found}


def mine_rules(algorithm, baskets, min_count, report="aCl"):
    """Return the rules with one consequent item, confidence >= 0.5 and lift >= 1."""
    options = {"conf": 50, "zmin": 2, "mode": "o", "eval": "l", "thresh": 100}
    return algorithm(baskets, target="r", supp=-min_count, report=report, **options)


def get_itemset_counts(snapshot):
    frame = snapshot.itemsets.to_polars()
    return dict(zip(map(tuple, frame["items"].to_list()), frame["count"], strict=True))
