"""Brute-force reference implementations of the miner, written from the definitions."""

import json
import math
from collections import Counter
from fractions import Fraction
from itertools import combinations


def iter_subsets(items):
    items = sorted(items)
    return (frozenset(c) for n in range(len(items) + 1) for c in combinations(items, n))


class BruteForceMiner:
    """Finds the frequent itemsets of `baskets` by counting every subset of every basket."""

    def __init__(self, baskets, min_count):
        self.total = len(baskets)
        all_counts = Counter(subset for basket in baskets for subset in iter_subsets(set(basket)))
        self.counts = {items: count for items, count in all_counts.items() if count >= min_count}
        self.items = frozenset().union(*self.counts)

    def compute_closure(self, items):
        count = self.counts[items]
        return frozenset(i for i in self.items if self.counts.get(items | {i}) == count)

    def list_itemsets(self, kind):
        counts = self.counts
        predicate = {
            "all": lambda s: True,
            "closed": lambda s: self.compute_closure(s) == s,
            "maximal": lambda s: not any(s | {i} in counts for i in self.items - s),
            "generators": lambda s: all(counts[s - {i}] > counts[s] for i in s),
        }[kind]
        return [items for items in counts if items and predicate(items)]

    def list_splits(self, kind):
        """Return the antecedent and consequent of each rule of `kind`, strong or not."""
        if kind == "all":
            return [(a, s - a) for s in self.counts for a in iter_subsets(s) if a and a != s]
        if kind == "none":
            return []
        closed, splits = self.list_itemsets("closed"), []
        for generator in self.list_itemsets("generators"):
            closure = self.compute_closure(generator)
            splits += [(generator, closure - generator)] * (closure != generator)
            splits += [(generator, larger - closure) for larger in closed if larger > closure]
        return splits

    def compute_confidence(self, antecedent, consequent):
        return Fraction(self.counts[antecedent | consequent], self.counts[antecedent])

    def compute_lift(self, antecedent, consequent):
        return (
            self.compute_confidence(antecedent, consequent) * self.total / self.counts[consequent]
        )

    def list_rules(self, kind, min_confidence, min_lift):
        return [
            rule
            for rule in self.list_splits(kind)
            if self.compute_confidence(*rule) >= Fraction(str(min_confidence))
            and self.compute_lift(*rule) > Fraction(str(min_lift))
        ]

    def format_itemsets(self, itemsets):
        return [
            {"items": sorted(s), "count": self.counts[s], "support": self.counts[s] / self.total}
            for s in sorted(itemsets, key=lambda s: (-self.counts[s], sorted(s)))
        ]

    def format_rules(self, rules):
        return [
            {
                "antecedent": sorted(a),
                "consequent": sorted(c),
                "count": self.counts[a | c],
                "support": self.counts[a | c] / self.total,
                "confidence": float(self.compute_confidence(a, c)),
                "lift": float(self.compute_lift(a, c)),
            }
            for a, c in sorted(
                rules, key=lambda r: (-self.compute_lift(*r), sorted(r[0]), sorted(r[1]))
            )
        ]


def compute_min_count(total, min_support=None, min_count=None, window="all", **_):
    if min_support is None and min_count is None:
        min_support, min_count = 0.01, 5
    if min_count is None and not isinstance(window, int) and window != "all":
        min_count = 5
    return max(min_count or 1, math.ceil(Fraction(str(min_support or 0)) * total))


def mine_naively(baskets, **options):
    """Return the expected JSON fields of a snapshot whose window is `baskets`."""
    requested_count = min_count = compute_min_count(len(baskets), **options)
    kind = options.get("rules", "minimal")
    while True:
        miner = BruteForceMiner(baskets, min_count)
        itemsets = miner.list_itemsets(options.get("itemsets", "closed"))
        rules = miner.list_rules(
            kind, options.get("min_confidence", 0.5), options.get("min_lift", 1)
        )
        intermediate_itemsets = miner.list_itemsets("all" if kind == "all" else "generators")
        if max(map(len, (intermediate_itemsets, itemsets, rules))) <= options.get(
            "max_patterns", 10**6
        ):
            break
        min_count += 1
    return {
        "transactions": len(baskets),
        "min_count": min_count,
        "limited": min_count > requested_count,
        "itemsets": miner.format_itemsets(itemsets),
        "rules": miner.format_rules(rules),
    }


def get_mined_fields(snapshot):
    """Return the JSON fields of `snapshot` that `mine_naively` computes."""
    fields = json.loads(snapshot.to_json())
    return {k: fields[k] for k in ("transactions", "min_count", "limited", "itemsets", "rules")}
