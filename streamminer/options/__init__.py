"""The library's options, each declared once for Python, the command line, TOML and the environment.

No module here imports a heavy library, so `--help` starts quickly.
"""

from streamminer.options.alerts import AlertOptions, ChangeOptions, parse_rule
from streamminer.options.answers import AnswerOptions, parse_funnel
from streamminer.options.batch import BatchOptions
from streamminer.options.declaration import Option, OptionGroup, Repeated, declare_option
from streamminer.options.input import (
    InputOptions,
    RejectionOptions,
    SegmentOptions,
    parse_field_condition,
    parse_rewrite,
)
from streamminer.options.items import ItemOptions, parse_bin_spec
from streamminer.options.loading import ENVIRONMENT_PREFIX, OptionLoader
from streamminer.options.miner import MinerOptions
from streamminer.options.mining import DEFAULT_LIVE_EVERY, MAX_AUTO_ITEMSETS, MiningOptions
from streamminer.options.parsers import (
    MAX_TRANSACTIONS,
    SECOND_US,
    Ratio,
    Span,
    format_duration,
    is_address,
    make_choice_parser,
    make_duration_parser,
    make_integer_parser,
    parse_boolean,
    parse_duration_us,
    parse_text,
    to_fraction,
)
from streamminer.options.pipeline import PipelineOptions, accept_options, parse_pipeline_keywords
from streamminer.options.rules import MeasureCondition, RuleOptions, parse_measure_condition
from streamminer.options.separators import detect_separator
from streamminer.options.stream import StreamOptions
from streamminer.options.taxonomy import MAX_LEVELS, URL_TAXONOMY

__all__ = [
    "DEFAULT_LIVE_EVERY",
    "ENVIRONMENT_PREFIX",
    "MAX_AUTO_ITEMSETS",
    "MAX_LEVELS",
    "MAX_TRANSACTIONS",
    "SECOND_US",
    "URL_TAXONOMY",
    "AlertOptions",
    "AnswerOptions",
    "BatchOptions",
    "ChangeOptions",
    "InputOptions",
    "ItemOptions",
    "MeasureCondition",
    "MinerOptions",
    "MiningOptions",
    "Option",
    "OptionGroup",
    "OptionLoader",
    "PipelineOptions",
    "Ratio",
    "RejectionOptions",
    "Repeated",
    "RuleOptions",
    "SegmentOptions",
    "Span",
    "StreamOptions",
    "accept_options",
    "declare_option",
    "detect_separator",
    "format_duration",
    "is_address",
    "make_choice_parser",
    "make_duration_parser",
    "make_integer_parser",
    "parse_bin_spec",
    "parse_boolean",
    "parse_duration_us",
    "parse_field_condition",
    "parse_funnel",
    "parse_measure_condition",
    "parse_pipeline_keywords",
    "parse_rewrite",
    "parse_rule",
    "parse_text",
    "to_fraction",
]
