"""Ranking the segments that explain a rise in failures, from data frames."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa

from streamminer.alerts.segment_scores import TrialCounts, score_segments
from streamminer.errors import InputError, OptionError, format_suggestion

_COUNT_COLUMNS = ("trials", "failures")


def rank_segments(
    baseline: Any, current: Any, top: int = 5, *, max_fields: int = 3
) -> list[dict[str, Hashable]]:
    """Rank segments by the probability that they cause a rise in the failure rate.

    The best segment contains the rows whose rate rose, and few others. A value that `baseline`
    lacks, such as a new release, is compared with the other values of its field. The function
    does not test whether the rate rose at all.

    Parameters
    ----------
    baseline
        A Polars or pandas frame of a normal period, with one column per field and the columns
        `trials` and `failures`. Rows with equal fields add up. Null is a value like any other.
    current
        A frame of the incident's period, with the same columns.
    top
        The maximum number of segments to return.
    max_fields
        The maximum number of fields in a segment.

    Returns
    -------
    list of dict
        Segments that map fields to values, the most likely cause first. `{}` means all visitors.
        The list is empty if `current` has no trials. It does not depend on the order of the rows.

    Raises
    ------
    InputError
        If the frames' columns differ, a count is missing or negative, `failures` exceeds `trials`,
        or the distinct rows times the combinations of fields exceed 20 million.
    OptionError
        If `top` is less than 1, or `max_fields` is negative.

    Examples
    --------
    >>> import polars as pl
    >>> fields = {"browser": ["chrome", "chrome", "safari", "safari"], "country": ["de", "us"] * 2}
    >>> baseline = pl.DataFrame({**fields, "trials": [900] * 4, "failures": [90] * 4})
    >>> current = pl.DataFrame({**fields, "trials": [60] * 4, "failures": [6, 7, 41, 5]})
    >>> rank_segments(baseline, current, top=1)
    [{'browser': 'safari', 'country': 'de'}]
    """
    for name, value, minimum in (("top", top, 1), ("max_fields", max_fields, 0)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
            raise OptionError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    baseline, current = _read_frame("baseline", baseline), _read_frame("current", current)
    rows = _concatenate_frames(baseline, current)
    fields = rows.drop(_COUNT_COLUMNS).get_columns()
    codes = np.empty((rows.height, len(fields)), np.int64)
    values = [field.unique().sort() for field in fields]
    for index, field in enumerate(fields):
        codes[:, index] = values[index].search_sorted(field).to_numpy()
    is_baseline = np.arange(rows.height) < baseline.height
    baseline_counts, current_counts = (
        TrialCounts(*(rows[name].to_numpy() * mask for name in _COUNT_COLUMNS))
        for mask in (is_baseline, ~is_baseline)
    )
    ranking = score_segments(codes, baseline_counts, current_counts, top=top, max_fields=max_fields)
    return [
        {
            fields[index].name: values[index][code]
            for index, code in zip(segment.fields, segment.codes, strict=True)
        }
        for segment in ranking
    ]


def _read_frame(name: str, source: Any) -> pl.DataFrame:
    """Convert the argument `name` to a validated Polars frame with float counts."""
    frame = _convert_to_polars(name, source)
    for column in _COUNT_COLUMNS:
        if column not in frame.columns:
            raise InputError(
                f"{name} must have a column {column!r}, got {frame.columns}."
                + format_suggestion(column, frame.columns)
            )
        dtype = frame.schema[column]
        if frame.height and not (dtype.is_numeric() or dtype == pl.Boolean):
            raise InputError(f"{name}[{column!r}] must be numeric, got {dtype}")
    for column, dtype in frame.schema.items():
        if dtype.is_nested() or dtype.is_object():
            raise InputError(f"{name}[{column!r}] must hold scalar values, got {dtype}")
    frame = frame.with_columns(
        pl.col(_COUNT_COLUMNS).cast(pl.Float64), (cs.categorical() | cs.enum()).cast(pl.String)
    )
    trials, failures = (frame[column] for column in _COUNT_COLUMNS)
    is_valid = (trials.is_finite() & (failures >= 0) & (failures <= trials)).fill_null(False)
    if not is_valid.all():
        row = (~is_valid).arg_true()[0]
        raise InputError(
            f"{name} must have finite counts with 0 <= failures <= trials, "
            f"got failures={failures[row]} and trials={trials[row]} in row {row}"
        )
    return frame


def _convert_to_polars(name: str, source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if not (hasattr(source, "iloc") and hasattr(source, "columns")):
        raise InputError(f"{name} must be a Polars or pandas frame, got {type(source).__name__}")
    try:
        frame: pl.DataFrame = pl.from_pandas(source, include_index=any(source.index.names))
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"{name} must have unique columns of one type each: {error}") from error
    return frame


def _concatenate_frames(baseline: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `baseline`, then those of `current`, whose fields must be comparable."""
    if set(baseline.columns) != set(current.columns):
        raise InputError(
            "baseline and current must have the same columns, "
            f"got {baseline.columns} and {current.columns}"
        )
    baseline = baseline.select(current.columns)
    for column in current.columns:
        old, new = baseline[column], current[column]
        if not (old.count() and new.count()):  # The type of an all-null column is arbitrary.
            dtype = (new if new.count() else old).dtype
            baseline, current = (frame.cast({column: dtype}) for frame in (baseline, current))
        elif old.dtype.base_type() != new.dtype.base_type() and not (
            old.dtype.is_numeric() and new.dtype.is_numeric()
        ):
            raise InputError(
                f"column {column!r} must have the same type in baseline and current, "
                f"got {old.dtype} and {new.dtype}"
            )
    return pl.concat([baseline, current], how="vertical_relaxed")
