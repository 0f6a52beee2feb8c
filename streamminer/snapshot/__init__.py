"""The published result types, and their conversion to and from JSON, frames and files."""

from streamminer.snapshot.alert import KINDS, SEVERITIES, Alert, Change, SegmentCounts, SeriesPoint
from streamminer.snapshot.export import add_header_columns, to_csv
from streamminer.snapshot.findings import Finding, Findings
from streamminer.snapshot.funnels import Funnel, Funnels, FunnelSegment
from streamminer.snapshot.itemsets import Itemset, Itemsets
from streamminer.snapshot.listing import PatternSequence
from streamminer.snapshot.paths import NextSteps, Path, Paths
from streamminer.snapshot.queue import SnapshotQueue, deserialize_snapshot
from streamminer.snapshot.recommend import Recommendation, ScoredItem
from streamminer.snapshot.rules import BASE_MEASURES, Rule, Rules
from streamminer.snapshot.snapshot import Snapshot

__all__ = [
    "BASE_MEASURES",
    "KINDS",
    "SEVERITIES",
    "Alert",
    "Change",
    "Finding",
    "Findings",
    "Funnel",
    "FunnelSegment",
    "Funnels",
    "Itemset",
    "Itemsets",
    "NextSteps",
    "Path",
    "Paths",
    "PatternSequence",
    "Recommendation",
    "Rule",
    "Rules",
    "ScoredItem",
    "SegmentCounts",
    "SeriesPoint",
    "Snapshot",
    "SnapshotQueue",
    "add_header_columns",
    "deserialize_snapshot",
    "to_csv",
]
