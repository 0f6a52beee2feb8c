"""A simulated shop: a Markov chain over pages, with a campaign and a fault in one browser."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import polars as pl

from streamminer.options import SECOND_US

HOUR_US = 3_600 * SECOND_US
HOURS = 24
"""The scenario's length, after which it repeats."""

CAMPAIGN_START_HOUR, FAULT_START_HOUR, FAULT_END_HOUR = 8, 14, 17
FAULT_BROWSER = "safari"
FIELDS = ("browser", "device")
VISITS_PER_HOUR = 5_000
_MAX_VISIT_LENGTH = 25

_Transitions = dict[str, dict[str, float]]
"""For each page, the probability of each next page. The remainder is that of leaving."""

_BROWSERS = pl.Series(["chrome"] * 5 + [FAULT_BROWSER] * 3 + ["firefox"] * 2)
_DEVICES = pl.Series(["phone", "phone", "laptop"])
_ENTRY = "entry"
_CATEGORIES = {
    "/hiking": {"/hiking/boots": 0.3, "/hiking/backpack": 0.2, "/hiking/rain-jacket": 0.15},
    "/camping": {"/camping/tent": 0.35, "/camping/stove": 0.25},
    "/running": {"/running/shoes": 0.4, "/running/watch": 0.2},
}
_COMPANION_PAGES = {
    "/hiking/boots": "/hiking/wool-socks",
    "/camping/tent": "/camping/sleeping-bag",
    "/camping/stove": "/camping/gas",
    "/running/shoes": "/help/size-guide",
}


def _get_transitions(hour: int, *, is_faulty_browser: bool) -> _Transitions:
    products = {page: 0.05 for row in _CATEGORIES.values() for page in row}
    transitions: _Transitions = {
        _ENTRY: {"/": 0.5, "/search": 0.15, "/blog": 0.12, "/account": 0.08, "/hiking": 0.15},
        "/": {"/hiking": 0.2, "/camping": 0.22, "/running": 0.2, "/search": 0.12},
        "/search": {**products, "/search": 0.2},
        "/blog": {"/blog/best-trails": 0.55, "/newsletter": 0.1},
        "/blog/best-trails": {"/hiking/backpack": 0.2, "/newsletter": 0.1},
        "/account": {"/account/orders": 0.7},
        "/account/orders": {"/help/returns": 0.3},
        "/cart": {"/checkout": 0.75},
        "/checkout": {"/pay": 0.85},
        **_CATEGORIES,
    }
    for page in (*products, *_COMPANION_PAGES.values()):
        transitions[page] = {"/cart": 0.25} | (
            {_COMPANION_PAGES[page]: 0.55} if page in _COMPANION_PAGES else {}
        )
    if hour >= CAMPAIGN_START_HOUR:
        entries = {page: 0.92 * probability for page, probability in transitions[_ENTRY].items()}
        transitions[_ENTRY] = entries | {"/winter-sale": 0.08}
        transitions["/winter-sale"] = {"/winter-sale/down-jacket": 0.7}
        transitions["/winter-sale/down-jacket"] = {"/cart": 0.2}
    if is_faulty_browser and FAULT_START_HOUR <= hour < FAULT_END_HOUR:
        transitions["/checkout"] = {"/pay": 0.05}
    return transitions


def _generate_visits(hour: int, start_us: int) -> pl.DataFrame:
    """Return the clicks of the visits that begin in `hour`, counted from `start_us`."""
    rng, visitors = np.random.default_rng(hour), np.arange(VISITS_PER_HOUR)
    browsers = _BROWSERS.gather(visitors // len(_DEVICES) % len(_BROWSERS))
    chain_ids = (browsers == FAULT_BROWSER).cast(pl.Int64).to_numpy()
    chains = [_get_transitions(hour % HOURS, is_faulty_browser=flag) for flag in (False, True)]
    targets = (page for row in chains[0].values() for page in row)
    pages = list(dict.fromkeys([*chains[0], *targets]))
    cumulative = np.cumsum(
        [
            [[chain.get(source, {}).get(target, 0) for target in pages] for source in pages]
            for chain in chains
        ],
        axis=2,
    )
    page_ids = np.zeros_like(visitors)
    times_us = start_us + hour * HOUR_US + rng.integers(3_600, size=len(visitors)) * SECOND_US
    steps: list[list[np.ndarray]] = []
    while len(visitors) and len(steps) < _MAX_VISIT_LENGTH:
        page_ids = (
            cumulative[chain_ids[visitors], page_ids] <= rng.random((len(page_ids), 1))
        ).sum(axis=1)
        visitors, page_ids, times_us = (
            column[page_ids < len(pages)] for column in (visitors, page_ids, times_us)
        )
        steps.append([visitors, page_ids, times_us])
        times_us = times_us + rng.integers(3, 60, size=len(times_us)) * SECOND_US
    visitors, page_ids, times_us = np.concatenate(steps, axis=1)
    return pl.DataFrame(
        {
            "visitor": "v" + pl.Series(visitors + hour * VISITS_PER_HOUR).cast(pl.String),
            "page": pl.Series(pages).gather(page_ids),
            "time": times_us,
            "browser": browsers.gather(visitors),
            "device": _DEVICES.gather(visitors % len(_DEVICES)),
        }
    )


def generate_clicks(start_us: int, *, endless: bool = False) -> Iterator[pl.DataFrame]:
    """Yield each hour's clicks in time order: `visitor`, `page`, `time` in µs, and `FIELDS`."""
    carried_over: list[pl.DataFrame] = []
    for hour in count() if endless else range(HOURS):
        frame = pl.concat([*carried_over, _generate_visits(hour, start_us)]).sort(
            "time", maintain_order=True
        )
        split = frame["time"].search_sorted(start_us + (hour + 1) * HOUR_US, side="left")
        carried_over = [frame[split:]]
        yield frame[:split]
    yield from carried_over
