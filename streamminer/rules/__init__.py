"""Deriving published patterns from closed itemsets: rule generation, constraints and ranking."""

from streamminer.rules.extension import Predictor, WindowContext
from streamminer.rules.factories import create_extensions, create_predictor, create_threshold_hint
from streamminer.rules.selector import PatternSelector

__all__ = [
    "PatternSelector",
    "Predictor",
    "WindowContext",
    "create_extensions",
    "create_predictor",
    "create_threshold_hint",
]
