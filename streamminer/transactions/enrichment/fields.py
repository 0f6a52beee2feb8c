"""Conversion of an event's category, dimension and binned fields to items."""

from collections.abc import Sequence

import polars as pl

from streamminer.core import get_field_column
from streamminer.options import ItemOptions, parse_bin_spec
from streamminer.transactions.enrichment.segments import encode_segments


def add_categories(events: pl.DataFrame, options: ItemOptions) -> pl.DataFrame:
    """Return `events` with the values of the `category` fields as prefixes on `items`."""
    if options.category:
        levels = (pl.col(get_field_column(name)).fill_null("") for name in options.category)
        prefixes = (
            level.replace("", "(none)").str.replace_many(["/", "?"], ["%2F", "%3F"]) + "/"
            for level in levels
        )
        events = events.with_columns(_prefix_items(events, pl.concat_str(*prefixes)).alias("items"))
    return events


def add_fields(
    events: pl.DataFrame, options: ItemOptions, segment_fields: Sequence[str]
) -> pl.DataFrame:
    """Return `events` with category prefixes on `items`, and the other fields as `context`."""
    events = add_categories(events, options)
    dimensions = dict.fromkeys(
        [*options.with_, *(parse_bin_spec(spec).field for spec in options.bin)]
    )
    items = [f"{name}=" + pl.col(get_field_column(name)).replace("", None) for name in dimensions]
    if context := [*items, *encode_segments(segment_fields)]:
        events = events.with_columns(pl.concat_list(*context).alias("context"))
    return events.drop(map(get_field_column, options.get_field_names()))


def _prefix_items(events: pl.DataFrame, prefix: pl.Expr) -> pl.Expr | pl.Series:
    prefixed = prefix + pl.col("items").replace("", None)
    if events.schema["items"] == pl.String:
        return prefixed
    rows = events.with_row_index().explode("items", empty_as_null=True)
    return rows.group_by("index", maintain_order=True).agg(prefixed.alias("items"))["items"]
