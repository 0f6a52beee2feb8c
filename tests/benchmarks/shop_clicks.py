"""Weeks of a shop's clicks, with known faults. The first eight days have none.

The hourly profile and the think times follow the YooChoose clicks (RecSys Challenge 2015).
"""

import numpy as np
import polars as pl

MONDAY, HOUR, DAY = 1_767_571_200, 3_600, 86_400
HOURLY = np.array(
    [2, 3, 9, 17, 26, 36, 37, 37, 41, 41, 40, 37, 37, 38, 41, 50, 61, 58, 45, 24, 13, 6, 3, 2.0]
)
BROWSERS = {"chrome": 0.5, "safari": 0.25, "firefox": 0.1, "edge": 0.1, "samsung": 0.05}
COUNTRIES = {
    "de": (0.4, 0, 1.0),
    "gb": (0.25, -1, 1.1),
    "pl": (0.15, 0, 0.8),
    "us": (0.15, -7, 0.6),
    "jp": (0.05, 8, 0.5),
}
"""Each country's share, hours ahead and readiness to buy."""

FIXED = [
    "/",
    "/search",
    "/cart",
    "/checkout",
    "/shipping",
    "/payment",
    "/thanks",
    "/login",
    "/account",
    "/help",
    "/help/chat",
    "/error",
    "/404",
]
PAGES = [*FIXED, *(f"/c/{n}" for n in range(8)), *(f"/p/{n}" for n in range(300))]
(
    HOME,
    SEARCH,
    CART,
    CHECKOUT,
    SHIPPING,
    PAYMENT,
    THANKS,
    LOGIN,
    ACCOUNT,
    HELP,
    CHAT,
    ERROR,
    MISSING,
) = range(13)
CATEGORY, PRODUCT, EXIT = 13, 21, -1  # A category or a product is chosen once the kind of page is.
NEXT = {
    HOME: {SEARCH: 0.25, CATEGORY: 0.4, LOGIN: 0.07, HELP: 0.04},
    SEARCH: {PRODUCT: 0.65, SEARCH: 0.1, HOME: 0.03},
    CATEGORY: {PRODUCT: 0.65, CATEGORY: 0.1, HOME: 0.05},
    PRODUCT: {PRODUCT: 0.3, CATEGORY: 0.15, SEARCH: 0.08, CART: 0.14, MISSING: 0.002},
    CART: {CHECKOUT: 0.55, PRODUCT: 0.2},
    CHECKOUT: {SHIPPING: 0.85, CART: 0.04, ERROR: 0.002},
    SHIPPING: {PAYMENT: 0.88, HELP: 0.02},
    PAYMENT: {THANKS: 0.85, ERROR: 0.02, PAYMENT: 0.03},
    THANKS: {HOME: 0.1, ACCOUNT: 0.1},
    LOGIN: {ACCOUNT: 0.8, LOGIN: 0.08},
    ACCOUNT: {HOME: 0.3, HELP: 0.1},
    HELP: {CHAT: 0.4, HOME: 0.2},
    CHAT: {HOME: 0.1},
    ERROR: {CART: 0.3, HELP: 0.1},
    MISSING: {HOME: 0.3, SEARCH: 0.2},
}
STEPS = [
    (PAYMENT, THANKS),
    (CHECKOUT, SHIPPING),
    (SHIPPING, PAYMENT),
    (CART, CHECKOUT),
    (LOGIN, ACCOUNT),
]


