"""Columnar batches of transactions, and their conversion from Python objects."""

from streamminer.core.baskets.batch import MAX_BASKET_ITEMS, Baskets
from streamminer.core.baskets.convert import (
    as_baskets,
    copy_basket,
    extract_items,
    get_basket_column,
)
from streamminer.core.baskets.frames import get_numbering_prefix
from streamminer.core.baskets.items import format_item
from streamminer.core.baskets.times import to_datetime, to_timestamp_us, to_timestamps_us

__all__ = [
    "MAX_BASKET_ITEMS",
    "Baskets",
    "as_baskets",
    "copy_basket",
    "extract_items",
    "format_item",
    "get_basket_column",
    "get_numbering_prefix",
    "to_datetime",
    "to_timestamp_us",
    "to_timestamps_us",
]
