"""The base class of a snapshot's short sequences, whose elements are Python objects."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import polars as pl

from streamminer.core.arrays import Int64Array, ItemNames
from streamminer.snapshot.listing import PatternSequence


class _Record(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


class RecordSequence[T: _Record](PatternSequence[T]):
    """A sequence of `records`, whose JSON form is nested."""

    json_schema: ClassVar[Mapping[str, Any]]
    """The Polars type of each field of an element's `to_dict`."""

    def __init__(self, records: Iterable[T]) -> None:
        self._records = tuple(records)

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[T]:
        return iter(self._records)

    @cached_property
    def names(self) -> ItemNames:  # type: ignore[override]
        """The distinct names in the elements."""
        return ItemNames(sorted(set(self._iter_names())))

    def take(self, indices: Int64Array) -> Self:
        """Return the elements at `indices`, in that order."""
        return type(self)(self._records[index] for index in indices)

    def to_json_frame(self) -> pl.DataFrame:
        """See `PatternSequence.to_json_frame`."""
        return pl.DataFrame([record.to_dict() for record in self], schema=self.json_schema)

    def _build_element(self, index: int) -> T:
        return self._records[index]

    @abstractmethod
    def _iter_names(self) -> Iterable[str]: ...
