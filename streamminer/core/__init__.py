"""Columnar types that every other package shares: event batches and the item vocabulary.

The subpackages `arrays`, `baskets`, `patterns` and `state` export their own names.
"""

from streamminer.core.event_hashes import CONSUMED, hash_events
from streamminer.core.events import (
    EventBatch,
    RecordCounts,
    Rejection,
    StreamProperties,
    get_field_column,
)
from streamminer.core.row_log import RowLog
from streamminer.core.time_folds import FoldResolver
from streamminer.core.timestamp_outliers import OutlierDetector, compute_outlier_distance
from streamminer.core.vocabulary import Vocabulary

__all__ = [
    "CONSUMED",
    "EventBatch",
    "FoldResolver",
    "OutlierDetector",
    "RecordCounts",
    "Rejection",
    "RowLog",
    "StreamProperties",
    "Vocabulary",
    "compute_outlier_distance",
    "get_field_column",
    "hash_events",
]
