"""Direct hashing and pruning (Park, Chen and Yu, SIGMOD 1995).

Apriori with fewer candidate pairs, on a log that is trimmed at each level. A pair is a candidate
only if it occurs and its hash bucket is frequent.
"""

from collections.abc import Iterable
from contextlib import ExitStack, closing

import numpy as np

from streamminer.core.arrays import BoolArray, Int64Array, RaggedArray
from streamminer.errors import PatternLimitError
from streamminer.mining.batch.closure import compute_closures
from streamminer.mining.batch.counting import CountingTrie, count_block
from streamminer.mining.batch.pairs import CHUNK_SIZE, iter_pairs
from streamminer.mining.batch.spool import Spool
from streamminer.mining.batch.task import MiningResult, MiningTask
from streamminer.mining.batch.tree import CandidateTree


def mine_closed_sets(task: MiningTask) -> MiningResult:
    """Hash the pairs in one pass, count them in a second, then scan the trimmed log per level."""
    tree = CandidateTree(task.size, task.counts, task.limits.max_patterns)
    pairs, counts = _count_pairs(task, _find_frequent_buckets(task), tree.max_candidates)
    task.stats.pairs += len(pairs)
    tree.add_pairs(pairs[counts >= task.min_count], counts[counts >= task.min_count])
    blocks: Iterable[RaggedArray] | None = None
    with ExitStack() as spools:
        length = 3
        while len(level := tree.extend_boxes(tree.find_boxes(task.min_count))):
            task.stats.larger += len(level)
            task.stats.passes += blocks is not None
            trie, loaders = CountingTrie.from_tree(tree, level), []
            with spools.pop_all():  # The previous level's blocks are deleted after this pass.
                spool = spools.enter_context(closing(Spool(task.limits.spool_bytes)))
                for block in blocks or task.scan_log():
                    item_hits = np.zeros(len(block.values), np.int32)
                    tree.counts[level] += count_block(trie, block, item_hits, length)
                    loaders.append(
                        spool.store_block(_trim_block(block, item_hits >= length, length + 1))
                    )
            blocks, length = (load_block() for load_block in loaders), length + 1
    return compute_closures(tree, task.min_count)


def _hash_pairs(pairs: Int64Array, bucket_count: int) -> Int64Array:
    hashes = (pairs ^ (pairs >> 29)) * 0x2545F4914F6CDD1D
    return ((hashes >> 32) & (2**31 - 1)) * bucket_count >> 31


def _find_frequent_buckets(task: MiningTask) -> BoolArray:
    bucket_count = min(
        task.limits.table_bytes // 8, 2 * task.occurrences + 1, task.item_count**2 + 1, 2**31
    )
    buckets = np.zeros(bucket_count, np.int64)
    for block in task.scan_log():
        for pairs in iter_pairs(block):
            np.add.at(buckets, _hash_pairs(pairs, bucket_count), 1)
    return buckets >= task.min_count


def _count_pairs(
    task: MiningTask, is_frequent_bucket: BoolArray, max_pairs: int
) -> tuple[Int64Array, Int64Array]:
    """Return the pairs that hash to frequent buckets, and their counts."""
    merged_pairs = counts = np.zeros(0, np.int64)
    pending_chunks: list[Int64Array] = []

    def merge_pending() -> tuple[Int64Array, Int64Array]:
        pairs, totals = np.unique(
            np.concatenate([merged_pairs, *pending_chunks]), return_counts=True
        )
        if len(pairs) > max_pairs:
            raise PatternLimitError
        totals[pairs.searchsorted(merged_pairs)] += counts - 1
        pending_chunks.clear()
        return pairs, totals

    for block in task.scan_log():
        for pairs in iter_pairs(block):
            pending_chunks.append(
                pairs[is_frequent_bucket[_hash_pairs(pairs, len(is_frequent_bucket))]]
            )
            if len(pending_chunks) * CHUNK_SIZE > 2 * len(merged_pairs):
                merged_pairs, counts = merge_pending()
    return merge_pending()


def _trim_block(block: RaggedArray, mask: BoolArray, min_length: int) -> RaggedArray:
    """Filter the items of `block` by `mask`, and drop the rows shorter than `min_length`.

    An item of a frequent set of size `k + 1` is in `k` of the transaction's candidates of size `k`.
    """
    rows = block.filter_values(mask)
    return rows.take(np.flatnonzero(rows.get_lengths() >= min_length))
