"""Building events from decoded fields, and counting each record that is filtered or rejected."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from streamminer.core import EventBatch, Rejection, get_field_column
from streamminer.core.arrays import Int32Array, Int64Array
from streamminer.core.baskets import MAX_BASKET_ITEMS
from streamminer.errors import format_suggestion
from streamminer.sources.formats.block import MAX_RECORD_BYTES, RecordBlock
from streamminer.sources.formats.cleaning import RecordCleaner
from streamminer.sources.formats.field_columns import (
    FieldColumns,
    find_true_rows,
    replace_empty_with_null,
)
from streamminer.sources.formats.fields import (
    NEEDS_FIELDS,
    PLACEHOLDERS,
    Field,
    describe_unknown_field,
    format_field_list,
)
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.times import TimeParser

MAX_GROUP_BYTES = 1_000
NOT_UTF8 = "invalid UTF-8: name the encoding with --encoding, such as cp1252"
ROUNDED_NUMBER = r"[1-9]([.,][0-9]{1,9})?[Ee]\+(1[1-9]|[2-9][0-9])"
"""A number of 12 or more digits, as a spreadsheet displays and saves it."""

ROUNDING_ADVICE = "export the data again, with that column formatted as text"
TOO_LONG = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"


class MissingFieldReason(str):
    """A `Rejection.reason` for a record that lacks a required field."""


class InvalidTimeReason(str):
    """A `Rejection.reason` for a record whose time cannot be parsed."""


class RoundedIdReason(str):
    """A `Rejection.reason` for a record whose ID or time a spreadsheet has rounded."""


class FormatReader(Protocol):
    """A parser for one text format."""

    def read_fields(self, block: RecordBlock) -> FieldColumns:
        """Return the fields of each record of `block`, which is valid UTF-8."""

    def get_field_names(self, block: RecordBlock) -> list[str]:
        """Return the names of the fields that `block` has."""


class RecordOrigins(NamedTuple):
    """The partition and offset of each record, and its message timestamp if that is the time."""

    partitions: Int32Array
    offsets: Int64Array
    times: Int64Array | None = None

    def take(self, rows: Int64Array) -> RecordOrigins:
        """Return the origins at the indices `rows`."""
        times = None if self.times is None else self.times[rows]
        return RecordOrigins(self.partitions[rows], self.offsets[rows], times)

    def create_rejection(self, row: int, kind: str, reason: str) -> Rejection:
        """Return a `Rejection` of the record at index `row`."""
        return Rejection(int(self.partitions[row]), int(self.offsets[row]), kind, reason)


class _RecordFilter:
    """Records the first reason to filter or reject each record."""

    def __init__(self, origins: RecordOrigins) -> None:
        self.origins = origins
        self.kept = np.ones(len(origins.offsets), bool)
        self.rejected: list[Rejection] = []
        self.filtered: Counter[str] = Counter()

    def filter_rows(self, rows: Int64Array | list[int], cause: str) -> None:
        if count := int(np.count_nonzero(self.kept[rows])):
            self.filtered[cause] += count
            self.kept[rows] = False

    def reject_rows(
        self, rows: Iterable[int], get_reason: Callable[[int], str], kind: str = "malformed"
    ) -> None:
        for row in map(int, rows):
            if self.kept[row]:
                self.rejected.append(self.origins.create_rejection(row, kind, get_reason(row)))
                self.kept[row] = False

    def reject_all(self, mask: pl.Series, reason: str) -> None:
        self.reject_rows(find_true_rows(mask), lambda _: reason)


class EventAssembler:
    """Builds events for `layout`. Without `quote_values`, no reason contains record data."""

    def __init__(self, layout: RecordLayout, *, quote_values: bool = True) -> None:
        self.layout, self._quote_values = layout, quote_values
        self.unseen_fields = set(layout.event_fields)
        """The fields that no record has had so far."""
        self._cleaner = RecordCleaner(layout)
        self._time_parser = TimeParser(layout.options.time_format, layout.options.time_zone)

    def decode_block(
        self, reader: FormatReader, block: RecordBlock, origins: RecordOrigins
    ) -> EventBatch:
        """Parse `block` with `reader`, and return its events."""
        errors = dict.fromkeys(block.find_invalid_utf8(), ("malformed", NOT_UTF8))
        if len(block.data) > MAX_RECORD_BYTES:
            oversized = np.flatnonzero(block.lengths > MAX_RECORD_BYTES).tolist()
            errors |= dict.fromkeys(oversized, ("oversized", TOO_LONG))
        rejected = [origins.create_rejection(row, *error) for row, error in errors.items()]
        if errors:
            rows, block = block.drop_rows(list(errors))
            origins = origins.take(rows)
        values = (
            reader.read_fields(block)
            if len(block)
            else FieldColumns.create_empty(self.layout.fields)
        )
        return self.assemble_events(values, origins, rejected)

    def assemble_events(
        self, values: FieldColumns, origins: RecordOrigins, rejected: Iterable[Rejection] = ()
    ) -> EventBatch:
        """Return the events in `values`. `rejected` holds earlier rejections of the same batch."""
        layout = self.layout
        if layout.event_array:
            values, records = layout.event_array.expand_records(values)
            origins = origins.take(records)
        columns, record_filter = values.columns, _RecordFilter(origins)
        self.unseen_fields -= {
            field for field in self.unseen_fields if columns[field].null_count() < values.size
        }
        self._filter_records(values, record_filter)
        events = {"partition": pl.Series(origins.partitions), "offset": pl.Series(origins.offsets)}
        if layout.time:
            events["time"] = self._read_times(columns[layout.time], record_filter)
            if self._time_parser.time_zone != "UTC":
                localized = self._time_parser.localize_times(columns[layout.time], events["time"])
                events["time"], events["fold_us"] = localized
        elif origins.times is not None:
            events["time"] = pl.Series(origins.times)
        events["items"] = self._read_items(columns[layout.item], record_filter)
        if layout.session:
            events["session"] = _join_key_columns([columns[field] for field in layout.session])
        if layout.group:
            events["group"] = columns[layout.group]
            oversized = find_true_rows(events["group"].str.len_bytes() > MAX_GROUP_BYTES)
            record_filter.reject_rows(
                oversized,
                lambda _: f"the group is longer than {MAX_GROUP_BYTES:,} bytes",
                "oversized",
            )
        events |= {
            get_field_column(field.name): replace_empty_with_null(columns[field])
            for field in layout.extra_fields
        }
        for name, (field, classifier) in layout.segments.items():
            column = replace_empty_with_null(columns[field])
            events[get_field_column(name)] = classifier(column) if classifier else column
        frame = pl.DataFrame(events)
        if not record_filter.kept.all():
            frame = frame.filter(pl.Series(record_filter.kept))
        return EventBatch(
            frame, sorted([*rejected, *record_filter.rejected]), record_filter.filtered
        )

    def describe_missing_field(self, names: Collection[str], *, is_final: bool) -> str | None:
        """Return an error message if no record had a required field. `names` are those seen.

        Unless `is_final`, a later record may have it, so it is reported only if a name is similar.
        """
        unused_names = set(names) - {field.name for field in self.layout.event_fields}
        for field in self.layout.required_fields:
            if not names or field not in self.unseen_fields or field.name in names:
                continue
            if field == self.layout.item and not self.layout.has_item_field:
                if is_final:
                    return f"{NEEDS_FIELDS} {format_field_list(names)}"
            elif (
                is_final
                or field.match_columns(unused_names)
                or format_suggestion(field.name, unused_names, closeness=0.75)
            ):
                return describe_unknown_field(field.name, names)
        return None

    def _filter_records(self, values: FieldColumns, record_filter: _RecordFilter) -> None:
        """Apply the filters to `values`, and reject the records that lack a usable key or time."""
        layout, columns = self.layout, values.columns
        record_filter.filter_rows(values.blank_rows, "blank")
        record_filter.reject_rows(values.errors, values.errors.__getitem__)
        for field, mask in self._cleaner.iter_non_numbers(columns):
            record_filter.reject_all(mask, f"{field.name!r} is not a number such as -1234.5")
        for cause, mask in self._cleaner.iter_filter_masks(columns):
            record_filter.filter_rows(find_true_rows(mask), cause)
        if layout.session:
            # One part of a composite key may be a placeholder, as an access log's agent often is.
            is_anonymous = columns[layout.session[0]].is_in(["", *PLACEHOLDERS]).fill_null(True)
            for field in layout.session[1:] if is_anonymous.any() else ():
                is_anonymous &= columns[field].is_in(PLACEHOLDERS)
            if layout.preset.has_anonymous_events:
                record_filter.filter_rows(find_true_rows(is_anonymous), "without_a_visitor")
            record_filter.reject_all(is_anonymous, _describe_missing(layout.session[0]))
        for field in filter(None, [*layout.session, layout.time, layout.group]):
            if (column := replace_empty_with_null(columns[field])).has_nulls():
                record_filter.reject_all(column.is_null(), _describe_missing(field))
        for field in (
            filter(None, [*layout.session, layout.item, layout.time])
            if values.may_be_rounded
            else ()
        ):
            if columns[field].dtype == pl.String:
                reason = f"a spreadsheet has rounded {field.name!r} to scientific notation"
                record_filter.reject_all(
                    columns[field].str.contains(f"^{ROUNDED_NUMBER}$"),
                    RoundedIdReason(f"{reason}: {ROUNDING_ADVICE}"),
                )

    def _read_times(self, column: pl.Series, record_filter: _RecordFilter) -> pl.Series:
        times = self._time_parser.parse_column(column)
        if times.has_nulls():
            record_filter.reject_rows(
                find_true_rows(times.is_null()),
                lambda row: InvalidTimeReason(
                    self._time_parser.describe_error(column[row], quote_value=self._quote_values)
                ),
            )
        return times

    def _read_items(self, column: pl.Series, record_filter: _RecordFilter) -> pl.Series:
        items = self._cleaner.clean_items(column)
        if self.layout.session:
            record_filter.filter_rows(_find_itemless_rows(column), "without_an_item")
            if items is not column:
                record_filter.filter_rows(_find_itemless_rows(items), "excluded_items")
        elif column.has_nulls():
            record_filter.reject_rows(
                find_true_rows(column.is_null()), lambda _: _describe_missing(self.layout.item)
            )
        if items.dtype == pl.List:
            oversized = find_true_rows(items.list.len() > MAX_BASKET_ITEMS).tolist()
            oversized_rows = (
                row
                for row in oversized
                if replace_empty_with_null(items[row]).drop_nulls().n_unique() > MAX_BASKET_ITEMS
            )
            record_filter.reject_rows(
                oversized_rows,
                lambda _: f"the basket has more than {MAX_BASKET_ITEMS:,} distinct items",
                "oversized",
            )
        return items


def _describe_missing(field: Field) -> str:
    return MissingFieldReason(f"the record has no {field.name!r}")


def _find_itemless_rows(items: pl.Series) -> Int64Array:
    if items.dtype == pl.List:
        return find_true_rows(~items.list.eval(pl.element() != "").list.any().fill_null(False))
    items = replace_empty_with_null(items)
    return find_true_rows(items.is_null()) if items.has_nulls() else np.zeros(0, np.int64)


def _join_key_columns(parts: list[pl.Series]) -> pl.Series:
    """Join `parts` into string keys with the same equality and order as their tuples."""
    key = parts[-1]
    for part in reversed(parts[:-1]):
        key = part.str.replace_all("\0", "\0\2", literal=True) + "\0\1" + key
    return key
