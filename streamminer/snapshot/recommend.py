"""Recommendation of items from a snapshot's rules."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import Int32Array, Int64Array, RaggedArray, compute_offsets, kernel
from streamminer.snapshot.rules import Rule, Rules


class Recommendation(NamedTuple):
    """An item that is not in the basket, and the most confident rule that predicts it."""

    item: str
    rule: Rule


class ScoredItem(NamedTuple):
    """A recommended item, and its estimated probability of being the next one."""

    item: str
    score: float


class _RuleBuckets(NamedTuple):
    """Rules grouped by the rarest item of their antecedent, most confident first.

    Item `i` has the rules `offsets[i]:offsets[i + 1]`. `ranks` is the confidence rank of each rule.
    """

    offsets: Int64Array
    ranks: Int64Array
    antecedents: RaggedArray
    consequents: RaggedArray


class RuleRecommender:
    """An index over `rules`. A query reads only the top rules in the buckets of its items."""

    def __init__(self, rules: Rules) -> None:
        self._rules, (antecedents, consequents, *_) = rules, rules.table
        self._rules_by_rank = np.argsort(-rules.get_measure("confidence"), kind="stable")
        item_frequencies = np.bincount(antecedents.values, minlength=len(rules.names))
        keys = item_frequencies[antecedents.values] << 32 | antecedents.values
        bucket_items = (
            np.minimum.reduceat(keys, antecedents.offsets[:-1])[self._rules_by_rank] & 0xFFFFFFFF
        )
        ranks = np.argsort(bucket_items, kind="stable")
        offsets, bucket_order = (
            compute_offsets(np.bincount(bucket_items, minlength=len(item_frequencies))),
            self._rules_by_rank[ranks],
        )
        self._buckets = _RuleBuckets(
            offsets, ranks, antecedents.take(bucket_order), consequents.take(bucket_order)
        )

    def __call__(self, items: Iterable[str], k: int) -> list[Recommendation]:
        names = self._rules.names
        basket = np.array(
            [names.index_by_name[item] for item in items if item in names.index_by_name], np.int32
        )
        best_keys = (
            _find_best_items(basket, self._buckets, min(k, len(names))).tolist() if k > 0 else []
        )
        rules = {key >> 32: self._rules[self._rules_by_rank[key >> 32]] for key in best_keys}
        return [
            Recommendation(names.strings[key & 0xFFFFFFFF], rules[key >> 32]) for key in best_keys
        ]


@kernel
def _find_best_items(basket: Int32Array, buckets: _RuleBuckets, k: int) -> Int64Array:
    """Return the `k` smallest keys `rank << 32 | item` among the rules that apply to `basket`.

    Invariant: `best_keys[:key_count]` is sorted and has at most one key per item.
    """
    offsets, ranks, antecedents, consequents = buckets
    in_basket = np.zeros(len(offsets), np.bool_)
    in_basket[basket] = True
    best_keys, key_count = np.empty(k + 1, np.int64), 0
    for bucket_item in basket:
        for rule in range(offsets[bucket_item], offsets[bucket_item + 1]):
            if key_count == k and ranks[rule] > best_keys[k - 1] >> 32:
                break
            applies = True
            for position in range(antecedents.offsets[rule], antecedents.offsets[rule + 1]):
                applies &= in_basket[antecedents.values[position]]
            if not applies:
                continue
            for position in range(consequents.offsets[rule], consequents.offsets[rule + 1]):
                item = consequents.values[position]
                key, index = ranks[rule] << 32 | item, 0
                while index < key_count and best_keys[index] & 0xFFFFFFFF != item:
                    index += 1
                if in_basket[item] or (index < key_count and best_keys[index] <= key):
                    continue
                key_count = min(max(key_count, index + 1), k)
                while index and best_keys[index - 1] > key:
                    best_keys[index], index = best_keys[index - 1], index - 1
                best_keys[index] = key
    return best_keys[:key_count]
