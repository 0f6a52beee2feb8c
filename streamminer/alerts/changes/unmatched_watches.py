"""The warning for a watched rule whose items do not occur, which is usually misspelled."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from streamminer.alerts.changes.evidence import RuleItems

_log = logging.getLogger("streamminer")

WARNING_TRANSACTION_COUNT = 50_000
"""The number of transactions after which the warnings are logged, unless the input ends first."""


class UnmatchedWatches:
    """The sides of watched rules that no transaction of any group has matched since the start."""

    def __init__(self, rules: Iterable[RuleItems]) -> None:
        self._sides_by_rule = {rule: set(rule) for rule in sorted(rules)}
        self._transaction_count = 0

    def record_matches(
        self, matches: Mapping[RuleItems, Sequence[bool]], transaction_count: int
    ) -> None:
        """Record whether each side of each rule occurred in `transaction_count` transactions."""
        for rule, sides in self._sides_by_rule.items():
            sides -= {side for side, occurs in zip(rule, matches[rule], strict=True) if occurs}
        self._transaction_count += transaction_count

    def log_warnings(self, *, is_final: bool) -> None:
        """Log one warning per rule with an unmatched side, once there are enough transactions.

        The caller must have passed the same input to every group. `is_final` says that it has ended.
        """
        if self._transaction_count < (1 if is_final else WARNING_TRANSACTION_COUNT):
            return
        for rule, sides in self._sides_by_rule.items():
            if sides:
                _log.warning(
                    "watch %r cannot be tested yet: none of %s transactions contains %s. "
                    "Check the spelling.",
                    " -> ".join(map(", ".join, rule)),
                    f"{self._transaction_count:,}",
                    " or ".join(repr(", ".join(side)) for side in rule if side in sides),
                )
        self._sides_by_rule.clear()
