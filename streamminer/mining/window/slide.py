"""Updates every counter with the transactions that entered or were evicted in a slide."""

import numpy as np

from streamminer.core.arrays import Int32Array, ensure_capacity
from streamminer.mining.store import CandidateCounts, CandidateSets
from streamminer.mining.window import bitmaps
from streamminer.mining.window.log import TransactionLog, TransactionRange

SLIDE_WORDS = 2**20
"""A long slide is counted in blocks whose bitmaps have about this many words."""


class SlideBitmaps:
    """Counts in temporary bitmaps whose rows hold the entered, then the evicted transactions."""

    def __init__(self, log: TransactionLog) -> None:
        self._log = log
        self._row_by_item: Int32Array = np.zeros(0, np.int32)

    def count_slide(
        self,
        candidates: CandidateSets,
        totals: CandidateCounts,
        entered: TransactionRange,
        evicted: TransactionRange,
    ) -> None:
        """Add the counts of `candidates` in `entered` to `totals`; subtract those in `evicted`."""
        self._row_by_item = ensure_capacity(self._row_by_item, len(self._log.counts))
        block_size = 64 * max(1, SLIDE_WORDS // (2 * len(candidates.items) + 1))
        for offset in range(0, max(entered.size, evicted.size), block_size):
            entered_block, evicted_block = (
                entered.get_subrange(offset, block_size),
                evicted.get_subrange(offset, block_size),
            )
            entered_words = _get_word_range(entered_block)
            bitmaps.count_slide(
                candidates,
                totals,
                self._log.get_rows(entered_block),
                entered_block.start & 63,
                self._log.get_rows(evicted_block),
                64 * entered_words.size + (evicted_block.start & 63),
                self._row_by_item,
                bitmaps.compute_weights(
                    entered_words, _get_word_range(evicted_block), -1, candidates.seed
                ),
            )


def _get_word_range(transactions: TransactionRange) -> TransactionRange:
    return TransactionRange(
        transactions.start >> 6,
        (transactions.stop + 63) >> 6 if transactions.size else transactions.start >> 6,
    )
