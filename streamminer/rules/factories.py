"""Construction of the window extensions. Their modules are imported only when they are used."""

from collections.abc import Iterable

from streamminer.core.baskets import Baskets
from streamminer.rules.extension import Predictor, WindowContext, WindowExtension
from streamminer.rules.paths import PathExtension


def create_extensions(context: WindowContext) -> list[WindowExtension]:
    """Return the extensions that `context.options` enable."""
    extensions: list[WindowExtension] = []
    if context.options.paths:
        extensions.append(PathExtension(context.options))
    if context.options.findings:
        from streamminer.rules.findings.extension import FindingExtension

        extensions.append(FindingExtension(context))
    if context.options.funnel:
        from streamminer.rules.funnels import FunnelExtension

        extensions.append(FunnelExtension(context))
    return extensions


def create_predictor(context: WindowContext) -> Predictor:
    """Return an empty predictor, which ignores the items that the options derive from others."""
    from streamminer.rules.prediction.extension import PredictionExtension

    return PredictionExtension(context.options, context.taxonomy)


def create_threshold_hint(context: WindowContext, blocks: Iterable[Baskets]) -> str:
    """Return which thresholds would give rules in the window that consists of `blocks`."""
    from streamminer.rules.threshold_hint import suggest_thresholds

    return suggest_thresholds(blocks, context.options, context.taxonomy)
