"""Filtering records by their fields, and rewriting and filtering their items."""

import operator
import re
from collections.abc import Iterator, Mapping
from functools import cache

import polars as pl

from streamminer.errors import OptionError
from streamminer.options import parse_rewrite
from streamminer.sources.formats.fields import PLACEHOLDERS, Field
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.presets import FieldTest

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class RecordCleaner:
    """Applies the filters and rewrites of `layout`."""

    def __init__(self, layout: RecordLayout) -> None:
        self._layout, options = layout, layout.options
        for _, condition in layout.conditions:
            if "~" in condition.operator:
                _validate_pattern("where", condition.value)
        steps = [("(?s)[?#].*", "")] if layout.drop_query else []
        steps += [
            (_validate_pattern("rewrite", old), new)
            for old, new in map(parse_rewrite, options.rewrite)
        ]
        item = pl.element() if layout.item.kind == "list" else pl.first()
        for pattern, replacement in steps:
            item = item.str.replace_all(pattern, re.sub(r"[\\$]([0-9]+)", r"${\1}", replacement))
        for name, patterns in (("include", options.include), ("exclude", options.exclude)):
            if patterns:
                matches = item.str.contains(
                    "|".join(f"(?:{_validate_pattern(name, pattern)})" for pattern in patterns)
                )
                item = pl.when(matches if name == "include" else ~matches).then(item)
        if layout.item.kind == "list":
            item = pl.first().list.eval(item)
        self._item_expression = item if steps or options.include or options.exclude else None

    def iter_filter_masks(
        self, columns: Mapping[Field, pl.Series]
    ) -> Iterator[tuple[str, pl.Series]]:
        """Yield each filter's cause, and a mask of the rows of `columns` that it removes.

        A record must pass one of a field's `=` and `~` tests, and all the other tests.
        """
        accepted: dict[Field, pl.Series] = {}
        for field, (_, symbol, operand) in self._layout.conditions:
            values = columns[field].fill_null("")
            if symbol in _COMPARISONS:
                passes = _COMPARISONS[symbol](_parse_numbers(values), float(operand))
                yield "by_where", ~passes.fill_null(False)
                continue
            matches = values.str.contains(operand) if "~" in symbol else values == operand
            if symbol.startswith("!"):
                yield "by_where", matches
            else:
                accepted[field] = accepted[field] | matches if field in accepted else matches
        for matches in accepted.values():
            yield "by_where", ~matches
        columns_by_name = {
            field.name: column for field, column in columns.items() if field.kind == "text"
        }
        get_distinct = cache(lambda name: columns_by_name[name].unique())
        get_labels = cache(lambda name, classifier: classifier(get_distinct(name)))

        def apply_test(test: FieldTest) -> pl.Series | None:
            distinct = get_distinct(test.field)
            labels = get_labels(test.field, test.classifier) if test.classifier else distinct
            matches = distinct.filter(labels.str.contains(test.pattern))
            return columns_by_name[test.field].is_in(matches.implode()) if len(matches) else None

        for exclusion in self._layout.exclusions:
            if (mask := apply_test(exclusion.test)) is not None:
                exempt = apply_test(exclusion.unless) if exclusion.unless else None
                yield exclusion.cause, mask if exempt is None else mask & ~exempt.fill_null(False)

    def iter_non_numbers(
        self, columns: Mapping[Field, pl.Series]
    ) -> Iterator[tuple[Field, pl.Series]]:
        """Yield each field that is compared with a number, and a mask of its other values."""
        for field, condition in self._layout.conditions:
            if condition.operator in _COMPARISONS:
                values = columns[field]
                yield (
                    field,
                    _parse_numbers(values).is_null()
                    & (values != "")
                    & ~values.is_in(["NA", *PLACEHOLDERS]),
                )

    def clean_items(self, items: pl.Series) -> pl.Series:
        """Return the rewritten `items`, with null for the excluded ones."""
        return (
            items
            if self._item_expression is None
            else items.to_frame().select(self._item_expression).to_series()
        )


def _parse_numbers(values: pl.Series) -> pl.Series:
    return values.str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None)


def _validate_pattern(option: str, pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        cause = re.findall(r"error: (.+)", str(error))[-1:] or [str(error).splitlines()[0]]
        raise OptionError(
            f"{option} {pattern!r} is not a valid regular expression: {cause[0]}"
        ) from None
    return pattern
