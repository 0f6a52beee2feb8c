"""Classifying user agents. Each distinct value is parsed once, by libraries that load lazily."""

import re
from collections.abc import Callable
from functools import cache

import polars as pl

_MAX_CACHED_AGENTS = 50_000
_MAX_AGENT_CHARS = 500
"""A longer value is truncated, which bounds the cache's memory and the matching time."""

_PROBE = (
    r"(?i)kube-probe|health.?(check|probe)|GoogleHC|Envoy/HC|^Prometheus|Blackbox.Exporter"
    r"|^AlwaysOn$|Load Balancer Agent|Traffic Manager|internal dummy connection|^check_http"
)
_SELF_DECLARED = r"(?i)\+https?://|feed|rss"
"""A contact URL or a feed reader's name, which identifies robots that no list has yet."""

_LITERAL = re.compile(r"(?:[^\\\[\](){}|*+?^$.]|\\\W)*")
_BROWSER_VARIANT = re.compile(r"^mobile ?| (mobile|ios|webview|ui/wkwebview)\b")


class AgentClassifier:
    """Maps a column of user agents to labels. `classify` gets the values that are not cached."""

    def __init__(self, classify: Callable[[list[str]], list[str | None]]) -> None:
        self._classify = classify
        self._cache: dict[str, str | None] = {}

    def __call__(self, column: pl.Series) -> pl.Series:
        distinct = column.drop_nulls().unique()
        if not len(distinct):
            return column
        agents = distinct.str.head(_MAX_AGENT_CHARS).to_list()
        # Another thread may replace the cache, but never removes an entry from this one.
        cache = self._cache = self._cache if len(self._cache) < _MAX_CACHED_AGENTS else {}
        if uncached := [agent for agent in agents if agent not in cache]:
            cache.update(zip(uncached, self._classify(uncached), strict=True))
        labels = pl.Series([cache[agent] for agent in agents], dtype=pl.String)
        return column.replace_strict(distinct, labels, default=None)


def _parse_browser(agent: str) -> str | None:
    """Return the browser family in lower case. Its mobile variants have the same name."""
    from ua_parser import parse_user_agent

    if agent in ("", "-"):
        return None
    browser = parse_user_agent(agent)
    return _BROWSER_VARIANT.sub("", browser.family.lower()) if browser else "other"


def _parse_operating_system(agent: str) -> str | None:
    from ua_parser import parse_os

    if agent in ("", "-"):
        return None
    system = parse_os(agent)
    return system.family.lower() if system else "other"


@cache
def _load_crawler_list() -> tuple[Callable[[str], bool], list[str], str]:
    """Return CrawlerDetect's test, and literals and a pattern that find its candidates faster."""
    from crawlerdetect import CrawlerDetect, providers

    patterns: list[str] = providers.crawlers.data
    literals = [re.sub(r"\\(.)", r"\1", text) for text in patterns if _LITERAL.fullmatch(text)]
    # Polars has no lookahead. Without it a pattern matches more, which is harmless here.
    others = (
        re.sub(r"\(\?[!=<][^)]*\)", "", text) for text in patterns if not _LITERAL.fullmatch(text)
    )
    return CrawlerDetect().is_crawler, literals, "(?i)" + "|".join(others)


def _classify_robots(agents: list[str]) -> list[str | None]:
    """Label each of `agents` as `probe`, `crawler` or None."""
    is_crawler, literals, pattern = _load_crawler_list()
    texts = pl.Series(agents)
    is_candidate = texts.str.contains_any(
        literals, ascii_case_insensitive=True
    ) | texts.str.contains(pattern)
    tests = zip(
        agents,
        texts.str.contains(_PROBE),
        texts.str.contains(_SELF_DECLARED),
        is_candidate,
        strict=True,
    )
    return [
        "probe"
        if is_probe
        else "crawler"
        if is_declared or (is_listed and is_crawler(agent))
        else None
        for agent, is_probe, is_declared, is_listed in tests
    ]


classify_browsers = AgentClassifier(lambda agents: list(map(_parse_browser, agents)))
classify_systems = AgentClassifier(lambda agents: list(map(_parse_operating_system, agents)))
classify_robots = AgentClassifier(_classify_robots)
