"""The default fields and filters of well-known sources."""

from collections.abc import Mapping
from typing import NamedTuple

from streamminer.sources.formats.user_agents import (
    AgentClassifier,
    classify_browsers,
    classify_robots,
    classify_systems,
)


class Attribute(NamedTuple):
    """The value of `field`, or its label if it is a user agent and has a `classifier`."""

    field: str
    classifier: AgentClassifier | None = None


class FieldTest(NamedTuple):
    """Passes if `pattern` is found in the value of `field`, or in its label by `classifier`."""

    field: str
    pattern: str
    classifier: AgentClassifier | None = None


class Exclusion(NamedTuple):
    """Filters out the records that pass `test` but not `unless`, and counts them under `cause`."""

    keyword: str
    """The value of the option `keep` that disables it."""
    cause: str
    test: FieldTest
    unless: FieldTest | None = None


class Preset(NamedTuple):
    """Defaults for the field options."""

    session: tuple[str, ...] = ()
    item: str | None = None
    time: str | None = None
    where: tuple[str, ...] = ()
    """Selects the events that have `item`. Ignored if the user names another item field."""
    drop_query: bool = False
    exclusions: tuple[Exclusion, ...] = ()
    event_array: str | None = None
    """An array, such as `batch[]`, in which a record may hold several events."""
    has_anonymous_events: bool = False
    """Events without a visitor are normal, so they are filtered instead of rejected."""
    segments: Mapping[str, Attribute] = {}
    """The default segments, by name."""


def _create_agent_segments(field: str) -> dict[str, Attribute]:
    return {
        "browser": Attribute(field, classify_browsers),
        "os": Attribute(field, classify_systems),
    }


_ASSETS = (
    r"(?i)\.(css|m?js|map|png|jpe?g|gif|svgz?|ico|webp|avif|bmp"
    r"|woff2?|ttf|otf|eot|swf|webmanifest)$"
    r"|^/robots\.txt$"
)
_HEALTH_PATHS = r"(?i)/(healthz|readyz|livez|_health|health[-_]?check|actuator/health(/.*)?)/?$"
_AMBIGUOUS_HEALTH_PATHS = (
    r"^(/api)?/(health|ready|ping|status|metrics|up|server-status|nginx_status)$"
)
"""A site may have real pages with these names, so a browser's request is kept."""


def _exclude_robots(field: str, unless: FieldTest | None = None) -> tuple[Exclusion, ...]:
    return (
        Exclusion("crawlers", "crawlers", FieldTest(field, "crawler", classify_robots), unless),
        Exclusion("probes", "probes", FieldTest(field, "probe", classify_robots), unless),
    )


PRESETS = {
    "access-log": Preset(
        session=("host", "agent"),
        item="path",
        time="time",
        exclusions=(
            *_exclude_robots("agent"),
            Exclusion("failures", "failed_requests", FieldTest("status", "^[45]")),
            Exclusion("assets", "static_assets", FieldTest("path", _ASSETS)),
            Exclusion("redirects", "permanent_redirects", FieldTest("status", "^30[18]$")),
            Exclusion(
                "methods",
                "other_methods",
                FieldTest("method", "^(OPTIONS|HEAD|CONNECT|TRACE|PRI)$"),
            ),
            Exclusion("probes", "probes", FieldTest("path", _HEALTH_PATHS)),
            Exclusion(
                "probes",
                "probes",
                FieldTest("path", _AMBIGUOUS_HEALTH_PATHS),
                FieldTest("agent", "^Mozilla/"),
            ),
        ),
        segments=_create_agent_segments("agent"),
    ),
    "snowplow": Preset(
        session=("domain_userid|user_id|network_userid",),
        item="page_urlpath",
        time="derived_tstamp|collector_tstamp",
        where=("event=page_view",),
        # The trackers of apps and servers send the user agent of their HTTP library.
        exclusions=_exclude_robots(
            "useragent", FieldTest("platform", "^(mob|app|srv|pc|tv|cnsl|iot)$")
        ),
        segments={**_create_agent_segments("useragent"), "country": Attribute("geo_country")},
    ),
    "segment": Preset(
        session=("anonymousId|userId",),
        item="event|properties.path|context.page.path|name",
        time="timestamp|originalTimestamp|receivedAt",
        where=("type=page", "type=screen", "type=track"),
        exclusions=_exclude_robots(
            "context.userAgent", FieldTest("context.device.type", "(?i)ios|android")
        ),
        event_array="batch[]",
        segments={
            **_create_agent_segments("context.userAgent"),
            "country": Attribute("context.location.country"),
            "app_version": Attribute("context.app.version"),
        },
    ),
    "ga4": Preset(
        session=("user_pseudo_id",),
        item="event_params[key=page_location].value.string_value",
        time="event_timestamp",
        where=("event_name=page_view",),
        drop_query=True,
        has_anonymous_events=True,
        segments={
            "browser": Attribute("device.web_info.browser"),
            "os": Attribute("device.operating_system"),
            "country": Attribute("geo.country"),
            "app_version": Attribute("app_info.version"),
        },
    ),
}

_SNOWPLOW_NAMES_BY_START = {
    1: "app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id",
    13: "user_id user_ipaddress user_fingerprint domain_userid domain_sessionidx network_userid",
    19: "geo_country geo_region geo_city",
    30: "page_url page_title page_referrer page_urlscheme page_urlhost page_urlport page_urlpath",
    45: "refr_medium refr_source refr_term mkt_medium mkt_source mkt_term mkt_content mkt_campaign",
    54: "se_category se_action se_label se_property se_value",
    68: "ti_orderid ti_sku ti_name ti_category ti_price ti_quantity",
    78: "useragent",
    124: "domain_sessionid derived_tstamp event_vendor event_name",
}
_SNOWPLOW_NAMES = {
    number: name
    for first_number, names in _SNOWPLOW_NAMES_BY_START.items()
    for number, name in enumerate(names.split(), first_number)
}
SNOWPLOW_COLUMNS = [_SNOWPLOW_NAMES.get(number, str(number)) for number in range(1, 132)]
"""Snowplow's enriched events are tab-separated, with no header and no quoting. Columns that
are irrelevant for mining are named by their numbers."""
