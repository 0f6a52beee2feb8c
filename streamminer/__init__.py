"""Exact closed itemsets and association rules on a sliding window."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamminer.errors import InputError, OptionError, StateError, StreamminerError

if TYPE_CHECKING:
    from streamminer.batch_miner import mine, mine_groups
    from streamminer.event_miner import EventMiner
    from streamminer.rule_miner import RuleMiner
    from streamminer.snapshot import Alert, Finding, Funnel, Itemset, Rule, Snapshot

__all__ = [
    "Alert",
    "EventMiner",
    "Finding",
    "Funnel",
    "InputError",
    "Itemset",
    "OptionError",
    "Rule",
    "RuleMiner",
    "Snapshot",
    "StateError",
    "StreamminerError",
    "mine",
    "mine_groups",
]

# Numba and Polars take most of a second to import, so these names load on first use.
_MODULE_BY_NAME = {
    "Alert": "snapshot",
    "EventMiner": "event_miner",
    "Finding": "snapshot",
    "Funnel": "snapshot",
    "Itemset": "snapshot",
    "Rule": "snapshot",
    "RuleMiner": "rule_miner",
    "Snapshot": "snapshot",
    "mine": "batch_miner",
    "mine_groups": "batch_miner",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
