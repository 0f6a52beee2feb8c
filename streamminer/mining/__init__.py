"""Counting: the sliding window, the DIC counters, sequences and the batch algorithms."""

from streamminer.mining.backend import Backend, DicBackend, RandomAccessWindow, iter_window_baskets
from streamminer.mining.batch.backend import BatchBackend
from streamminer.mining.batch.blocks import deduplicate_rows
from streamminer.mining.batch.spool import Spool
from streamminer.mining.batch.task import MiningStats, ResourceLimits
from streamminer.mining.batch.workers import InProcessWorkers, Workers
from streamminer.mining.dic.engine import CounterStats, DicEngine
from streamminer.mining.sequences.path_counter import PathCounter
from streamminer.mining.store import CandidateCounts, CandidateSets
from streamminer.mining.window.log import TransactionLog, TransactionRange
from streamminer.mining.window.store import VOCABULARY_SLACK, SlidingWindow

__all__ = [
    "VOCABULARY_SLACK",
    "Backend",
    "BatchBackend",
    "CandidateCounts",
    "CandidateSets",
    "CounterStats",
    "DicBackend",
    "DicEngine",
    "InProcessWorkers",
    "MiningStats",
    "PathCounter",
    "RandomAccessWindow",
    "ResourceLimits",
    "SlidingWindow",
    "Spool",
    "TransactionLog",
    "TransactionRange",
    "Workers",
    "deduplicate_rows",
    "iter_window_baskets",
]
