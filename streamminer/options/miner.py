"""All the options of one window's miner."""

from dataclasses import dataclass

from streamminer.errors import OptionError
from streamminer.options.answers import AnswerOptions
from streamminer.options.items import ItemOptions
from streamminer.options.mining import MiningOptions
from streamminer.options.rules import RuleOptions


@dataclass(kw_only=True, eq=False)
class MinerOptions(ItemOptions, RuleOptions, AnswerOptions, MiningOptions):
    """The keyword arguments of `RuleMiner`."""

    def validate_options(self) -> None:
        """See `OptionGroup.validate_options`."""
        super().validate_options()
        if self.min_support == "auto" and self.level_support:
            raise OptionError("level_support requires a numeric min_support, got 'auto'")

    @property
    def is_ordered(self) -> bool:
        """Whether the order of a transaction's items matters."""
        return bool(self.ordered or self.paths or self.funnel)

    @property
    def counts_segments(self) -> bool:
        """Whether a snapshot depends on the segment values of its transactions."""
        return bool(self.funnel or (self.findings and self.consequent))
