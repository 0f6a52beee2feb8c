"""Tables of itemsets and rules, with their measures, thresholds and limits."""

from streamminer.core.patterns.equivalence_classes import EquivalenceClasses, FindGenerators
from streamminer.core.patterns.fisher import compute_fisher_greater
from streamminer.core.patterns.limits import (
    PatternLimits,
    Quota,
    SnapshotBudget,
    check_quotas,
    measure_published_bytes,
)
from streamminer.core.patterns.measures import Measures, compare_measure_exactly
from streamminer.core.patterns.superset_index import SupersetIndex
from streamminer.core.patterns.tables import ItemsetTable, RuleTable
from streamminer.core.patterns.threshold_search import ThresholdSearch
from streamminer.core.patterns.thresholds import DEFAULT_MIN_COUNT, Thresholds, compare_ratios

__all__ = [
    "DEFAULT_MIN_COUNT",
    "EquivalenceClasses",
    "FindGenerators",
    "ItemsetTable",
    "Measures",
    "PatternLimits",
    "Quota",
    "RuleTable",
    "SnapshotBudget",
    "SupersetIndex",
    "ThresholdSearch",
    "Thresholds",
    "check_quotas",
    "compare_measure_exactly",
    "compare_ratios",
    "compute_fisher_greater",
    "measure_published_bytes",
]