def plan_faults(rng, days):
    """Two faults on each day after the eighth, at any time from 06:00 to 18:00."""
    faults = []
    for n in range(2 * max(days - 8, 0)):
        start = MONDAY + (8 + n // 2) * DAY + int(rng.uniform(6, 10) * HOUR) + n % 2 * 8 * HOUR
        source, target = (PAGES[p] for p in STEPS[rng.integers(len(STEPS))])
        step = {"from": source, "to": target, "fails": 1.0}
        kinds = [
            {"kind": "everyone", **step, "fails": 0.8, "segment": {}},
            {
                "kind": "segment",
                **step,
                "segment": {"browser": str(rng.choice(["firefox", "edge"]))},
            },
            {"kind": "page", "to": "/p/0", "segment": {}},
            {"kind": "two", **step, "segment": {"browser": "safari", "country": "de"}},
            {"kind": "silence", "segment": {"browser": "safari"} if n % 12 == 4 else {}},
            {"kind": "everyone", **step, "fails": 0.5, "segment": {}},
        ]
        fault = kinds[n % len(kinds)]
        faults.append(
            {
                "start": start,
                "end": start + (HOUR // 2 if fault["kind"] == "silence" else 2 * HOUR),
                **fault,
            }
        )
    return faults


def generate_visits(rng, days, visits_per_day):
    """Ordinary visits, and what is no fault: mailings that bring idle visitors, and bursts of bots."""
    minutes, parts = np.arange(days * 1440), []
    weekday = np.array([1, 1, 1, 0.8, 0.8, 0.9, 1.4])[minutes // 1440 % 7]
    volume_noise = np.exp(
        np.interp(minutes, minutes[::90], rng.normal(0, 0.08, len(minutes[::90])))
    )
    intent_noise = np.exp(
        np.interp(minutes, minutes[::240], rng.normal(0, 0.06, len(minutes[::240])))
    )
    for country, (share, ahead, readiness) in enumerate(COUNTRIES.values()):
        local = (minutes / 60 + ahead) % 24
        profile = np.interp(local, np.arange(24), HOURLY / HOURLY.mean(), period=24)
        at = np.repeat(
            minutes, rng.poisson(visits_per_day / 1440 * share * profile * weekday * volume_noise)
        )
        intent = (
            readiness * intent_noise[at] * (0.8 + 0.25 * np.sin((local[at] - 9) / 24 * 2 * np.pi))
        )
        entry = rng.choice([HOME, SEARCH, CATEGORY, PRODUCT], len(at), p=[0.45, 0.1, 0.15, 0.3])
        parts.append(
            (
                60 * (at + rng.random(len(at))),
                np.full(len(at), country),
                intent,
                entry,
                np.zeros(len(at)),
            )
        )
    for day in range(days):
        size, bots = int(visits_per_day * 0.05), day % 2
        start = (
            day * DAY + rng.uniform(0, DAY - 3 * HOUR)
            if bots
            else day * DAY + rng.uniform(7, 16) * HOUR
        )
        at = start + (rng.uniform(0, 1200, size) if bots else rng.exponential(1500, size))
        entry = np.full(size, rng.choice([SEARCH, LOGIN, CART] if bots else [HOME, CATEGORY]))
        parts.append(
            (
                at,
                np.full(size, 3 * bots),
                np.full(size, 0.2),
                entry,
                np.full(size, 1 if bots else 0.4),
            )
        )
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def simulate_clicks(seed=1, days=14, visits_per_day=100_000, plan_faults=plan_faults):
    """The clicks in order of time, and the faults, each with the times of the clicks that it cost."""
    rng = np.random.default_rng(seed)
    faults = plan_faults(rng, days)
    time, country, intent, page, bounce = generate_visits(rng, days, visits_per_day)
    time += MONDAY
    attributes = {
        "browser": rng.choice(list(BROWSERS), len(time), p=list(BROWSERS.values())),
        "country": np.array(list(COUNTRIES))[country],
        "version": np.char.add(
            "v",
            ((time - MONDAY + rng.exponential(6 * HOUR, len(time))) // (3 * DAY))
            .astype(int)
            .astype(str),
        ),
    }
    intent = intent * np.where(np.isin(attributes["browser"], ["safari", "samsung"]), 0.8, 1)
    segment_masks = [
        np.logical_and.reduce([attributes[k] == v for k, v in f["segment"].items()] + [time > 0])
        for f in faults
    ]
    transitions = np.zeros((PRODUCT + 1, PRODUCT + 1))
    for source, targets in NEXT.items():
        transitions[source, list(targets)] = np.array(list(targets.values())) * rng.uniform(
            0.9, 1.04, len(targets)
        )
    think_seconds = rng.uniform(25, 70, PRODUCT + 1)
    popularity = 1 / np.arange(1, 301)
    visit, source, rows, lost = (
        np.arange(len(time)),
        np.full(len(time), EXIT),
        [],
        [[] for _ in faults],
    )
    for _ in range(60):
        kind = page.copy()
        product = rng.choice(300, len(page), p=popularity / popularity.sum())
        product = np.where(
            product > 20, 21 + (product + (time // DAY).astype(int)) % 279, product
        )  # The range turns over.
        page = page + np.select(
            [kind == CATEGORY, kind == PRODUCT], [rng.integers(8, size=len(page)), product]
        )
        local = time - MONDAY
        page[
            (page == CHAT)
            & ((local % DAY // HOUR < 8) | (local % DAY // HOUR >= 17) | (local // DAY % 7 > 4))
        ] = EXIT
        seen = page != EXIT
        for fault, in_segment, lost_times in zip(faults, segment_masks, lost, strict=True):
            on = in_segment[visit] & (fault["start"] <= time) & (time < fault["end"]) & seen
            if fault["kind"] != "silence":
                on &= page == PAGES.index(fault["to"])
            if "from" in fault:
                on &= (source == PAGES.index(fault["from"])) & (
                    rng.random(len(on)) < fault["fails"]
                )
                page[on] = np.where(rng.random(on.sum()) < 0.3, source[on], EXIT)
            elif fault["kind"] == "page":
                page[on] = MISSING
            kind[on] = np.where(fault["kind"] == "silence", kind[on], page[on])
            seen &= (page != EXIT) & ~(on & (fault["kind"] == "silence"))
            lost_times.append(time[on])
        rows.append((visit[seen], time[seen], page[seen]))
        stay = (page != EXIT) & (rng.random(len(page)) >= bounce[visit])
        visit, time, source, kind = visit[stay], time[stay], page[stay], kind[stay]
        probabilities = transitions[kind].astype(np.float32)
        probabilities[:, CART] *= np.where(kind == PRODUCT, intent[visit], 1)
        probabilities[:, CHECKOUT] *= intent[visit] ** 0.4
        page = (rng.random(len(visit))[:, None] >= probabilities.cumsum(1)).sum(1)
        time = time + np.minimum(think_seconds[kind] * rng.lognormal(0, 1.25, len(visit)), 1700)
        page[page > PRODUCT] = EXIT
    visit, time, page = (np.concatenate(column) for column in zip(*rows, strict=True))
    columns = {
        "visitor": visit,
        "time": (time * 1e3).astype("datetime64[ms]"),
        "page": pl.Series(PAGES).gather(page),
    }
    clicks = pl.DataFrame(
        columns | {name: pl.Series(values).gather(visit) for name, values in attributes.items()}
    )
    for fault, lost_times in zip(faults, lost, strict=True):
        fault["lost"] = np.sort(np.concatenate(lost_times)).astype(int).tolist()
    return clicks.filter(time < MONDAY + days * DAY).sort("time"), faults
