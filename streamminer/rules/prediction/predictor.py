"""Predicting a visitor's next click, or a basket's missing item, from the window."""

import threading
from collections.abc import Sequence
from itertools import repeat
from numbers import Integral

import numpy as np

from streamminer.core import Vocabulary
from streamminer.core.arrays import FloatArray, Int32Array, RaggedArray
from streamminer.core.baskets import Baskets
from streamminer.errors import OptionError
from streamminer.rules.extension import Predictor
from streamminer.rules.prediction.context_counts import collect_terms, create_cache
from streamminer.rules.prediction.features import UNKNOWN_ITEM, Terms
from streamminer.rules.prediction.item_scores import Catalogue, rank_items
from streamminer.rules.prediction.mixture_weights import fit_weights, select_training_block
from streamminer.rules.prediction.occurrence_index import OccurrenceIndex, hash_names
from streamminer.snapshot import ScoredItem

_MIN_SWEEP_SIZE = 4_096
"""Unused names are freed once the vocabulary has doubled, and grown by this many more."""


class NextItemPredictor(Predictor):
    """Recommends items from a sliding window. All methods are thread-safe.

    Results are a function of the window alone, so the predictor has no state to store but its
    transactions. `append` and `evict_oldest` only maintain an index; `recommend` counts what it needs.

    Parameters
    ----------
    ordered
        Whether a transaction's items are clicks in order. If not, they are a set.

    Examples
    --------
    >>> import polars as pl
    >>> visits = [["home", "cart", "pay"], ["home", "help"], ["cart", "pay"]]
    >>> predictor = NextItemPredictor(ordered=True)
    >>> predictor.append(Baskets.from_polars(pl.Series(visits)))
    >>> [each.item for each in predictor.recommend(["home", "cart"], k=1)]
    ['pay']
    """

    def __init__(self, *, ordered: bool) -> None:
        self.ordered = ordered
        self._lock = threading.Lock()  # Guards every attribute below.
        self._fit_lock = threading.Lock()  # Acquired before `_lock`, and held throughout a fit.
        self._vocabulary = Vocabulary()
        self._size_after_sweep = 0
        self._index = OccurrenceIndex(ordered=ordered)
        self._names: list[str] = []  # By id; "" for an id that is not in `_ids`.
        self._ids: dict[str, int] = {}
        self._has_name = np.zeros(0, np.bool_)
        self._cache = create_cache(0)
        self._states, self._scores = np.zeros(0, np.uint8), np.zeros(0)
        self._popular_items: Int32Array = np.zeros(0, np.int32)
        self._popular_limit = 0  # The count that `_popular_items` was selected for; 0 if stale.
        self._weights = fit_weights(
            RaggedArray.from_lists([]), np.zeros(0, np.int64), ordered=ordered
        )
        self._weights_block = range(0)  # In transactions since the first `append`.
        self._weights_version = self._index.version

    def append(self, baskets: Baskets) -> None:
        """Add transactions at the window's end. Their `context` is ignored."""
        with self._lock:
            if self._vocabulary.size > 2 * self._size_after_sweep + _MIN_SWEEP_SIZE:
                self._free_unused_ids()
            size = self._vocabulary.size
            ids = self._vocabulary.intern_names(baskets.get_items())
            if self._vocabulary.size > size:
                self._register_names(ids)
            self._index.append(RaggedArray(baskets.offsets - baskets.offsets[0], ids))
            self._popular_limit = 0

    def evict_oldest(self, count: int) -> None:
        """Remove the oldest `count` transactions."""
        with self._lock:
            self._index.evict_oldest(count)
            self._popular_limit = 0

    def update_weights(self) -> None:
        """Fit the weights if the training block has moved. Other calls proceed during a fit."""
        with self._fit_lock:
            with self._lock:
                index, version = self._index, self._index.version
                block = select_training_block(index.fingerprints)
                key = range(block.start + index.evicted_count, block.stop + index.evicted_count)
                if key == self._weights_block:
                    self._weights_version = version
                    return
                transactions = index.copy_transactions(block.start, block.stop)
                name_hashes = index.occurrences.name_hashes.copy()
            weights = fit_weights(transactions, name_hashes, ordered=self.ordered)
            with self._lock:
                self._weights, self._weights_block, self._weights_version = weights, key, version

    def recommend(
        self, items: Sequence[str], k: int = 5, *, exclude_seen: bool = False, refit: bool = True
    ) -> list[ScoredItem]:
        """Return the `k` most probable next items, best first.

        Parameters
        ----------
        items
            The visit so far, oldest click first, or the basket. If the window has none of them,
            the result is the most frequent items.
        k
            The maximum number of items. There are fewer only if the window has no more.
        exclude_seen
            Whether to omit `items` themselves. Without `ordered` they are always omitted.
        refit
            Whether to call `update_weights` first if the window has changed. A server passes
            `False` and calls it from another thread, so that no request waits for a fit.

        Returns
        -------
        list of ScoredItem
            Items of the window. The scores of all eligible items add up to 1.

        Raises
        ------
        OptionError
            If `k` is not a non-negative integer.
        """
        if isinstance(k, bool) or not isinstance(k, int | Integral) or k < 0:
            raise OptionError(f"k must be an integer of at least 0, got {k!r}")
        if refit and self._weights_version != self._index.version:
            self.update_weights()
        with self._lock:
            k = min(int(k), len(self._ids))
            if not (k and self._index.occurrence_count):
                return []
            ids, scores = self._rank_items(items, k, self.ordered and not exclude_seen)
            names = map(self._names.__getitem__, ids.tolist())
            return list(map(ScoredItem._make, zip(names, scores.tolist(), strict=True)))

    def _rank_items(
        self, items: Sequence[str], k: int, include_seen: bool
    ) -> tuple[Int32Array, FloatArray]:
        occurrences = self._index.occurrences
        counts, name_hashes = occurrences.counts, occurrences.name_hashes
        distinct = items if self.ordered else set(items)
        ids = map(self._ids.get, distinct, repeat(UNKNOWN_ITEM))
        query = np.fromiter(ids, np.int32)
        queries = RaggedArray(np.array([0, len(query)], np.int64), query)
        terms = Terms(*collect_terms(occurrences, self._cache, queries, self.ordered))
        total_count = self._index.occurrence_count
        catalogue = Catalogue(counts, total_count, name_hashes, self._states, self._scores)
        popular_items = self._get_popular_items(k + len(query))
        return rank_items(catalogue, terms, self._weights, query, popular_items, k, include_seen)

    def _get_popular_items(self, count: int) -> Int32Array:
        """Return the `count` most frequent ids, with ties in the order that `rank_items` uses."""
        if count > self._popular_limit:
            self._popular_limit = max(2 * count, 128)
            counts, name_hashes = (
                self._index.occurrences.counts,
                self._index.occurrences.name_hashes,
            )
            ids = np.flatnonzero(counts)
            if len(ids) > self._popular_limit:
                cutoff = np.partition(counts[ids], -self._popular_limit)[-self._popular_limit]
                ids = ids[counts[ids] >= cutoff]
            order = np.lexsort((name_hashes[ids], counts[ids]))[::-1]
            self._popular_items = ids[order[: self._popular_limit]].astype(np.int32)
        return self._popular_items[:count]

    def _register_names(self, ids: Int32Array) -> None:
        """Record the names of those `ids` that the vocabulary has just assigned."""
        capacity = self._vocabulary.capacity
        if capacity > len(self._names):
            self._has_name = np.pad(self._has_name, (0, capacity - len(self._names)))
            self._names += [""] * (capacity - len(self._names))
            self._cache = create_cache(capacity)
            self._states, self._scores = np.zeros(capacity, np.uint8), np.zeros(capacity)
        new_ids = np.unique(ids[~self._has_name[ids]]).astype(np.int64)
        self._has_name[new_ids] = True
        names = self._vocabulary.get_names(new_ids)
        self._index.set_name_hashes(new_ids, hash_names(*names))
        for item, name in zip(new_ids.tolist(), names.to_list(), strict=True):
            self._names[item], self._ids[name] = name, item

    def _free_unused_ids(self) -> None:
        in_use = np.zeros_like(self._has_name)
        in_use[np.flatnonzero(self._index.occurrences.counts)] = True
        for item in np.flatnonzero(self._has_name & ~in_use).tolist():
            del self._ids[self._names[item]]
            self._names[item] = ""
        self._vocabulary.keep_only(in_use)
        self._has_name, self._size_after_sweep = in_use, self._vocabulary.size
