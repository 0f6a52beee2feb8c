"""The `demo` command: mines the generated shop's clicks, or prints them."""

import logging
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from streamminer.core import EventBatch, StreamProperties, get_field_column
from streamminer.core.baskets import to_timestamp_us
from streamminer.errors import OptionError
from streamminer.options import PipelineOptions
from streamminer_consumers.demo import shop
from streamminer_consumers.driver import EventSource, run_source
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.dashboard import DashboardOptions
from streamminer_consumers.options.output import DemoOptions
from streamminer_consumers.pacing import apply_pacing

_log = logging.getLogger("streamminer")
_START_US = to_timestamp_us(datetime(2026, 1, 5, tzinfo=UTC))
_DEFAULTS = {
    "window": "2h",
    "every": "10m",
    "min_support": "1%",
    "session_gap": "10m",
    "alerts": True,
    "segment": shop.FIELDS,
    "notify_max_age": "off",
}
_DASHBOARD_DEFAULTS = {"findings": 10, "funnel": "/cart -> /checkout -> /pay"}
_SERVE_SPEED = "1500x"


class _ShopSource:
    """An event source that yields one hour of generated clicks per batch."""

    names = ("a generated shop",)

    def __init__(self, options: PipelineOptions, *, live: bool) -> None:
        if unknown := {*options.get_field_names(), *options.segment} - {*shop.FIELDS}:
            raise OptionError(f"a field must be one of {shop.FIELDS}, got {sorted(unknown)}")
        self.properties = StreamProperties(
            has_sessions=True,
            has_times=True,
            is_live=False,
            segment_fields=tuple(dict.fromkeys(options.segment)),
        )
        self._is_live, self._hour_count = live, 0

    def get_progress(self) -> tuple[int, int | None]:
        return min(self._hour_count, shop.HOURS), None if self._is_live else shop.HOURS

    def __iter__(self) -> Iterator[EventBatch]:
        start_us = to_timestamp_us(int(time.time())) if self._is_live else _START_US
        for frame in shop.generate_clicks(start_us, endless=self._is_live):
            self._hour_count += 1
            columns = {"visitor": "session", "page": "items"}
            columns |= {field: get_field_column(field) for field in shop.FIELDS}
            events = frame.rename(columns).with_columns(
                partition=pl.lit(0, pl.Int32), offset=pl.int_range(pl.len())
            )
            yield EventBatch(events)


def main(config: Config, files: list[str]) -> None:
    """Mine a day of generated clicks."""
    options = config[DemoOptions]
    _log.info(
        "These clicks are generated: a day in an outdoor shop. A campaign starts %d hours in; "
        "checkout breaks in %s after %d hours, and recovers after %d.",
        shop.CAMPAIGN_START_HOUR,
        shop.FAULT_BROWSER,
        shop.FAULT_START_HOUR,
        shop.FAULT_END_HOUR,
    )
    support = {"min_support": None} if "min_count" in config.explicit_values else {}
    config = config.with_defaults(**_DEFAULTS | support)
    if config[DashboardOptions].serve or config[DashboardOptions].report:
        config = config.with_defaults(**_DASHBOARD_DEFAULTS)
    source = _ShopSource(config.pipeline_options, live=options.live)
    if options.live or config[DashboardOptions].serve:
        config = config.with_defaults(speed="1x" if options.live else _SERVE_SPEED)
    if options.events:
        _print_events(apply_pacing(source, config))
    else:
        run_source(apply_pacing(source, config), config)


def _print_events(source: EventSource) -> None:
    for batch in source:
        clicks = batch.events.select(
            visitor="session",
            page="items",
            time=pl.col("time").cast(pl.Datetime("us")).dt.strftime("%FT%TZ"),
            **{field: get_field_column(field) for field in shop.FIELDS},
        )
        sys.stdout.buffer.write(clicks.write_ndjson().encode())
        sys.stdout.flush()
