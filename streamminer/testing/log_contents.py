"""The items and segment values that occur in a replayed log, to detect misspelled assertions."""

from collections.abc import Mapping

import polars as pl

from streamminer.core import EventBatch, StreamProperties, get_field_column
from streamminer.errors import format_suggestion
from streamminer.options import PipelineOptions
from streamminer.transactions import add_fields


class LogContents:
    """The distinct items and segment values of the batches that pass through `record_batch`."""

    def __init__(self, options: PipelineOptions, properties: StreamProperties) -> None:
        self._options = options
        self.items: set[str] = set()
        self.values_by_field: dict[str, set[str]] = {
            name: set() for name in properties.segment_fields
        }
        self.has_timed_sessions = properties.has_sessions and properties.has_times

    def record_batch(self, batch: EventBatch) -> EventBatch:
        """Record the contents of `batch`, and return it."""
        if len(batch.events):
            for field, values in self.values_by_field.items():
                values.update(batch.events[get_field_column(field)].drop_nulls().unique())
            for column in add_fields(batch.events, self._options, ()).select(
                pl.col("^(items|context)$")
            ):
                items = column if column.dtype == pl.String else column.explode(empty_as_null=False)
                self.items.update(items.drop_nulls().unique())
        return batch

    def describe_unknown_segment(self, segment: Mapping[str, str]) -> str | None:
        """Return a message if `segment` has a field or a value that the log lacks."""
        for field, value in segment.items():
            if field not in self.values_by_field:
                return f"the option segment names {list(self.values_by_field)}, but not {field!r}"
            if str(value) not in (values := self.values_by_field[field]):
                suggestion = format_suggestion(str(value), sorted(values))
                return f"no event in the log has {field}={value!r}.{suggestion}"
        return None
