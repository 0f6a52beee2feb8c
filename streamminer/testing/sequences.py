"""Exact counts of funnels and paths in a replay's final window, and their violations."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import groupby, pairwise

import polars as pl

from streamminer.core.baskets import Baskets
from streamminer.errors import OptionError
from streamminer.options import MAX_TRANSACTIONS, MinerOptions, Ratio, parse_funnel, to_fraction
from streamminer.pipeline import WindowMiner, WindowState
from streamminer.snapshot import Funnel
from streamminer.text import format_percentage


def count_funnel(miner: WindowMiner, text: str, segment: Mapping[str, str]) -> Funnel:
    """Count the funnel `text` in the transactions of `miner` that have the `segment` values."""
    options = MinerOptions(funnel=text, min_count=MAX_TRANSACTIONS, rules="none")
    clicks, fields = _get_clicks(miner), miner.window_state.context.segment_fields
    for field, value in segment.items():
        if field not in fields:
            raise OptionError(
                f"segment must name fields among {list(fields)}, got {field!r}: "
                "pass it to replay as segment, together with a funnel"
            )
        clicks = clicks.filter(pl.col("segments").list.contains(f"{field}={value}"))
    window = WindowState(options, None)
    window.append(Baskets.from_polars(clicks["items"]))
    funnel: Funnel = window.mine_fields(len(clicks), is_checkpoint=False)["funnels"][0]
    return funnel


def count_path_prefixes(miner: WindowMiner, text: str) -> Funnel:
    """Count the transactions of `miner` in which each prefix of the path `text` is consecutive."""
    try:
        steps = parse_funnel(text.replace("›", "->"))
    except ValueError as error:
        raise OptionError(f"path {error}, got {text!r}") from None
    counts, visits = [0] * len(steps), _get_clicks(miner)["items"]
    for visit in visits.filter(visits.list.contains(steps[0])).to_list():
        items = tuple(item for item, _ in groupby(visit))
        starts = [index for index, item in enumerate(items) if item == steps[0]]
        for length in range(1, len(steps) + 1):
            counts[length - 1] += any(items[i : i + length] == steps[:length] for i in starts)
    return Funnel(steps, tuple(counts))


def _get_clicks(miner: WindowMiner) -> pl.DataFrame:
    if miner.window_state.context.clicks is None:
        raise OptionError("funnels and paths require ordered=True, got False")
    return miner.window_state.get_baskets(0, miner.schedule.size).to_frame()


def iter_violations(
    funnel: Funnel, min_count: int, min_conversion: Ratio, min_step_conversion: Ratio
) -> Iterator[str]:
    """Yield a description of each requirement that `funnel` does not satisfy."""
    steps, counts = funnel.steps, funnel.counts
    if counts[-1] < min_count:
        step, count = next(pair for pair in zip(steps, counts, strict=True) if pair[1] < min_count)
        yield f"{count:,} transactions reach {step}, below {min_count:,}"
    comparisons = [(0, len(steps) - 1, min_conversion)]
    comparisons += [(*pair, min_step_conversion) for pair in pairwise(range(len(steps)))]
    for start, end, threshold in comparisons:
        rate, minimum = Fraction(counts[end], max(counts[start], 1)), to_fraction(threshold)
        if rate < minimum:
            yield (
                f"{counts[end]:,} of {counts[start]:,} continue from {steps[start]} to "
                f"{steps[end]}, below {format_percentage(float(minimum))}"
            )
